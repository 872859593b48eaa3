"""Dividing data among ranks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from fastcls.distributed.group import communicator
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.utils.data import Dataset, Subset


def shard(*data: Any, even: bool = True, comm: MPI.Intracomm | None = None) -> Any:
    """Return this rank's rows of each argument: a tuple of them, or the only one.

    Rank r of N gets rows r, r + N, and so on. If an argument is a memory map, each rank gets one
    block of rows instead, which stays on disk.

    Args:
        data: Arrays, tensors, lists or `Dataset`s of one length, the same on every rank.
        even: Give all ranks equally many rows, and so steps, by using up to N - 1 rows twice.
            Pass False for validation data, where each row should count once.
        comm: An mpi4py communicator; by default that of all ranks.
    """
    for i, item in enumerate(data):
        if not isinstance(item, np.ndarray | Tensor | list | Dataset):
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
    in_blocks = any(isinstance(item, np.memmap) for item in data)
    rows = rows_of(comm.rank, comm.size, lengths[0], even, in_blocks)
    parts = tuple(_take(item, rows) for item in data)
    return parts if len(parts) > 1 else parts[0]


def rows_of(rank: int, ranks: int, count: int, even: bool, in_blocks: bool) -> slice | Array:
    """Return the rows of one rank, out of `count`."""
    most = math.ceil(count / ranks)
    if in_blocks:
        start = rank * count // ranks
        return slice(start, start + most if even else (rank + 1) * count // ranks)
    if even and len(range(rank, count, ranks)) < most:
        return np.arange(rank, most * ranks, ranks) % count
    return slice(rank, count, ranks)


def _take(item: Any, rows: slice | Array) -> Any:
    if isinstance(item, np.ndarray | Tensor):
        return item[rows]
    numbers: Sequence[int] = range(len(item))[rows] if isinstance(rows, slice) else rows.tolist()
    return [item[i] for i in numbers] if isinstance(item, list) else Subset(item, numbers)
