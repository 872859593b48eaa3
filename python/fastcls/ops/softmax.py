"""Softmax and log-softmax along an axis: `forward(needs, x, axis, log)`."""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(needs: Needs, x: Array, axis: int, log: bool) -> tuple[Array, Saved]:
    if axis == -1 or axis == max(x.ndim - 1, 0):
        y = _core.softmax(x, log)
        return y, (y, None, log)
    y = _core.softmax(x.swapaxes(axis, -1), log)
    return y.swapaxes(axis, -1), (y, axis, log)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    y, axis, log = saved
    if axis is None:
        return (_core.softmax_backward(grad, y, log),)
    return (_core.softmax_backward(grad.swapaxes(axis, -1), y, log).swapaxes(axis, -1),)


softmax = Op("softmax", _forward, _backward, fresh=True)
