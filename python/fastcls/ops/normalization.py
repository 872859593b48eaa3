"""Layer, batch and group norm: `(x - mean) / sqrt(variance + eps) * weight + bias`.

Layer norm works along the last dimension. The other two take (N, C, ...), and keep its memory
layout. Each saves x, the means and the inverse deviations, but not its output.
"""

import math

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.shapes import reshaped


def _layer_norm(
    needs: Needs, x: Array, weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, Saved]:
    y, mean, inverse = _core.layer_norm(x, weight, bias, eps)
    return y, (x, weight, mean, inverse)


def _layer_norm_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, mean, inverse = saved
    return _core.layer_norm_backward(grad, x, weight, mean, inverse, needs)


def _flat(parameter: Array | None) -> Array | None:
    return None if parameter is None else parameter.reshape(-1)


def _layer_norm_nd(
    needs: Needs, x: Array, weight: Array | None, bias: Array | None, eps: float, dims: int
) -> tuple[Array, Saved]:
    shape = x.shape
    rows = reshaped(x, (*shape[:-dims], math.prod(shape[-dims:])))
    y, saved = _layer_norm(needs, rows, _flat(weight), _flat(bias), eps)
    return y.reshape(shape), (*saved, dims)


def _layer_norm_nd_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    grads = _layer_norm_backward(reshaped(grad, saved[0].shape), saved[:-1], needs)
    within = grad.shape[-saved[-1] :]
    pairs = zip(grads, (grad.shape, within, within), strict=True)
    return [None if own is None else own.reshape(shape) for own, shape in pairs]


def _batch_norm(
    needs: Needs,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    training: bool,
    momentum: float,
    eps: float,
    relu: bool,
) -> tuple[Array, Saved]:
    y, mean, inverse = _core.batch_norm(
        x, weight, bias, running_mean, running_var, training, momentum, eps, relu
    )
    return y, (x, weight, bias if relu else None, mean, inverse, training, relu)


def _batch_norm_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, bias, mean, inverse, training, relu = saved
    return _core.batch_norm_backward(grad, x, weight, bias, mean, inverse, training, relu, needs)


def _group_norm(
    needs: Needs, x: Array, weight: Array | None, bias: Array | None, groups: int, eps: float
) -> tuple[Array, Saved]:
    y, mean, inverse = _core.group_norm(x, weight, bias, groups, eps)
    return y, (x, weight, mean, inverse, groups)


def _group_norm_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, mean, inverse, groups = saved
    return _core.group_norm_backward(grad, x, weight, mean, inverse, groups, needs)


def _unit_rows(needs: Needs, x: Array) -> tuple[Array, Saved]:
    lengths = np.maximum(np.sqrt(np.add.reduce(x * x, 1, keepdims=True)), 1e-12)
    return x / lengths, (x, lengths)


def _unit_rows_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, lengths = saved
    y = x / lengths
    return ((grad - y * np.add.reduce(grad * y, 1, keepdims=True)) / lengths,)


unit_rows = Op("normalize", _unit_rows, _unit_rows_backward, owns_grads=True)
"""Scales each row of a matrix to length 1. A row of zeros stays as it is."""
layer_norm = Op("layer_norm", _layer_norm, _layer_norm_backward, owns_grads=True)
layer_norm_nd = Op("layer_norm", _layer_norm_nd, _layer_norm_nd_backward, owns_grads=True)
"""`forward(needs, x, weight, bias, eps, dims)`: the same along the last `dims` dimensions."""
batch_norm = Op("batch_norm", _batch_norm, _batch_norm_backward, owns_grads=True)
"""In training it updates the running statistics in place. With `relu` it ends in a ReLU."""
group_norm = Op("group_norm", _group_norm, _group_norm_backward, owns_grads=True)
