"""Gradients through any view of an array, given only the view's shape, strides and offset."""

import math
from typing import NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.reductions import sum_to_shape

_BYTE = np.dtype(np.uint8)


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def within(self, buffer: Array, dtype: np.dtype[np.generic]) -> Array:
        """Return the array with this layout in `buffer`, with expanded axes cut to size 1."""
        if 0 in self.shape:  # its strides and offset mean nothing
            return memory.empty(self.shape, dtype)
        shape, strides, offset = self
        if 0 in strides:
            shape = tuple([n if step else 1 for n, step in zip(shape, strides, strict=True)])
        return np.ndarray(shape, dtype, buffer, offset, strides)


def _overlaps_itself(array: Array) -> bool:
    """Return whether two of the array's elements may be one, as after `unfold`."""
    reach = 0
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride <= reach:
            return array.size > 0
        reach += stride * (size - 1)
    return False


def _layouts(base: Array, view: Array) -> tuple[int, _Layout, _Layout]:
    first, low, high = _core.addresses(base)
    return (
        high - low,
        _Layout(base.shape, base.strides, first - low),
        _Layout(view.shape, view.strides, _core.addresses(view)[0] - low),
    )


def _read_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    size, base, view = saved
    buffer = memory.zeros((size,), _BYTE)
    by_base, window = base.within(buffer, grad.dtype), view.within(buffer, grad.dtype)
    grad = sum_to_shape(grad, window.shape)
    if _overlaps_itself(window):
        elements = buffer.view(grad.dtype)
        integer = np.dtype(f"u{grad.itemsize}")
        positions = view.within(np.arange(len(elements), dtype=integer), integer)
        _core.assign(
            elements, np.bincount(positions.astype(np.intp).ravel(), grad.ravel(), len(elements))
        )
    else:
        _core.assign(window, grad)
    if by_base.shape == base.shape:
        return (by_base,)
    # The base repeats its elements, and the repeats share the gradient.
    return (_core.broadcast(by_base * (by_base.size / math.prod(base.shape)), base.shape),)


def _write_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    size, base, view = saved
    buffer = memory.empty((size,), _BYTE)
    by_base, window = base.within(buffer, grad.dtype), view.within(buffer, grad.dtype)
    _core.assign(by_base, grad)
    by_view = memory.copy(window)
    _core.assign(window, np.zeros((), grad.dtype))
    return by_base, by_view


read = Op(
    "a view",
    lambda needs, base, view: (view, _layouts(base, view)),
    _read_backward,
    saves_no_values=True,
)
"""`forward(needs, base, view)`: the view, as a function of the base alone."""
write = Op(
    "a write through a view",
    lambda needs, base, view: (base, _layouts(base, view)),
    _write_backward,
    saves_no_values=True,
)
"""`forward(needs, base, view)`: the base, once the view has been given new values."""
