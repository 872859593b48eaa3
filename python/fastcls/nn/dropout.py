"""Dropout as modules."""

from fastcls.nn import functional as F
from fastcls.nn.functional.activation import check_dropout
from fastcls.nn.module import Module
from fastcls.tensors import Tensor


class Dropout(Module):
    """In training, zeroes elements with probability `p` and scales the rest by `1 / (1 - p)`."""

    _shown = ("p",)

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = check_dropout(p)
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)
