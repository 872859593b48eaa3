"""Dropout as modules."""

from fastcls.nn import functional as F
from fastcls.nn.functional.activation import check_dropout
from fastcls.nn.module import Module
from fastcls.tensors import Tensor


class _Dropout(Module):
    _shown = ("p", "inplace")

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = check_dropout(p)
        self.inplace = inplace


class Dropout(_Dropout):
    """In training, zeroes elements with probability `p` and scales the rest by `1 / (1 - p)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """`Dropout` of whole channels of (N, C, L) or (C, L)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """`Dropout` of whole channels of (N, C, H, W), (N, C, L) or (N, C)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)
