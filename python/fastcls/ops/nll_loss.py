"""The negative log-likelihood of labels, given log-probabilities (C,) or (N, C, ...).

`nll_loss.forward(needs, input, target, weight, ignore_index, reduction)`
"""

from fastcls import _core
from fastcls.ops.loss import refuse_weight_gradient
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(
    needs: Needs,
    input: Array,
    target: Array,
    weight: Array | None,
    ignore_index: int,
    reduction: str,
) -> tuple[Array, Saved]:
    if needs[2]:
        raise refuse_weight_gradient("nll_loss")
    loss, divisor = _core.nll_loss(input, target, weight, ignore_index, reduction)
    return loss, (divisor, input.shape, target, weight, ignore_index)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    return _core.nll_loss_backward(grad, *saved), None, None


nll_loss = Op("nll_loss", _forward, _backward, owns_grads=True, is_loss=True)
