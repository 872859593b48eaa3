"""The centre and the spread of columns of numbers."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastcls.ops.op import Array, quietly

_SAMPLE = 1 << 16  # rows from which quantiles are taken
_OUTLIER = 20  # times the median distance of the values that differ from the median
FARTHEST = 1e15  # spreads from the centre; its square is still a float32


class Statistics(NamedTuple):
    """One entry for each column. All but `gaps` are NaN for an empty one."""

    least: Array
    most: Array
    gaps: Array
    median: Array
    spread: Array

    def summary(self) -> Array:
        """Return the medians, the spreads and the counts of missing values as three rows."""
        return np.array((self.median, self.spread, self.gaps))


def sample_rows(matrix: Array) -> Array:
    """Return all rows or, of many, some. Arrays of one length give the same rows."""
    if len(matrix) <= _SAMPLE:
        return matrix
    return matrix[_sample_of(len(matrix))]


@lru_cache(1)
def _sample_of(rows: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(rows, _SAMPLE, replace=False))


@quietly
def measure(matrix: Array) -> Statistics:
    """The spread is the interquartile range, or else half the range without outliers, or else 1."""
    least, most = np.fmin.reduce(matrix), np.fmax.reduce(matrix)
    ordered = np.array(sample_rows(matrix).T, order="C")
    ordered.sort()  # NaN goes last
    last = np.maximum(0, (ordered == ordered).sum(1, keepdims=True) - 1)
    positions = np.rint(last * np.array([0.25, 0.5, 0.75])).astype(np.int64)
    quartiles: Array = np.take_along_axis(ordered, positions, 1)
    low, median, high = quartiles.T
    spread = np.where(high > low, high - low, most / 2 - least / 2)
    for j in np.flatnonzero((high == low) & (most > least)).tolist():
        values = ordered[j, : last[j, 0] + 1]
        distances = abs(values - median[j])
        if distances.any():
            fence = _OUTLIER * np.quantile(distances[distances > 0], 0.5, method="lower")
            if max(most[j] - median[j], median[j] - least[j]) > fence:
                usual = values[distances <= fence]
                spread[j] = usual[-1] / 2 - usual[0] / 2
    spread = np.where(spread > 0, np.minimum(spread, np.finfo(float).max), 1)
    np.copyto(median, least, where=np.isnan(median))  # the sample may have only gaps
    return Statistics(least, most, np.isnan(matrix).sum(0), median, spread)


@quietly
def rescale(matrix: Array, scaling: Array, out: Array) -> None:
    """Fill the gaps and write `(matrix - shift) / spread`, from the three rows of `scaling`."""
    fill, shift, spread = scaling
    np.copyto(matrix, fill, where=matrix != matrix)
    matrix -= shift
    matrix /= spread
    np.minimum(matrix, FARTHEST, out=matrix)
    np.maximum(matrix, -FARTHEST, out=out, casting="same_kind")
