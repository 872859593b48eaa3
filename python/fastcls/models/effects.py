"""How much the single values of a column say about the target, by Pearson's chi-square."""

import numpy as np

from fastcls.data.scaling import sample_rows
from fastcls.data.targets import Targets
from fastcls.ops.op import Array

_SIGMAS = 5  # So strict a test passes no smooth column by chance, even among thousands.
_MOST_CLASSES = 16  # Rarer classes than the most frequent ones are counted together.
_ENOUGH_ROWS = 20  # A level with more rows than this weighs no more in the estimate.


def _tally(groups: Array, count: int, targets: Targets) -> Array:
    """Return the (count, classes) contingency table of the rows that `sample_rows` chooses.

    `groups` has the group of each of those rows, or -1 to leave it out.
    """
    labels, groups = sample_rows(targets.labels), groups + 1
    if targets.multilabel:  # Only the most frequent label is tested.
        labels = labels[:, labels.sum(0).argmax()].astype(np.int64)
    ranks = np.minimum((-np.bincount(labels)).argsort(kind="stable").argsort(), _MOST_CLASSES - 1)
    classes = ranks.max() + 1
    cells = np.bincount(groups * classes + ranks[labels], minlength=(count + 1) * classes)
    return cells.reshape(-1, classes)[1:]


def _chi_square(counts: Array, totals: Array) -> Array:
    """Return the statistic of each row of `counts`, against the classes' shares in `totals`."""
    expected = counts.sum(-1, keepdims=True) * totals / np.maximum(1, totals.sum(-1, keepdims=True))
    return ((counts - expected) ** 2 / np.maximum(expected, 1e-9)).sum(-1)


def _variance(excess: Array, rows: Array, totals: Array) -> float:
    """Effects of variance v raise chi-square by about v * rows * (1 - sum of squared shares)."""
    weights = 1 / np.maximum(rows, _ENOUGH_ROWS)
    impurity = 1 - ((totals / np.maximum(1, totals.sum(-1, keepdims=True))) ** 2).sum(-1)
    information = (weights * rows * impurity).sum()
    return max(0.0, float((weights * excess).sum() / information)) if information > 0 else 0.0


def variance_of_levels(levels: Array, count: int, targets: Targets) -> float:
    """Estimate the variance of the levels' effects on a logit, from what exceeds chance."""
    counts = _tally(levels, count, targets)
    counts = counts[counts.sum(1) > 1]
    totals = counts.sum(0)
    excess = _chi_square(counts, totals) - (np.count_nonzero(totals) - 1)
    return _variance(excess, counts.sum(1) - 1, totals)


def variance_of_jumps(positions: Array, count: int, targets: Targets) -> float:
    """Estimate the same variance for `count` sorted values, or return 0 if it may be chance.

    Each value is compared with its neighbour only, so a smooth trend counts for nothing.
    """
    pairs = _tally(positions, count, targets)[: count // 2 * 2].reshape(count // 2, 2, -1)
    totals, rows = pairs.sum(1), pairs.sum(2)
    freedom = np.count_nonzero(totals, axis=1) - 1
    excess = _chi_square(pairs, totals[:, None]).sum(1) - freedom
    if excess.sum() <= _SIGMAS * np.sqrt(2 * max(1, freedom.sum())):
        return 0.0
    return _variance(excess, 2 * rows.prod(1) / rows.sum(1), totals)
