"""Matrix products, which `linear`, `matmul`, `einsum` and their gradients come down to."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastcls import _core
from fastcls.interop.torch.function import apply
from fastcls.interop.torch.host import allows_bfloat16
from fastcls.interop.torch.routing import THRESHOLDS, Level, route
from fastcls.ops import linear as linear_ops
from fastcls.ops.op import Array


def _large(a: Tensor, b: Tensor) -> bool:
    least = THRESHOLDS["matmul"]
    return not least or a.numel() * b.shape[-1] >= least


def _large_sum(addend: Tensor, a: Tensor, b: Tensor) -> bool:
    return not THRESHOLDS["matmul"] or _large(a, b)


@route("mm", large=_large)
def _mm(a: Array, b: Array) -> Array | None:
    return _core.matmul(a, b, allows_bfloat16()) if a.ndim == b.ndim == 2 else None


@route("bmm", large=_large)
def _bmm(a: Array, b: Array) -> Array | None:
    return _core.matmul(a, b, allows_bfloat16()) if a.ndim == b.ndim == 3 else None


def _scaled(x: Array, factor: float, out: Array | None) -> Array:
    return x if factor == 1 else _core.combine("multiply", x, np.array(factor, x.dtype), out)


def _weighted_sum(addend: Array, product: Array | None, beta: Any, alpha: Any) -> Array | None:
    """Return `beta * addend + alpha * product`. With a `beta` of 0, a NaN addend is ignored."""
    if product is None or not 0 < abs(float(alpha)) < 1e30 or not abs(float(beta)) < 1e30:
        return None
    spread = _core.broadcast(_scaled(addend, beta, None), product.shape)
    product = _scaled(product, alpha, product)
    return _core.combine("add", product, spread, product) if beta else product


@route("addmm", large=_large_sum)
def _addmm(addend: Array, a: Array, b: Array, beta: Any = 1, alpha: Any = 1) -> Array | None:
    if beta == alpha == 1 and a.ndim == 2 and addend.ndim == 1 and len(addend) > 1:
        return _core.linear(a, b.T, addend, "identity", allows_bfloat16())
    return _weighted_sum(addend, _mm(a, b), beta, alpha)


@route("baddbmm", large=_large_sum)
def _baddbmm(addend: Array, a: Array, b: Array, beta: Any = 1, alpha: Any = 1) -> Array | None:
    return _weighted_sum(addend, _bmm(a, b), beta, alpha)


@route("_addmm_activation", large=_large_sum)
def _addmm_activation(
    bias: Array, a: Array, b: Array, beta: Any = 1, alpha: Any = 1, use_gelu: bool = False
) -> Array | None:
    """The first feed-forward layer of a `TransformerEncoderLayer` at prediction."""
    if beta != 1 or alpha != 1 or a.ndim != 2:
        return None
    y = _core.linear(a, b.T, bias, "identity" if use_gelu else "relu", allows_bfloat16())
    return _core.activate(y, "gelu", 0, 0, (False,))[0] if use_gelu else y


@route(
    "linear",
    large=lambda x, weight, bias: x.numel() * weight.shape[0] >= THRESHOLDS["linear"],
    level=Level.MODULE,
)
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if x.dtype is not weight.dtype or (bias is not None and bias.dtype is not x.dtype):
        return None
    return apply(linear_ops.linear, (x, weight, bias), ("identity",), torch.nn.functional.linear)
