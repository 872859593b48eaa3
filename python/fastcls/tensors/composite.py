"""Less common functions, composed from the others."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.ops import indexing, one_hot
from fastcls.ops import shapes as shape_ops
from fastcls.tensors import creation, elementwise, shapes
from fastcls.tensors import tensor as _class
from fastcls.tensors.record import apply, apply_to, to_array, to_tensor, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_ALL_BUT_FIRST, _ALL_BUT_LAST = slice(1, None), slice(-1)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, or matrices side by side."""
    parts = [*tensors]
    for i, part in enumerate(parts):
        if not (isinstance(part, _class.Tensor) and part._array.ndim):
            parts[i] = part if (part := to_tensor(part)).ndim else part[None]
    return shapes.cat(parts, 1 if parts and parts[0]._array.ndim > 1 else 0)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors or matrices, one below the other."""
    parts = map(to_tensor, tensors)
    return shapes.cat([part if part.ndim > 1 else part.reshape(1, -1) for part in parts])


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join matrices side by side. A vector counts as one column."""
    parts = map(to_tensor, tensors)
    return shapes.cat(
        [part if part.ndim > 1 else part.reshape(part.numel(), 1) for part in parts], 1
    )


def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Subtract from each slice along `dim` the one before, `n` times over. Booleans give xor.

    `prepend` and `append` are first joined to the ends of `input`.
    """
    input = to_tensor(input)
    shape = input._array.shape
    if n < 0 or not shape:
        raise ValueError(
            f"diff: n is {n} and the tensor has shape {shape}, but n cannot be "
            "negative and the tensor needs a dimension"
        )
    before = (slice(None),) * shapes.axis_of(dim, len(shape))
    if n and (prepend is not None or append is not None):
        input = shapes.cat([part for part in (prepend, input, append) if part is not None], dim)
    times = min(n, input._array.shape[dim])
    for _ in range(times):
        later = apply_to(indexing.index, input, (*before, _ALL_BUT_FIRST), None)
        earlier = apply_to(indexing.index, input, (*before, _ALL_BUT_LAST), None)
        input = later ^ earlier if input._array.dtype.kind == "b" else later - earlier
    return input if times else input.clone()


def repeat_interleave(input: Tensor, repeats: Any, dim: int | None = None) -> Tensor:
    """Repeat each slice along `dim`, or each element, `repeats` times: one count, or one each."""
    input, dim = (shapes.flatten(input), 0) if dim is None else (to_tensor(input), dim)
    size = input.size(dim)
    if type(repeats) is not int or repeats < 0:
        return input.index_select(dim, np.arange(size).repeat(to_array(repeats)))
    axis = shapes.axis_of(dim, input.ndim)
    before, after = input._array.shape[:axis], input._array.shape[axis + 1 :]
    spaced, expanded = (*before, size, 1, *after), (*before, size, repeats, *after)
    return apply_to(shape_ops.repeat, input, spaced, expanded, (*before, size * repeats, *after))


def tile(input: Tensor, *dims: Any) -> Tensor:
    """`repeat`, except that too few counts apply to the last dimensions."""
    input, counts = to_tensor(input), shapes.sizes(dims)
    return shapes.repeat(input, (1,) * (input.ndim - len(counts)) + counts)


def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    """Shift along `dims`, or along the flattened tensor. What leaves one end enters the other."""
    input = to_tensor(input)
    if type(shifts) is int and (dims is None or type(dims) is int):
        axis = None if dims is None else shapes.axis_of(dims, input._array.ndim)
        return apply_to(shape_ops.roll, input, shifts, axis)
    if dims is None:
        if len(shifts := shapes.sizes((shifts,))) != 1:
            raise ValueError(f"roll: shifts is {shifts}, but without dims it must be one number")
        return roll(input, shifts[0])
    shifts, dims = shapes.sizes((shifts,)), shapes.sizes((dims,))
    if len(shifts) != len(dims) or not dims:
        raise ValueError(f"roll: shifts is {shifts} and dims is {dims}, but they must pair up")
    for shift, dim in zip(shifts, dims, strict=True):
        input = apply_to(shape_ops.roll, input, shift, shapes.axis_of(dim, input._array.ndim))
    return input


def ravel(input: Tensor) -> Tensor:
    """Return the elements in one contiguous dimension."""
    return to_tensor(input).contiguous().reshape(-1)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what is above a diagonal of the last two dimensions."""
    return apply_to(shape_ops.triangle, input, operator.index(diagonal), True)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what is below a diagonal of the last two dimensions."""
    return apply_to(shape_ops.triangle, input, operator.index(diagonal), False)


def trace(input: Tensor) -> Tensor:
    """Return the sum of a matrix's diagonal."""
    if (array := to_array(input)).ndim != 2:
        raise ValueError(f"trace: the tensor has shape {array.shape}, but must be 2-D")
    return apply_to(shape_ops.trace, input)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Return `input` with `src` added at the places along `dim` that `index` names."""
    input = to_tensor(input)
    source, places = creation.as_tensor(src, input._array.dtype), to_array(index).shape
    if source._array.shape != places:
        source = source[tuple(map(slice, places))]
    shape = input._array.shape
    return input + apply(one_hot.spread, (source, index), shapes.axis_of(dim, len(shape)), shape)


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """Return `input` with the slices of `source` along `dim`, times `alpha`, added at `index`."""
    input, ids = to_tensor(input), to_array(index)
    source, axis = creation.as_tensor(source, input.dtype), shapes.axis_of(dim, input.ndim)
    shape = input._array.shape
    wanted = (*shape[:axis], ids.size, *shape[axis + 1 :])
    if ids.ndim > 1 or source._array.shape != wanted:
        raise ValueError(
            f"index_add: index has shape {ids.shape} and source {source._array.shape}, but they "
            f"must be ({ids.size},) and {wanted}"
        )
    if input.is_floating_point():
        return input.add(
            apply_to(indexing.add_slices, source, ids.ravel(), axis, shape), alpha=alpha
        )
    places = np.broadcast_to(ids.reshape(-1, *[1] * (len(shape) - axis - 1)), wanted)
    return scatter_add(input, axis, wrap(places), source * alpha)


def clamp_min(input: Tensor, min: Any) -> Tensor:
    """`clamp` from below."""
    return elementwise.clamp(input, min)


def clamp_max(input: Tensor, max: Any) -> Tensor:
    """`clamp` from above."""
    return elementwise.clamp(input, None, max)
