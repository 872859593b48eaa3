"""The vocabulary of feature steps, which turn a model's codes into what its layers read.

A step has no weights to learn, so it runs once over all rows, and not again for each batch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.embeddings import embed

_BLOCK_CELLS = 1 << 16


def reorder(numbers: Array, *, order: Array, gains: Array | None) -> Array:
    """Put the columns in `order` and multiply them by `gains`.

    This works in place, because the numbers may fill much of the memory.
    """
    step = 1 + _BLOCK_CELLS // max(1, len(order))
    for start in range(0, len(numbers), step):
        block = numbers[start : start + step]
        ordered = block.take(order, 1)
        block[:] = ordered if gains is None else ordered * gains
    return numbers


def select(ids: Array, *, columns: Array) -> Array:
    return ids.take(columns, 1)


def rescale(numbers: Array, *, columns: Array, shifts: Array, gains: Array) -> Array:
    """Return a copy of some columns, each less its shift and times its gain."""
    chosen = numbers.take(columns, 1)
    chosen -= shifts
    chosen *= gains
    return chosen


def renumber(ids: Array, *, columns: Array, table: Array) -> Array:
    """Return `table[id]` for some columns of ids. The column -1 has the last id in every row."""
    padded = np.full((len(ids), ids.shape[1] + 1), len(table) - 1, np.int32)
    padded[:, :-1] = ids
    return table.take(padded.take(columns, 1))


def indicators(
    ids: Array,
    numbers: Array,
    *,
    id_columns: Array,
    number_columns: Sequence[int],
    values: Sequence[Array],
    scales: Array,
) -> SparseRows:
    """Return sparse one-hot rows of some columns of ids, and of the listed `values` of numbers.

    There is a feature for each id, and then for each of the `values` of each column in turn. It
    has the height `scales[feature]`. A number that is not listed counts as the last id.
    """
    count = len(id_columns) + len(values)
    features = np.empty((len(ids), count), np.int32)
    features[:, : len(id_columns)] = ids.take(id_columns, 1)
    first = len(scales) - sum(map(len, values))
    unlisted = first - 1
    for out, j, listed in zip(features.T[len(id_columns) :], number_columns, values, strict=True):
        positions = find(numbers[:, j], listed)
        out[:] = np.where(positions < 0, unlisted, first + positions)
        first += len(listed)
    spans = np.arange(0, features.size + 1, count).repeat(2)[1:-1].reshape(-1, 2)
    return SparseRows(features.ravel(), scales.take(features.ravel()), spans)


def cross_codes(
    numbers: Array, ids: Array, *, columns: Array, edges: Array, levels: Array
) -> Array:
    """Return a bin for each row of `edges`, and `levels[id]` for each of the other `columns`."""
    return _core.cross_codes(numbers, ids, columns, edges, levels)


def target_statistics(
    codes: Array, *, crosses: Array, keys: Array, bounds: Array, counts: Array, shares: Array
) -> Array:
    """For each cross of `codes`, say how many training rows of each class were in the cell."""
    return _core.cell_statistics(_core.cross_cells(codes, crosses, keys, bounds), counts, shares)


def find(numbers: Array, values: Array) -> Array:
    """Return the position of each number among the sorted `values`, or -1."""
    found = _core.search_sorted(values[:-1], numbers, False)
    return np.where(values[found] == numbers, found, -1)


STEPS: dict[str, Callable[..., Any]] = {
    step.__name__: step
    for step in (
        *(reorder, select, rescale, renumber, indicators),
        *(cross_codes, target_statistics, embed),
    )
}
