"""Convolutions in one and two dimensions, other than transposed ones."""

from typing import Any

import torch
from torch import Tensor

from fastcls import _core
from fastcls.interop.torch.host import allows_bfloat16, in_format, is_channels_last
from fastcls.interop.torch.routing import THRESHOLDS, route
from fastcls.ops.op import Array

Numbers = list[int]


def _large(x: Tensor, weight: Tensor, *rest: Any) -> bool:
    if torch._C._is_tracing():  # which records this operator only by the one that it calls in turn
        return False
    least = THRESHOLDS["convolution"]  # multiply-adds, counted as for a stride of 1
    return not least or x.numel() * weight.numel() >= least * x.shape[1]


def _supported(x: Array, weight: Array, transposed: bool, padding: Numbers) -> bool:
    if transposed or len(padding) > x.ndim - 2:  # the kernel would read a padding for each side
        return False
    # PyTorch adds an axis to the weight of a 1-D convolution, and may then find it channels last.
    return x.ndim == 4 or (x.ndim == 3 and not is_channels_last(weight[:, :, None]))


@route("convolution", large=_large)
def _convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Numbers,
    padding: Numbers,
    dilation: Numbers,
    transposed: bool,
    output_padding: Numbers,
    groups: int,
) -> Array | None:
    if not _supported(x, weight, transposed, padding) or any(output_padding):
        return None
    last = is_channels_last(x) or is_channels_last(weight)
    y = _core.convolution(
        x,
        weight,
        bias,
        stride,
        padding,
        dilation,
        groups,
        "identity",
        not last,
        "fastest",
        allows_bfloat16("conv"),
    )
    return in_format(y, last)


@route("convolution_backward", large=lambda grad, x, weight, *rest: _large(x, weight))
def _convolution_backward(
    grad: Array,
    x: Array,
    weight: Array,
    bias_shape: Numbers | None,
    stride: Numbers,
    padding: Numbers,
    dilation: Numbers,
    transposed: bool,
    output_padding: Numbers,
    groups: int,
    needs: list[bool],
) -> Any:
    if not _supported(x, weight, transposed, padding):
        return None
    last = is_channels_last(x) or is_channels_last(weight)
    by_x, by_weight, by_bias = _core.convolution_backward(
        grad,
        x,
        weight,
        stride,
        padding,
        dilation,
        groups,
        needs,
        not last,
        "fastest",
        allows_bfloat16("conv"),
    )
    return in_format(by_x, last), in_format(by_weight, last), by_bias
