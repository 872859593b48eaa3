"""Pooling in two dimensions, which PyTorch also uses for one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fastcls import _core
from fastcls.interop.torch.host import HOST, in_format, is_channels_last
from fastcls.interop.torch.routing import THRESHOLDS, Level, elements, readable, route
from fastcls.ops.op import Array

Numbers = Sequence[int]
_large = elements("pooling")


def _large_backward(grad: Tensor, x: Tensor, *rest: Any) -> bool:
    return x.numel() >= THRESHOLDS["pooling"]


def _maximum(x: Array, windows: tuple[Any, ...]) -> Any:
    y, indices, _ = _core.max_pool(x, windows, "indices")
    last = is_channels_last(x)
    return in_format(y, last), in_format(indices, last)


def _maximum_backward(grad: Array, x: Array, indices: Array, windows: tuple[Any, ...]) -> Array:
    last = is_channels_last(x)
    return in_format(_core.max_pool_backward(grad, indices, x.shape, last, windows), last)


def _mean(x: Array, windows: tuple[Any, ...], *divisor: Any) -> Array:
    return in_format(_core.avg_pool(x, windows, *divisor)[0], is_channels_last(x))


def _mean_backward(grad: Array, x: Array, windows: tuple[Any, ...], *divisor: Any) -> Array:
    last = is_channels_last(x)
    return in_format(_core.avg_pool_backward(grad, x.shape, last, windows, *divisor), last)


@route("max_pool2d_with_indices", large=_large)
def _max_pool(
    x: Array,
    kernel: Numbers,
    stride: Numbers = (),
    padding: Numbers = (0, 0),
    dilation: Numbers = (1, 1),
    ceil_mode: bool = False,
) -> Any:
    return _maximum(x, (2, kernel, stride, padding, dilation, ceil_mode))


@route("max_pool2d_with_indices_backward", large=_large_backward, takes_indices=True)
def _max_pool_backward(grad: Array, x: Array, *rest: Any) -> Array:
    *settings, indices = rest
    return _maximum_backward(grad, x, indices, (2, *settings))


@route("max_pool1d", large=_large, level=Level.AUTOGRAD)
def _max_pool1d(x: Tensor, *settings: Any) -> Any:
    """For prediction. Where a gradient is wanted, PyTorch calls the operator for two dimensions."""
    if (x.requires_grad and torch.is_grad_enabled()) or not readable(x):
        return None
    return HOST.call(_maximum_1d, (x, *settings), {}, "all", True)


def _maximum_1d(
    x: Array,
    kernel: Numbers,
    stride: Numbers = (),
    padding: Numbers = (0,),
    dilation: Numbers = (1,),
    ceil_mode: bool = False,
) -> Array:
    windows = (1, kernel, stride, padding, dilation, ceil_mode)
    return in_format(_core.max_pool(x, windows, "nothing")[0], False)


@route("adaptive_max_pool2d", large=_large)
def _adaptive_max_pool(x: Array, size: Numbers) -> Any:
    return _maximum(x, (2, size)) if len(size) == 2 else None


@route("adaptive_max_pool2d_backward", large=_large_backward, takes_indices=True)
def _adaptive_max_pool_backward(grad: Array, x: Array, indices: Array) -> Array:
    return _maximum_backward(grad, x, indices, (2, grad.shape[-2:]))


@route("avg_pool2d", large=_large)
def _avg_pool(
    x: Array,
    kernel: Numbers,
    stride: Numbers = (),
    padding: Numbers = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Array:
    return _mean(x, (2, kernel, stride, padding, 1, ceil_mode), count_include_pad, divisor)


@route("avg_pool2d_backward", large=_large_backward)
def _avg_pool_backward(grad: Array, x: Array, *rest: Any) -> Array:
    kernel, stride, padding, ceil_mode, *divisor = rest
    return _mean_backward(grad, x, (2, kernel, stride, padding, 1, ceil_mode), *divisor)


@route("_adaptive_avg_pool2d", large=_large)
def _adaptive_avg_pool(x: Array, size: Numbers) -> Array | None:
    return _mean(x, (2, size), True, None) if len(size) == 2 else None


@route("_adaptive_avg_pool2d_backward", large=_large_backward)
def _adaptive_avg_pool_backward(grad: Array, x: Array) -> Array:
    return _mean_backward(grad, x, (2, grad.shape[-2:]), True, None)
