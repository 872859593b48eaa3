"""Sums, extremes and running sums. `axes` ascend."""

from collections.abc import Sequence

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved, quietly


def sum_over(x: Array, axes: Sequence[int], shape: tuple[int, ...], divisor: int = 1) -> Array:
    """Sum `x` over `axes` into `shape`. Unlike NumPy's, a sum down a long column does not drift."""
    if x.dtype.kind != "f":
        return np.asarray(x.sum(tuple(axes), np.int64)).reshape(shape)
    if not axes:
        return _core.sum(x, x.ndim, x.ndim, shape, divisor)
    while axes[-1] - axes[0] >= len(axes):  # the kernel takes adjacent axes
        *axes, last = axes
        x = _core.sum(x, last, last, (*x.shape[:last], 1, *x.shape[last + 1 :]), 1)
    return _core.sum(x, axes[0], axes[-1], shape, divisor)


def sum_to_shape(grad: Array, shape: tuple[int, ...]) -> Array:
    """Undo, for a gradient, the broadcasting of an array of `shape`."""
    if grad.shape == shape:
        return grad
    aligned = ((1,) * grad.ndim + shape)[len(shape) :]
    return sum_over(grad, [axis for axis, size in enumerate(aligned) if size == 1], shape)


def _sum(
    needs: Needs, x: Array, axes: tuple[int, ...], shape: tuple[int, ...], divisor: int
) -> tuple[Array, Saved]:
    return sum_over(x, axes, shape, divisor), (x.shape, axes, divisor)


def _with_axes(reduced: Array, shape: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    if reduced.ndim == 0:
        return reduced
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(shape)])


def _sum_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, axes, divisor = saved
    grad = _with_axes(grad, shape, axes)
    if divisor > 1:
        grad = np.asarray(grad / divisor)
    return (_core.broadcast(grad, shape),)


def _length(
    needs: Needs, x: Array, axes: tuple[int, ...], shape: tuple[int, ...]
) -> tuple[Array, Saved]:
    length = sum_over(_core.combine("multiply", x, x, None), axes, shape)
    np.sqrt(length, out=length)
    return length, (x, length, axes)


@quietly
def _length_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, length, axes = saved
    share = np.where(length == 0, 0, grad / length)
    return (_core.combine("multiply", x, _with_axes(share, x.shape, axes), None),)


def _extreme(needs: Needs, x: Array, ufunc: np.ufunc, axes: tuple[int, ...]) -> tuple[Array, Saved]:
    best = np.asarray(ufunc.reduce(x, axes, keepdims=True))
    return best, (x, best, axes)


@quietly
def _extreme_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, best, axes = saved
    ties = (x == best) | np.isnan(x)
    return (np.where(ties, grad / ties.sum(axes, grad.dtype, keepdims=True), 0),)


@quietly
def _running_sum(x: Array, axis: int) -> Array:
    if x.dtype.kind != "f":
        return x.cumsum(axis, np.int64)
    return x.cumsum(axis, np.float64).astype(x.dtype, copy=False)


total = Op("sum", _sum, _sum_backward, light=True)
"""`forward(needs, x, axes, shape, divisor)`: the sum over `divisor`, reshaped to `shape`."""
length = Op("norm", _length, _length_backward, fresh=True)
"""`forward(needs, x, axes, shape)`: the Euclidean norm, with a gradient of 0 at 0."""
extreme = Op("max or min", _extreme, _extreme_backward, fresh=True)
"""`forward(needs, x, np.maximum or np.minimum, axes)` keeps the axes. Ties share the gradient."""
cumsum = Op(
    "cumsum",
    lambda needs, x, axis: (_running_sum(x, axis), (axis,)),
    lambda grad, saved, needs: (np.flip(_running_sum(np.flip(grad, saved), saved[0]), saved),),
    light=True,
)
