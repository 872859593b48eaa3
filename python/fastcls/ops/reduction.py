"""Sums, extremes and running sums. `axes` ascend, and the result keeps them with size 1."""

import math

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved, quietly


def sum_over(x: Array, axes: tuple[int, ...]) -> Array:
    """Sum `x` over `axes`. Unlike NumPy's, a sum down a long column does not drift."""
    if x.dtype.kind != "f":
        return np.asarray(x.sum(axes, np.int64, keepdims=True))
    remaining = list(axes)
    while remaining:
        first = last = remaining.pop()
        while remaining and remaining[-1] == first - 1:
            first = remaining.pop()
        before, within, after = x.shape[:first], x.shape[first : last + 1], x.shape[last + 1 :]
        sums = _core.sum(x.reshape(math.prod(before), math.prod(within), math.prod(after)))
        x = sums.reshape(before + (1,) * len(within) + after)
    return x if axes else x.copy()


def sum_to_shape(grad: Array, shape: tuple[int, ...]) -> Array:
    """Undo, for a gradient, the broadcasting of an array of `shape`."""
    if grad.shape == shape:
        return grad
    aligned = ((1,) * grad.ndim + shape)[len(shape) :]
    axes = tuple([axis for axis, size in enumerate(aligned) if size == 1])
    return sum_over(grad, axes).reshape(shape)


def _sum(
    needs: Needs, x: Array, axes: tuple[int, ...], shape: tuple[int, ...], divisor: int
) -> tuple[Array, Saved]:
    kept = sum_over(x, axes)
    if divisor != 1:
        _core.combine("divide", kept, np.array(divisor, kept.dtype), kept)
    return kept.reshape(shape), (x.shape, kept.shape, divisor)


def _sum_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, kept_shape, divisor = saved
    grad = grad.reshape(kept_shape)
    if divisor > 1:
        grad = np.asarray(grad / divisor)
    return (_core.broadcast(grad, shape),)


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
extreme = Op("max or min", _extreme, _extreme_backward, fresh=True)
"""`forward(needs, x, np.maximum or np.minimum, axes)`. Ties share the gradient."""
cumsum = Op(
    "cumsum",
    lambda needs, x, axis: (_running_sum(x, axis), (axis,)),
    lambda grad, saved, needs: (np.flip(_running_sum(np.flip(grad, saved), saved[0]), saved),),
    light=True,
)
