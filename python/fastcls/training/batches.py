"""Batches from arrays, which may be maps of files larger than memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from numbers import Number
from typing import Any

import numpy as np

from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.generator import Generator, default_generator
from fastcls.tensors.record import to_array, wrap
from fastcls.training.nested import arrays_in, with_arrays
from fastcls.utils.data.mapped import MappedRows

_DEFAULT_BATCH = 64
_GATHER_BYTES = 1 << 18  # rows are gathered for several batches at once, and stay in cache
# A mapped file is read in blocks from all over it, whose rows are mixed within a window.
_BLOCK_BYTES = 1 << 17
_WINDOW_BYTES = 1 << 28


class ArrayBatches:
    """The rows `rows` (all, if None) of equally long arrays, as tuples of tensors."""

    def __init__(
        self, arrays: Sequence[Any], rows: Array | None, batch_size: int, shuffle: bool
    ) -> None:
        self.arrays, self.rows, self.batch_size, self.shuffle = arrays, rows, batch_size, shuffle
        self.count = len(arrays[0] if rows is None else rows)
        self.row_bytes = max(1, sum(array[:1].nbytes for array in arrays))

    def __len__(self) -> int:
        return math.ceil(self.count / self.batch_size)

    def _order(self) -> Array:
        if not self.shuffle:
            return np.arange(self.count)
        mapped = any(isinstance(array, np.memmap | MappedRows) for array in self.arrays)
        if not mapped or self.count * self.row_bytes <= _WINDOW_BYTES:
            return default_generator.permutation(self.count)
        block = math.ceil(_BLOCK_BYTES / self.row_bytes)
        starts = default_generator.permutation(math.ceil(self.count / block)) * block
        order = (starts[:, None] + np.arange(block)).ravel()
        order = order[order < self.count]
        for window in np.array_split(order, math.ceil(self.count * self.row_bytes / _WINDOW_BYTES)):
            window[:] = window[default_generator.permutation(len(window))]
        return order

    def __iter__(self) -> Iterator[Sequence[Tensor]]:
        order = self._order() if self.rows is None else self.rows[self._order()]
        size = self.batch_size
        together = size * max(1, _GATHER_BYTES // (size * self.row_bytes))
        for first in range(0, self.count, together):
            rows = order[first : first + together]
            parts = [to_array(_gather(array, rows)) for array in self.arrays]
            whole, rest = divmod(len(rows), size)
            batches = [part[: whole * size].reshape(whole, size, *part.shape[1:]) for part in parts]
            yield from zip(*[map(wrap, stacked) for stacked in batches], strict=True)
            if rest:
                yield [wrap(part[-rest:]) for part in parts]


def _gather(array: Any, rows: Array) -> Array:
    # `take` is faster than indexing, but first copies the whole of an array with another layout.
    if isinstance(array, np.ndarray) and array.flags.c_contiguous and array.flags.aligned:
        return array.take(rows, 0)
    return array[rows]


def without_single_rows(batches: Iterable[Any]) -> Iterator[Any]:
    """Yield as many batches, but fill up any of one row, which batch norm cannot train on.

    The added rows are those of the batch before, or for the first batch of the one after.
    """
    batches = iter(batches)
    start = list(islice(batches, 1))
    if start and len(start[0][-1]) == 1:
        start += islice(batches, 1)
    neighbour = start[-1] if start else None
    for batch in chain(start, batches):
        if len(batch[-1]) > 1:
            yield (neighbour := batch)
        else:
            yield _filled_up(batch, neighbour)


def _filled_up(single: Any, neighbour: Any) -> Any:
    """Return `neighbour` with `single` in place of its first row, or as it is if that won't fit."""
    if (rows := len(neighbour[-1])) < 2:
        return single
    own, others = arrays_in(single), arrays_in(neighbour)
    if not own or not others or [(rows, *a.shape[1:]) for a in own] != [a.shape for a in others]:
        return neighbour
    return with_arrays(
        single, (np.concatenate([b[1:], a]) for a, b in zip(own, others, strict=True))
    )


def _ends_in_target(data: list[Any]) -> bool:
    """Whether a list is `[x, y]`, as opposed to a list of batches."""
    if all(hasattr(x, "shape") for x in data) or isinstance(data[-1], np.ndarray | Tensor):
        return True
    return isinstance(data[-1], list) and all(isinstance(y, Number) for y in data[-1])


def _as_array(x: Any) -> Array:
    """NumPy makes objects of a pandas frame that has booleans beside numbers."""
    if hasattr(x, "iloc") and x.ndim == 2 and len(kinds := {d.kind for d in x.dtypes}) > 1:
        x = x.to_numpy(np.float32) if kinds <= set("biuf") and "b" in kinds else x
    return to_array(x)


def _as_arrays(name: str, data: Any) -> list[Any] | None:
    """Return the arrays of a tuple, or None for a loader."""
    if not (isinstance(data, tuple) or (isinstance(data, list) and _ends_in_target(data))):
        if hasattr(data, "shape") or not isinstance(data, Iterable):
            raise TypeError(f"fit: {name} must be (x, y) or a loader, not {type(data).__name__}")
        if isinstance(data, Iterator):
            raise TypeError(f"fit: {name} is an iterator, which would be empty after one epoch")
        return None
    arrays = [x if isinstance(x, np.ndarray | MappedRows) else _as_array(x) for x in data]
    lengths = [len(array) if array.ndim else 0 for array in arrays]
    if len(arrays) < 2 or len(set(lengths)) > 1 or not lengths[0]:
        raise ValueError(
            f"fit: {name} must be inputs and a target with the same number of rows, at least one, "
            f"but has arrays of {lengths} rows"
        )
    return arrays


def make_loaders(
    data: Any, validation: Any, batch_size: int | None, shuffle: bool | None, seed: int
) -> tuple[Iterable[Any], Iterable[Any] | None]:
    """Return loaders of the training and validation batches. `seed` chooses a held-out share."""
    arrays = _as_arrays("data", data)
    size = _DEFAULT_BATCH if batch_size is None else batch_size
    rows = None
    if isinstance(validation, float):
        if arrays is None:
            raise ValueError("fit: a share cannot be held out of a loader; pass validation data")
        count = len(arrays[0])
        if not (0 < validation < 1 and (held := math.ceil(validation * count)) < count):
            raise ValueError(
                f"fit: validation is {validation}, but must be a share between 0 and 1 that "
                f"leaves some of the {count} rows for training"
            )
        order = Generator().manual_seed(seed).permutation(count)
        rows = np.sort(order[held:])
        validation = ArrayBatches(arrays, np.sort(order[:held]), size, False)
    elif validation is not None and (held_out := _as_arrays("validation", validation)):
        validation = ArrayBatches(held_out, None, size, False)
    if arrays is not None:
        return ArrayBatches(arrays, rows, size, shuffle is not False), validation
    if batch_size is not None or shuffle is not None:
        raise ValueError("fit: data is a loader, so batch_size and shuffle are the loader's to set")
    return data, validation
