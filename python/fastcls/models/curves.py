"""Curves that bring out the usual values of a number, where skew or a code such as -999 hides them.

Scaling alone leaves most values of such a column almost equal. Its curve is one more input beside
it: the value's normal score if the column is skewed, and 0, like an average value, for a code.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastcls.ops.op import Array

_NORMAL = NormalDist()
_SHARES = np.array([_NORMAL.cdf(z) for z in np.linspace(-2.5, 2.5, 11)])  # of rows below the knots
_KNOTS = len(_SHARES) + 4  # Also the least and the greatest usual value, and a code beyond each.
_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_NORMAL_IQR = 1.35  # Curves have the scale of other numbers, whose interquartile range is 1.
# The 5% and 95% quantiles of a skewed column differ by this factor in their distance from the
# median. Those of one with heavy tails are so many interquartile ranges apart (normal: 2.4).
_SKEW, _HEAVY_TAILS, _LEAST_DISTINCT = 1.8, 4, 20
_FAR = 10  # A code is so many median absolute deviations from the median of the distinct values,
_LEAST_CODE_SHARE, _LEAST_CODE_ROWS = 0.005, 3  # and is as frequent as both of these.


class Curves(NamedTuple):
    """The options of the layer "expand" by these names. The last two are (knots, curves)."""

    curved: Array
    knots: Array
    heights: Array


def learn_curves(numbers: Array, scale: float) -> Curves:
    """Return a curve for each column of `numbers` that needs one, with heights times `scale`."""
    columns = np.array(numbers.T, order="C")
    columns.sort()
    curves = {j: curve for j in _suspects(columns) if (curve := _curve(columns[j])) is not None}
    knots, heights = np.reshape(list(curves.values()), (-1, 2, _KNOTS)).transpose(1, 2, 0)
    as_stored = (np.ascontiguousarray(own, np.float32) for own in (knots, heights * scale))
    return Curves(np.array(list(curves), np.int64), *as_stored)


def _suspects(columns: Array) -> list[int]:
    """Return which of the sorted columns may need a curve. This spares most a closer look."""
    is_new = np.ones(columns.shape, bool)
    is_new[:, 1:] = columns[:, 1:] != columns[:, :-1]
    counts = is_new.sum(1)
    offsets = np.rint((counts[:, None] - 1) * _QUANTILES).astype(np.int64)
    quantiles = columns[is_new][(counts.cumsum() - counts)[:, None] + offsets].T
    low, median, high = quantiles[1:4]
    reach = np.maximum(median - columns[:, 0], columns[:, -1] - median)
    is_far = reach > _FAR * np.minimum(median - low, high - median)
    return np.flatnonzero((counts > 2) & (is_far | _is_skewed(quantiles, counts))).tolist()


def _is_skewed(quantiles: Array, distinct: Array | int) -> Array:
    """Judge by the `_QUANTILES` of the distinct values, so that a frequent 0 is no skew."""
    first, low, median, high, last = quantiles
    below, above = median - first, last - median
    is_lopsided = np.maximum(below, above) > _SKEW * np.minimum(below, above)
    has_tails = last - first > _HEAVY_TAILS * (high - low)
    return (is_lopsided | has_tails) & (distinct >= _LEAST_DISTINCT)


def _curve(column: Array) -> Array | None:
    """Return the knots and the heights for a sorted column, or None if it needs no curve."""
    starts = np.flatnonzero(np.concatenate(([True], column[1:] != column[:-1], [True])))
    values, counts = column[starts[:-1]].astype(float), np.diff(starts)
    distances = values - values[len(values) // 2]
    is_far = abs(distances) > _FAR * np.sort(abs(distances))[len(values) // 2]
    is_code = is_far & (counts >= max(_LEAST_CODE_ROWS, _LEAST_CODE_SHARE * len(column)))
    lower, upper = values[is_code & (distances < 0)], values[is_code & (distances > 0)]
    is_usual = (values > lower.max(initial=-np.inf)) & (values < upper.min(initial=np.inf))
    values, counts = values[is_usual], counts[is_usual]
    quantiles = values[np.rint((len(values) - 1) * _QUANTILES).astype(np.int64)]
    is_skewed = _is_skewed(quantiles, len(values))
    if not (is_skewed or is_code.any()):
        return None

    shares = np.minimum(counts / counts.sum(), 1 / _KNOTS)  # No one value may take most knots.
    reached = shares.cumsum()
    chosen = [0, *reached.searchsorted(_SHARES * reached[-1]), len(values) - 1]
    knots = values[chosen]
    if is_skewed:
        ranks = (reached - shares / 2)[chosen] / reached[-1]
        heights = np.array([*map(_NORMAL.inv_cdf, ranks.tolist())]) / _NORMAL_IQR
    else:
        heights = knots / (quantiles[3] - quantiles[1] or knots[-1] - knots[0])
    heights -= (np.interp(values, knots, heights) * counts).sum() / counts.sum()
    points = np.array([knots, heights]).T
    first = (lower[-1], 0) if len(lower) else points[0]
    last = (upper[0], 0) if len(upper) else points[-1]
    return np.array([first, *points, last]).T
