"""Element-wise activations: `forward(needs, x, name, a, b)`; `a` and `b` are its constants."""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(needs: Needs, x: Array, name: str, a: float, b: float) -> tuple[Array, Saved]:
    y, kept = _core.activate(x, name, a, b, needs)
    return y, (kept, name, a, b)


def _in_place(needs: Needs, x: Array, name: str, a: float, b: float) -> tuple[Array, Saved]:
    return x, (_core.activate_in_place(x, name, a, b, needs), name, a, b)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    kept, name, a, b = saved
    return (_core.activate_backward(grad, kept, name, a, b),)


activation = Op("an activation", _forward, _backward, owns_grads=True)
activation_ = Op("an activation", _in_place, _backward, owns_grads=True)
"""The same, written into `x`."""
