"""Activations and dropout."""

import math
from typing import Any

from fastcls.ops import elementwise as elementwise_ops
from fastcls.ops import random as random_ops
from fastcls.ops.activation import glu as glu_op
from fastcls.ops.shapes import reshape
from fastcls.ops.softmax import softmax as softmax_op
from fastcls.tensors import Tensor, elementwise, updates
from fastcls.tensors.aliasing import write
from fastcls.tensors.creation import as_tensor
from fastcls.tensors.generator import default_generator
from fastcls.tensors.promotion import apply_promoted, as_float
from fastcls.tensors.record import apply_to, to_tensor


def _activate(name: str, input: Tensor, inplace: bool, a: float = 0.0, b: float = 0.0) -> Tensor:
    return (updates.activate_ if inplace else elementwise.activate)(input, name, a, b)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`"""
    return input.relu_() if inplace else elementwise.relu(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` above zero and `negative_slope * x` below."""
    return _activate("leaky_relu", input, inplace, negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` above zero and `alpha * (exp(x) - 1)` below."""
    return _activate("elu", input, inplace, alpha, 1.0)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`1.0507 * elu(x, 1.6733)`"""
    return _activate("elu", input, inplace, 1.6732632423543772, 1.0507009873554805)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, or its "tanh" approximation."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is {approximate!r}, but must be 'none' or 'tanh'")
    return _activate("gelu" if approximate == "none" else "gelu_tanh", input, False)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`"""
    return _activate("silu", input, inplace)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and `x` where `beta * x` is above `threshold`."""
    return _activate("softplus", input, False, beta, threshold)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`"""
    return softplus(input, -1.0, math.inf)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`clamp(x, min_val, max_val)`"""
    if not min_val <= max_val:
        raise ValueError(f"hardtanh: min_val is {min_val}, which is above max_val, {max_val}")
    return _activate("hardtanh", input, inplace, min_val, max_val)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`clamp(x / 6 + 1 / 2, 0, 1)`"""
    return _activate("hardsigmoid", input, inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`clamp(x, 0, 6)`"""
    return hardtanh(input, 0.0, 6.0, inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`"""
    return _activate("hardswish", input, inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`"""
    return _activate("mish", input, inplace)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`x` above zero and `weight * x` below: one weight, or one for each channel of (N, C, ...)."""
    input, weight = to_tensor(input), to_tensor(weight)
    shape, weights = input._array.shape, weight._array
    channels = shape[1] if len(shape) > 1 else 1
    if weights.ndim > 1 or weights.size not in (1, channels):
        raise ValueError(
            f"prelu: weight has shape {weights.shape}, but input of shape {shape} takes one "
            f"weight, or {channels}"
        )
    if not shape or (weights.size != 1 and len(shape) > 2):
        weight = apply_to(reshape, weight, (-1,) + (1,) * (len(shape) - 2) if shape else ())
    return apply_promoted(elementwise_ops.prelu, input, weight, floating=True)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `dim`, times the sigmoid of the second half."""
    input = as_float(input)
    if (size := input.size(dim)) % 2:
        raise ValueError(f"glu: dimension {dim} has size {size}, but must be even")
    return apply_to(glu_op, input, dim % input._array.ndim)


def _softmax(input: Tensor, dim: int | None, dtype: Any, log: bool) -> Tensor:
    input = to_tensor(input) if dtype is None else as_tensor(input, dtype)
    if dim is None:  # PyTorch's choice: the class dimension of an image or of a batch
        dim = 0 if input.ndim in (0, 1, 3) else 1
    return apply_to(softmax_op, input, int(dim), log)


def softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along `dim`."""
    return _softmax(input, dim, dtype, False)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, exact even where that is nearly 0 or 1."""
    return _softmax(input, dim, dtype, True)


def check_dropout(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p is {p}, but must be from 0 to 1")
    return p


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """If `training`, zero each element with probability `p` and scale the rest by `1 / (1 - p)`."""
    if check_dropout(p) == 0 or not training:
        return to_tensor(input)
    seed = default_generator.mask_seed()
    if inplace:
        return write("dropout", random_ops.dropout_, to_tensor(input), (), p, seed)
    return apply_to(random_ops.dropout, input, p, seed)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of (N, C, L) or (C, L)."""
    return _drop_channels("dropout1d", input, {2: 1, 3: 2}, p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of (N, C, H, W), (N, C, L) or (N, C)."""
    return _drop_channels("dropout2d", input, {2: 2, 3: 2, 4: 2}, p, training, inplace)


def _drop_channels(
    name: str, input: Tensor, leading: dict[int, int], p: float, training: bool, inplace: bool
) -> Tensor:
    """`leading` maps each allowed `input.ndim` to the number of leading dimensions of the mask."""
    input = to_tensor(input)
    shape = input._array.shape
    if len(shape) not in leading:
        allowed = " or ".join(f"{ndim}-D" for ndim in leading)
        raise ValueError(f"{name}: input has shape {shape}, but must be {allowed}")
    if check_dropout(p) == 0 or not training:
        return input
    count = leading[len(shape)]
    mask = dropout(input.new_ones(shape[:count] + (1,) * (len(shape) - count)), p)
    return input.mul_(mask) if inplace else input * mask
