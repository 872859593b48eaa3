"""Views, copies, casts, and joining and splitting."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from fastcls.ops import indexing, memory
from fastcls.ops import shape as shape_ops
from fastcls.tensors import dtypes
from fastcls.tensors import tensor as _class
from fastcls.tensors.aliasing import as_view, view_of
from fastcls.tensors.record import apply, to_array, to_tensor, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor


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
    if len(arguments) == 1 and isinstance(arguments[0], (tuple, list)):
        arguments = arguments[0]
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
        return wrap(memory.copy(input._array, dtype))
    return apply(shape_ops.copy, (input,), dtype)


def clone(input: Tensor) -> Tensor:
    """Return a copy, through which gradients flow."""
    input = to_tensor(input)
    return apply(shape_ops.copy, (input,), input._array.dtype)


def contiguous(input: Tensor) -> Tensor:
    """Return the tensor, or a copy if its elements are not in row-major order."""
    return input if input._array.flags.c_contiguous else clone(input)


def reshape(input: Tensor, *new_shape: Any, shape: Any = None) -> Tensor:
    """Return the same elements in another shape: a view if possible. One size may be -1."""
    wanted = sizes(new_shape, shape)
    if wanted and min(wanted) < -1:
        raise ValueError(f"reshape: the shape is {wanted}, but only -1 stands for the rest")
    return _reshaped(input, wanted)


def _reshaped(input: Tensor, shape: Sequence[int]) -> Tensor:
    if not isinstance(input, _class.Tensor):
        input = to_tensor(input)
    array = input._array
    if input._node is None:
        reshaped, node = array.reshape(shape), None
    else:
        result = apply(shape_ops.reshape, (input,), shape)
        reshaped, node = result._array, result._node
    if array.flags.c_contiguous or memory.same_owner(reshaped, array):
        return view_of(input, reshaped, node)
    return wrap(reshaped, node)


def view(input: Tensor, *new_shape: Any, size: Any = None) -> Tensor:
    """`reshape`, except that a copy is read-only: a write to it would not reach `input`."""
    result = reshape(input, *new_shape, shape=size)
    if type(result) is not _class.View:
        result._array.flags.writeable = False
    return result


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Join the dimensions from `start_dim` to `end_dim` into one."""
    old = to_array(input).shape
    first, last = axis_of(start_dim, len(old)), axis_of(end_dim, len(old))
    if first > last:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return _reshaped(input, (*old[:first], math.prod(old[first : last + 1]), *old[last + 1 :]))


def squeeze(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Drop dimensions of size 1: all of them, or those among `dim`."""
    old = to_array(input).shape
    axes = range(len(old)) if dim is None else [axis_of(d, len(old)) for d in sizes((dim,))]
    return _reshaped(input, [size for i, size in enumerate(old) if size != 1 or i not in axes])


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of size 1."""
    old = to_array(input).shape
    axis = axis_of(dim, len(old) + 1)
    return _reshaped(input, (*old[:axis], 1, *old[axis:]))


def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """Return a view with the dimensions in this order."""
    input = to_tensor(input)
    return as_view(apply(shape_ops.permute, (input,), sizes(order, dims)), input)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Return a view with two dimensions swapped."""
    input = to_tensor(input)
    return as_view(apply(shape_ops.transpose, (input,), int(dim0), int(dim1)), input)


def t(input: Tensor) -> Tensor:
    """Transpose a matrix."""
    input = to_tensor(input)
    if input.ndim > 2:
        raise ValueError(f"t: the tensor has shape {input._array.shape}, but must be at most 2-D")
    return transpose(input, 0, 1) if input.ndim == 2 else input


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """Return the view of `length` slices along `dim`, from `start` on."""
    size = input.size(dim)
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise IndexError(f"narrow: {length} slices from {start} on do not fit in {size}")
    return input[(slice(None),) * axis_of(dim, input.ndim) + (slice(first, first + length),)]


def expand(input: Tensor, *new_shape: Any) -> Tensor:
    """Return a read-only view that repeats dimensions of size 1; -1 keeps a size."""
    input = to_tensor(input)
    wanted, old = sizes(new_shape), input._array.shape
    extra = len(wanted) - len(old)
    full = [old[i - extra] if size == -1 and i >= extra else size for i, size in enumerate(wanted)]
    if extra >= 0 and full == [1] * extra + [*old]:  # nothing repeats, so it may be written
        return reshape(input, full)
    return as_view(apply(shape_ops.expand, (input,), full), input)


def repeat(input: Tensor, *repeats: Any) -> Tensor:
    """Tile the tensor this many times along each dimension."""
    counts, old = sizes(repeats), input._array.shape
    if len(counts) < len(old):
        raise ValueError(f"repeat: {len(counts)} counts are too few for shape {old}")
    pairs = list(zip(counts, (1,) * (len(counts) - len(old)) + old, strict=True))
    spaced = reshape(input, [n for _, size in pairs for n in (1, size)])
    tiled = clone(expand(spaced, [n for pair in pairs for n in pair]))
    return reshape(tiled, [count * size for count, size in pairs])


def flip(input: Tensor, *given: Any, dims: Any = None) -> Tensor:
    """Return a copy with these dimensions reversed."""
    ndim = to_array(input).ndim
    axes = [axis_of(dim, ndim) for dim in sizes(given, dims)]
    key = [slice(None, None, -1 if axis in axes else 1) for axis in range(ndim)]
    return clone(apply(indexing.index, (input,), (*key, ...), None))


def _promoted(name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    parts = [part if isinstance(part, _class.Tensor) else to_tensor(part) for part in tensors]
    if not parts:
        raise ValueError(f"{name}: there are no tensors to join")
    found = {part._array.dtype for part in parts}
    if len(found) == 1:
        return parts
    dtype = found.pop()
    for other in found:
        dtype = dtypes.promote_types(dtype, other)
    return [cast(part, dtype) for part in parts]


def cat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Join tensors along an existing dimension. Those of shape (0,) are skipped."""
    parts = _promoted("cat", tensors)
    parts = [part for part in parts if part._array.shape != (0,)] or parts
    return apply(indexing.cat, parts, operator.index(dim if axis is None else axis))


def stack(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    parts = _promoted("stack", tensors)
    first = parts[0]._array.shape
    for i, part in enumerate(parts):
        if part._array.shape != first:
            raise ValueError(f"stack: tensor {i} has shape {part._array.shape}, the first {first}")
    return apply(indexing.stack, parts, axis_of(dim if axis is None else axis, len(first) + 1))


def _pieces(input: Tensor, dim: int, keys: Sequence[int | slice]) -> tuple[Tensor, ...]:
    before = (slice(None),) * axis_of(dim, input.ndim)
    pieces = apply(indexing.split, (input,), [(*before, key, ...) for key in keys])
    return tuple([as_view(piece, input) for piece in pieces])


def split(
    input: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Cut into views of one size (the last may be smaller), or of the listed sizes."""
    input = to_tensor(input)
    length, split_size = input.size(dim), split_size_or_sections
    if isinstance(split_size, Sequence):
        if sum(split_size) != length or min(split_size, default=0) < 0:
            raise ValueError(f"split: the sizes {list(split_size)} must add up to {length}")
        ends = list(accumulate(split_size, initial=0))
    elif split_size > 0:
        ends = [*range(0, max(length, 1), split_size), length]
    else:
        raise ValueError(f"split: split_size is {split_size}, but must be positive")
    return _pieces(input, dim, [slice(*pair) for pair in pairwise(ends)])


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` views of one size."""
    if chunks < 1:
        raise ValueError(f"chunk: chunks is {chunks}, but must be positive")
    return split(input, max(1, -(-to_tensor(input).size(dim) // chunks)), dim)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Return the views at each position along `dim`."""
    input = to_tensor(input)
    return _pieces(input, dim, range(input.size(dim)))
