"""Normalisation layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from fastcls.nn import functional as F
from fastcls.nn import init
from fastcls.nn.functional.normalization import batch_norm_relu
from fastcls.nn.members import PARAMETER
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor
from fastcls.tensors.creation import empty, tensor
from fastcls.tensors.device import check_device
from fastcls.tensors.record import to_array
from fastcls.tensors.shapes import sizes


class _Affine(Module):
    """A layer that may end by multiplying by `weight` and adding `bias`."""

    weight: Parameter | None
    bias: Parameter | None

    def _make_parameters(
        self, shape: Any, weight: bool, bias: bool, device: Any, dtype: Any
    ) -> None:
        check_device(device)
        for name, wanted in (("weight", weight), ("bias", weight and bias)):
            parameter = Parameter(empty(shape, dtype=dtype)) if wanted else None
            self._set_member(name, parameter, PARAMETER)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(_Affine):
    """Gives the last dimensions of each sample mean 0 and variance 1, then scales and shifts."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = sizes((normalized_shape,))
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._make_parameters(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, "
            f"elementwise_affine={self.elementwise_affine}, bias={self.bias is not None}"
        )


class RMSNorm(_Affine):
    """Gives the last dimensions of each sample a mean square of 1, then scales."""

    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = sizes((normalized_shape,))
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._make_parameters(self.normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class _BatchNorm(_Affine):
    _shapes: ClassVar[dict[int, str]]  # the input's, by its number of dimensions
    _version = 2  # as in PyTorch
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = tracked = track_running_stats
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, empty(num_features, dtype=dtype) if tracked else None)
        self.register_buffer("num_batches_tracked", tensor(0) if tracked else None)
        self._make_parameters(num_features, affine, bias, device, dtype)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for buffer, value in starts:
            if self.track_running_stats and buffer is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return self._normalize(input, False)

    def _normalize(self, input: Tensor, relu: bool) -> Tensor:
        """`forward` and, if `relu`, a ReLU in the same pass over memory."""
        shape = to_array(input).shape
        if len(shape) not in self._shapes or shape[1] != self.num_features:
            allowed = " or ".join(self._shapes.values()).replace("C", str(self.num_features))
            raise ValueError(f"{type(self).__name__}: input has shape {shape}, not {allowed}")
        training, momentum = self.training, self.momentum
        mean, variance, batches = self.running_mean, self.running_var, self.num_batches_tracked
        if training and not self.track_running_stats:
            mean = variance = batches = None
        if momentum is None:
            momentum = 0.0 if batches is None else 1 / (batches.item() + 1)
        from_batch = training or (mean is None and variance is None)
        output = batch_norm_relu(
            input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps, relu
        )
        if training and batches is not None:
            batches._array[()] += 1
        return output

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class BatchNorm1d(_BatchNorm):
    """Gives each channel of (N, C) or (N, C, L) mean 0 and variance 1, then scales and shifts.

    Evaluation uses running statistics. A `momentum` of None makes them a plain average.
    """

    _shapes: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for images, (N, C, H, W)."""

    _shapes: ClassVar = {4: "(N, C, H, W)"}


class GroupNorm(_Affine):
    """Gives each group of channels of each sample mean 0 and variance 1, then scales and shifts.

    The input is (N, num_channels, ...). Each channel has its own weight and bias.
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: num_groups is {num_groups}, but must be positive and divide "
                f"num_channels, {num_channels}"
            )
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self._make_parameters(num_channels, affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}, "
            f"bias={self.bias is not None}"
        )
