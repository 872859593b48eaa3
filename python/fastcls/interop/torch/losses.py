"""PyTorch's loss modules, as `accelerate` leaves them. `NLLLoss` has nothing to gain."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from fastcls.interop.torch import functional
from fastcls.interop.torch.subclass import subclass


def _pointwise(name: str, input: Tensor, target: Tensor, reduction: str, **weight: Any) -> Tensor:
    loss = functional.attempt_loss(name, reduction, input, target, *weight.values())
    if loss is None:
        return getattr(nn.functional, name)(input, target, reduction=reduction, **weight)
    return loss


def _linear_cross_entropy(input: Tensor, matrix: Tensor, target: Tensor, **rest: Any) -> Tensor:
    if matrix.dim() != 2 or input.dim() > 2 or rest.get("options") is not None:
        return nn.functional.linear_cross_entropy(input, matrix, target, **rest)
    rest.pop("options", None)
    return functional.linear_cross_entropy(input, matrix, target, **rest)


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "cross_entropy": functional.cross_entropy,
    "linear_cross_entropy": _linear_cross_entropy,
    "binary_cross_entropy_with_logits": functional.binary_cross_entropy_with_logits,
    **{name: partial(_pointwise, name) for name in ("binary_cross_entropy", "mse_loss", "l1_loss")},
}

CLASSES = CrossEntropyLoss, BCEWithLogitsLoss, BCELoss, MSELoss, L1Loss = [
    subclass(kind, __name__, **_FUNCTIONS)
    for kind in (nn.CrossEntropyLoss, nn.BCEWithLogitsLoss, nn.BCELoss, nn.MSELoss, nn.L1Loss)
]
if hasattr(nn, "LinearCrossEntropyLoss"):  # only recent versions of PyTorch have it
    LinearCrossEntropyLoss = subclass(nn.LinearCrossEntropyLoss, __name__, **_FUNCTIONS)
    CLASSES.append(LinearCrossEntropyLoss)
