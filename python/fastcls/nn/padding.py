"""Padding layers."""

from collections.abc import Sequence

from fastcls.nn import functional as F
from fastcls.nn.module import Module
from fastcls.tensors import Tensor
from fastcls.tensors.shapes import sizes


class ZeroPad2d(Module):
    """Surrounds an image with zeros: `padding` on every side, or (left, right, top, bottom)."""

    def __init__(self, padding: int | Sequence[int]) -> None:
        self.padding = sizes((padding,) if isinstance(padding, Sequence) else (padding,) * 4)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding)

    def extra_repr(self) -> str:
        return str(self.padding)
