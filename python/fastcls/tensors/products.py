"""Matrix products, and the functions made from them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.ops import gemm, shapes
from fastcls.tensors.promotion import promote
from fastcls.tensors.record import apply, apply_to, record, to_array, wrap
from fastcls.tensors.shapes import planned

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_broadcast_shapes = planned(np.broadcast_shapes)


def matmul(input: Any, other: Any) -> Tensor:
    """Multiply vectors, matrices or stacks of matrices, broadcasting the stacks."""
    a, b = promote(input, other)
    left, right = a._array.shape, b._array.shape
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise ValueError(f"matmul: shapes {left} and {right} cannot be multiplied")
    rank = len(left) if len(left) > len(right) else len(right)
    if rank <= 2 or (rank <= 4 and (left[:-2] == right[:-2] or len(left) == 1)):
        parents = (a._node, b._node)
        y, saved = gemm.matmul.forward(parents, a._array, b._array)
        return record(gemm.matmul, parents, y, saved) if parents[0] or parents[1] else wrap(y)
    if len(right) == 1:
        return matmul(a, b.unsqueeze(1)).squeeze(-1)
    if len(right) == 2:
        rows = a.reshape(math.prod(left[:-1]), left[-1])
        return matmul(rows, b).reshape(*left[:-1], right[1])
    if len(left) == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-2)
    stack = _broadcast_shapes(left[:-2], right[:-2])
    a, b = stacked(a, stack), stacked(b, stack)
    return apply(gemm.matmul, (a, b)).reshape(*stack, left[-2], right[-1])


def stacked(x: Tensor, stack: tuple[int, ...]) -> Tensor:
    """Broadcast `x` to the stack, and give that two axes: the kernel takes a stride for each."""
    shape = x._array.shape
    if shape[:-2] != stack:
        x = apply_to(shapes.expand, x, stack + shape[-2:])
    return apply_to(shapes.reshape, x, (math.prod(stack[:-1]), stack[-1], *shape[-2:]))


def _of_rank(name: str, ndim: int, a: Any, b: Any) -> Tensor:
    left, right = to_array(a).shape, to_array(b).shape
    if len(left) != ndim or len(right) != ndim or left[:-2] != right[:-2]:
        raise ValueError(f"{name} takes matching {ndim}-D tensors, not shapes {left} and {right}")
    return matmul(a, b)


def dot(input: Any, other: Any) -> Tensor:
    """Multiply two vectors."""
    return _of_rank("dot", 1, input, other)


def mm(input: Any, mat2: Any) -> Tensor:
    """Multiply two matrices."""
    return _of_rank("mm", 2, input, mat2)


def bmm(input: Any, mat2: Any) -> Tensor:
    """Multiply two equally long stacks of matrices."""
    return _of_rank("bmm", 3, input, mat2)


def outer(input: Any, vec2: Any) -> Tensor:
    """Return the product of each element of one vector with each of another."""
    a, b = promote(input, vec2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(
            f"outer takes two vectors, not shapes {a._array.shape} and {b._array.shape}"
        )
    return a[:, None] * b
