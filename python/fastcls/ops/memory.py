"""New arrays, aligned and from the buffer cache, and the dtypes that they may have."""

import weakref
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


# Maps the id of a channels-last array to the row-major copy that its tensors have moved to.
_successors: dict[int, Array] = {}
_watchers: dict[int, weakref.ref[Array]] = {}  # each drops an entry when its array is freed


def empty(shape: Sequence[int], dtype: np.dtype[Any], channels_last: bool = False) -> Array:
    allocate = _core.allocate_channels_last if channels_last else _core.allocate
    return allocate(shape, ONE[dtype], False)


def zeros(shape: Sequence[int], dtype: np.dtype[Any], channels_last: bool = False) -> Array:
    allocate = _core.allocate_channels_last if channels_last else _core.allocate
    return allocate(shape, ONE[dtype], True)


def is_channels_last(array: Array) -> bool:
    """Return whether (N, C, ...) lies in memory as (N, ..., C), or is a slice of such an array."""
    return array.ndim > 2 and _core.has_channels_innermost(array)


def clone(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """`copy`, except that the copy of a channels-last array is channels last."""
    return _core.clone(array, array if dtype is None else ONE[dtype])


def copy(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """Return a C-contiguous copy, cast to `dtype` if one is given."""
    return _core.copy(array, array if dtype is None else ONE[dtype])


def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return the array if it has this dtype, and otherwise a copy that has."""
    return array if array.dtype == dtype else clone(array, dtype)


full = _core.full
"""`full(shape, value)`: a new array of the dtype of `value`, which is broadcast to fill it."""


def owner(array: Array) -> Array:
    """Return the array whose memory `array` is a view of, or `array` itself.

    Tensors and the tape go by this to tell what shares memory. See also `pass_ownership`.
    """
    while isinstance(base := array.base, np.ndarray):
        array = base
    return _successors.get(id(array), array) if _successors else array


def pass_ownership(array: Array, successor: Array) -> None:
    """Make `owner` give `successor` for `array` and for whatever shares its memory."""
    if _core.is_private(old := owner(array)):  # and so has no successor yet
        key = id(old)
        _successors[key] = successor
        _watchers[key] = weakref.ref(old, lambda _: (_successors.pop(key), _watchers.pop(key)))


def same_owner(a: Array, b: Array) -> bool:
    return owner(a) is owner(b)
