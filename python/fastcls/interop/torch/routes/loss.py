"""Losses. A kernel finds the loss and its gradient in one pass."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fastcls.interop.torch.function import apply
from fastcls.interop.torch.routing import THRESHOLDS, Level, constant, elements, readable, route
from fastcls.ops import cross_entropy as cross_entropy_ops
from fastcls.ops.loss import pointwise_loss

REDUCTIONS = ("none", "mean", "sum")  # in the order of PyTorch's numbers for them
_MEAN = 1


def _alike(first: Tensor, *others: Tensor | None) -> bool:
    return all(other is None or other.dtype is first.dtype for other in others)


def _labels_suit(
    x: Tensor, target: Tensor, soft: bool, weight: Tensor | None, ignored: int
) -> bool:
    if not (readable(x) and readable(target) and constant(weight) and _alike(x, weight)):
        return False
    return _alike(x, target) and ignored < 0 if soft else target.dtype is torch.int64


@route(
    "cross_entropy_loss",
    large=lambda x, target, *rest: (
        x.numel() >= THRESHOLDS["cross_entropy"]
        or target.numel() >= THRESHOLDS["cross_entropy_targets"]
    ),
    level=Level.AUTOGRAD,
)
def _cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> Any:
    soft, name = target.is_floating_point(), REDUCTIONS[reduction]
    if not _labels_suit(x, target, soft, weight, ignored) or x.dim() != target.dim() + (not soft):
        return None
    if x.dim() > 2:
        if x.stride(1) != 1:  # gathering each position's classes would cost more than it gains
            return None
        x, target = x.movedim(1, -1), target.movedim(1, -1) if soft else target
    if target.shape != (x.shape if soft else x.shape[:-1]):
        return None

    def reference(x: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
        if x.dim() > 2:
            x, target = x.movedim(-1, 1), target.movedim(-1, 1) if soft else target
        return F.cross_entropy(x, target, weight, None, ignored, None, name, smoothing)

    options = (ignored, name, smoothing)
    return apply(cross_entropy_ops.cross_entropy, (x, target, weight), options, reference)


@route(
    "linear_cross_entropy",
    large=lambda x, matrix, *rest: (
        x.numel() * matrix.shape[0] >= THRESHOLDS["linear_cross_entropy"] * x.shape[-1]
    ),
    level=Level.MODULE,
)
def _linear_cross_entropy(
    x: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    smoothing: float,
) -> Any:
    soft, name = target.dim() == x.dim(), REDUCTIONS[reduction]
    if not (_labels_suit(x, target, soft, weight, ignored) and _alike(x, matrix, bias)):
        return None

    def reference(x: Tensor, matrix: Tensor, bias: Tensor | None, *labels: Any) -> Tensor:
        target, weight = labels
        logits = F.linear(x, matrix, bias)
        return F.cross_entropy(logits, target, weight, None, ignored, None, name, smoothing)

    op, inputs = cross_entropy_ops.linear_cross_entropy, (x, matrix, bias, target, weight)
    return apply(op, inputs, (ignored, name, smoothing), reference) if constant(target) else None


def _has_nan(loss: Tensor) -> bool:
    return math.isnan((loss.detach().sum() if loss.dim() else loss).item())


def _enter_pointwise(name: str, weights: int) -> None:
    """Enter the loss `name(input, target, *weights, reduction)`."""
    operator: Callable[..., Tensor] = getattr(torch.ops.aten, name).default

    @route(name, large=elements(name), level=Level.AUTOGRAD)
    def run(x: Tensor, target: Tensor, *rest: Any) -> Any:
        weight, pos_weight = (*rest[:weights], None, None)[:2]
        reduction = rest[weights] if len(rest) > weights else _MEAN
        if not (constant(weight, pos_weight) and _alike(x, target, weight, pos_weight)):
            return None
        # PyTorch's unreduced losses follow the layout of their inputs.
        if REDUCTIONS[reduction] == "none" and not (x.is_contiguous() and target.is_contiguous()):
            return None
        loss = apply(
            pointwise_loss,
            (x, target, weight, pos_weight),
            (name, REDUCTIONS[reduction]),
            lambda *inputs: operator(*inputs[: 2 + weights], reduction),
        )
        # On a NaN, PyTorch's BCE raises an error and its L1 loss has a gradient of 0.
        return None if loss is None or _has_nan(loss) else loss


_enter_pointwise("binary_cross_entropy_with_logits", weights=2)
_enter_pointwise("binary_cross_entropy", weights=1)
_enter_pointwise("mse_loss", weights=0)
_enter_pointwise("l1_loss", weights=0)
