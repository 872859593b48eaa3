"""Views, copies, casts, and joining and splitting."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

from fastcls import tensors as _classes
from fastcls._core import is_private
from fastcls.ops import indexing, memory
from fastcls.ops import shapes as shape_ops
from fastcls.ops.op import Array
from fastcls.tensors import dtypes, layout
from fastcls.tensors.aliasing import apply_view, view_of
from fastcls.tensors.record import apply_to, record, to_array, to_tensor, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

Sizes: TypeAlias = tuple[int, ...]

planned = functools.lru_cache(256)
"""Caches a function of shapes. Loops repeat these, and they can take longer than a small kernel."""
_MOST_PLANNED_PIECES = 1024  # splits into more pieces are not cached, to keep the cache small


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: Any) -> Any:
        return Size(tuple.__add__(self, other))

    def numel(self) -> int:
        return math.prod(self)

    def __repr__(self) -> str:
        return f"fastcls.Size({list(self)})"


def sizes(arguments: Sequence[Any], named: Any = None) -> tuple[int, ...]:
    """Read sizes that were given one by one, as one sequence, or by a keyword."""
    if named is not None:
        arguments = (*arguments, named)
    if len(arguments) == 1:
        if type(only := arguments[0]) is int:
            return (only,)
        if isinstance(only, (tuple, list)):
            arguments = only
    return tuple(map(operator.index, arguments))


def axis_of(dim: int, ndim: int) -> int:
    """Return `dim` counted from the front. A 0-d tensor takes 0 and -1."""
    ndim = ndim or 1
    if not -ndim <= dim < ndim:
        raise IndexError(f"dim is {dim}, but must be from {-ndim} to {ndim - 1}")
    return operator.index(dim) % ndim


def cast(input: Tensor, dtype: dtypes.DType) -> Tensor:
    """Return `input` with this dtype: itself if it has it already."""
    if input._array.dtype == dtype:
        return input
    if dtype.kind != "f":
        return wrap(shape_ops.clone.forward((), input._array, dtype)[0])
    return apply_to(shape_ops.clone, input, dtype)


def clone(input: Tensor, *, memory_format: layout.memory_format | None = None) -> Tensor:
    """Return a copy, through which gradients flow."""
    if not isinstance(input, _classes.Tensor):
        input = to_tensor(input)
    array = input._array
    if memory_format and layout.wants_channels_last("clone", memory_format, array.ndim):
        return apply_to(shape_ops.channels_last, input, array.dtype)
    return apply_to(shape_ops.clone, input, array.dtype)


def contiguous(input: Tensor, *, memory_format: layout.memory_format | None = None) -> Tensor:
    """Return the tensor, or a copy if it is not in row-major order, or in `memory_format`."""
    array = input._array
    if memory_format and layout.wants_channels_last("contiguous", memory_format, array.ndim):
        done = layout.is_contiguous(input, memory_format=memory_format)
        return input if done else clone(input, memory_format=memory_format)
    if layout.is_contiguous(input) if is_private(array) else array.flags.c_contiguous:
        return input
    return apply_to(shape_ops.copy, input, array.dtype)


def reshape(input: Tensor, *new_shape: Any, shape: Any = None) -> Tensor:
    """Return the same elements in another shape: a view if possible. One size may be -1."""
    wanted = sizes(new_shape, shape)
    for size in wanted:
        if size < -1:
            raise ValueError(f"reshape: the shape is {wanted}, but only -1 stands for the rest")
    return _reshaped(input, wanted)


def _reshaped(input: Tensor, shape: Sequence[int]) -> Tensor:
    if not isinstance(input, _classes.Tensor):
        input = to_tensor(input)
    array = input._array
    node = input._node
    if is_private(array):
        dense, reshaped = False, layout.reshaped(input, shape)
    else:
        dense = array.flags.c_contiguous
        reshaped = array.reshape(shape) if dense else shape_ops.reshaped(array, shape)
    if node is not None:
        node = record(shape_ops.reshape, (node,), reshaped, (array.shape,))._node
    if dense or memory.same_owner(reshaped, input._array):
        return view_of(input, reshaped, node)
    return wrap(reshaped, node)


def view(input: Tensor, *new_shape: Any, size: Any = None) -> Tensor:
    """`reshape`, except that a copy is read-only: a write to it would not reach `input`."""
    result = reshape(input, *new_shape, shape=size)
    return result if type(result) is _classes.View else _read_only(result)


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view`, with the shape of `other`."""
    result = _reshaped(input, other._array.shape)
    return result if type(result) is _classes.View else _read_only(result)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape`, with the shape of `other`."""
    return _reshaped(input, other._array.shape)


def _read_only(result: Tensor) -> Tensor:
    result._array.flags.writeable = False
    return result


@planned
def _flattened(old: Sizes, start_dim: int, end_dim: int) -> Sizes:
    first, last = axis_of(start_dim, len(old)), axis_of(end_dim, len(old))
    if first > last:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return *old[:first], math.prod(old[first : last + 1]), *old[last + 1 :]


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Join the dimensions from `start_dim` to `end_dim` into one."""
    input = to_tensor(input)
    old = input._array.shape
    flat = _flattened(old, operator.index(start_dim), operator.index(end_dim))
    return input if flat == old else _reshaped(input, flat)


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several. One of `sizes` may be -1."""
    old = to_array(input).shape
    axis = axis_of(dim, len(old))
    for size in sizes:
        if size < -1:
            raise ValueError(f"unflatten: sizes is {sizes}, but only -1 stands for the rest")
    return _reshaped(input, (*old[:axis], *sizes, *old[axis + 1 :]))


@planned
def _squeezed(old: Sizes, dims: Sizes | None) -> Sizes:
    axes = range(len(old)) if dims is None else [axis_of(dim, len(old)) for dim in dims]
    return tuple([size for i, size in enumerate(old) if size != 1 or i not in axes])


def squeeze(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Drop dimensions of size 1: all of them, or those among `dim`."""
    dims = None if dim is None else sizes((dim,))
    return _reshaped(input, _squeezed(to_array(input).shape, dims))


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of size 1."""
    old = to_array(input).shape
    axis = axis_of(dim, len(old) + 1)
    return _reshaped(input, (*old[:axis], 1, *old[axis:]))


def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """Return a view with the dimensions in this order."""
    return apply_view(shape_ops.permute, input, sizes(order, dims))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Return a view with two dimensions swapped."""
    try:
        if isinstance(input, _classes.Tensor) and input._node is None:
            return view_of(input, input._array.swapaxes(dim0, dim1), None)
        return apply_view(shape_ops.transpose, input, operator.index(dim0), operator.index(dim1))
    except IndexError:  # NumPy gives a 0-d array no dimension to name, but PyTorch gives it one
        for dim in (dim0, dim1):
            axis_of(dim, to_array(input).ndim)
        return _reshaped(input, ())


def t(input: Tensor) -> Tensor:
    """Transpose a matrix."""
    input = to_tensor(input)
    if input.ndim > 2:
        raise ValueError(f"t: the tensor has shape {input._array.shape}, but must be at most 2-D")
    return transpose(input, 0, 1) if input.ndim == 2 else _reshaped(input, input._array.shape)


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """Return the view of `length` slices along `dim`, from `start` on."""
    size = input.size(dim)
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise IndexError(f"narrow: {length} slices from {start} on do not fit in {size}")
    return input[(slice(None),) * axis_of(dim, input.ndim) + (slice(first, first + length),)]


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Return a view of the windows of `size`, `step` apart, along `dimension`.

    A new last dimension runs through each window. The view is read-only if windows overlap.
    """
    ndim = input._array.ndim
    axis = axis_of(dimension, ndim)
    if ndim == 0:
        return unfold(input[None], 0, size, step)[0]
    return apply_view(shape_ops.unfold, input, axis, operator.index(size), operator.index(step))


@planned
def _expansion(old: Sizes, wanted: Sizes) -> tuple[Sizes, bool]:
    extra = len(wanted) - len(old)
    full = [old[i - extra] if size == -1 and i >= extra else size for i, size in enumerate(wanted)]
    return tuple(full), extra < 0 or full != [1] * extra + [*old]


def expand(input: Tensor, *new_shape: Any) -> Tensor:
    """Return a read-only view that repeats dimensions of size 1; -1 keeps a size."""
    input = to_tensor(input)
    full, repeats = _expansion(input._array.shape, sizes(new_shape))
    # If no dimension is repeated, the view can stay writable.
    return apply_view(shape_ops.expand, input, full) if repeats else _reshaped(input, full)


def repeat(input: Tensor, *repeats: Any) -> Tensor:
    """Tile the tensor this many times along each dimension."""
    counts, old = sizes(repeats), input._array.shape
    if len(counts) < len(old):
        raise ValueError(f"repeat: {len(counts)} counts are too few for shape {old}")
    pairs = list(zip(counts, (1,) * (len(counts) - len(old)) + old, strict=True))
    spaced = tuple([n for _, size in pairs for n in (1, size)])
    shape = [count * size for count, size in pairs]
    return apply_to(shape_ops.repeat, input, spaced, sum(pairs, ()), shape)


@planned
def _reversal(ndim: int, dims: Sizes) -> indexing.Key:
    axes = [axis_of(dim, ndim) for dim in dims]
    return *[slice(None, None, -1 if axis in axes else 1) for axis in range(ndim)], ...


def flip(input: Tensor, *given: Any, dims: Any = None) -> Tensor:
    """Return a copy with these dimensions reversed."""
    input = to_tensor(input)
    return apply_to(shape_ops.flip, input, _reversal(input._array.ndim, sizes(given, dims)))


def diagonal(input: Tensor, offset: int = 0) -> Tensor:
    """Return a read-only view of a matrix's diagonal, or of the one `offset` above it."""
    input = to_tensor(input)
    if input._array.ndim != 2:
        raise ValueError(f"diagonal: the tensor has shape {input._array.shape}, but must be 2-D")
    return apply_view(shape_ops.diagonal, input, operator.index(offset))


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return the diagonal of a matrix, or the matrix that has a vector as its diagonal."""
    input, offset = to_tensor(input), operator.index(diagonal)
    if input._array.ndim == 2:
        return clone(apply_to(shape_ops.diagonal, input, offset))
    if input._array.ndim != 1:
        raise ValueError(f"diag: the tensor has shape {input._array.shape}, but must be 1-D or 2-D")
    return apply_to(shape_ops.on_diagonal, input, offset)


def common_dtype(name: str, parts: Sequence[Tensor]) -> dtypes.DType:
    """Return the dtype that tensors have once they are joined."""
    if not parts:
        raise ValueError(f"{name}: there are no tensors to join")
    return functools.reduce(dtypes.promote_types, {part._array.dtype for part in parts})


def _joinable(name: str, tensors: Sequence[Tensor]) -> tuple[list[Array], list[Any]]:
    """Return the tensors' arrays, with one dtype, and their nodes."""
    if not isinstance(tensors, (list, tuple)):
        tensors = list(tensors)
    arrays, nodes = [], []
    try:
        dtype = tensors[0]._array.dtype
        for part in tensors:
            if (array := part._array).dtype is not dtype:
                break
            arrays.append(array)
            nodes.append(part._node)
        else:
            return arrays, nodes
    except (AttributeError, IndexError):  # some are no tensors, or there are none
        pass
    parts = [to_tensor(part) for part in tensors]
    dtype = common_dtype(name, parts)
    parts = [cast(part, dtype) for part in parts]
    return [part._array for part in parts], [part._node for part in parts]


def cat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Join tensors along an existing dimension. Those of shape (0,) are skipped."""
    arrays, nodes = _joinable("cat", tensors)
    for array in arrays:
        if not array.size:
            if kept := [i for i, array in enumerate(arrays) if array.shape != (0,)]:
                arrays, nodes = [arrays[i] for i in kept], [nodes[i] for i in kept]
            break
    joined, saved = indexing.cat.forward(
        nodes, arrays, operator.index(dim if axis is None else axis)
    )
    return record(indexing.cat, nodes, joined, saved) if saved else wrap(joined)


def stack(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    arrays, nodes = _joinable("stack", tensors)
    joined, saved = indexing.stack.forward(
        nodes, arrays, operator.index(dim if axis is None else axis)
    )
    return record(indexing.stack, nodes, joined, saved)


@planned
def _keys(axis: int, length: int, size: int | Sizes | None) -> list[indexing.Key]:
    """Return the index of each piece: of one size, of the listed sizes, or each position's."""
    before = (slice(None),) * axis
    if size is None:
        return [(*before, i, ...) for i in range(length)]
    if isinstance(size, tuple):
        if sum(size) != length or min(size, default=0) < 0:
            raise ValueError(f"split: the sizes {list(size)} must add up to {length}")
        ends = list(accumulate(size, initial=0))
    elif size > 0:
        ends = [*range(0, max(length, 1), size), length]
    else:
        raise ValueError(f"split: split_size is {size}, but must be positive")
    return [(*before, slice(*pair), ...) for pair in pairwise(ends)]


def _pieces(input: Tensor, dim: int, size: int | Sizes | None) -> tuple[Tensor, ...]:
    array, length = input._array, input.size(dim)
    plan = _keys if length <= _MOST_PLANNED_PIECES else _keys.__wrapped__
    keys = plan(operator.index(dim) % array.ndim, length, size)
    if input._node is None:
        return tuple([view_of(input, array[key], None) for key in keys])
    pieces = apply_to(indexing.split, input, keys)
    return tuple([view_of(input, piece._array, piece._node) for piece in pieces])


def split(
    input: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Cut into views of one size (the last may be smaller), or of the listed sizes."""
    size = split_size_or_sections
    listed = type(size) is not int and isinstance(size, Sequence)
    return _pieces(to_tensor(input), dim, sizes(size) if listed else operator.index(size))  # type: ignore[arg-type]


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` views of one size."""
    if chunks < 1:
        raise ValueError(f"chunk: chunks is {chunks}, but must be positive")
    input = to_tensor(input)
    return _pieces(input, dim, -(-input.size(dim) // operator.index(chunks)) or (0,) * chunks)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Return the views at each position along `dim`."""
    return _pieces(to_tensor(input), dim, None)
