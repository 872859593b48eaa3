"""The product of two matrices, of two stacks of them on one or two axes, or with vectors."""

import numpy as np

from fastcls import _core
from fastcls._core import evaluate
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.precision import setting
from fastcls.ops.reductions import sum_to_shape
from fastcls.ops.shapes import reshaped


def _forward(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    bfloat16 = setting.bfloat16
    saved: Saved = ()
    if needs[0] or needs[1]:
        saved = (a if needs[1] else None, b if needs[0] else None, a.shape, b.shape, bfloat16)
    if a.dtype.kind != "f":
        return np.asarray(a @ b), saved  # integers never reach BLAS
    return _core.matmul(a, b, bfloat16), saved


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b, a_shape, b_shape, bfloat16 = saved
    if len(a_shape) > 1 and len(b_shape) > 1:
        return (
            _core.matmul(grad, b.mT, bfloat16) if needs[0] else None,
            _core.matmul(a.mT, grad, bfloat16) if needs[1] else None,
        )
    if len(b_shape) == 1:  # (..., K) by (K)
        return (
            evaluate("multiply", grad[..., None], b) if needs[0] else None,
            _core.matmul(grad.reshape(-1), reshaped(a, (grad.size, *b_shape)))
            if needs[1]
            else None,
        )
    return (  # (K) by (..., K, N)
        sum_to_shape(_core.matmul(b, grad[..., None])[..., 0], a_shape) if needs[0] else None,
        evaluate("multiply", a[:, None], grad[..., None, :]) if needs[1] else None,
    )


matmul = Op("matmul", _forward, _backward, owns_grads=True)
