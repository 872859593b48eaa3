"""Positions in order of value. They have no gradient; gathering by them does."""

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array


def position_of_extreme(x: Array, axis: int | None, least: bool) -> Array:
    """Return argmax or argmin along `axis`, which is kept. NaN wins, and of equals the first."""
    if (
        axis is not None
        and x.ndim > 1
        and x.dtype.kind == "f"
        and 0 < x.shape[axis] <= _core.most_argmax_columns
    ):
        return _core.argmax(x, axis, least)
    return np.asarray((np.argmin if least else np.argmax)(x, axis, keepdims=True), order="C")


def order(x: Array, axis: int, count: int, descending: bool) -> Array:
    """Return the first `count` positions along `axis` after a stable sort. NaN is greatest."""
    if x.ndim == 0:
        return np.zeros((), np.int64)
    if count == 1 and descending and x.size:
        return position_of_extreme(x, axis, False)
    return _core.order(x, axis, 0, count, descending)


def position_of_median(x: Array, axis: int) -> Array:
    """Return where the lower median is along `axis`, which is kept. NaN wins."""
    if x.ndim == 0:
        return np.zeros((), np.int64)
    middle = _core.order(x, axis, (x.shape[axis] - 1) // 2, 1, False)
    nans = _core.evaluate("isnan", x)
    if not np.count_nonzero(nans):
        return middle
    has_nan = np.asarray(nans.any(axis, keepdims=True))
    return _core.where(has_nan, nans.argmax(axis, keepdims=True), middle, None)


def position_of_mode(x: Array, axis: int) -> Array:
    """Return the last position of the commonest value along `axis`. The least value wins a tie."""
    if x.ndim == 0:
        return np.zeros((), np.int64)
    return _core.mode(x, axis)
