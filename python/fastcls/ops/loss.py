"""Element-wise losses: `forward(needs, input, target, weight, pos_weight, name, reduction)`.

`name` is that of the function in `nn.functional`. Gradients are found in the forward pass.
"""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def scale_gradients(grad: Array, saved: Saved, needs: Needs) -> Grads:
    """The backward function of a loss that saved its gradients."""
    if grad.ndim == 0 and grad.item() == 1:
        return saved
    return [None if own is None else _core.combine("chain", own, grad, None) for own in saved]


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
    loss, by_input, by_target = _core.pointwise_loss(
        name, input, target, weight, pos_weight, reduction, needs
    )
    return loss, (by_input, by_target, None, None)


pointwise_loss = Op("a loss", _forward, scale_gradients, owns_grads=True)
