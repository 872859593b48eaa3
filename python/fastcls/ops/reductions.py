"""Sums, products and extremes, whole or running. `axes` ascend, and `shape` is the result's."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from fastcls import _core
from fastcls._core import evaluate
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved, quietly

Sizes: TypeAlias = tuple[int, ...]

_UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "product": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
_FLOAT32 = np.dtype(np.float32)
_LEAST_REORDERED = 8192  # with fewer elements, copying is quicker than reordering the axes
_MOST_COUNTED = 2**24  # float32 holds every integer up to this


def reduce(fold: str, x: Array, axes: Sequence[int], shape: Sizes, divisor: float = 1) -> Array:
    """Return the "sum", "product", "maximum" or "minimum", or of floats the sum of "squares".

    Unlike NumPy's, a sum down a long column does not drift.
    """
    if x.dtype.kind != "f":
        return _reduce_integers(fold, x, tuple(axes), shape)
    if not axes:
        return _core.reduce(fold, x, x.ndim, x.ndim, shape, divisor)
    if x.size >= _LEAST_REORDERED and not x.flags.c_contiguous:
        x, axes = _in_memory_order(x, axes)
    while axes[-1] - axes[0] >= len(axes):  # the kernel takes adjacent axes
        kept = [*x.shape]
        axis, axes = (
            (axes[0], axes[1:]) if kept[axes[0]] > kept[axes[-1]] else (axes[-1], axes[:-1])
        )
        kept[axis] = 1
        x = _core.reduce(fold, x, axis, axis, kept, 1)
        fold = "sum" if fold == "squares" else fold
    return _core.reduce(fold, x, axes[0], axes[-1], shape, divisor)


def _in_memory_order(x: Array, axes: Sequence[int]) -> tuple[Array, Sequence[int]]:
    """Transpose `x` to be contiguous, if that leaves the axes that are not reduced in order."""
    order = sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True)
    kept = [axis for axis in order if axis not in axes]
    if kept != sorted(kept) or not (dense := x.transpose(order)).flags.c_contiguous:
        return x, axes
    return dense, [place for place, axis in enumerate(order) if axis in axes]


def _reduce_integers(fold: str, x: Array, axes: Sizes, shape: Sizes) -> Array:
    if fold == "sum" and x.dtype.kind == "b":
        if len(axes) == x.ndim:
            return np.array(np.count_nonzero(x), np.int64).reshape(shape)
        if x.size <= _MOST_COUNTED:
            return reduce(fold, memory.copy(x, _FLOAT32), axes, shape).astype(np.int64)
    dtype = np.int64 if fold in ("sum", "product") else None
    return np.asarray(_UFUNCS[fold].reduce(x, axes, dtype), order="C").reshape(shape)


def sum_to_shape(grad: Array, shape: Sizes) -> Array:
    """Undo, for a gradient, the broadcasting of an array of `shape`."""
    if grad.shape == shape:
        return grad
    aligned = ((1,) * grad.ndim + shape)[len(shape) :]
    return reduce("sum", grad, [axis for axis, size in enumerate(aligned) if size == 1], shape)


def _with_axes(reduced: Array, shape: Sizes, axes: Sizes) -> Array:
    if reduced.ndim == 0:
        return reduced
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(shape)])


def _sum(needs: Needs, x: Array, axes: Sizes, shape: Sizes, divisor: int) -> tuple[Array, Saved]:
    return reduce("sum", x, axes, shape, divisor), (x.shape, axes, divisor)


def _sum_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, axes, divisor = saved
    grad = _with_axes(grad, shape, axes)
    if divisor > 1:
        grad = np.asarray(grad / divisor)
    return (_core.broadcast(grad, shape),)


def _squares(
    needs: Needs, x: Array, axes: Sizes, shape: Sizes, divisor: float, root: bool
) -> tuple[Array, Saved]:
    y = reduce("squares", x, axes, shape, divisor)
    if root:
        y = evaluate("sqrt", y)
    return y, (x, axes, divisor, y if root else None)


@quietly
def _squares_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, axes, divisor, root = saved
    share = (2 * grad if root is None else np.where(root == 0, 0, grad / root)) / divisor
    return (evaluate("multiply", x, _with_axes(np.asarray(share), x.shape, axes)),)


def _fold(needs: Needs, x: Array, fold: str, axes: Sizes, shape: Sizes) -> tuple[Array, Saved]:
    y = reduce(fold, x, axes, shape)
    return y, (x, y, axes)


def _median(needs: Needs, x: Array) -> tuple[Array, Saved]:
    middle, values = (x.size - 1) // 2, x.flatten()
    values.partition(middle)
    has_nan = x.dtype.kind == "f" and math.isnan(_core.reduce("maximum", values, 0, 0, (), 1))
    y = np.array(math.nan if has_nan else values[middle], x.dtype)
    return y, (x, y, tuple(range(x.ndim))) if needs[0] else ()


def _share_among_ties(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, y, axes = saved
    ties = evaluate("ties", x, _with_axes(y, x.shape, axes))
    share = evaluate("divide", grad, reduce("sum", ties, axes, grad.shape))
    return (_core.combine("chain", _with_axes(share, x.shape, axes), ties, ties),)


def _product_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, y, axes = saved
    if np.count_nonzero(y) == y.size:
        slope = evaluate("divide", _with_axes(y, x.shape, axes), x)
    else:  # each slope is the product of the others, which is 0 if one of those is
        zeros = memory.copy(evaluate("equal", x, np.zeros((), x.dtype)), x.dtype)
        x = evaluate("add", x, zeros)
        count = _with_axes(reduce("sum", zeros, axes, y.shape), x.shape, axes)
        others = _with_axes(reduce("product", x, axes, y.shape), x.shape, axes)
        alone = evaluate("equal", zeros, count)
        slope = _core.where(alone, evaluate("divide", others, x), np.zeros((), x.dtype), None)
    return (evaluate("chain", slope, _with_axes(grad, x.shape, axes)),)


def _scan(x: Array, axis: int, product: bool) -> Array:
    if x.dtype.kind == "f":
        return _core.scan(x, axis, product, False)
    return np.asarray((x.cumprod if product else x.cumsum)(axis, np.int64), order="C")


def _cumprod(needs: Needs, x: Array, axis: int) -> tuple[Array, Saved]:
    y = _scan(x, axis, True)
    return y, (x, y, axis)


def _cumprod_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, y, axis = saved

    def later_terms(products: Array) -> Array:
        return _core.scan(evaluate("multiply", grad, products), axis, False, True)

    zeros = x == 0
    if not np.count_nonzero(zeros):
        return (evaluate("divide", later_terms(y), x),)
    # Only the first zero of a line has a slope: that of the products without it.
    first = zeros & (zeros.cumsum(axis) == 1)
    at_first = later_terms(_scan(np.where(first, 1, x), axis, True))
    return (np.where(first, at_first, evaluate("divide", later_terms(y), np.where(zeros, 1, x))),)


total = Op("sum", _sum, _sum_backward, saves_no_values=True)
"""`forward(needs, x, axes, shape, divisor)`"""
squares = Op("norm", _squares, _squares_backward, owns_grads=True)
"""`forward(needs, x, axes, shape, divisor, root)`. The root has a gradient of 0 at 0."""
product = Op("prod", _fold, _product_backward, owns_grads=True)
"""`forward(needs, x, "product", axes, shape)`"""
extreme = Op("max or min", _fold, _share_among_ties, owns_grads=True)
"""`forward(needs, x, "maximum" or "minimum", axes, shape)`"""
median = Op("median", _median, _share_among_ties, owns_grads=True)
"""`forward(needs, x)`: the lower median of all elements."""
cumsum = Op(
    "cumsum",
    lambda needs, x, axis: (_scan(x, axis, False), (axis,)),
    lambda grad, saved, needs: (_core.scan(grad, saved[0], False, True),),
    owns_grads=True,
    saves_no_values=True,
)
cumprod = Op("cumprod", _cumprod, _cumprod_backward, owns_grads=True)
