"""Indexing, assignment and joining."""

import math
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.reductions import sum_to_shape
from fastcls.ops.rows import RowGradient

Key: TypeAlias = tuple[Any, ...]

# If an index selects fewer than one element in this many, its gradient is summed by sorting the
# selected positions, which is then quicker than a pass over the whole array.
_SPARSE = 8


def _add_at(shape: tuple[int, ...], basic: Key, advanced: Key, values: Array) -> Array:
    """Return zeros of `shape` with `values` added at an index, which may repeat places."""
    size = math.prod(shape)
    if values.size * _SPARSE >= size or size < 4096:
        positions = np.arange(size).reshape(shape)[basic][advanced]
        sums = np.bincount(positions.ravel(), values.ravel(), size)  # in float64
        return memory.copy(sums.reshape(shape), values.dtype)
    # Few places: find each coordinate from a broadcast range, with no pass over the whole.
    places = [
        _core.broadcast(axis, shape)[basic][advanced] for axis in np.indices(shape, sparse=True)
    ]
    positions = np.ravel(np.ravel_multi_index(places, shape))
    return RowGradient.merge(positions, values.reshape(-1, 1), size).dense().reshape(shape)


def _join_positions(
    shape: tuple[int, ...], basic: Key, advanced: Key
) -> tuple[Array, tuple[int, int, int]] | None:
    """If only positions on the first axes select, as in `x[rows, labels]`, treat those axes as one.

    Returns the positions on that axis, and the sizes before, of and after it.
    """
    if 0 in shape or basic != (*[slice(None)] * len(advanced), ...):
        return None
    if not all(isinstance(item, np.ndarray) and item.dtype.kind == "i" for item in advanced):
        return None
    indexed, rest = shape[: len(advanced)], shape[len(advanced) :]
    ids = np.ravel_multi_index(advanced, indexed, mode="wrap")  # the forward pass checked them
    return np.asarray(ids), (1, math.prod(indexed), math.prod(rest))


def _index(needs: Needs, x: Array, basic: Key, advanced: Key | None) -> tuple[Array, Saved]:
    y = x[basic]
    saved = (x.shape, memory.is_channels_last(x), basic, advanced) if needs[0] else ()
    return y if advanced is None else np.asarray(y[advanced], order="C"), saved


def _index_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, channels_last, basic, advanced = saved
    if advanced is not None and (joined := _join_positions(shape, basic, advanced)):
        return _take_backward(grad, (shape, *joined), needs)
    if advanced is not None:
        return (_add_at(shape, basic, advanced, grad),)
    by_x = memory.zeros(shape, grad.dtype, channels_last)
    _core.assign(by_x[basic], grad)
    return (by_x,)


def _take(needs: Needs, x: Array, ids: Array, first: int, stop: int) -> tuple[Array, Saved]:
    shape = x.shape
    if len(shape) == 2 and first == 0 and stop == 1:
        return _core.take_rows("index", x, ids), (shape, ids, None)
    before, after = shape[:first], shape[stop:]
    sizes = math.prod(before), math.prod(shape[first:stop]), math.prod(after)
    y = _core.take_slices(x.reshape(sizes), ids)
    return y.reshape(before + ids.shape + after), (shape, ids, sizes)


def _take_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, ids, sizes = saved
    outer, size, inner = sizes or (1, *shape)
    slices = grad.reshape(outer, ids.size, inner)
    if sizes and (outer != 1 or ids.size * _SPARSE >= size):
        return (_core.add_slices(slices, ids.ravel(), size).reshape(shape),)
    rows = RowGradient.merge(ids.ravel(), slices[0], size)
    return (rows.dense().reshape(shape) if sizes else rows,)


def _add_slices(
    needs: Needs, slices: Array, ids: Array, axis: int, shape: tuple[int, ...]
) -> tuple[Array, Saved]:
    sizes = math.prod(shape[:axis]), len(ids), math.prod(shape[axis + 1 :])
    return _core.add_slices(slices.reshape(sizes), ids, shape[axis]).reshape(shape), (ids, axis)


def _add_slices_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    ids, axis = saved
    return (_take(needs, grad, ids, axis, axis + 1)[0],)


def _put(x: Array, advanced: Key | None, value: Array) -> None:
    if advanced is None and value.ndim <= x.ndim:
        _core.assign(x, value)
        return
    while value.ndim and len(value) == 1:  # with a mask, NumPy refuses these leading axes
        value = value[0, ...]
    if advanced and _is_mask(advanced[0], x) and len(advanced) == 1 and value.ndim == 0:
        _core.where(advanced[0], value, x, x)
    else:
        x[advanced or ...] = value


def _is_mask(item: Any, x: Array) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind == "b" and item.shape == x.shape


def _assign(
    needs: Needs, x: Array, value: Array, basic: Key, advanced: Key | None
) -> tuple[Array, Saved]:
    _put(x[basic], advanced, value)
    return x, (value.shape, basic, advanced)


def _assign_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    value_shape, basic, advanced = saved
    by_x = by_value = None
    if needs[0] and advanced is None and basic == (...,):
        by_x = memory.zeros(grad.shape, grad.dtype)
    elif needs[0]:
        by_x = memory.clone(grad)
        _put(by_x[basic], advanced, np.zeros((), grad.dtype))
    if needs[1]:
        by_value = sum_to_shape(np.asarray(grad[basic][advanced or ...]), value_shape)
    return by_x, by_value


def _cat(needs: Needs, parts: list[Array], axis: int) -> tuple[Array, Saved]:
    joined = _core.concatenate(parts, axis)
    return joined, ([part.shape[axis] for part in parts], axis) if any(needs) else ()


def _cat_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    sizes, axis = saved
    before = (slice(None),) * (axis % grad.ndim)
    return [grad[(*before, slice(*ends))] for ends in pairwise(accumulate(sizes, initial=0))]


def _stack(needs: Needs, parts: list[Array], axis: int) -> tuple[Array, Saved]:
    joined = _core.stack(parts, axis)
    return joined, (axis % joined.ndim,)


def _stack_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    before = (slice(None),) * saved[0]
    return [grad[(*before, i, ...)] for i in range(len(needs))]


def _split(needs: Needs, x: Array, keys: list[Key]) -> tuple[tuple[Array, ...], Saved]:
    return tuple([x[key] for key in keys]), (x.shape, x.dtype, memory.is_channels_last(x), keys)


def _split_backward(grads: list[Array | None], saved: Saved, needs: Needs) -> Grads:
    shape, dtype, channels_last, keys = saved
    by_x = memory.empty(shape, dtype, channels_last)
    for key, grad in zip(keys, grads, strict=True):
        _core.assign(by_x[key], np.zeros((), dtype) if grad is None else grad)
    return (by_x,)


index = Op("indexing", _index, _index_backward, owns_grads=True, saves_no_values=True)
"""`x[basic][advanced]`: a view by integers and slices, then any index arrays."""
take = Op("indexing", _take, _take_backward, owns_grads=True)
"""`forward(needs, x, ids, first, stop)`: indexes axes `first:stop` as one. No id is negative."""
add_slices = Op("index_add", _add_slices, _add_slices_backward, owns_grads=True)
"""`forward(needs, slices, ids, axis, shape)`: zeros of `shape`, with floats added at `ids`."""
assign_ = Op("assignment", _assign, _assign_backward, saves_no_values=True)
"""`x[basic][advanced] = value`, written into `x`."""
assign_constant_ = Op(
    "assignment", _assign, _assign_backward, owns_grads=True, saves_no_values=True
)
"""The same for a value that needs no gradient."""
cat = Op("cat", _cat, _cat_backward, saves_no_values=True)
stack = Op("stack", _stack, _stack_backward, saves_no_values=True)
"""Both take their inputs as one list: `forward(needs, parts, axis)`."""
split = Op("split", _split, _split_backward, owns_grads=True, saves_no_values=True)
"""Views `x[key]` that cover `x` once."""
