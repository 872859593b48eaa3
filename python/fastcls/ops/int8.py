"""Rounding weights to int8. `cpp/kernels/int8_linear.h` explains the limits that products need."""

import math

import numpy as np

from fastcls.ops.op import Array

TABLE_UNIT = 16  # The kernels read tables whose width is a multiple of this.

_SPAN = 32
_LONGEST_SPAN = 181 - math.sqrt(_SPAN) / 2 - 0.01  # Rounding may lengthen it by that much.
_LARGEST_PAIR = 127  # and a pair's sum by 1


def round_along(weight: Array, axis: int | tuple[int, ...]) -> tuple[Array, Array]:
    """Return int8 values, and float32 scales that are shared along `axis`, which they keep."""
    largest = np.maximum(weight.max(axis, keepdims=True), -weight.min(axis, keepdims=True))
    return _rounded(weight, largest / 127)


def round_for_product(weight: Array) -> tuple[Array, Array]:
    """Return int8 values (..., O, I) that `_core.pack_int8` takes, and their scales (..., O)."""
    sizes = np.abs(pad_columns(weight, _SPAN), dtype=np.float64)
    spans = sizes.reshape(*weight.shape[:-1], -1, 2, _SPAN // 2)
    pair = (spans[..., 0, :] + spans[..., 1, :]).max((-2, -1))
    length = np.sqrt(np.einsum("...ij,...ij->...", spans, spans).max(-1))
    scales = np.maximum(pair / _LARGEST_PAIR, length / _LONGEST_SPAN)
    values, scales = _rounded(weight, scales[..., None])
    return values, scales[..., 0]


def pad_columns(array: Array, unit: int) -> Array:
    """Append zeros along the last axis, up to a multiple of `unit`."""
    missing = -array.shape[-1] % unit
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)]) if missing else array


def _rounded(weight: Array, scales: Array) -> tuple[Array, Array]:
    scales = np.maximum(scales, np.finfo(np.float32).tiny).astype(np.float32)
    steps = weight / scales
    return np.rint(steps, out=steps).astype(np.int8, order="C"), scales
