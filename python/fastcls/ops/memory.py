"""New arrays, aligned and from the buffer cache, and the dtypes that they may have."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array

ONE: dict[Any, Array] = {
    np.dtype(code): np.broadcast_to(np.ones((), code), ())
    for code in ("?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8")
}
"""A read-only scalar 1 of each supported dtype."""


def empty(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    return _core.allocate(shape, ONE[dtype], False)


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    return _core.allocate(shape, ONE[dtype], True)


def copy(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """Return a C-contiguous copy, cast to `dtype` if one is given."""
    return _core.copy(array, array if dtype is None else ONE[dtype])


def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return the array if it has this dtype, and otherwise a copy that has."""
    return array if array.dtype == dtype else copy(array, dtype)


def full(shape: Sequence[int], value: Array) -> Array:
    """Return a new array of the dtype of `value`, which is broadcast to fill it."""
    array = _core.allocate(shape, value, False)
    _core.assign(array, value)
    return array


def owner(array: Array) -> Array:
    """Return the array whose memory `array` is a view of, or `array` itself."""
    while isinstance(base := array.base, np.ndarray):
        array = base
    return array


def same_owner(a: Array, b: Array) -> bool:
    return owner(a) is owner(b)
