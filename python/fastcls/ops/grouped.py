"""G linear layers side by side, in float32.

`forward(needs, x, weight, bias, relu, dropout, seed, lasso)`: `weight` is (G, I, O) and `bias`
(G, O). `x` is (N, G * I), or (N, I) if all layers read the same input, which then gets no gradient.
The output is (N, G * O), and dropout may follow its ReLU. The weight's gradient includes that of a
penalty: `lasso` times the sum of the lengths of its rows.
"""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(
    needs: Needs,
    x: Array,
    weight: Array,
    bias: Array,
    relu: bool,
    dropout: float,
    seed: int,
    lasso: float,
) -> tuple[Array, Saved]:
    y = _core.grouped_linear(x, weight, bias, relu, dropout, seed)
    return y, (x, weight, y if relu else None, dropout, lasso)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, y, dropout, lasso = saved
    return _core.grouped_linear_backward(grad, x, weight, y, dropout, lasso, bool(needs[0]))


grouped_linear = Op("grouped_linear", _forward, _backward, owns_grads=True)
