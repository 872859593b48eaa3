"""Distances between the rows of two matrices, or of two stacks of them.

Euclidean ones come from one product, in float64 so that near rows do not cancel.
"""

import numpy as np

from fastcls import _core
from fastcls._core import evaluate, update
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.reductions import reduce, sum_to_shape

_FLOAT64 = np.dtype(np.float64)
_ZERO, _MINUS_TWO = np.array(0.0), np.array(-2.0)


def _row_totals(fold: str, x: Array) -> Array:
    return reduce(fold, x, (x.ndim - 1,), (*x.shape[:-1], 1))


def _forward(needs: Needs, x1: Array, x2: Array) -> tuple[Array, Saved]:
    a, b = memory.cast(x1, _FLOAT64), memory.cast(x2, _FLOAT64)
    squares = _core.matmul(a, evaluate("multiply", b, _MINUS_TWO).mT)
    update("add", squares, _row_totals("squares", a))
    update("add", squares, _row_totals("squares", b).mT)
    y = update("sqrt", update("maximum", memory.cast(squares, x1.dtype), _ZERO))
    return y, (a, b, y)


def _pull(shares: Array, own: Array, other: Array) -> Array:
    """Row i is the sum over j of `shares[i, j] * (own[i] - other[j])`."""
    total = _core.matmul(evaluate("negative", shares), other)
    return update("add_scaled", total, own, _row_totals("sum", shares))


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b, y = saved
    slope = update("chain", evaluate("reciprocal", y), evaluate("sign", y))  # 0 where y is
    shares = memory.cast(update("chain", slope, grad), _FLOAT64)
    return (
        memory.cast(_pull(shares, a, b), y.dtype) if needs[0] else None,
        memory.cast(_pull(shares.mT, b, a), y.dtype) if needs[1] else None,
    )


def _manhattan(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    gaps = evaluate("subtract", a, b)
    signs = evaluate("sign", gaps) if needs[0] or needs[1] else None
    y = reduce("sum", update("absolute", gaps), (gaps.ndim - 1,), gaps.shape[:-1])
    return y, (signs, a.shape, b.shape)


def _manhattan_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    signs, a_shape, b_shape = saved
    by_gaps = evaluate("chain", signs, grad[..., None])
    return (
        sum_to_shape(by_gaps, a_shape) if needs[0] else None,
        evaluate("negative", sum_to_shape(by_gaps, b_shape)) if needs[1] else None,
    )


euclidean = Op("cdist", _forward, _backward, owns_grads=True)
"""The two stacks have one shape."""
manhattan = Op("cdist", _manhattan, _manhattan_backward, owns_grads=True)
"""`forward(needs, a, b)`, of shapes (..., N, 1, D) and (..., 1, M, D)."""
