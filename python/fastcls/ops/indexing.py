"""Indexing, assignment and joining."""

import math
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved, quietly
from fastcls.ops.reduction import sum_to_shape
from fastcls.ops.rows import Rows

Key: TypeAlias = tuple[Any, ...]


def _add_at(shape: tuple[int, ...], basic: Key, advanced: Key, values: Array) -> Array:
    """Return zeros of `shape` with `values` added at an index, which may repeat places."""
    size = math.prod(shape)
    if values.size * 8 >= size or size < 4096:
        positions = np.arange(size).reshape(shape)[basic][advanced]
        sums = np.bincount(positions.ravel(), values.ravel(), size)  # in float64
        return memory.copy(sums.reshape(shape), values.dtype)
    # Few places: find each coordinate from a broadcast range, with no pass over the whole.
    places = [
        _core.broadcast(axis, shape)[basic][advanced] for axis in np.indices(shape, sparse=True)
    ]
    positions = np.ravel(np.ravel_multi_index(places, shape))
    return Rows.merge(positions, values.reshape(-1, 1), size).dense().reshape(shape)


def _index(needs: Needs, x: Array, basic: Key, advanced: Key | None) -> tuple[Array, Saved]:
    y = x[basic]
    return y if advanced is None else np.asarray(y[advanced], order="C"), (x.shape, basic, advanced)


def _index_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, basic, advanced = saved
    if advanced is not None:
        return (_add_at(shape, basic, advanced, grad),)
    by_x = memory.zeros(shape, grad.dtype)
    _core.assign(by_x[basic], grad)
    return (by_x,)


def _as_matrix(x: Array, leading: int = 1) -> Array:
    return x.reshape(math.prod(x.shape[:leading]), math.prod(x.shape[leading:]))


def _take(needs: Needs, x: Array, ids: Array) -> tuple[Array, Saved]:
    if x.ndim == 2:
        return _core.take_rows("index", x, ids), (x.shape, ids)
    rows = _core.take_rows("index", _as_matrix(x), ids)
    return rows.reshape(ids.shape + x.shape[1:]), (x.shape, ids)


def _take_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    shape, ids = saved
    rows = Rows.merge(ids.ravel(), _as_matrix(grad, ids.ndim), shape[0])
    return (rows if len(shape) == 2 else rows.dense().reshape(shape),)


@quietly
def _assign(
    needs: Needs, x: Array, value: Array, basic: Key, advanced: Key | None
) -> tuple[Array, Saved]:
    if advanced is None and value.ndim <= x[basic].ndim:
        _core.assign(x[basic], value)
    else:
        x[basic][advanced or ...] = value
    return x, (value.shape, basic, advanced)


def _assign_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    value_shape, basic, advanced = saved
    by_x = by_value = None
    if needs[0]:
        by_x = memory.copy(grad)
        by_x[basic][advanced or ...] = 0
    if needs[1]:
        by_value = sum_to_shape(np.asarray(grad[basic][advanced or ...]), value_shape)
    return by_x, by_value


def _cat(needs: Needs, *arguments: Any) -> tuple[Array, Saved]:
    *parts, axis = arguments
    return _core.concatenate(parts, axis), ([part.shape[axis] for part in parts], axis)


def _cat_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    sizes, axis = saved
    before = (slice(None),) * (axis % grad.ndim)
    return [grad[(*before, slice(*ends))] for ends in pairwise(accumulate(sizes, initial=0))]


def _stack(needs: Needs, *arguments: Any) -> tuple[Array, Saved]:
    *parts, axis = arguments
    shape = parts[0].shape
    if axis < len(shape):  # the same bytes as joining along that axis
        joined = _core.concatenate(parts, axis)
        return joined.reshape((*shape[:axis], len(parts), *shape[axis:])), (axis,)
    return _core.concatenate([part[..., None] for part in parts], axis), (axis,)


def _stack_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    parts = np.moveaxis(grad, saved[0], 0)
    return [parts[i, ...] for i in range(len(parts))]


def _split(needs: Needs, x: Array, keys: list[Key]) -> tuple[tuple[Array, ...], Saved]:
    return tuple([x[key] for key in keys]), (x.shape, x.dtype, keys)


def _split_backward(grads: list[Array | None], saved: Saved, needs: Needs) -> Grads:
    shape, dtype, keys = saved
    by_x = memory.empty(shape, dtype)
    for key, grad in zip(keys, grads, strict=True):
        _core.assign(by_x[key], np.zeros((), dtype) if grad is None else grad)
    return (by_x,)


index = Op("indexing", _index, _index_backward, fresh=True, light=True)
"""`x[basic][advanced]`: a view by integers and slices, then any index arrays."""
take = Op("indexing", _take, _take_backward, fresh=True)
"""`x[ids]`, for ids that are not negative."""
assign_ = Op("assignment", _assign, _assign_backward, light=True)
"""`x[basic][advanced] = value`, written into `x`."""
cat = Op("cat", _cat, _cat_backward, light=True)
stack = Op("stack", _stack, _stack_backward, light=True)
split = Op("split", _split, _split_backward, fresh=True, light=True)
"""Views `x[key]` that cover `x` once."""
