"""Layer, RMS and batch norm, and scaling to unit length."""

import math
from collections.abc import Sequence

import numpy as np

from fastcls.ops.normalization import normalize as normalize_op
from fastcls.ops.op import Array, quietly
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply, to_array, to_tensor
from fastcls.tensors.shapes import cast, sizes
from fastcls.tensors.tape import mark_written


def _like_parameter(input: Tensor, parameter: Tensor | None) -> Tensor:
    input = to_tensor(input)
    return input if parameter is None else cast(input, to_array(parameter).dtype)


def _last_sizes(name: str, input: Tensor, normalized_shape: Sequence[int]) -> tuple[int, ...]:
    shape, within = input._array.shape, sizes((normalized_shape,))
    if not within or shape[-len(within) :] != within:
        raise ValueError(f"{name}: input has shape {shape}, but must end in {within}")
    return within


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` over the last dimensions."""
    input = _like_parameter(input, weight)
    shape, within = input._array.shape, _last_sizes("layer_norm", input, normalized_shape)
    if len(within) == 1:
        return apply(normalize_op, (input, weight, bias), eps, False, None)[0]
    for name, parameter in (("weight", weight), ("bias", bias)):
        if parameter is not None and np.shape(parameter) != within:
            raise ValueError(f"layer_norm: {name} has shape {np.shape(parameter)}, not {within}")
    weight, bias = (None if p is None else to_tensor(p).flatten() for p in (weight, bias))
    flat = input.flatten(-len(within))
    return layer_norm(flat, (math.prod(within),), weight, bias, eps).reshape(shape)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """`x / sqrt(mean(x**2) + eps) * weight` over the last dimensions. `eps` is the dtype's own."""
    input = _like_parameter(input, weight)
    within = _last_sizes("rms_norm", input, normalized_shape)
    if weight is not None and to_array(weight).shape != within:
        raise ValueError(f"rms_norm: weight has shape {to_array(weight).shape}, not {within}")
    squares = (input * input).mean(tuple(range(-len(within), 0)), True)
    output = input * (squares + (float(np.finfo(input.dtype).eps) if eps is None else eps)) ** -0.5
    return output if weight is None else output * weight


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` for each channel of (N, C, ...).

    In `training` the statistics are the batch's, and the running ones move towards them.
    """
    input = _like_parameter(input, weight)
    shape = input._array.shape
    if len(shape) < 2:
        raise ValueError(f"batch_norm: input has shape {shape}, but must be (N, C, ...)")
    running = [to_array(t) for t in (running_mean, running_var) if t is not None]
    if len(running) != 2 and (running or not training):
        raise ValueError("batch_norm: give running_mean and running_var, or in training neither")
    for array in running:
        if array.shape != shape[1:2]:
            raise ValueError(f"batch_norm: input has {shape[1]} channels, the layer {array.size}")
        if training and not array.flags.writeable:
            raise ValueError("batch_norm: the running statistics are read-only")
    count = shape[0] * math.prod(shape[2:])
    if training and count == 1:
        raise ValueError(f"batch_norm: training needs 2 values per channel, not shape {shape}")

    columns = input if len(shape) == 2 else input.transpose(1, -1).contiguous()
    given = None if training else np.array(running)
    y, statistics = apply(normalize_op, (columns, weight, bias), eps, True, given)
    if training and running and count:
        _track(running, statistics._array, momentum, count)
    return y if len(shape) == 2 else y.transpose(1, -1).contiguous()


@quietly
def _track(running: list[Array], statistics: Array, momentum: float, count: int) -> None:
    mean, variance = running
    mean += momentum * (statistics[0] - mean)
    variance += momentum * (statistics[1] * (count / (count - 1)) - variance)
    mark_written(running)


def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` where that is smaller."""
    input = to_tensor(input)
    return input / input.norm(p, dim, True).clamp(eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`, after broadcasting."""
    shape = np.broadcast_shapes(np.shape(x1), np.shape(x2))
    a, b = (normalize(to_tensor(x).expand(shape), 2, dim, eps) for x in (x1, x2))
    return (a * b).sum(dim)


group_norm = None  # to be written
