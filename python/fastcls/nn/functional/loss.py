"""Losses. `reduction` is "mean", "sum" or "none"; `size_average` and `reduce` are its old form."""

import math
from typing import Any

from fastcls.ops import cross_entropy as cross_entropy_ops
from fastcls.ops import elementwise as elementwise_ops
from fastcls.ops.loss import finish_loss, pointwise_loss
from fastcls.ops.nll_loss import nll_loss as nll_loss_op
from fastcls.ops.op import Op
from fastcls.ops.shapes import permute
from fastcls.tensors import Tensor
from fastcls.tensors.device import refuse_options
from fastcls.tensors.promotion import apply_promoted
from fastcls.tensors.record import apply, apply_to, to_tensor
from fastcls.tensors.shapes import cast

_LEAST_PLANE = 16
_MOST_PLANES = 256  # each is a stream of its own from memory


def reduction_from(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    return "none" if reduce == 0 else "sum" if size_average == 0 else "mean"


def _spatial_cross_entropy(input: Tensor, target: Tensor) -> tuple[Op, Tensor, Tensor]:
    """Return the operation for (N, C, d1, ...) logits, and the input and target to give it.

    Planes that fill a vector are read where they lie. Otherwise the classes move to the end.
    """
    target = to_tensor(target)
    shape = input._array.shape
    labels = shape[:1] + shape[2:]
    if target._array.shape not in (shape, labels):
        raise ValueError(
            f"cross_entropy: target has shape {target._array.shape}, but input of shape {shape}, "
            f"with its classes in dimension 1, takes labels of shape {labels}"
        )
    plane = math.prod(shape[2:])
    if input._array.flags.c_contiguous and plane >= _LEAST_PLANE and shape[1] <= _MOST_PLANES:
        return cross_entropy_ops.planar_cross_entropy, input, target
    order = (0, *range(2, len(shape)), 1)
    if target._array.ndim == len(shape):
        target = apply_to(permute, target, order)
    return cross_entropy_ops.cross_entropy, apply_to(permute, input, order), target


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`-log(softmax(input))` at the target class, or averaged by target probabilities.

    `input` is logits of shape (C,), (N, C) or (N, C, d1, ...). `target` is labels, in that shape
    without C, or probabilities in the same shape. `weight` (C,) scales each class.
    """
    if type(input) is not Tensor:
        input = to_tensor(input)
    op = cross_entropy_ops.cross_entropy
    if input._array.ndim > 2:
        op, input, target = _spatial_cross_entropy(input, target)
    if size_average is not None or reduce is not None:
        reduction = reduction_from(size_average, reduce, reduction)
    return apply(op, (input, target, weight), ignore_index, reduction, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-input` at the target class: `cross_entropy` for log-probabilities and labels."""
    reduction = reduction_from(size_average, reduce, reduction)
    return apply(nll_loss_op, (input, target, weight), ignore_index, reduction)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """`cross_entropy(linear(input, linear_weight, linear_bias), target)`, for many classes.

    `input` is (..., D) and `linear_weight` (C, D). The logits exist only 64 MB at a time.
    """
    refuse_options("linear_cross_entropy", options=options)
    return apply(
        cross_entropy_ops.linear_cross_entropy,
        (input, linear_weight, linear_bias, target, weight),
        -100 if ignore_index is None else ignore_index,
        reduction,
        label_smoothing,
    )


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-weight * (target * log(input) + (1 - target) * log(1 - input))`, on probabilities."""
    reduction = reduction_from(size_average, reduce, reduction)
    return apply(pointwise_loss, (input, target, weight, None), "binary_cross_entropy", reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy(sigmoid(input), target)`, with the positive term times `pos_weight`."""
    reduction = reduction_from(size_average, reduce, reduction)
    inputs = (input, target, weight, pos_weight)
    return apply(pointwise_loss, inputs, "binary_cross_entropy_with_logits", reduction)


def _distance(
    name: str, input: Tensor, target: Tensor, reduction: str, weight: Tensor | None
) -> Tensor:
    if weight is None or reduction != "mean":
        return apply(pointwise_loss, (input, target, weight, None), name, reduction)
    total = _distance(name, input, target, "sum", weight)
    divisor = to_tensor(weight).expand(to_tensor(input).shape).sum().item()
    return apply_to(finish_loss, total, float(divisor))


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`(input - target) ** 2`, for equal shapes. With `weight`, the mean is over its sum."""
    return _distance(
        "mse_loss", input, target, reduction_from(size_average, reduce, reduction), weight
    )


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`abs(input - target)`, for equal shapes. With `weight`, the mean is over its sum."""
    return _distance(
        "l1_loss", input, target, reduction_from(size_average, reduce, reduction), weight
    )


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, for log-probabilities and probabilities of equal shape.

    The reduction "batchmean" gives the mean divergence of the rows; "mean" is over all elements.
    """
    input, target = to_tensor(input), to_tensor(target)
    reduction = reduction_from(size_average, reduce, reduction)
    if reduction not in ("none", "sum", "mean", "batchmean"):
        raise ValueError(
            f"kl_div: reduction is {reduction!r}, but must be 'none', 'sum', 'mean' or 'batchmean'"
        )
    shape = input._array.shape
    if target._array.shape != shape:
        raise ValueError(
            f"kl_div: target has shape {target._array.shape}, but input has {input._array.shape}"
        )
    op = elementwise_ops.divergence_of_logs if log_target else elementwise_ops.divergence
    terms = apply_promoted(op, input, cast(target, input._array.dtype), True)
    if reduction == "none":
        return terms
    count = terms._array.size if reduction == "mean" else shape[0] if shape else 1
    return apply_to(finish_loss, terms.sum(), None if reduction == "sum" else count)
