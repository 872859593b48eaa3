"""Functions of `torch.nn.functional`, with the same arguments and results."""

from typing import Any

import torch
from torch import Tensor, int64
from torch.nn import functional as F

from fastcls.interop.torch.host import DTYPES, HOST
from fastcls.interop.torch.malloc import keep_freed_memory
from fastcls.interop.torch.routes import ROUTES
from fastcls.interop.torch.routes.loss import REDUCTIONS
from fastcls.interop.torch.routing import PLAIN, eager, readable
from fastcls.ops import one_hot as one_hot_ops

_NUMPY_DTYPES = {dtype: own for own, dtype in DTYPES.items()}
_REDUCTIONS = {name: number for number, name in enumerate(REDUCTIONS)}


def attempt(name: str, *arguments: Any) -> Any:
    """Return the result of the route called `name`, or None if PyTorch should make the call."""
    return None if torch.compiler.is_compiling() else ROUTES[name].attempt(arguments, {})


def attempt_loss(name: str, reduction: str, *arguments: Any) -> Any:
    """The same for a loss whose last argument is the reduction."""
    return attempt(name, *arguments, _REDUCTIONS.get(reduction))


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
    if size_average is reduce is None:
        options = (_REDUCTIONS.get(reduction), ignore_index, label_smoothing)
        loss = attempt("cross_entropy_loss", input, target, weight, *options)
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
    options = (_REDUCTIONS.get(reduction), ignored, label_smoothing)
    inputs = (input, linear_weight, linear_bias, target, weight)
    if (loss := attempt("linear_cross_entropy", *inputs, *options)) is not None:
        return loss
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
        loss = attempt_loss(name, reduction, input, target, weight, pos_weight)
        if loss is not None:
            return loss
    return F.binary_cross_entropy_with_logits(
        input, target, weight, size_average, reduce, reduction, pos_weight
    )


def one_hot(tensor: Tensor, num_classes: int = -1, *, dtype: torch.dtype = int64) -> Tensor:
    """Return (..., num_classes) zeros with a one at each label. -1 means the greatest plus one.

    Unlike PyTorch's, it can write another `dtype` directly.
    """
    if (
        type(tensor) in PLAIN
        and not torch.compiler.is_compiling()
        and eager()
        and readable(tensor)
        and tensor.dtype is int64
        and tensor.numel() > 0
        and dtype in _NUMPY_DTYPES
    ):
        keep_freed_memory()
        arguments = (tensor, num_classes, _NUMPY_DTYPES[dtype])
        return HOST.call(one_hot_ops.one_hot, arguments, {}, "none", False)
    return F.one_hot(tensor, num_classes).to(dtype)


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
    if max_norm is None and not (scale_grad_by_freq or sparse):
        rows = attempt("embedding", weight, input, padding_idx)
        if rows is not None:
            return rows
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
    if max_norm is None and not (scale_grad_by_freq or sparse):
        inputs = (weight, input, offsets, per_sample_weights)
        bags = attempt("embedding_bag", *inputs, mode, include_last_offset, padding_idx)
        if bags is not None:
            return bags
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
