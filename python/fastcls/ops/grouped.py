"""G linear layers side by side, in float32: `forward(needs, x, weight, bias, relu)`.

`weight` is (G, I, O) and `bias` (G, O). `x` is (N, G * I), or (N, I) if all layers read the same
input, which then gets no gradient. The output is (N, G * O).
"""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(needs: Needs, x: Array, weight: Array, bias: Array, relu: bool) -> tuple[Array, Saved]:
    y = _core.grouped_linear(x, weight, bias, relu)
    return y, (x, weight, y if relu else None)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, y = saved
    return _core.grouped_linear_backward(grad, x, weight, y, bool(needs[0]))


grouped_linear = Op("grouped_linear", _forward, _backward, fresh=True)
