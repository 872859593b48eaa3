"""Operations that keep the values: views, copies and casts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.reductions import sum_to_shape

# Below this many elements, letting NumPy copy is quicker than catching its refusal to.
_LEAST_COPIED = 4096


def _copy(needs: Needs, x: Array, dtype: np.dtype[Any]) -> tuple[Array, Saved]:
    return memory.copy(x, dtype), (x.dtype,)


def reshaped(x: Array, shape: Sequence[int]) -> Array:
    """`x.reshape(shape)`, with our own copy where one is needed."""
    if x.size < _LEAST_COPIED or x.flags.c_contiguous:
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return memory.copy(x).reshape(shape)


def _roll(x: Array, shift: int, axis: int) -> Array:
    y, before, size = memory.empty(x.shape, x.dtype), (slice(None),) * axis, x.shape[axis]
    shift %= size or 1
    _core.assign(y[(*before, slice(shift))], x[(*before, slice(size - shift, None))])
    _core.assign(y[(*before, slice(shift, None))], x[(*before, slice(size - shift))])
    return y


def _permute_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    axes = [axis % grad.ndim for axis in saved[0]]
    return (grad.transpose(sorted(range(grad.ndim), key=axes.__getitem__)),)


def _on_diagonal(values: Array, offset: int, shape: tuple[int, ...]) -> Array:
    matrix = memory.zeros(shape, values.dtype)
    line = matrix.diagonal(offset)
    line.setflags(write=True)
    _core.assign(line, values)
    return matrix


def _pad(
    needs: Needs, x: Array, shape: tuple[int, ...], inside: tuple[Any, ...], value: Array
) -> tuple[Array, Saved]:
    y = memory.full(shape, value)
    _core.assign(y[inside], x)
    return y, (inside,)


reshape = Op(
    "reshape",
    lambda needs, x, shape: (reshaped(x, shape), (x.shape,)),
    lambda grad, saved, needs: (reshaped(grad, saved[0]),),
    saves_no_values=True,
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
expand = Op(
    "expand",
    lambda needs, x, shape: (_core.broadcast(x, shape), (x.shape,)),
    lambda grad, saved, needs: (sum_to_shape(grad, saved[0]),),
    saves_no_values=True,
)
copy = Op(
    "copy", _copy, lambda grad, saved, needs: (memory.cast(grad, saved[0]),), saves_no_values=True
)
"""A C-contiguous copy with the given dtype."""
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
"""`forward(needs, x, shift, axis)`"""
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
pad = Op("pad", _pad, lambda grad, saved, needs: (grad[saved[0]],), saves_no_values=True)
"""`forward(needs, x, shape, inside, value)`: `value` throughout `shape`, but `x` at `inside`."""
