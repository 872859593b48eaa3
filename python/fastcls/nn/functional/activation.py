"""Activations and dropout."""

import math
from typing import Any

from fastcls.ops.random import dropout as dropout_op
from fastcls.ops.softmax import softmax as softmax_op
from fastcls.tensors import Tensor, elementwise
from fastcls.tensors.aliasing import overwrite
from fastcls.tensors.creation import as_tensor
from fastcls.tensors.generator import default_generator
from fastcls.tensors.record import apply, to_tensor


def _activate(name: str, input: Tensor, inplace: bool, a: float = 0.0, b: float = 0.0) -> Tensor:
    result = elementwise.activate(input, name, a, b)
    return overwrite(name, input, result) if inplace else result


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


def _softmax(input: Tensor, dim: int | None, dtype: Any, log: bool) -> Tensor:
    input = to_tensor(input) if dtype is None else as_tensor(input, dtype)
    if dim is None:  # PyTorch's choice: the class dimension of an image or of a batch
        dim = 0 if input.ndim in (0, 1, 3) else 1
    return apply(softmax_op, (input,), int(dim), log)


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
    result = apply(dropout_op, (input,), p, default_generator.mask_seed())
    return overwrite("dropout", input, result) if inplace else result
