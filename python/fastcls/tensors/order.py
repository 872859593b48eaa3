"""Functions that depend on the order of values: extremes with their positions, sorting, counts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops import memory, one_hot, order, reductions
from fastcls.ops.op import Array
from fastcls.ops.shapes import copy, permute, reshape, reshaped
from fastcls.tensors import elementwise
from fastcls.tensors import tensor as _class
from fastcls.tensors.promotion import promote
from fastcls.tensors.record import apply, apply_to, to_array, to_tensor, wrap
from fastcls.tensors.reductions import extreme, floating, reduction, refuse_empty
from fastcls.tensors.shapes import axis_of

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def _position(input: Tensor, dim: int | None, keepdim: bool, least: bool) -> Tensor:
    axis = None if dim is None else axis_of(dim, input._array.ndim)
    found = order.position_of_extreme(input._array, axis, least)
    return wrap(found if keepdim or not found.ndim else found.squeeze(axis))


@reduction
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first greatest value, or of the first NaN."""
    return _position(input, dim, keepdim, False)


@reduction
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first least value, or of the first NaN."""
    return _position(input, dim, keepdim, True)


def _taken(input: Tensor, axis: int, positions: Array, keepdim: bool = True) -> ValuesAndIndices:
    indices = wrap(positions)
    if input._array.ndim == 0:
        return ValuesAndIndices(input.clone(), indices)
    if input._node is None:
        found = _core.gather(input._array, axis, positions)
        if keepdim:
            return ValuesAndIndices(wrap(found), indices)
        return ValuesAndIndices(wrap(found.squeeze(axis)), wrap(positions.squeeze(axis)))
    values = apply(one_hot.gather, (input, indices), axis)
    if keepdim:
        return ValuesAndIndices(values, indices)
    positions = positions.squeeze(axis)
    return ValuesAndIndices(apply_to(reshape, values, positions.shape), wrap(positions))


def _extreme(input: Tensor, dim: Any, keepdim: bool, least: bool) -> Any:
    if isinstance(dim, _class.Tensor):
        return (elementwise.minimum if least else elementwise.maximum)(input, dim)
    axis = axis_of(dim, input._array.ndim)
    if axis > 1 and memory.is_channels_last(input._array):
        return _extreme_of_channels(input, axis, keepdim, least)
    return _taken(input, axis, order.position_of_extreme(input._array, axis, least), keepdim)


def _extreme_of_channels(input: Tensor, axis: int, keepdim: bool, least: bool) -> ValuesAndIndices:
    """Work on (N, C, ...) as the (N, ..., C) that it is in memory, and so does the gradient."""
    last = input.ndim - 1
    pixels = apply_to(permute, input, (0, *range(2, last + 1), 1))
    found = _extreme(pixels, axis - 1, keepdim, least)
    last -= not keepdim
    if last > 1:
        found = [apply_to(permute, x, (0, last, *range(1, last))) for x in found]
    return ValuesAndIndices(*[apply_to(copy, x, x.dtype) for x in found])


def _max_or_min(fold: str, word: str) -> Callable[..., Any]:
    # Not a `reduction`, whose wrapper would be a fifth of the time of `x.max()`.
    def function(
        input: Tensor,
        dim: Any = None,
        keepdim: bool = False,
        *,
        axis: Any = None,
        keepdims: bool = False,
    ) -> Any:
        if not isinstance(input, _class.Tensor):
            input = to_tensor(input)
        if dim is None and (dim := axis) is None:
            return extreme(fold, input, None, False)
        return _extreme(input, dim, keepdim or keepdims, fold == "minimum")

    doc = f"Return the {word} element; with `dim`, values and indices; with a tensor, `{fold}`."
    return elementwise.named(function, fold[:3], doc)


max: Callable[..., Any] = _max_or_min("maximum", "greatest")
min: Callable[..., Any] = _max_or_min("minimum", "least")


@reduction
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """Return the positions that sort along `dim`. The sort is always stable; NaN is greatest."""
    array = input._array
    axis = axis_of(dim, array.ndim)
    return wrap(order.order(array, axis, array.shape[axis] if array.ndim else 1, descending))


@reduction
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """Return the sorted values along `dim`, and where they were."""
    return _taken(input, dim, argsort(input, dim, descending)._array)


@reduction
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Return the `k` greatest (or least) values along `dim`, in order, and where they were."""
    axis = axis_of(dim, input._array.ndim)
    return _taken(input, axis, order.order(input._array, axis, k, largest))


@reduction
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Return the middle element, the lower of two; with `dim`, values and indices. NaN wins."""
    refuse_empty("median", input, dim)
    if dim is None:
        return apply_to(reductions.median, input)
    axis = axis_of(dim, input._array.ndim)
    return _taken(input, axis, order.position_of_median(input._array, axis), keepdim)


@reduction
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """Return the commonest values along `dim`, the least of several, and where they last occur."""
    refuse_empty("mode", input, dim)
    axis = axis_of(dim, input._array.ndim)
    return _taken(input, axis, order.position_of_mode(input._array, axis), keepdim)


@reduction
def quantile(input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the quantiles `q`, interpolated linearly. Several make a new first dimension."""
    refuse_empty("quantile", floating("quantile", input), dim)
    shares = to_array(q, input.dtype)
    if shares.ndim > 1 or not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"quantile: q is {q}, but must be a number or a vector, from 0 to 1")
    if dim is None or input.ndim == 0:
        found = quantile(input.reshape(-1), q, 0)
        return found.reshape(shares.shape + (1,) * input.ndim) if keepdim else found
    values = sort(input, dim).values.unsqueeze(0).transpose(0, axis_of(dim, input.ndim) + 1)
    ranks = shares * np.float64(len(values) - 1)
    low, high = np.floor(ranks).astype(np.int64), np.ceil(ranks).astype(np.int64)
    weight = to_array(ranks - low, input.dtype).reshape(shares.shape + (1,) * input.ndim)
    last = values[-1]  # NaN sorts last, so this is NaN if any value is
    found = elementwise.where(last.isnan(), last, values[low].lerp(values[high], weight))
    return found if keepdim else found.squeeze(shares.ndim + axis_of(dim, input.ndim))


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Return the distinct values in ascending order, and if asked their places and counts."""
    array = to_array(input)
    if dim is None and not (return_inverse or return_counts):  # NumPy would hash, which is slower
        values = np.sort(array, None)
        first = np.ones(len(values), np.bool_)
        np.not_equal(values[1:], values[:-1], out=first[1:])
        return wrap(values[first])
    found = np.unique(array, False, return_inverse, return_counts, dim, equal_nan=False)  # type: ignore[call-overload]
    return tuple(map(wrap, found)) if isinstance(found, tuple) else wrap(found)


def bucketize(
    input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Count the ascending `boundaries` below each element, or with `right` those not above it."""
    edges = to_tensor(boundaries)
    if edges.ndim != 1:
        raise ValueError(f"bucketize: boundaries has shape {edges._array.shape}, but must be 1-D")
    values, edges = promote(input, edges)
    array = values._array
    found = _core.search_sorted(edges._array, reshaped(array, (array.size,)), right)
    return wrap((found.astype(np.int32) if out_int32 else found).reshape(array.shape))


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Count how often each non-negative integer occurs, or add up its `weights`."""
    if weights is None:
        return wrap(np.bincount(to_array(input), minlength=minlength))
    values = to_tensor(weights).numpy()
    sums = np.bincount(to_array(input), values, minlength)
    return wrap(sums.astype(values.dtype if values.dtype.kind == "f" else np.float64))
