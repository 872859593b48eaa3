"""The product of two matrices, of two stacks of them with the same one or two axes, or with vectors."""

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    saved = (a if needs[1] else None, b if needs[0] else None, a.shape, b.shape)
    if a.dtype.kind != "f":
        return np.asarray(a @ b), saved  # integers never reach BLAS
    if a.ndim > 1 and b.ndim > 1:
        return _core.matmul(a, b), saved
    return _core.matmul(_as_left(a), _as_right(b)).reshape(a.shape[:-1] + b.shape[1:]), saved


def _as_left(a: Array) -> Array:
    return a if a.ndim > 1 else a[None]


def _as_right(b: Array) -> Array:
    return b if b.ndim > 1 else b[None].T


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b, a_shape, b_shape = saved
    if grad.ndim < 2:
        grad = grad.reshape(a_shape[0] if a_shape[1:] else 1, b_shape[1] if b_shape[1:] else 1)
    return (
        _core.matmul(grad, _as_right(b).mT).reshape(a_shape) if needs[0] else None,
        _core.matmul(_as_left(a).mT, grad).reshape(b_shape) if needs[1] else None,
    )


matmul = Op("matmul", _forward, _backward, owns_grads=True)
