"""The linear layer: `forward(needs, x, weight, bias, activation)`.

The activation is "identity", "sigmoid", "tanh" or "relu", and runs while the output is in cache.
"""

from fastcls import _core
from fastcls.ops.memory import ONE
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(
    needs: Needs, x: Array, weight: Array, bias: Array | None, activation: str
) -> tuple[Array, Saved]:
    y = _core.linear(x, weight, bias, activation)
    if needs[0] and not needs[1]:  # a frozen layer needs only the shape of its input
        x = _core.broadcast(ONE[y.dtype], x.shape)
    return y, (x, weight, None if activation == "identity" else y, activation)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, y, activation = saved
    return _core.linear_backward(grad, x, weight, y, activation, needs)


linear = Op("linear", _forward, _backward, owns_grads=True)
