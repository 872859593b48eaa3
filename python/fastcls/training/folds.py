"""Which rows each member of an ensemble holds out."""

import numpy as np

from fastcls.ops.op import Array

_LEAST_ROWS, _LEAST_HELD_OUT = 12, 4  # With fewer rows, a held-out loss is all chance.


def fold_count(rows: int) -> int:
    """Return the usual number of folds: ten, unless a tenth is under 20 or over 1,500 rows."""
    return min(max(10, rows // 1500), 100, max(3, rows // 20))


def stratified_folds(
    labels: Array, groups: Array | None, folds: int, held_out: int, rng: np.random.Generator
) -> Array:
    """Split the rows into `folds` folds, and return each row's fold if it is below `held_out`.

    All other rows get -1, as does a class that only one row or group has. The rows of a group,
    which are numbered from 0, share a fold. Each class is spread evenly over the folds.
    """
    strata = _strata(labels)
    if groups is not None:  # A group counts as its rarest class.
        rarest_last = (-np.bincount(strata))[strata].argsort(kind="stable")
        strata_of_groups = np.zeros(groups.max() + 1, strata.dtype)
        strata_of_groups[groups[rarest_last]] = strata[rarest_last]
        strata = strata_of_groups
    order = rng.permutation(len(strata))
    shuffled = strata[order].astype(np.min_scalar_type(strata.max()))  # Narrow ones sort faster.
    shared = np.bincount(shuffled)[shuffled] > (labels.ndim == 1)
    order = order[shared][shuffled[shared].argsort(kind="stable")]
    assigned = np.arange(len(order)) % folds
    result = np.full(len(strata), -1, np.int8)
    result[order] = np.where(assigned < held_out, assigned, -1)
    result = result if groups is None else result[groups]
    held = np.count_nonzero(result >= 0)
    trains_on_none = held == len(result) and np.ptp(result) == 0
    too_few = len(result) < _LEAST_ROWS or held < _LEAST_HELD_OUT
    return np.full_like(result, -1) if too_few or trains_on_none else result


def _strata(labels: Array) -> Array:
    """Return each row's class or, of a multi-label matrix, one more than its rarest label."""
    if labels.ndim == 1:
        return labels
    rarest_first = labels.sum(0).argsort(kind="stable")
    present = labels.astype(bool)[:, rarest_first]
    return np.where(present.any(1), present.argmax(1) + 1, 0)


def stratified_sample(labels: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return about `size` rows, with rare classes whole, and how many rows each stands for."""
    strata = _strata(labels)
    counts = np.bincount(strata)
    if len(labels) <= size:
        return np.arange(len(labels)), np.ones(len(labels))
    # The largest number of rows a class at which the total is within `size`.
    ordered = np.sort(counts)
    cap = ((size - ordered.cumsum() + ordered) / np.arange(len(counts), 0, -1)).max()
    rates = np.minimum(1, cap / np.maximum(counts, 1))[strata]
    rows = np.flatnonzero(rng.random(len(labels)) < rates)
    return rows, 1 / rates[rows]
