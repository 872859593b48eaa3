"""The linear layer of a pretrained encoder: `dropout(activation(x @ weight.T + bias)) + residual`.

`dense.forward(needs, x, weight, bias, residual, activation, p, seed)`. For a prediction the weight
may be a `PackedWeight`.
"""

from typing import NamedTuple

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.linear import dropout_linear, linear
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


class PackedWeight(NamedTuple):
    """A float32 weight (O, I), and its copy in the layout of the instruction set in use.

    With `bfloat16`, products with it may round their operands, whatever the thread's setting.
    """

    weight: Array
    packed: Array
    bfloat16: bool

    @classmethod
    def of(cls, weight: Array, bfloat16: bool) -> "PackedWeight":
        return cls(weight, _core.pack_weight(weight, bfloat16), bfloat16)


def _forward(
    needs: Needs,
    x: Array,
    weight: Array | PackedWeight,
    bias: Array | None,
    residual: Array | None,
    activation: str,
    p: float,
    seed: int,
) -> tuple[Array, Saved]:
    if isinstance(weight, PackedWeight):
        plain, packed, bfloat16 = weight
        return _core.packed_linear(x, plain, packed, bias, residual, activation, bfloat16), ()
    if activation == "tanh" and residual is None and not p:  # It cannot be fused with those.
        y, saved = linear.forward(needs, x, weight, bias, activation)
        return y, (*saved, linear)
    y, saved = dropout_linear.forward(needs, x, weight, bias, residual, activation, p, seed)
    return y, (*saved, dropout_linear)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    op: Op = saved[-1]
    # Copying the residual's gradient lets the weight keep its own, which is larger, without a copy.
    return *op.backward(grad, saved[:-1], needs), memory.copy(grad) if needs[3] else None


dense = Op("linear", _forward, _backward, owns_grads=True)
