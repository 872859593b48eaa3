"""Functions of `torch.nn.functional`, with the same arguments and results."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, int32, int64
from torch.nn import functional as F

from fastcls.interop.torch.function import apply
from fastcls.interop.torch.routing import THRESHOLDS, constant, eager, readable, size, suitable
from fastcls.ops import cross_entropy as cross_entropy_ops
from fastcls.ops import embedding as embedding_ops
from fastcls.ops import memory
from fastcls.ops import one_hot as one_hot_ops
from fastcls.ops.loss import pointwise_loss

_NUMPY_DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    getattr(torch, dtype.name): dtype for dtype in memory.ONE
}


def _kernel_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None, *options: Any
) -> Tensor | None:
    if not (suitable(input, weight) and constant(weight) and isinstance(target, Tensor)):
        return None
    soft = target.shape == input.shape
    if not readable(target, input.dtype if soft else int64):
        return None
    if input.dim() > 2:
        if input.stride(1) != 1:  # gathering each position's classes would cost more than it gains
            return None
        input, target = input.movedim(1, -1), target.movedim(1, -1) if soft else target
    if not soft and target.shape != input.shape[:-1]:
        return None
    return apply(cross_entropy_ops.cross_entropy, (input, target, weight), *options, False)


def kernel_loss(
    name: str,
    input: Tensor,
    target: Tensor,
    reduction: str,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
) -> Tensor | None:
    """Return the element-wise loss called `name`, or None if the kernel cannot take the inputs."""
    if not (
        size(input) >= THRESHOLDS[name]
        and suitable(input, target, weight, pos_weight)
        and constant(weight, pos_weight)
    ):
        return None
    try:
        return apply(pointwise_loss, (input, target, weight, pos_weight), name, reduction)
    except ValueError:  # PyTorch takes more: targets that broadcast, or lie outside 0 to 1
        return None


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
    """Cross-entropy of logits (C,), (N, C) or (N, C, d1, ...) with labels or probabilities."""
    if size_average is reduce is None and (
        size(input) >= THRESHOLDS["cross_entropy"]
        or size(target) >= THRESHOLDS["cross_entropy_targets"]
    ):
        loss = _kernel_cross_entropy(
            input, target, weight, ignore_index, reduction, label_smoothing
        )
        if loss is not None:
            return loss
    return F.cross_entropy(
        input, target, weight, size_average, ignore_index, reduce, reduction, label_smoothing
    )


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
) -> Tensor:
    """`cross_entropy(linear(input, linear_weight, linear_bias), target)`, for many classes.

    `input` is (N, D) or (D,), and `linear_weight` (C, D). The logits exist only 64 MB at a time.
    """
    if input.dim() not in (1, 2) or linear_weight.dim() != 2:
        raise ValueError(
            f"linear_cross_entropy: input has shape {tuple(input.shape)} and linear_weight "
            f"{tuple(linear_weight.shape)}, but they must be (N, D) or (D,), and (C, D)"
        )
    ignored = -100 if ignore_index is None else ignore_index
    if (
        size(input) * linear_weight.shape[0] >= THRESHOLDS["linear_cross_entropy"] * input.shape[-1]
        and suitable(input, linear_weight, linear_bias, weight)
        and readable(target, input.dtype if target.dim() == input.dim() else int64)
        and constant(target, weight)
    ):
        inputs = (input, linear_weight, linear_bias, target, weight)
        op = cross_entropy_ops.linear_cross_entropy
        return apply(op, inputs, ignored, reduction, label_smoothing)
    logits = F.linear(input, linear_weight, linear_bias)
    return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Binary cross-entropy of `sigmoid(input)`, with the positive term times `pos_weight`."""
    if size_average is reduce is None:
        name = "binary_cross_entropy_with_logits"
        loss = kernel_loss(name, input, target, reduction, weight, pos_weight)
        if loss is not None:
            return loss
    return F.binary_cross_entropy_with_logits(
        input, target, weight, size_average, reduce, reduction, pos_weight
    )


def one_hot(tensor: Tensor, num_classes: int = -1, *, dtype: torch.dtype = int64) -> Tensor:
    """Return (..., num_classes) zeros with a one at each label. -1 means the greatest plus one.

    Unlike PyTorch's, it can write another `dtype` directly.
    """
    if size(tensor) > 0 and dtype in _NUMPY_DTYPES and eager() and readable(tensor, int64):
        return torch.from_numpy(
            one_hot_ops.one_hot(tensor.numpy(), num_classes, _NUMPY_DTYPES[dtype])
        )
    return F.one_hot(tensor, num_classes).to(dtype)


def _lookup_suits(ids: Tensor, table: Tensor, *floats: Tensor | None) -> bool:
    """Whether to use the kernel. It is faster than PyTorch only at the table's gradient."""
    return (
        suitable(table, *floats)
        and table.requires_grad
        and table.dim() == 2
        and readable(ids, int64, int32)
    )


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Return the rows of `weight` (V, D) at the ids in `input`."""
    if (
        torch.is_grad_enabled()
        and size(input) >= THRESHOLDS["embedding"]
        and max_norm is None
        and not (scale_grad_by_freq or sparse)
        and _lookup_suits(input, weight)
    ):
        padding = embedding_ops.padding_row(padding_idx, weight.shape[0])
        return apply(embedding_ops.embedding, (weight, input), padding)
    return F.embedding(input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Return the "sum", "mean" or "max" of the rows of `weight` in each bag of ids."""
    if (
        torch.is_grad_enabled()
        and size(input) >= THRESHOLDS["embedding_bag"]
        and max_norm is None
        and not (scale_grad_by_freq or sparse)
        and _lookup_suits(input, weight, per_sample_weights)
        and readable(offsets, int64, int32)
        # PyTorch also takes a last offset that is short of the end.
        and not (
            include_last_offset and offsets is not None and offsets[-1:].tolist() != [size(input)]
        )
    ):
        inputs = (weight, input, offsets, per_sample_weights)
        padding = embedding_ops.padding_row(padding_idx, weight.shape[0])
        op = embedding_ops.embedding_bag
        return apply(op, inputs, padding, mode, include_last_offset)
    return F.embedding_bag(
        input,
        weight,
        offsets,
        max_norm,
        norm_type,
        scale_grad_by_freq,
        mode,
        sparse,
        per_sample_weights,
        include_last_offset,
        padding_idx,
    )
