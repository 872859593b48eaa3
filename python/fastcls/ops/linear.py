"""The linear layer: `forward(needs, x, weight, bias, activation)`.

The activation is "identity", "sigmoid", "tanh" or "relu", and runs while the output is in cache.
"""

from fastcls import _core
from fastcls.ops.memory import ONE
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.precision import setting


def _input_to_save(needs: Needs, x: Array, y: Array) -> Array:
    """A frozen layer needs only the shape of its input."""
    return _core.broadcast(ONE[y.dtype], x.shape) if needs[0] and not needs[1] else x


def _forward(
    needs: Needs, x: Array, weight: Array, bias: Array | None, activation: str
) -> tuple[Array, Saved]:
    bfloat16 = setting.bfloat16
    y = _core.linear(x, weight, bias, activation, bfloat16)
    return y, (
        _input_to_save(needs, x, y),
        weight,
        None if activation == "identity" else y,
        activation,
        bfloat16,
    )


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, y, activation, bfloat16 = saved
    return _core.linear_backward(grad, x, weight, y, activation, needs, bfloat16)


linear = Op("linear", _forward, _backward, owns_grads=True)


def _dropout_forward(
    needs: Needs,
    x: Array,
    weight: Array,
    bias: Array | None,
    residual: Array | None,
    activation: str,
    p: float,
    seed: int,
) -> tuple[Array, Saved]:
    bfloat16 = setting.bfloat16
    y, kept = _core.dropout_linear(x, weight, bias, residual, activation, p, seed, needs, bfloat16)
    return y, (_input_to_save(needs, x, y), weight, kept, activation, p, seed, bfloat16)


def _dropout_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, kept, activation, p, seed, bfloat16 = saved
    return _core.dropout_linear_backward(
        grad, x, weight, kept, activation, p, seed, needs, bfloat16
    )


dropout_linear = Op("linear", _dropout_forward, _dropout_backward, owns_grads=True)
"""`forward(needs, x, weight, bias, residual, activation, p, seed)`

It gives `dropout(activation(linear(x))) + residual` in one pass, with the mask that `ops.random`
has for that seed. The activation is "identity", "gelu", "gelu_tanh", "silu", "mish" or, if the
residual is None, "relu". The residual's gradient comes from `added_residual`.
"""

added_residual = Op(
    "add",
    lambda needs, total, residual: (total, ()),
    lambda grad, saved, needs: (grad, grad),
    saves_no_values=True,
)
"""`forward(needs, total, residual)` records a sum that `dropout_linear` has already taken."""
