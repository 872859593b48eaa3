"""Scaled dot-product attention.

Without dropout PyTorch has a fused operator, which is replaced below autograd. With dropout it
composes several, so the whole call is replaced.
"""

import math
from typing import Any

import torch
from torch import Tensor

from fastcls import _core
from fastcls.interop.torch.function import apply
from fastcls.interop.torch.host import allows_bfloat16, in_order
from fastcls.interop.torch.routes.dropout import draw_seed
from fastcls.interop.torch.routing import THRESHOLDS, Level, readable, route
from fastcls.ops import attention as attention_ops
from fastcls.ops.op import Array

_FUSED = "_scaled_dot_product_flash_attention_for_cpu"
_HEADS_INSIDE = (3, 1, 2, 0)  # (batch, length, heads, width) in memory


def _multiply_adds(query: Tensor, key: Tensor) -> int:
    return 2 * query.numel() * key.shape[-2]


def _large(query: Tensor, key: Tensor, *rest: Any) -> bool:
    return _multiply_adds(query, key) >= THRESHOLDS["attention"]


def _scale(query: Array | Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _fusable(query: Array, key: Array, value: Array, mask: Array | None, p: float) -> bool:
    return (
        p == 0
        and key.shape == value.shape
        and query.strides[-1] == query.itemsize
        and 0 not in query.strides
        and (mask is None or mask.ndim in (2, 4))
    )


@route(_FUSED, large=_large)
def _fused(
    query: Array,
    key: Array,
    value: Array,
    p: float = 0,
    causal: bool = False,
    attn_mask: Array | None = None,
    scale: float | None = None,
) -> Any:
    if not _fusable(query, key, value, attn_mask, p):
        return None
    output, log_sum, _ = _core.attention(
        query,
        key,
        value,
        attn_mask,
        None,
        causal,
        _scale(query, scale),
        0,
        0,
        None,
        allows_bfloat16(),
    )
    order = tuple(sorted(range(3, -1, -1), key=query.strides.__getitem__))  # the query's own
    return in_order(output, order), in_order(log_sum, (1, 2, 0))


@route(f"{_FUSED}_backward", large=lambda grad, query, key, *rest: _large(query, key))
def _fused_backward(
    grad: Array,
    query: Array,
    key: Array,
    value: Array,
    output: Array,
    log_sum: Array,
    p: float,
    causal: bool,
    attn_mask: Array | None = None,
    scale: float | None = None,
) -> Any:
    if not _fusable(query, key, value, attn_mask, p):
        return None
    options = (None, causal, _scale(query, scale), 0, 0, None, allows_bfloat16())
    saved = ((output, log_sum, None), query, key, value, attn_mask, options)
    grads = attention_ops.attention.backward(grad, saved, (True, True, True, False))
    return tuple(in_order(own, _HEADS_INSIDE) for own in grads[:3])


@route(
    "scaled_dot_product_attention",
    large=lambda query, key, value, mask=None, p=0, causal=False: (
        p > 0 and _multiply_adds(query, key) >= THRESHOLDS["attention_with_dropout"]
    ),
    level=Level.AUTOGRAD,
)
def _with_dropout(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    p: float,
    causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    inputs = (query, key, value, mask)
    if not (
        p < 1
        and all(map(readable, inputs))
        and query.dtype is key.dtype is value.dtype
        and (enable_gqa or query.shape[1] == key.shape[1] == value.shape[1])
        and (mask is None or (not causal and mask.dtype in (torch.bool, query.dtype)))
        and torch.backends.cuda.math_sdp_enabled()  # type: ignore[no-untyped-call]
    ):
        return None
    factor, seed = _scale(query, scale), draw_seed()

    def reference(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        if mask is not None and mask.dtype is torch.bool:
            mask = query.new_zeros(mask.shape).masked_fill(~mask, -math.inf)
        _, weights = torch.ops.aten._scaled_dot_product_attention_math(
            query, key, value, mask, 0.0, causal, scale=factor, enable_gqa=enable_gqa
        )
        value = value.repeat_interleave(query.shape[1] // value.shape[1], dim=1)
        return (weights * _dropout_mask(weights, p, seed)) @ value

    options = (None, causal, factor, p, seed)
    output = apply(attention_ops.attention, inputs, options, reference)
    # The kernel's backward pass reads its output, which PyTorch lets the program edit.
    return output.clone(memory_format=torch.contiguous_format)


def _dropout_mask(weights: Tensor, p: float, seed: int) -> Tensor:
    """Return what the kernel multiplied the weights by, from equal scores and one-hot values."""
    batch, heads, queries, keys = weights.shape
    inputs = (
        weights.new_zeros(batch, heads, queries, 1),
        weights.new_zeros(batch, 1, keys, 1),
        torch.eye(keys, dtype=weights.dtype, device="cpu").expand(batch, 1, keys, keys),
        None,
    )
    return keys * apply(attention_ops.attention, inputs, (None, False, 1, p, seed), torch.clone)
