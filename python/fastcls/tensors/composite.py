"""Less common functions, composed from the others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.ops import one_hot
from fastcls.tensors import creation, elementwise, reductions, shapes
from fastcls.tensors.record import apply, to_array, to_tensor

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor


def _diagonal_index(rows: int, cols: int, offset: int) -> tuple[Any, Any]:
    steps = np.arange(max(0, -offset), min(rows, cols - offset))
    return steps, steps + offset


def diagonal(input: Tensor, offset: int = 0) -> Tensor:
    """Return a read-only copy of a matrix's diagonal, or of the one `offset` above it."""
    input = to_tensor(input)
    if input.ndim != 2:
        raise ValueError(f"diagonal: the tensor has shape {input._array.shape}, but must be 2-D")
    result = input[_diagonal_index(input.size(0), input.size(1), offset)]
    result._array.flags.writeable = False  # in PyTorch a write would reach the matrix
    return result


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return the diagonal of a matrix, or the matrix that has a vector as its diagonal."""
    input = to_tensor(input)
    if input.ndim == 2:
        return input[_diagonal_index(input.size(0), input.size(1), diagonal)]
    if input.ndim != 1:
        raise ValueError(f"diag: the tensor has shape {input._array.shape}, but must be 1-D or 2-D")
    size = len(input) + abs(diagonal)
    matrix = input.new_zeros(size, size)
    matrix[_diagonal_index(size, size, diagonal)] = input
    return matrix


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, or matrices side by side."""
    parts = [part if part.ndim else part[None] for part in map(to_tensor, tensors)]
    return shapes.cat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors or matrices, one below the other."""
    parts = map(to_tensor, tensors)
    return shapes.cat([part if part.ndim > 1 else part.reshape(1, -1) for part in parts])


def repeat_interleave(input: Tensor, repeats: Any, dim: int | None = None) -> Tensor:
    """Repeat each slice along `dim`, or each element, `repeats` times: one count, or one each."""
    input, dim = (shapes.flatten(input), 0) if dim is None else (to_tensor(input), dim)
    return input.index_select(dim, np.arange(input.size(dim)).repeat(to_array(repeats)))


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add `value` (0) before and after the last dimensions, by pairs in `pad`, last first."""
    input = to_tensor(input)
    if mode != "constant" or len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ValueError(
            f"pad: takes mode 'constant' and at most {input.ndim} pairs, not {mode!r} and {pad}"
        )
    pairs = [(0, 0)] * (input.ndim - len(pad) // 2) + [*zip(pad[-2::-2], pad[::-2], strict=True)]
    # A negative amount cuts instead.
    kept = input[tuple(slice(max(0, -a), min(0, b) or None) for a, b in pairs)]
    added = [(max(0, a), size, max(0, b)) for (a, b), size in zip(pairs, kept.shape, strict=True)]
    result = creation.full([sum(parts) for parts in added], value or 0, dtype=input.dtype)
    result[tuple(slice(before, before + size) for before, size, _ in added)] = kept
    return result


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Return `input` with `src` added at the places along `dim` that `index` names."""
    input = to_tensor(input)
    source = creation.as_tensor(src, input.dtype)[tuple(map(slice, np.shape(index)))]
    return input + apply(
        one_hot.spread, (source, index), shapes.axis_of(dim, input.ndim), input._array.shape
    )


def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Return the middle element, the lower of two; with `dim`, values and indices. NaN wins."""
    if dim is None:
        return median(shapes.flatten(input), 0).values
    values, indices = reductions.sort(input, dim)
    length = values.size(dim)
    rank = elementwise.where(values.isnan().any(dim, True), length - 1, (length - 1) // 2)
    found = [part.gather(dim, rank) for part in (values, indices)]
    return reductions.ValuesAndIndices(*[part if keepdim else part.squeeze(dim) for part in found])


def nan_to_num(
    input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN, and infinities: by default with the greatest and least finite numbers."""
    input = to_tensor(input)
    replaced = np.nan_to_num(input._array, nan=nan, posinf=posinf, neginf=neginf)
    return elementwise.where(input.isfinite(), input, np.asarray(replaced))


def log2(input: Tensor) -> Tensor:
    """Return the logarithm to base 2."""
    return elementwise.log(input) / math.log(2)


def clamp_min(input: Tensor, min: Any) -> Tensor:
    """`clamp` from below."""
    return elementwise.clamp(input, min)


def clamp_max(input: Tensor, max: Any) -> Tensor:
    """`clamp` from above."""
    return elementwise.clamp(input, None, max)
