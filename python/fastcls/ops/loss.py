"""Element-wise losses: `forward(needs, input, target, weight, pos_weight, name, reduction)`.

`name` is that of the function in `nn.functional`. Gradients are found in the forward pass.
"""

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved, quietly

_ONE = memory.ONE[np.dtype(np.float32)]  # the gradient that most backward passes start with


def scale_gradients(grad: Array, saved: Saved, needs: Needs) -> Grads:
    """The backward function of a loss that saved `(divisor, *gradients)`."""
    if grad is _ONE or (grad.ndim == 0 and grad.item() == 1):
        return saved[1:]
    return [None if own is None else _core.combine("chain", own, grad, None) for own in saved[1:]]


def refuse_weight_gradient(name: str) -> RuntimeError:
    return RuntimeError(f"{name}: a loss's weights get no gradient; detach them")


def _forward(
    needs: Needs,
    input: Array,
    target: Array,
    weight: Array | None,
    pos_weight: Array | None,
    name: str,
    reduction: str,
) -> tuple[Array, Saved]:
    if needs[2] or needs[3]:
        raise refuse_weight_gradient(name)
    loss, divisor, by_input, by_target = _core.pointwise_loss(
        name, input, target, weight, pos_weight, reduction, needs
    )
    return loss, (divisor, by_input, by_target, None, None)


@quietly
def _finish(needs: Needs, total: Array, divisor: float | None) -> tuple[Array, Saved]:
    if divisor is None:
        return memory.copy(total), (None, 1)
    return np.asarray(total / divisor), (divisor, 1 / divisor if divisor else 0.0)


pointwise_loss = Op("a loss", _forward, scale_gradients, owns_grads=True, is_loss=True)
finish_loss = Op(
    "a loss",
    _finish,
    lambda grad, saved, needs: (np.asarray(grad * saved[1]),),
    saves_no_values=True,
    is_loss=True,
)
"""`forward(needs, total, divisor)`: the last step of a loss that is composed of operations."""
