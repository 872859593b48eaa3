"""The product of two matrices, or of two equally long stacks of them."""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    product = _core.matmul(a, b) if a.dtype.kind == "f" else a @ b  # integers never reach BLAS
    return product, (a if needs[1] else None, b if needs[0] else None)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b = saved
    return (
        _core.matmul(grad, b.mT) if needs[0] else None,
        _core.matmul(a.mT, grad) if needs[1] else None,
    )


matmul = Op("matmul", _forward, _backward, fresh=True)
