"""The outputs and targets of a whole validation set, for functions that need all rows at once."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

import numpy as np

from fastcls.ops.op import Array
from fastcls.training.metrics import Metric
from fastcls.training.nested import arrays_in, with_arrays

MEMORY_BYTES = 1 << 26  # more than this is kept in temporary files

Layout: TypeAlias = tuple[tuple[Any, tuple[int, ...]], ...]
"""The dtype and the shape of a row, for each array of an `(output, target)` pair."""


@dataclass
class Chunk:
    """The rows of some batches with one layout, as bytes."""

    template: Any  # their `(output, target)` pair, with arrays of no rows
    rows: int
    buffers: list[bytearray]


def append_batch(chunks: dict[Layout, Chunk], output: Any, target: Any) -> int | None:
    """Copy a batch into `chunks`, and return its bytes, or None if it is not arrays of rows."""
    arrays, rows = arrays_in((output, target)), len(target)
    # An output may also have one row for each position of the target's sequences.
    if not arrays or any(not a.ndim or len(a) not in (rows, arrays[-1].size) for a in arrays):
        return None
    layout = tuple([(array.dtype, array.shape[1:]) for array in arrays])
    if (chunk := chunks.get(layout)) is None:
        template = with_arrays((output, target), (array[:0].copy() for array in arrays))
        chunk = chunks[layout] = Chunk(template, 0, [bytearray() for _ in arrays])
    chunk.rows += rows
    for buffer, array in zip(chunk.buffers, arrays, strict=True):
        buffer += array.tobytes()
    return sum([array.nbytes for array in arrays])


@dataclass
class _Group:
    """All rows with one layout. `spans` has, for each array, its offsets and sizes in the file."""

    template: Any
    rows: int
    spans: list[list[tuple[int, int]]]


class Predictions:
    """Collects chunks in `file`, and evaluates functions on all of their rows."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._groups: dict[Layout, _Group] = {}

    def extend(self, chunks: dict[Layout, Chunk]) -> None:
        """Add the rows of `chunks`."""
        for layout, chunk in chunks.items():
            group = self._groups.setdefault(layout, _Group(chunk.template, 0, [[] for _ in layout]))
            group.rows += chunk.rows
            for spans, buffer in zip(group.spans, chunk.buffers, strict=True):
                spans.append((self._file.tell(), len(buffer)))
                self._file.write(buffer)

    @property
    def rows(self) -> int:
        """The number of rows so far."""
        return sum(group.rows for group in self._groups.values())

    def evaluate(self, functions: Sequence[Metric]) -> list[float]:
        """Return the value of each `function(output, target)` over all rows.

        Sequences padded to different lengths do not fit in one array. They are joined position by
        position for a function that treats positions as rows. Any other function gets the rows
        of one length at a time, and its values are averaged over the rows.
        """
        layouts = list(self._groups)
        flat_layouts = set(map(_by_position, layouts))
        can_flatten = len(layouts) > 1 and len(flat_layouts) == 1
        values, is_positionwise = [0.0] * len(functions), [can_flatten] * len(functions)
        for layout, group in self._groups.items():
            arrays = self._read([group], layout)
            for i, function in enumerate(functions):
                value = float(function(*with_arrays(group.template, iter(arrays))))
                values[i] += value * (group.rows / self.rows)
                if is_positionwise[i]:
                    flat = with_arrays(group.template, _reshaped(arrays, _by_position(layout)))
                    is_positionwise[i] = _gives(function, flat, value)
        if any(is_positionwise):
            groups = list(self._groups.values())
            flat = with_arrays(groups[0].template, iter(self._read(groups, flat_layouts.pop())))
            for i, function in enumerate(functions):
                if is_positionwise[i]:
                    values[i] = float(function(*flat))
        return values

    def _read(self, groups: Sequence[_Group], layout: Layout) -> list[Array]:
        arrays = []
        for i, (dtype, row_shape) in enumerate(layout):
            spans = [span for group in groups for span in group.spans[i]]
            data, start = _allocate(sum(size for _, size in spans)), 0
            for offset, size in spans:
                self._file.seek(offset)
                data[start : start + size] = np.frombuffer(self._file.read(size), np.uint8)
                start += size
            arrays.append(data.view(dtype).reshape(-1, *row_shape))
        return arrays


def _allocate(size: int) -> Array:
    if size <= MEMORY_BYTES:
        return np.empty(size, np.uint8)
    with tempfile.TemporaryFile() as file:
        # Writing the zeros makes a full disk an OSError. Through the map it would be a crash.
        for start in range(0, size, MEMORY_BYTES):
            file.write(bytes(min(MEMORY_BYTES, size - start)))
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r+"))


def _by_position(layout: Layout) -> Layout:
    """Return the layout in which each position of a sequence is a sequence of length 1."""
    length = layout[-1][1][:1]  # the target's
    return tuple(
        (dtype, (1, *shape[1:]) if length and shape[:1] == length else shape)
        for dtype, shape in layout
    )


def _reshaped(arrays: Sequence[Array], layout: Layout) -> Iterator[Array]:
    return (array.reshape(-1, *shape) for array, (_, shape) in zip(arrays, layout, strict=True))


def _gives(function: Metric, pair: Any, expected: float) -> bool:
    with suppress(ValueError, IndexError, RuntimeError):  # it needs whole sequences
        value = float(function(*pair))
        both_nan = math.isnan(value) and math.isnan(expected)
        return both_nan or math.isclose(value, expected, rel_tol=1e-5)
    return False
