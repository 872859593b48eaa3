"""Reading and writing elements by index."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls import _core
from fastcls.ops import arithmetic, indexing, one_hot
from fastcls.ops.indexing import Key
from fastcls.tensors import aliasing, shapes
from fastcls.tensors import tensor as _class
from fastcls.tensors.record import apply, exact_array, to_array, to_tensor, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_ALL = slice(None)


def _parse(key: Any) -> tuple[Key, Key | None]:
    """Split an index into its view and its index arrays.

    As in PyTorch, and unlike NumPy, integers select before index arrays are considered.
    """
    basic: list[Any] = []
    advanced: list[Any] = []
    has_arrays = has_ellipsis = False
    for item in key if isinstance(key, tuple) else (key,):
        if type(item) is slice:  # a tensor as a bound could change before the backward pass
            bounds = (item.start, item.stop, item.step)
            basic.append(slice(*map(_bound, bounds)))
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


def _bound(value: Any) -> int | None:
    return None if value is None else operator.index(value)


def _index_array(item: Any) -> np.ndarray[Any, Any]:
    array = to_array(item)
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
    if input._node is None and (type(key) is int or type(key) is slice):  # a data set's samples
        return aliasing.view_of(input, input._array[key, ...], None)
    basic, advanced = _parse(key)
    if advanced is None:
        return aliasing.as_view(apply(indexing.index, (input,), basic, None), input)
    ids, array = advanced[0], input._array
    whole_rows = len(basic) == 2 and len(advanced) == 1 and basic[0] is _ALL
    if whole_rows and ids.dtype.kind != "b" and array.ndim and array.flags.c_contiguous:
        try:
            return apply(indexing.take, (input,), ids)
        except IndexError:
            pass  # NumPy takes negative ids, and reports the rest
    return apply(indexing.index, (input,), basic, advanced)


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
    setitem(target, ..., src)
    return target


def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """Return a copy with `value` wherever the boolean `mask`, broadcast, is true."""
    input = to_tensor(input)
    return apply(
        arithmetic.where, (boolean_mask("masked_fill", mask), _value_for(input, value), input)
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
    return getitem(input, (_ALL,) * axis + (ids.reshape(-1),))


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """Return, in one dimension, the elements where `mask` is true."""
    mask = boolean_mask("masked_select", mask)
    full = np.broadcast_shapes(np.shape(input), mask.shape)
    return getitem(shapes.expand(input, full), shapes.expand(mask, full))


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """Return where elements are not zero: a row each, or a tensor per dimension."""
    array = to_array(input)
    return (
        tuple(map(wrap, np.atleast_1d(array).nonzero())) if as_tuple else wrap(np.argwhere(array))
    )
