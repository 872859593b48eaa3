"""Distances between the rows of two matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastcls.ops import elementwise, reductions, shapes
from fastcls.tensors.products import matmul
from fastcls.tensors.promotion import promote
from fastcls.tensors.record import apply_to
from fastcls.tensors.shapes import cat

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_MOST_DIFFERENCES = 2**19  # this many are formed at a time, so that they stay in the cache


def cdist(x1: Any, x2: Any, p: float = 2.0) -> Tensor:
    """Return the `p`-norm distance from each row of `x1` (..., N, D) to each of `x2` (..., M, D).

    Euclidean distances come from one product, in float64 so that near rows do not cancel. Others
    keep N * M * D differences if a gradient is needed.
    """
    a, b = promote(x1, x2, floating=True)
    left, right = a._array.shape, b._array.shape
    if len(left) < 2 or len(right) < 2 or left[-1] != right[-1]:
        raise ValueError(f"cdist: the rows of {left} and {right} do not match")
    if p == 2:
        return _euclidean(a, b)
    a = apply_to(shapes.reshape, a, (*left[:-1], 1, left[-1]))
    if len(right) > 2:
        b = apply_to(shapes.reshape, b, (*right[:-2], 1, *right[-2:]))
    rows = max(1, _MOST_DIFFERENCES // max(1, b._array.size))
    if left[-2] <= rows:
        return (a - b).norm(p, -1)
    return cat([(block - b).norm(p, -1) for block in a.split(rows, -3)], -2)


def _euclidean(x1: Tensor, x2: Tensor) -> Tensor:
    a, b = x1.double(), x2.double()
    left, right = a._array.shape, b._array.shape
    squares = matmul(a, (b * -2).mT)
    squares += _squared_lengths(a, (*left[:-1], 1))
    squares += _squared_lengths(b, (*right[:-2], 1, right[-2]))
    return apply_to(elementwise.clamped_root, squares, x1._array.dtype)


def _squared_lengths(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return apply_to(reductions.squares, x, (x._array.ndim - 1,), shape, 1, False)
