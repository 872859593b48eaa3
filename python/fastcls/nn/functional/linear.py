"""The linear map."""

from fastcls.ops.linear import linear as linear_op
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply, record


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, from (..., I) to (..., O), in the dtype of `weight` (O, I)."""
    return activated_linear(input, weight, bias, "identity")


def activated_linear(input: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    try:
        x, w, b = input._array, weight._array, None if bias is None else bias._array
    except AttributeError:  # not tensors yet
        return apply(linear_op, (input, weight, bias), activation)
    parents = (input._node, weight._node, None if bias is None else bias._node)
    y, saved = linear_op.forward(parents, x, w, b, activation)
    return record(linear_op, parents, y, saved)
