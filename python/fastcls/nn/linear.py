"""The linear layer."""

import math
from typing import Any

from fastcls.nn import init
from fastcls.nn.functional.linear import activated_linear
from fastcls.nn.members import PARAMETER
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor
from fastcls.tensors.creation import empty


class Linear(Module):
    """`y = x @ weight.T + bias`, from (..., in_features) to (..., out_features)."""

    _shown = ("in_features", "out_features")
    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.in_features = in_features
        self.out_features = out_features
        self.weight = Parameter(empty(out_features, in_features, device=device, dtype=dtype))
        self._set_member(
            "bias", Parameter(empty(out_features, dtype=dtype)) if bias else None, PARAMETER
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly within `1 / sqrt(in_features)` of zero."""
        bound = 1 / math.sqrt(self.in_features) if self.in_features else 0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return activated_linear(input, self.weight, self.bias, "identity")

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"
