"""The linear map."""

from fastcls import _core
from fastcls.nn.functional.activation import check_dropout
from fastcls.ops.linear import added_residual
from fastcls.ops.linear import dropout_linear as dropout_linear_op
from fastcls.ops.linear import linear as linear_op
from fastcls.ops.precision import setting
from fastcls.tensors import Tensor
from fastcls.tensors.generator import default_generator
from fastcls.tensors.record import apply, record


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, from (..., I) to (..., O), in the dtype of `weight` (O, I)."""
    return activated_linear(input, weight, bias, "identity")


def activated_linear(input: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    """`linear`, then "identity", "relu", "sigmoid" or "tanh", in one kernel call."""
    try:
        x, w, b = input._array, weight._array, None if bias is None else bias._array
    except AttributeError:  # not tensors yet
        return apply(linear_op, (input, weight, bias), activation)
    parents = (input._node, weight._node, None if bias is None else bias._node)
    if parents[0] is not None and parents[1] is None:  # a frozen layer, which saves less
        y, saved = linear_op.forward(parents, x, w, b, activation)
    else:  # what `linear_op.forward` does, without a call that costs a small layer a tenth
        bfloat16 = setting.bfloat16
        y = _core.linear(x, w, b, activation, bfloat16)
        saved = (x, w, None if activation == "identity" else y, activation, bfloat16)
    return record(linear_op, parents, y, saved)


def dropout_linear(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    p: float,
    activation: str = "identity",
    residual: Tensor | None = None,
) -> Tensor:
    """`dropout(activation(linear(input, weight, bias)), p) + residual`, in one kernel call.

    `ops.linear.dropout_linear` lists the activations.
    """
    seed = default_generator.mask_seed() if check_dropout(p) else 0
    added = None if residual is None else residual._array
    output = apply(dropout_linear_op, (input, weight, bias), added, activation, p, seed)
    return output if residual is None else apply(added_residual, (output, residual))
