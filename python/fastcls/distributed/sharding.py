"""Dividing data among ranks."""

import math
from typing import Any

import numpy as np
from mpi4py import MPI

from fastcls.distributed.group import communicator
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.generator import Generator
from fastcls.utils.data import Dataset, Subset
from fastcls.utils.data.mapped import MappedRows


def shard(*data: Any, even: bool = True, comm: MPI.Intracomm | None = None) -> Any:
    """Return this rank's rows of each argument: a tuple of them, or the only one.

    Of every N consecutive rows, each of the N ranks gets one at random, by a fixed seed. So each
    has a fair sample of rows that are sorted or that alternate. A memory map stays on disk.

    Args:
        data: Arrays, tensors, lists or `Dataset`s of one length, the same on every rank.
        even: Give all ranks equally many rows, and so steps, by using up to N - 1 rows twice.
            Pass False for validation data, where each row should count once.
        comm: An mpi4py communicator; by default that of all ranks.
    """
    for i, item in enumerate(data):
        if not isinstance(item, np.ndarray | MappedRows | Tensor | list | Dataset):
            raise TypeError(
                f"shard: argument {i} is a {type(item).__name__}, but must be an array, a tensor, "
                "a list or a Dataset, as in shard(x, y)"
            )
    comm = communicator(comm)
    lengths = [len(item) for item in data]
    if len(set(lengths)) != 1 or lengths[0] < comm.size:
        raise ValueError(
            f"shard: the arguments have {lengths} rows, but need the same number, and at least "
            f"one for each of the {comm.size} ranks"
        )
    parts = data
    if comm.size > 1:
        rows = rows_of(comm.rank, comm.size, lengths[0], even)
        parts = tuple(_take(item, rows) for item in data)
    return parts if len(parts) > 1 else parts[0]


def rows_of(rank: int, ranks: int, count: int, even: bool) -> Array:
    """Return the rows of one rank, out of `count`."""
    rounds = math.ceil(count / ranks)
    shifts = Generator().manual_seed(0).integers(rounds, 0, ranks)
    rows = np.arange(rounds) * ranks + (rank + shifts) % ranks
    return rows % count if even else rows[rows < count]


def _take(item: Any, rows: Array) -> Any:
    if isinstance(item, MappedRows):
        return MappedRows(item.source, item.rows[rows])
    if isinstance(item, np.memmap):
        return MappedRows(item, rows)
    if isinstance(item, np.ndarray | Tensor):
        return item[rows]
    numbers = rows.tolist()
    return [item[i] for i in numbers] if isinstance(item, list) else Subset(item, numbers)
