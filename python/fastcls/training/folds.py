"""Which rows each member of an ensemble holds out."""

import numpy as np

from fastcls.ops.op import Array

_LEAST_HELD_OUT = 20  # With fewer held-out rows than this, their loss is mostly chance.


def fold_count(rows: int) -> int:
    """Return the usual number of folds: ten, or more where a tenth would be over 1,500 rows."""
    return min(max(10, rows // 1500), 100)


def stratified_folds(
    labels: Array, weights: Array | None, folds: int, held_out: int, rng: np.random.Generator
) -> Array:
    """Split the rows into `folds` folds, and return each row's fold if it is below `held_out`.

    All other rows get -1, as do rows of weight 0 and the only row of a class. Each class is spread
    evenly over the folds, unless `labels` is a multi-label matrix.
    """
    order = rng.permutation(len(labels))
    if weights is not None:
        order = order[weights[order] > 0]
    if labels.ndim == 1:
        shuffled = labels[order].astype(
            np.min_scalar_type(labels.max())
        )  # Narrow ones sort faster.
        shared = np.bincount(shuffled)[shuffled] > 1
        order = order[shared][shuffled[shared].argsort(kind="stable")]
    assigned = np.arange(len(order)) % folds
    result = np.full(len(labels), -1, np.int8)
    if (held := assigned < held_out).sum() >= _LEAST_HELD_OUT:
        result[order[held]] = assigned[held]
    return result
