"""Batch, group and layer norm. Each forward pass also returns the mean and inverse deviation."""

import math
from typing import Any

from fastcls import _core
from fastcls.interop.torch.host import in_format, is_channels_last
from fastcls.interop.torch.routing import elements, route
from fastcls.ops import memory
from fastcls.ops.op import Array

Maybe = Array | None


def _format(x: Array) -> bool | None:
    """Whether `x` is channels last, or None if PyTorch's operators differ on that among them."""
    last = is_channels_last(x)
    if x.flags.c_contiguous:
        return None if last else False
    return True if last and x.transpose(0, 2, 3, 1).flags.c_contiguous else None


@route("native_batch_norm", large=elements("batch_norm"))
def _batch_norm(
    x: Array,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if (last := _format(x)) is None or x.size == x.shape[1]:
        return None
    y, mean, inverse = _core.batch_norm(
        x, weight, bias, running_mean, running_var, training, momentum, eps, False
    )
    if not training:
        mean, inverse = memory.empty((0,), x.dtype), memory.empty((0,), x.dtype)
    return in_format(y, last), mean, inverse


@route("native_batch_norm_backward", large=elements("batch_norm"))
def _batch_norm_backward(
    grad: Array,
    x: Array,
    weight: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    mean: Array,
    inverse: Array,
    training: bool,
    eps: float,
    needs: list[bool],
) -> Any:
    if (last := _format(x)) is None or not training:
        return None
    by_x, *others = _core.batch_norm_backward(
        grad, x, weight, None, mean, inverse, True, False, needs
    )
    return in_format(by_x, last), *others


@route("native_group_norm", large=elements("group_norm"))
def _group_norm(x: Array, weight: Maybe, bias: Maybe, *rest: Any) -> Any:
    *sizes, groups, eps = rest
    if (last := _format(x)) is None or sizes != [*x.shape[:2], math.prod(x.shape[2:])]:
        return None
    y, mean, inverse = _core.group_norm(x, weight, bias, groups, eps)
    return in_format(y, last), mean, inverse


@route("native_group_norm_backward", large=elements("group_norm"))
def _group_norm_backward(
    grad: Array, x: Array, mean: Array, inverse: Array, weight: Maybe, *rest: Any
) -> Any:
    *sizes, groups, needs = rest
    if (last := _format(x)) is None or sizes != [*x.shape[:2], math.prod(x.shape[2:])]:
        return None
    by_x, *others = _core.group_norm_backward(grad, x, weight, mean, inverse, groups, needs)
    return in_format(by_x, last), *others


@route("native_layer_norm", large=elements("layer_norm"))
def _layer_norm(x: Array, shape: list[int], weight: Maybe, bias: Maybe, eps: float) -> Any:
    if shape != [x.shape[-1]]:
        return None
    y, mean, inverse = _core.layer_norm(x, weight, bias, eps)
    rows = (*x.shape[:-1], 1)
    return in_format(y, False), mean.reshape(rows), inverse.reshape(rows)


@route("native_layer_norm_backward", large=elements("layer_norm"))
def _layer_norm_backward(
    grad: Array,
    x: Array,
    shape: list[int],
    mean: Array,
    inverse: Array,
    weight: Maybe,
    bias: Maybe,
    needs: list[bool],
) -> Any:
    if shape != [x.shape[-1]]:
        return None
    by_x, *others = _core.layer_norm_backward(grad, x, weight, mean.ravel(), inverse.ravel(), needs)
    return in_format(by_x, False), *others
