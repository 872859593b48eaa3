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


def _halves(x: Array, axis: int) -> tuple[Array, Array]:
    before, half = (slice(None),) * axis, x.shape[axis] // 2
    return x[*before, :half], x[*before, half:]


def _glu(needs: Needs, x: Array, axis: int) -> tuple[Array, Saved]:
    values, gates = _halves(x, axis)
    shares, saved = _forward(needs, gates, "sigmoid", 0, 0)
    return _core.evaluate("multiply", values, shares), (values, shares, saved, axis)


def _glu_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    values, shares, of_sigmoid, axis = saved
    [by_gates] = _backward(_core.evaluate("chain", values, grad), of_sigmoid, needs)
    return (_core.concatenate((_core.evaluate("chain", shares, grad), by_gates), axis),)


glu = Op("glu", _glu, _glu_backward, owns_grads=True)
"""`forward(needs, x, axis)`: the first half of the axis, times the sigmoid of the second half."""
activation = Op("an activation", _forward, _backward, owns_grads=True)
activation_ = Op("an activation", _in_place, _backward, owns_grads=True)
"""The same, written into `x`."""
