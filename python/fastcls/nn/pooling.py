"""Pooling over the steps of a sequence."""

from fastcls.nn import functional as F
from fastcls.nn.functional.pooling import Length
from fastcls.nn.module import Module
from fastcls.tensors import Tensor


class AdaptiveAvgPool1d(Module):
    """The means of equal windows, from (N, C, L) to (N, C, output_size)."""

    _shown = ("output_size",)

    def __init__(self, output_size: Length) -> None:
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveMaxPool1d(Module):
    """The maxima of equal windows, from (N, C, L) to (N, C, output_size)."""

    _shown = ("output_size",)

    def __init__(self, output_size: Length, return_indices: bool = False) -> None:
        self.output_size = output_size
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_indices)


MaxPool1d = MaxPool2d = AvgPool1d = AvgPool2d = AdaptiveAvgPool2d = AdaptiveMaxPool2d = (
    None  # to be written
)
