"""Reading and writing elements by index."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls import _core
from fastcls.ops import elementwise, indexing, one_hot
from fastcls.ops.indexing import Key
from fastcls.ops.op import Array
from fastcls.tensors import aliasing, dtypes, shapes, tape
from fastcls.tensors import tensor as _class
from fastcls.tensors.grad_mode import mode
from fastcls.tensors.record import apply, apply_to, exact_array, to_array, to_tensor, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_ALL = slice(None)
_VIEWING = frozenset({int, slice, type(None), type(...)})  # the types of index that give a view


def _parse(key: Any) -> tuple[Key, Key | None]:
    """Split an index into its view and its index arrays.

    As in PyTorch, and unlike NumPy, integers select before index arrays are considered.
    """
    basic: list[Any] = []
    advanced: list[Any] = []
    has_arrays = has_ellipsis = False
    for item in key if isinstance(key, tuple) else (key,):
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
            basic += [_ALL] * (array.ndim if array.dtype.kind == "b" else 1)
            advanced.append(array)
    if not has_ellipsis:  # which keeps a single element an array
        basic.append(...)
    return tuple(basic), tuple(advanced) if has_arrays else None


def _with_plain_bounds(item: slice) -> slice:
    """A tensor as a bound could change before the backward pass."""
    bounds = (item.start, item.stop, item.step)
    if not _VIEWING.issuperset(map(type, bounds)):
        return slice(*[None if bound is None else operator.index(bound) for bound in bounds])
    return _ALL if item == _ALL else item


def _index_array(item: Any) -> Array:
    array = to_array(item)
    if array.dtype.kind == "i":
        return array
    if array.dtype.char == "B" and isinstance(item, _class.Tensor) and array.ndim:
        raise IndexError(
            "a uint8 index is ambiguous: call .bool() for a mask, .long() for positions"
        )
    if array.dtype.kind != "f":
        return array
    if array.size:
        raise IndexError(f"an index has dtype {array.dtype}, but must be integers or booleans")
    return array.astype(np.int64)


def getitem(input: Tensor, key: Any) -> Tensor:
    if input._node is None:
        if type(key) in _VIEWING and key is not ...:  # a data set's samples
            return aliasing.view_of(input, input._array[key, ...], None)
        if type(key) is tuple and _VIEWING.issuperset(map(type, key)):
            return aliasing.view_of(input, input._array[key if ... in key else (*key, ...)], None)
    basic, advanced = _parse(key)
    if advanced is None:
        return aliasing.apply_view(indexing.index, input, basic, None)
    if found := _lone_array(input._array, basic, advanced):
        return _take(input, *found)
    return apply_to(indexing.index, input, basic, advanced)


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
    return wrap(exact_array(value, target._array.dtype))


def setitem(target: Tensor, key: Any, value: Any) -> None:
    aliasing.write(
        "assignment", indexing.assign_, target, (_value_for(target, value),), *_parse(key)
    )


def copy_(target: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Overwrite the tensor with `src`, broadcast and cast."""
    value = _value_for(target, src)
    if (mode.recording and (target._node or value._node)) or value._array.ndim > target._array.ndim:
        return aliasing.write("copy_", indexing.assign_, target, (value,), (...,), None)
    aliasing.check_writable("copy_", target)
    _core.assign(target._array, value._array)
    tape.mark_written((target._array,))
    return target


def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """Return a copy with `value` wherever the boolean `mask`, broadcast, is true."""
    input = to_tensor(input)
    return apply(
        elementwise.where, (boolean_mask("masked_fill", mask), _value_for(input, value), input)
    )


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
    return aliasing.write(
        "scatter_", one_hot.scatter_, target, (index, source), operator.index(dim)
    )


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
    if input._array.flags.c_contiguous:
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
