"""Layer, RMS, batch and group norm, and scaling to unit length."""

from collections.abc import Sequence

import numpy as np

from fastcls.ops import normalization as ops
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
    within = _last_sizes("layer_norm", input, normalized_shape)
    if len(within) == 1:
        return apply(ops.layer_norm, (input, weight, bias), eps)
    for name, parameter in (("weight", weight), ("bias", bias)):
        if parameter is not None and (shape := to_array(parameter).shape) != within:
            raise ValueError(f"layer_norm: {name} has shape {shape}, not {within}")
    return apply(ops.layer_norm_nd, (input, weight, bias), eps, len(within))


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
    return batch_norm_relu(
        input, running_mean, running_var, weight, bias, training, momentum, eps, relu=False
    )


def batch_norm_relu(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    relu: bool,
) -> Tensor:
    """`batch_norm` and, if `relu`, a ReLU in the same pass over memory."""
    inputs = _like_parameter(input, weight), weight, bias
    mean = None if running_mean is None else to_array(running_mean)
    variance = None if running_var is None else to_array(running_var)
    output = apply(ops.batch_norm, inputs, mean, variance, training, momentum, eps, relu)
    if training and mean is not None and variance is not None:
        mark_written((mean, variance))
    return output


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` for (N, C, ...).

    The statistics are those of each sample's `num_groups` equal groups of adjacent channels.
    """
    return apply(ops.group_norm, (_like_parameter(input, weight), weight, bias), num_groups, eps)


def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` where that is smaller."""
    input = to_tensor(input)
    return input / input.norm(p, dim, True).clamp(eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`, after broadcasting."""
    shape = np.broadcast_shapes(np.shape(x1), np.shape(x2))
    a, b = (normalize(to_tensor(x).expand(shape), 2, dim, eps) for x in (x1, x2))
    return (a * b).sum(dim)
