"""Convolutional layers."""

import math
from typing import Any, ClassVar

from fastcls.nn import init
from fastcls.nn.functional.convolution import PerAxis, convolve, named_padding, per_axis
from fastcls.nn.functional.padding import pad
from fastcls.nn.members import PARAMETER
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor
from fastcls.tensors.creation import empty

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """What `Conv1d` and `Conv2d` share, which is all but the number of axes."""

    _axes: ClassVar[int]
    _shown = ("kernel_size", "stride")
    bias: Parameter | None
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        name, axes = f"Conv{self._axes}d", self._axes
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups is {groups}, but must be positive and divide both in_channels "
                f"({in_channels}) and out_channels ({out_channels})"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(
                f"{name}: padding_mode is {padding_mode!r}, but must be one of {_PADDING_MODES}"
            )
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, axes)
        self.stride = per_axis(name, "stride", stride, axes)
        self.padding = (
            padding if isinstance(padding, str) else per_axis(name, "padding", padding, axes)
        )
        self.dilation = per_axis(name, "dilation", dilation, axes)
        self.output_padding = (0,) * axes
        self.groups = groups
        self.padding_mode = padding_mode
        self._sides()  # refuses a bad name for the padding
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = Parameter(empty(*shape, device=device, dtype=dtype))
        self._set_member(
            "bias", Parameter(empty(out_channels, dtype=dtype)) if bias else None, PARAMETER
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly within `1 / sqrt(a filter's size)` of zero."""
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _activated(self, input: Tensor, activation: str) -> Tensor:
        """`forward`, then "identity", "relu", "sigmoid" or "tanh", in one kernel call."""
        return self._conv_forward(input, self.weight, self.bias, activation)

    def _conv_forward(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, activation: str = "identity"
    ) -> Tensor:
        """The layer with other parameters. Subclasses written for PyTorch call it by this name."""
        padding: Any = self.padding
        stride: Any = self.stride
        dilation: Any = self.dilation
        if self.padding_mode != "zeros":
            sides = self._sides()  # `pad` takes the last axis first
            input, padding = pad(input, sides[2:] + sides[:2], self.padding_mode), (0,)
        elif type(padding) is not tuple:
            padding = self._sides()
        if type(stride) is not tuple or type(dilation) is not tuple:  # assigned after __init__
            stride, dilation = self._setting("stride"), self._setting("dilation")
        output: Tensor = convolve(
            self._axes, input, weight, bias, stride, padding, dilation, self.groups, activation
        )
        return output

    def _setting(self, name: str) -> tuple[int, ...]:
        return per_axis(f"Conv{self._axes}d", name, getattr(self, name), self._axes)

    def _sides(self) -> tuple[int, ...]:
        """The padding before and after each axis."""
        if isinstance(self.padding, str):
            settings = map(self._setting, ("kernel_size", "stride", "dilation"))
            return named_padding(f"Conv{self._axes}d", self.padding, *settings)
        return tuple(side for side in self._setting("padding") for _ in range(2))

    def extra_repr(self) -> str:
        text = f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}"
        usual = {"padding": (0,) * self._axes, "dilation": (1,) * self._axes, "groups": 1}
        for name, value in usual.items():
            if getattr(self, name) != value:
                text += f", {name}={getattr(self, name)}"
        if self.bias is None:
            text += ", bias=False"
        if self.padding_mode != "zeros":
            text += f", padding_mode={self.padding_mode}"
        return text


class Conv1d(_ConvNd):
    """Slides filters along sequences, from (N, in_channels, L) to (N, out_channels, L').

    `L' = (L + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1`. The batch axis may be
    left out. The arguments are those of `Conv2d`, for one axis.
    """

    _axes = 1


class Conv2d(_ConvNd):
    """Slides filters over images, from (N, in_channels, H, W) to (N, out_channels, H', W').

    `H' = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1`, and likewise `W'`.
    The batch axis may be left out. Each size is one number, or a pair for height and width.

    Args:
        in_channels: Channels of the input.
        out_channels: Filters, each of which gives one channel of the output.
        kernel_size: The size of a filter.
        stride: The step from one position of a filter to the next.
        padding: What is added on both sides; "valid" for nothing, or "same" to keep the size.
        dilation: The step between the inputs that a filter reads.
        groups: Splits the channels and the filters into this many independent convolutions.
        bias: Whether each filter adds a learned number.
        padding_mode: What the padding holds: "zeros", "reflect", "replicate" or "circular".
    """

    _axes = 2
