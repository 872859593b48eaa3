"""Reading and writing elements by index."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls import _core
from fastcls.ops import elementwise, indexing, one_hot
from fastcls.ops.indexing import Key
from fastcls.ops.op import Array
from fastcls.tensors import aliasing, dtypes, layout, shapes, tape
from fastcls.tensors import tensor as _class
from fastcls.tensors.aliasing import view_of
from fastcls.tensors.grad_mode import mode
from fastcls.tensors.promotion import NUMBERS, apply_three, constant
from fastcls.tensors.record import apply, apply_to, exact_array, to_array, to_tensor, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_ALL = slice(None)
_ONE_AXIS = frozenset({int, slice, type(None)})
_VIEWING = _ONE_AXIS | {type(...)}  # the types of index that give a view
_LONGEST_LIST_AS_TUPLE = 31  # PyTorch's limit


def _as_tuple(key: Any) -> tuple[Any, ...]:
    """Return the indices of successive dimensions that `key` stands for.

    As in PyTorch, a short list counts as a tuple if it holds anything but numbers: `x[[rows,
    cols]]` is `x[rows, cols]`.
    """
    if key is ...:
        return (key,)
    if isinstance(key, _class.Tensor):
        return (key._array,)
    if isinstance(key, (np.ndarray, tuple)):
        return tuple(key) if isinstance(key, tuple) else (key,)
    if isinstance(key, (list, Sequence)) and len(key) <= _LONGEST_LIST_AS_TUPLE:
        kinds = set(map(type, key))
        if kinds == {int}:
            return (np.array(key, np.int64),)
        if not all(issubclass(kind, (int, float, np.generic)) for kind in kinds):
            return tuple(key)
    return (key,)


def _parse(x: Array, key: Any) -> tuple[Key, Key | None]:
    """Split an index of `x` into the part that makes a view, and the index arrays for that view.

    As in PyTorch, and unlike NumPy, integers select before index arrays are considered.
    """
    basic: list[Any] = []
    advanced: list[Any] = []
    has_arrays = has_ellipsis = has_empty = False
    if type(key) is not tuple:
        key = (key,) if type(key) in _ONE_AXIS else _as_tuple(key)
    for item in key:
        if type(item) is slice:
            basic.append(_with_plain_bounds(item))
            advanced.append(_ALL)
        elif item is None or item is ...:
            has_ellipsis |= item is ...
            basic.append(item)
            advanced.append(... if item is ... else _ALL)
        elif type(item) is int:
            basic.append(item)
        elif (array := _index_array(item)).ndim == 0 and array.dtype.kind != "b":
            basic.append(operator.index(array))
        else:
            has_arrays = True
            has_empty |= not array.size
            basic += [_ALL] * (array.ndim if array.dtype.kind == "b" else 1)
            advanced.append(array)
    if not has_ellipsis:  # with one, NumPy returns a single element as an array, not a scalar
        basic.append(...)
    if has_empty:
        _check_masks(x[tuple(basic)].shape, advanced)
    return tuple(basic), tuple(advanced) if has_arrays else None


def _check_masks(shape: tuple[int, ...], advanced: list[Any]) -> None:
    """Refuse a mask that does not fit its dimensions. NumPy lets an empty one pass."""
    is_mask = [isinstance(item, np.ndarray) and item.dtype.kind == "b" for item in advanced]
    ranks = [item.ndim if mask else 1 for item, mask in zip(advanced, is_mask, strict=True)]
    axis = 0
    for item, mask, rank in zip(advanced, is_mask, ranks, strict=True):
        if mask and item.shape != (covered := shape[axis : axis + rank]):
            raise IndexError(f"a mask has shape {item.shape}, but its dimensions have {covered}")
        axis += len(shape) - sum(ranks) + 1 if item is ... else rank


def _with_plain_bounds(item: slice) -> slice:
    """Turn bounds into integers: a tensor could be changed before the backward pass reads it."""
    bounds = (item.start, item.stop, item.step)
    if bounds[0] is bounds[1] is bounds[2] is None:
        return _ALL
    if not _VIEWING.issuperset(map(type, bounds)):
        return slice(*[None if bound is None else operator.index(bound) for bound in bounds])
    return item


def _index_array(item: Any) -> Array:
    array = to_array(item)
    if array.dtype.kind == "i":
        return array
    if array.dtype.char == "B" and not isinstance(item, np.generic):
        raise IndexError(
            "a uint8 index is ambiguous: convert it to bool for a mask, or to int64 for positions"
        )
    if array.dtype.kind != "f":
        return array
    if array.size:
        raise IndexError(f"an index has dtype {array.dtype}, but must be integers or booleans")
    return array.astype(np.int64)


def getitem(input: Tensor, key: Any) -> Tensor:
    if type(key) in _ONE_AXIS:
        if input._node is None:  # quick, for the samples of a data set
            return view_of(input, input._array[key, ...], None)
        if type(key) is int:
            return aliasing.apply_view(indexing.index, input, (key, ...), None)
    elif type(key) is not tuple:
        if key is ...:
            return aliasing.apply_view(indexing.index, input, (key,), None)
        key = _as_tuple(key)
        if len(key) == 1 and _picks_rows(layout.expose(input), key[0]):  # quick, for a batch
            return _take(input, key[0], 0)
    elif input._node is None and _VIEWING.issuperset(map(type, key)):
        return view_of(input, input._array[key if ... in key else (*key, ...)], None)
    basic, advanced = _parse(input._array, key)
    if advanced is None:
        return aliasing.apply_view(indexing.index, input, basic, None)
    if found := _lone_array(layout.expose(input), basic, advanced):
        return _take(input, *found)
    return apply_to(indexing.index, input, basic, advanced)


def _picks_rows(x: Array, index: Any) -> bool:
    """Return whether `index` is int64 positions, or a mask, for the first axes of a dense `x`."""
    if type(index) is not np.ndarray or not (index.ndim and x.ndim and x.flags.c_contiguous):
        return False
    return index.dtype is dtypes.int64 or (
        index.dtype is dtypes.boolean and index.shape == x.shape[: index.ndim]
    )


def _lone_array(x: Array, basic: Key, advanced: Key) -> tuple[Array, int] | None:
    """If one array is all that selects from a dense `x`, return it and the axis where it starts."""
    found = None
    spare = x.ndim - (len(basic) - 1)  # the axes that the one ellipsis stands for
    if spare < 0 or not x.flags.c_contiguous or basic.count(_ALL) != len(basic) - 1:
        return None
    axis = 0
    for item in advanced:
        if item is _ALL or item is ...:
            axis += 1 if item is _ALL else spare
        elif found or (item.dtype.kind == "b" and item.shape != x.shape[axis : axis + item.ndim]):
            return None
        else:
            found = item, axis
    return found


def _take(input: Tensor, index: Array, axis: int) -> Tensor:
    if index.dtype.kind == "b":
        ids, stop = _core.nonzero(index.reshape(-1)).reshape(-1), axis + index.ndim
    else:
        ids, stop = _core.from_the_front(index, input._array.shape[axis]), axis + 1
    return apply_to(indexing.take, input, ids, axis, stop)


def _value_for(target: Tensor, value: Any) -> Tensor:
    if isinstance(value, _class.Tensor):
        return shapes.cast(value, target._array.dtype)
    dtype = target._array.dtype
    if type(value) in NUMBERS and dtype.kind == "f":
        return constant(value, dtype)
    return wrap(exact_array(value, dtype))


def _record_assignment(
    name: str, target: Tensor, value: Tensor, basic: Key, advanced: Key | None
) -> Tensor:
    op = indexing.assign_ if value._node else indexing.assign_constant_
    return aliasing.write(name, op, target, (value,), basic, advanced)


def setitem(target: Tensor, key: Any, value: Any) -> None:
    basic, advanced = _parse(target._array, key)
    value = _value_for(target, value)
    if mode.recording and (target._node or value._node):
        _record_assignment("assignment", target, value, basic, advanced)
        return
    aliasing.check_writable("assignment", target)
    indexing.assign_.forward((), target._array, value._array, basic, advanced)
    tape.mark_written((target._array,))


def copy_(target: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Overwrite the tensor with `src`, broadcast and cast."""
    array, value = target._array, _value_for(target, src)
    if ((target._node or value._node) and mode.recording) or value._array.ndim > array.ndim:
        return _record_assignment("copy_", target, value, (...,), None)
    aliasing.check_writable("copy_", target)
    _core.assign(array, value._array)
    tape.mark_written((array,))
    return target


def zero_(target: Tensor) -> Tensor:
    """Overwrite the tensor with zeros."""
    if target._node and mode.recording:
        return copy_(target, 0)
    aliasing.check_writable("zero_", target)
    _core.assign(target._array, np.zeros((), target._array.dtype))
    tape.mark_written((target._array,))
    return target


def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """Return a copy with `value` wherever the boolean `mask`, broadcast, is true."""
    input = to_tensor(input)
    mask = boolean_mask("masked_fill", mask)
    return apply_three(elementwise.where, mask, _value_for(input, value), input)


def boolean_mask(name: str, mask: Any) -> Tensor:
    mask = to_tensor(mask)
    if mask._array.dtype.kind != "b":
        raise TypeError(f"{name}: the mask has dtype {mask._array.dtype}, but must be bool")
    return mask


def scatter_(
    target: Tensor, dim: int, index: Tensor, src: Any = None, *, value: float | None = None
) -> Tensor:
    """Write `src`, a tensor or a number, at the places along `dim` that `index` names."""
    if (src is None) == (value is None):
        raise TypeError("scatter_: give either src or value")
    source = _value_for(target, value if src is None else src)
    if (target._node or source._node) and mode.recording:
        inputs = (index, source)
        return aliasing.write("scatter_", one_hot.scatter_, target, inputs, operator.index(dim))
    aliasing.check_writable("scatter_", target)
    one_hot.scatter_.forward((), target._array, to_array(index), source._array, operator.index(dim))
    tape.mark_written((target._array,))
    return target


def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: float | None = None
) -> Tensor:
    """`scatter_` on a copy."""
    return scatter_(shapes.clone(input), dim, index, src, value=value)


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Read the places along `dim` that `index` names."""
    return apply(one_hot.gather, (input, index), operator.index(dim))


def index_select(input: Tensor, dim: int, index: Any) -> Tensor:
    """Return the slices at `index` along `dim`."""
    input, ids = to_tensor(input), to_array(index)
    axis = shapes.axis_of(dim, input.ndim)
    if ids.ndim > 1:
        raise ValueError(f"index_select: index has shape {ids.shape}, but must be 1-D")
    _core.check_indices("index_select", ids, input.size(axis))
    if layout.expose(input).flags.c_contiguous:
        return apply_to(indexing.take, input, ids.reshape(-1), axis, axis + 1)
    return getitem(input, (_ALL,) * axis + (ids.reshape(-1),))


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """Return, in one dimension, the elements where `mask` is true."""
    input, mask = to_tensor(input), boolean_mask("masked_select", mask)
    if input._array.shape != mask._array.shape:
        full = np.broadcast_shapes(input._array.shape, mask._array.shape)
        input, mask = shapes.expand(input, full), shapes.expand(mask, full)
    return _take(input, mask._array, 0)


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """Return where elements are not zero: a row each, or a tensor per dimension."""
    mask = to_array(input, dtypes.boolean)
    if as_tuple:
        return tuple(map(wrap, _core.nonzero(mask if mask.ndim else mask[None]).T))
    return wrap(_core.nonzero(mask))
