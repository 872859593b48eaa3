"""Turning a table's columns into the bins, of one byte each, that trees are grown on."""

from typing import NamedTuple

import numpy as np

from fastcls import _core
from fastcls.data.scaling import sample_rows
from fastcls.ops.op import Array

BINS = 256
_MOST_SAMPLED_CELLS = 1 << 19
_LEAST_SAMPLED_ROWS = 500
_LARGEST_SHARE = 1 / 16  # of the rows, that the two values beside a gap count for


class Binned(NamedTuple):
    """The columns that vary, or at least one, with the numbers first.

    Attributes:
        bins: uint8 (columns, rows).
        numbers: How many of the columns are numbers.
        sources: Each column's place among all numbers and then all ids, as the layer counts.
        thresholds: float32 (columns, BINS): the least number of each bin, or its id.
    """

    bins: Array
    numbers: int
    sources: Array
    thresholds: Array


def bin_table(numbers: Array, ids: Array, order: Array, levels: int) -> Binned:
    """Bin the `numbers`, and the columns of `ids` in this `order`.

    The commonest `levels` of a category get the bins from 1 on, and all others share bin 0.
    """
    count = numbers.shape[1]
    bins = np.empty((count + len(order), len(ids)), np.uint8)
    thresholds = np.zeros((len(bins), BINS), np.float32)
    if count:
        sample = sample_rows(numbers)
        step = max(1, len(sample) // max(_LEAST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // count))
        thresholds[:count, 1:] = [_edges(column) for column in sample[::step].T]
        bins[:count] = _core.bin_columns(numbers, thresholds[:count, 1:])
    for j, source in enumerate(order.tolist(), count):
        first = ids[:, source].min()
        column = ids[:, source] - first
        counts = np.bincount(column)
        commonest = (-counts).argsort(kind="stable")[: min(levels, np.count_nonzero(counts))]
        places = np.zeros(len(counts), np.uint8)
        places[commonest] = np.arange(1, len(commonest) + 1)
        bins[j] = places.take(column)
        thresholds[j, 1 : len(commonest) + 1] = first + commonest
    is_varied = bins.min(1) < bins.max(1)
    varies = np.flatnonzero(is_varied) if is_varied.any() else np.arange(1)
    sources = np.concatenate((np.arange(count), count + order)).astype(np.uint16)
    kept = bins if len(varies) == len(bins) else bins[varies]
    return Binned(kept, int((varies < count).sum()), sources[varies], thresholds[varies])


def _edges(column: Array) -> Array:
    """Return the sorted edges between the bins of a number, each halfway between two values.

    Half of them follow the rows' quantiles, and half are spread evenly over the distinct values.
    Edges repeat where values are few, so that merging neighbouring bins keeps such values apart.
    """
    ordered = np.sort(column)
    gaps = np.flatnonzero(ordered[1:] != ordered[:-1])
    if not len(gaps):
        return np.full(BINS - 1, ordered[0])
    ends = np.concatenate(([-1], gaps, [len(column) - 1]))
    weights = np.minimum(ends[2:] - ends[:-2], _LARGEST_SHARE * len(column))
    reached = (weights + weights.sum() / len(weights)).cumsum()
    chosen = gaps[reached.searchsorted(np.arange(0.5, BINS - 1) * (reached[-1] / (BINS - 1)))]
    low, high = ordered[chosen], ordered[chosen + 1]
    halfway = low / 2 + high / 2
    return np.where(halfway > low, halfway, high)
