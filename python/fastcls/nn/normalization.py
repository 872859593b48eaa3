"""Normalisation layers."""

from collections.abc import Sequence
from typing import Any

from fastcls.nn import functional as F
from fastcls.nn import init
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor
from fastcls.tensors.creation import empty, tensor
from fastcls.tensors.device import check_device
from fastcls.tensors.record import to_array
from fastcls.tensors.shapes import sizes


class _Affine(Module):
    def _make_parameters(
        self, shape: Any, weight: bool, bias: bool, device: Any, dtype: Any
    ) -> None:
        check_device(device)
        self.weight = Parameter(empty(shape, dtype=dtype)) if weight else None
        self.bias = Parameter(empty(shape, dtype=dtype)) if weight and bias else None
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
            if buffer is not None:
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
        batches = self.num_batches_tracked
        if batches is None or (self.training and not self.track_running_stats):
            return F.batch_norm(input, None, None, self.weight, self.bias, True, 0.0, self.eps)
        momentum = 1 / (batches.item() + 1) if self.momentum is None else self.momentum
        running = (self.running_mean, self.running_var)
        output = F.batch_norm(
            input, *running, self.weight, self.bias, self.training, momentum, self.eps
        )
        if self.training:
            batches._array[()] += 1
        return output
