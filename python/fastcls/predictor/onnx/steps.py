"""Each feature step of `fastcls.predictor.steps`, as nodes. Ids are int64 here."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.predictor.onnx.builder import (
    Builder,
    count_below,
    join,
    look_up,
    split,
    take_columns,
)

_DIGIT_BITS = 21  # of each code in the key of a cell


class Indicators(NamedTuple):
    """Sparse rows, which have the height `scales[feature]` at each of their `features` (N, K)."""

    features: str
    scales: Array


def reorder(g: Builder, numbers: str, *, order: Array, gains: Array | None) -> str:
    ordered = take_columns(g, numbers, order)
    return ordered if gains is None else g.Mul(ordered, gains)


def select(g: Builder, ids: str, *, columns: Array) -> str:
    return take_columns(g, ids, columns)


def rescale(g: Builder, numbers: str, *, columns: Array, shifts: Array, gains: Array) -> str:
    return g.Mul(g.Sub(take_columns(g, numbers, columns), shifts), gains)


def renumber(g: Builder, ids: str, *, columns: Array, table: Array) -> str:
    padded = g.Pad(ids, [0, 0, 0, 1], len(table) - 1)
    return g.Gather(table, g.Gather(padded, columns, axis=1))


def indicators(
    g: Builder,
    ids: str,
    numbers: str,
    *,
    id_columns: Array,
    number_columns: Sequence[int],
    values: Sequence[Array],
    scales: Array,
) -> Indicators:
    parts = [take_columns(g, ids, id_columns)] if len(id_columns) else []
    first = len(scales) - sum(map(len, values))
    unlisted = first - 1
    for column, listed in zip(number_columns, values, strict=True):
        features = np.arange(first, first := first + len(listed))
        parts.append(look_up(g, g.Gather(numbers, [column], axis=1), listed, features, unlisted))
    return Indicators(join(g, parts, 1), scales)


def cross_codes(
    g: Builder, numbers: str, ids: str, *, columns: Array, edges: Array, levels: Array
) -> str:
    binned, others, parts = columns[: len(edges)], columns[len(edges) :], []
    if len(binned):
        parts.append(count_below(g, take_columns(g, numbers, binned), np.sort(edges)))
    if len(others):
        parts.append(g.Gather(levels, take_columns(g, ids, others)))
    return join(g, parts, 1)


def target_statistics(
    g: Builder,
    codes: str,
    *,
    crosses: Array,
    keys: Array,
    bounds: Array,
    counts: Array,
    shares: Array,
) -> str:
    """Look each cell's statistics up. The table's last row is for a cell that training lacked."""
    place_values = np.zeros((len(crosses), g.widths[codes]), np.int64)
    for out, cross in zip(place_values, crosses, strict=True):
        for digit, column in enumerate(cross[cross >= 0][::-1]):
            out[column] += 1 << digit * _DIGIT_BITS
    own_keys = split(g, g.MatMul(place_values, g.Transpose(codes)), len(crosses), 0)
    cells = [
        look_up(g, x, keys[start:end], np.arange(start, end), len(keys))
        for x, (start, end) in zip(own_keys, pairwise(bounds), strict=True)
    ]
    table = _core.cell_statistics(np.append(np.arange(len(keys)), -1)[:, None], counts, shares)
    return g.Flatten(g.Gather(table, g.Transpose(join(g, cells, 0))))


def embed(
    g: Builder, tokens: Any, encoder: Callable[[Any], str], *, center: Array, gain: float
) -> str:
    vectors = encoder(tokens)
    units = g.Div(vectors, g.Max(g.ReduceL2(vectors, [1]), 1e-12))
    return g.Mul(g.Sub(units, center.astype(np.float32)), float(gain))


STEPS: dict[str, Callable[..., Any]] = {
    step.__name__: step
    for step in (
        *(reorder, select, rescale, renumber, indicators),
        *(cross_codes, target_statistics, embed),
    )
}
