"""Convolution."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from fastcls.ops.convolution import convolution as convolution_op
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply, to_tensor

PerAxis: TypeAlias = int | Sequence[int]
"""One number for all axes, or one for each."""


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Slide the filters `weight` (O, C / groups, K) along `input` (N, C, L) or (C, L).

    The arguments are those of `nn.Conv1d`. The result has the dtype of `weight`.
    """
    return _checked(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Slide the filters `weight` (O, C / groups, KH, KW) over `input` (N, C, H, W) or (C, H, W).

    The arguments are those of `nn.Conv2d`. The result has the dtype of `weight`.
    """
    return _checked(2, input, weight, bias, stride, padding, dilation, groups)


def _checked(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
) -> Tensor:
    name, weight = f"conv{axes}d", to_tensor(weight)
    if weight._array.ndim != axes + 2:
        raise ValueError(
            f"{name}: weight has shape {weight._array.shape}, but must have {axes + 2} dimensions"
        )
    stride = per_axis(name, "stride", stride, axes)
    dilation = per_axis(name, "dilation", dilation, axes)
    if isinstance(padding, str):
        padding = named_padding(name, padding, weight._array.shape[2:], stride, dilation)
    else:
        padding = per_axis(name, "padding", padding, axes)
    return convolve(axes, input, weight, bias, stride, padding, dilation, groups, "identity")


def convolve(axes: int, input: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Any:
    """Apply `ops.convolution` with these options, to a batch or to one sample."""
    input = to_tensor(input)
    shape = input._array.shape
    if len(shape) == axes + 2:
        return apply(convolution_op, (input, weight, bias), *options)
    if len(shape) != axes + 1:
        sizes = "L" if axes == 1 else "H, W"
        raise ValueError(
            f"conv{axes}d: input has shape {shape}, but must be (N, C, {sizes}) or (C, {sizes})"
        )
    return apply(convolution_op, (input.unsqueeze(0), weight, bias), *options).squeeze(0)


def per_axis(operation: str, name: str, value: Any, axes: int) -> tuple[int, ...]:
    """Return a setting as one integer for each axis."""
    if type(value) is int:
        return (value,) * axes
    try:
        numbers = tuple(map(operator.index, value if hasattr(value, "__len__") else [value]))
    except TypeError:
        raise TypeError(f"{operation}: {name} is {value!r}, but must hold integers") from None
    if len(numbers) not in (1, axes):
        allowed = "one number" if axes == 1 else f"one number or {axes}"
        raise ValueError(f"{operation}: {name} is {value!r}, but must be {allowed}")
    return numbers * (axes // len(numbers))


def named_padding(
    operation: str,
    padding: str,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> tuple[int, ...]:
    """Return what "valid" or "same" adds before and after each axis. An odd one goes after."""
    if padding == "valid":
        return (0, 0) * len(kernel_size)
    if padding != "same":
        raise ValueError(
            f"{operation}: padding is {padding!r}, but must be 'valid', 'same' or numbers"
        )
    if any(step != 1 for step in stride):
        raise ValueError(f"{operation}: stride is {stride}, but padding='same' needs a stride of 1")
    totals = [max(0, (size - 1) * gap) for size, gap in zip(kernel_size, dilation, strict=True)]
    return tuple(side for total in totals for side in (total // 2, total - total // 2))
