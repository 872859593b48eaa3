"""Choosing a table's feature steps, and the encoding that its first layer expands them into.

Columns are put in an order that follows from their values. So neither their places in the table
nor their names change the model.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.data.encoding import Codes, TableEncoding
from fastcls.data.scaling import sample_rows
from fastcls.data.targets import Targets
from fastcls.models import effects
from fastcls.models.curves import learn_curves
from fastcls.ops.op import Array
from fastcls.predictor.graph import Node, node
from fastcls.predictor.steps import find

# Past so many numbers, each says less. So they get ever fewer ramps, and are scaled ever more to
# their range, which makes them small.
_MOST_DETAILED = 64
_ROWS_PER_NUMBER = 50  # With fewer rows, coarse pieces validate better and are quicker.
_WIDEST_RANGE = 6  # In interquartile ranges. Outliers past it must not flatten the other values.
_CURVE_ROWS = 2048  # So many are enough for the few quantiles of a curve.
_MOST_ONE_HOT = 64  # A column with more levels is embedded.
# A single value of a number can get a logit of its own from so many rows, and so many with it.
_LEAST_EXACT_ROWS, _LEAST_EXACT_COUNT = 5000, 5
_RATE_PER_VARIANCE = 3  # Factors from 2 to 8 validate alike.
_HALF_BATCH = 128


class TableFeatures(NamedTuple):
    """What is learned on top of the encoding, before any weight.

    Attributes:
        steps: They give "ordered" numbers and, if the table needs them, the "embedded" ids of
            columns with many levels, and "indicators" of the values that have logits of their own.
        expansion: The options of the layer "expand".
        width: The number of columns that this layer gives.
        indicators: The number of indicators, or 0.
    """

    steps: list[Node]
    expansion: dict[str, Any]
    width: int
    indicators: int

    @property
    def has_embedded(self) -> bool:
        return any(step.name == "embedded" for step in self.steps)


class _Levels(NamedTuple):
    places: Array  # For each id, its one-hot column or -1.
    embedded: Array  # The columns of ids that have too many levels for that.
    scales: Array  # For each id, the height of its indicator.


def learn_features(encoding: TableEncoding, codes: Codes, targets: Targets) -> TableFeatures:
    levels = _learn_levels(encoding, codes.ids, targets)
    rows, count = codes.numbers.shape
    sample = sample_rows(codes.numbers)
    order = order_by_values(sample)
    gains, ramps = np.ones(count, np.float32), [np.empty((3, 0))] * count
    exact: dict[int, Array] = {}
    scales = [levels.scales]
    detail = (_MOST_DETAILED / max(count, _MOST_DETAILED)) ** 2
    if detail < 1:
        gains = np.ptp(codes.numbers, axis=0).clip(1e-6, _WIDEST_RANGE)[order] ** (detail - 1)
    few = sample[:: 1 + len(sample) // _CURVE_ROWS]
    curves = learn_curves(few.take(order, 1) * gains, _WIDEST_RANGE ** (detail - 1))
    pieces = 8 if rows < max(1000, _ROWS_PER_NUMBER * count) else 16 if count > 16 else 32
    pieces = round(pieces * detail)
    for j in range(count if pieces > 1 else 0):
        numbers = sample[:, order[j]] * gains[j]
        values, counts = np.unique(numbers, return_counts=True)
        ramps[j] = piecewise_linear(values, counts, pieces)
        frequent = counts >= _LEAST_EXACT_COUNT
        if rows < _LEAST_EXACT_ROWS or frequent.sum() <= pieces:
            continue
        positions = find(numbers, values[frequent])
        if variance := effects.variance_of_jumps(positions, frequent.sum(), targets):
            exact[j] = values[frequent]
            scales.append(_indicator_scales(variance, counts[frequent] / len(numbers)))

    first = node("reorder", "ordered", "numbers", order=order, gains=gains if detail < 1 else None)
    steps, indicators = [first], 0
    if len(levels.embedded):
        steps.append(node("select", "embedded", "ids", columns=levels.embedded))
    if len(levels.embedded) or exact:
        heights = np.concatenate(scales).astype(np.float32)
        columns = {"id_columns": levels.embedded, "number_columns": list(exact)}
        options = columns | {"values": list(exact.values()), "scales": heights}
        steps.append(node("indicators", "indicators", "ids", "ordered", **options))
        indicators = len(heights)
    # A layer needs an input, so a table with no dense column gets a column of zeros.
    hot = max(int(levels.places.max()) + 1, int(count == 0))
    bounds = np.cumsum([0, *(own.shape[1] for own in ramps)])
    joined = np.hstack([np.empty((3, 0)), *ramps]).astype(np.float32)
    expansion = {"places": levels.places, "hot": hot, "ramps": joined, "bounds": bounds}
    if len(curves.curved):
        expansion |= curves._asdict()
    width = count + joined.shape[1] + len(curves.curved) + hot
    return TableFeatures(steps, expansion, width, indicators)


def _learn_levels(encoding: TableEncoding, ids: Array, targets: Targets) -> _Levels:
    columns = [column for column in encoding.schema.columns if column.kind == "categorical"]
    widths = np.array([column.width for column in columns], np.int64)
    firsts = widths.cumsum() - widths
    order = order_by_values(sample_rows(ids) - firsts.astype(np.int32))
    places, hot = np.full(encoding.id_count, -1), 0
    for j in order[widths[order] <= _MOST_ONE_HOT].tolist():
        places[firsts[j] : firsts[j] + widths[j]] = np.arange(hot, hot := hot + widths[j])
    embedded, scales = order[widths[order] > _MOST_ONE_HOT], np.zeros(len(places))
    for j in embedded.tolist():
        levels = sample_rows(ids[:, j]) - firsts[j]
        variance = effects.variance_of_levels(levels, widths[j], targets)
        shares = np.bincount(levels, minlength=widths[j]) / len(levels)
        scales[firsts[j] : firsts[j] + widths[j]] = _indicator_scales(variance, shares)
    return _Levels(places, embedded, scales)


def order_by_values(matrix: Array) -> Array:
    """Sort columns of 4-byte values by a hash of their bits."""
    factors = np.random.default_rng(0).integers(2**64, size=len(matrix), dtype=np.uint64)
    return np.einsum("i,ij", factors, matrix.view(np.uint32)).argsort(kind="stable")


def _indicator_scales(variance: float, shares: Array) -> Array:
    """Return the heights of the indicators of values that have these `shares` of the rows.

    The square of a height sets how fast that value's logit is learned, and so acts as its prior
    variance. A value that a batch has many times is held back, or its summed step overshoots.
    """
    rate = _RATE_PER_VARIANCE * min(max(variance, 0.003), 10)
    return np.sqrt(rate / (1 + rate * _HALF_BATCH * shares))


def piecewise_linear(values: Array, counts: Array, pieces: int) -> Array:
    """Return the start, slope and mean of ramps that each rise by 1/2 between two quantiles.

    In finding the quantiles, no value counts for more than one of the `pieces`.
    """
    reached = np.minimum(counts, counts.sum() / pieces).cumsum()
    inner = reached.searchsorted(np.arange(1, pieces) * reached[-1] / pieces)
    knots = values[np.unique([0, *inner, len(values) - 1])]
    if len(knots) <= 2:  # A single ramp would only repeat the number.
        return np.empty((3, 0))
    starts, slopes = knots[:-1], 0.5 / np.maximum(np.diff(knots.astype(float)), 1e-15)
    # A ramp is 1/2 for each value past its end, and a part of that for the values on it.
    own = np.minimum(knots.searchsorted(values, "right"), len(starts)) - 1
    on = np.bincount(own, counts * (values - starts[own]) * slopes[own])
    past = counts.sum() - np.bincount(own, counts).cumsum()
    return np.array([starts, slopes, (on + past / 2) / counts.sum()])
