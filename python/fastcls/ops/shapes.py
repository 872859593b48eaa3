"""Operations that keep the values: views, copies and casts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.reductions import Sizes, reduce, sum_to_shape

# Below this many elements, letting NumPy copy is quicker than catching its refusal to.
_LEAST_COPIED = 4096


def _copy(needs: Needs, x: Array, dtype: np.dtype[Any]) -> tuple[Array, Saved]:
    return memory.copy(x, dtype), (x.dtype,)


def _clone(needs: Needs, x: Array, dtype: np.dtype[Any]) -> tuple[Array, Saved]:
    like = x if dtype is (own := x.dtype) else memory.ONE[dtype]
    return _core.clone(x, like) if _core.is_private(x) else _core.copy(x, like), (own,)


def _channels_last(needs: Needs, x: Array, dtype: np.dtype[Any]) -> tuple[Array, Saved]:
    return memory.copy(x.transpose(0, 2, 3, 1), dtype).transpose(0, 3, 1, 2), (x.dtype,)


def _cast_back(grad: Array, saved: Saved, needs: Needs) -> Grads:
    return (memory.cast(grad, saved[0]),)


def _unfold(needs: Needs, x: Array, axis: int, size: int, step: int) -> tuple[Array, Saved]:
    return _core.window_view(x, axis, size, step), (x.shape, axis, step)


def _unfold_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, axis, step = saved
    by_x = memory.zeros(shape, grad.dtype)
    if not grad.size:
        return (by_x,)
    before, count, size = (slice(None),) * axis, grad.shape[axis], grad.shape[-1]
    apart = -(-size // step)  # windows this many apart do not overlap
    if size > count and axis == by_x.ndim - 1:  # add whole windows: they are the long rows
        for i in range(min(apart, count)):
            windows = _core.window_view(by_x[..., i * step :], axis, size, apart * step)
            _core.update("add", windows, grad[..., i::apart, :])
        return (by_x,)
    for first in range(0, size, step):  # add a part of `step` places from each window
        part = grad[..., first : first + step]
        windows = _core.window_view(by_x[*before, first:], axis, part.shape[-1], step)
        _core.update("add", windows[*before, :count], part)
    return (by_x,)


def reshaped(x: Array, shape: Sequence[int]) -> Array:
    """`x.reshape(shape)`, with our own copy where one is needed."""
    if x.size < _LEAST_COPIED or x.flags.c_contiguous:
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return memory.copy(x).reshape(shape)


def _roll(x: Array, shift: int, axis: int | None) -> Array:
    if axis is None:
        return _roll(reshaped(x, (x.size,)), shift, 0).reshape(x.shape)
    before, cut = (slice(None),) * axis, -shift % (x.shape[axis] or 1)
    return _core.concatenate((x[*before, cut:], x[*before, :cut]), axis)


def _trace(needs: Needs, x: Array) -> tuple[Array, Saved]:
    return reduce("sum", x.diagonal(), (0,), ()), (0, x.shape)


def _expand_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    return (memory.copy(grad) if grad.shape == saved[0] else sum_to_shape(grad, saved[0]),)


def _repeat(
    needs: Needs, x: Array, spaced: Sizes, expanded: Sizes, shape: Sizes
) -> tuple[Array, Saved]:
    copies = _core.copy(_core.broadcast(x.reshape(spaced), expanded), x)
    return copies.reshape(shape), (x.shape, spaced, expanded)


def _repeat_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, spaced, expanded = saved
    (by_spaced,) = _expand_backward(reshaped(grad, expanded), (spaced,), needs)
    return (by_spaced.reshape(shape),)


def _permute_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    axes = [axis % grad.ndim for axis in saved[0]]
    return (grad.transpose(sorted(range(grad.ndim), key=axes.__getitem__)),)


def _on_diagonal(values: Array, offset: int, shape: tuple[int, ...]) -> Array:
    matrix = memory.zeros(shape, values.dtype)
    line = matrix.diagonal(offset)
    line.setflags(write=True)
    _core.assign(line, values)
    return matrix


reshape = Op(
    "reshape",
    lambda needs, x, shape: (reshaped(x, shape), (x.shape,)),
    lambda grad, saved, needs: (reshaped(grad, saved[0]),),
    saves_no_values=True,
    passes_grad=True,
)
permute = Op(
    "permute",
    lambda needs, x, axes: (x.transpose(axes), (axes,)),
    _permute_backward,
    saves_no_values=True,
)
transpose = Op(
    "transpose",
    lambda needs, x, a, b: (x.swapaxes(a, b), (a, b)),
    lambda grad, saved, needs: (grad.swapaxes(*saved),),
    saves_no_values=True,
)
reverse_axes = Op(
    "permute",
    lambda needs, x: (x.T, ()),
    lambda grad, saved, needs: (grad.T,),
    saves_no_values=True,
)
expand = Op(
    "expand",
    lambda needs, x, shape: (_core.broadcast(x, shape), (x.shape,)),
    _expand_backward,
    owns_grads=True,
    saves_no_values=True,
)
repeat = Op("repeat", _repeat, _repeat_backward, owns_grads=True, saves_no_values=True)
"""`forward(needs, x, spaced, expanded, shape)`: adds axes of size 1, expands them and reshapes."""
copy = Op("copy", _copy, _cast_back, saves_no_values=True, passes_grad=True)
"""A C-contiguous copy with the given dtype."""
clone = Op("copy", _clone, _cast_back, saves_no_values=True, passes_grad=True)
"""The same, except that a layer's channels-last result keeps its layout."""
channels_last = Op("copy", _channels_last, _cast_back, saves_no_values=True)
"""A copy of (N, C, H, W) that is channels last for users to see."""
unfold = Op("unfold", _unfold, _unfold_backward, owns_grads=True, saves_no_values=True)
"""`forward(needs, x, axis, size, step)`: a view of windows, which is read-only if they overlap."""
flip = Op(
    "flip",
    lambda needs, x, key: (memory.copy(x[key]), (key,)),
    lambda grad, saved, needs: (memory.copy(grad[saved[0]]),),
    owns_grads=True,
    saves_no_values=True,
)
"""`forward(needs, x, key)`, where the key's slices reverse some axes."""
roll = Op(
    "roll",
    lambda needs, x, shift, axis: (_roll(x, shift, axis), (-shift, axis)),
    lambda grad, saved, needs: (_roll(grad, *saved),),
    owns_grads=True,
    saves_no_values=True,
)
"""`forward(needs, x, shift, axis)`. With an axis of None, `x` rolls as if it were flat."""
triangle = Op(
    "tril or triu",
    lambda needs, x, *which: (_core.triangle(x, *which), which),
    lambda grad, saved, needs: (_core.triangle(grad, *saved),),
    owns_grads=True,
    saves_no_values=True,
)
"""`forward(needs, x, diagonal, lower)`"""
trace = Op(
    "trace",
    _trace,
    lambda grad, saved, needs: (_on_diagonal(grad, *saved),),
    owns_grads=True,
    saves_no_values=True,
)
diagonal = Op(
    "diagonal",
    lambda needs, x, offset: (x.diagonal(offset), (offset, x.shape)),
    lambda grad, saved, needs: (_on_diagonal(grad, *saved),),
    owns_grads=True,
    saves_no_values=True,
)
"""`forward(needs, matrix, offset)`: a read-only view."""
on_diagonal = Op(
    "diag",
    lambda needs, x, offset: (_on_diagonal(x, offset, (len(x) + abs(offset),) * 2), (offset,)),
    lambda grad, saved, needs: (grad.diagonal(saved[0]),),
    saves_no_values=True,
)
"""`forward(needs, vector, offset)`: the square matrix that is zero off that diagonal."""
