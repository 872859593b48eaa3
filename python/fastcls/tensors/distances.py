"""Distances between the rows of two matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.ops import shapes
from fastcls.ops.distances import euclidean, manhattan
from fastcls.tensors.products import stacked
from fastcls.tensors.promotion import promote
from fastcls.tensors.record import apply, apply_to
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
        return _minkowski(a, b, p)
    return cat([_minkowski(block, b, p) for block in a.split(rows, -3)], -2)


def _minkowski(a: Tensor, b: Tensor, p: float) -> Tensor:
    return apply(manhattan, (a, b)) if p == 1 else (a - b).norm(p, -1)


def _euclidean(a: Tensor, b: Tensor) -> Tensor:
    left, right = a._array.shape, b._array.shape
    if len(left) == len(right) == 2:
        return apply(euclidean, (a, b))
    stack = np.broadcast_shapes(left[:-2], right[:-2])
    distances = apply(euclidean, (stacked(a, stack), stacked(b, stack)))
    return apply_to(shapes.reshape, distances, (*stack, left[-2], right[-2]))
