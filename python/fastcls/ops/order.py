"""Positions in order of value. They have no gradient; gathering by them does."""

import numpy as np

from fastcls import _core
from fastcls.ops import memory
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
    return np.asarray((np.argmin if least else np.argmax)(x, axis, keepdims=True))


def order(x: Array, axis: int, count: int, descending: bool) -> Array:
    """Return the first `count` positions along `axis` after a stable sort. NaN is greatest."""
    if x.ndim == 0:
        return np.zeros((), np.int64)
    if axis == x.ndim - 1:
        return _core.order(x, count, descending)
    found = _core.order(x.swapaxes(axis, -1), count, descending).swapaxes(axis, -1)
    return memory.copy(found)
