"""Normalisation layers."""

from collections.abc import Sequence
from typing import Any

from fastcls.nn import functional as F
from fastcls.nn import init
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

    _shown = ("normalized_shape", "eps", "elementwise_affine")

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


class BatchNorm1d(_Affine):
    """Gives each channel of (N, C) or (N, C, L) mean 0 and variance 1, then scales and shifts.

    Evaluation uses running statistics. A `momentum` of None makes them a plain average.
    """

    _version = 2  # as in PyTorch
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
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
        shape = to_array(input).shape
        if len(shape) not in (2, 3) or shape[1] != self.num_features:
            features = self.num_features
            raise ValueError(
                f"BatchNorm1d: input has shape {shape}, not (N, {features}) or (N, {features}, L)"
            )
        training, momentum = self.training, self.momentum
        mean, variance, batches = self.running_mean, self.running_var, self.num_batches_tracked
        if training and not self.track_running_stats:
            mean = variance = batches = None
        if momentum is None:
            momentum = 0.0 if batches is None else 1 / (batches.item() + 1)
        from_batch = training or (mean is None and variance is None)
        output = F.batch_norm(
            input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if training and batches is not None:
            batches._array[()] += 1
        return output


BatchNorm2d = GroupNorm = None  # to be written
