"""The linear map."""

from fastcls.ops.linear import linear as linear_op
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, from (..., I) to (..., O), in the dtype of `weight` (O, I)."""
    return apply(linear_op, (input, weight, bias), "identity")
