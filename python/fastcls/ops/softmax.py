"""Softmax along an axis.

`softmax.forward(needs, x, axis, log)`; `logsumexp.forward(needs, x, axis)` keeps the axis.
"""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(needs: Needs, x: Array, axis: int, log: bool) -> tuple[Array, Saved]:
    y = _core.softmax(x, axis, log)
    return y, (y, axis, log)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    y, axis, log = saved
    return (_core.softmax_backward(grad, y, axis, log),)


def _logsumexp_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, axis = saved
    shares = _core.softmax(x, axis, False)
    return (_core.combine("chain", shares, grad, shares),)


softmax = Op("softmax", _forward, _backward, owns_grads=True)
logsumexp = Op(
    "logsumexp",
    lambda needs, x, axis: (_core.logsumexp(x, axis), (x, axis)),
    _logsumexp_backward,
    owns_grads=True,
)
