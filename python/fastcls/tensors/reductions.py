"""Functions along dimensions: sums, moments, extremes, softmax and sorting."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from fastcls.ops import order, reduction
from fastcls.ops import softmax as softmax_op
from fastcls.ops.shape import reshape
from fastcls.tensors import dtypes, elementwise
from fastcls.tensors import tensor as _class
from fastcls.tensors.indexing import gather
from fastcls.tensors.record import apply, to_array, to_tensor, wrap
from fastcls.tensors.shapes import axis_of, cast, sizes

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

Dims: TypeAlias = int | Sequence[int] | None
_Function = TypeVar("_Function", bound=Callable[..., Any])
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def _reduction(function: _Function) -> _Function:
    """Let a reduction take arrays, and NumPy's `axis` and `keepdims`, as PyTorch's do."""

    @functools.wraps(function)
    def call(input: Any, *args: Any, **options: Any) -> Any:
        if options:
            options = {_NUMPY_NAMES.get(name, name): value for name, value in options.items()}
        return function(to_tensor(input), *args, **options)

    return call  # type: ignore[return-value]


def _plan(input: Tensor, dim: Dims, keepdim: bool) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    """Return the reduced axes, the result's shape, and how many elements make each result."""
    shape = input._array.shape
    if dim is None or dim in ((), []):
        return tuple(range(len(shape))), (1,) * len(shape) if keepdim else (), input._array.size
    axes = sorted([axis_of(d, len(shape)) for d in sizes((dim,))])
    if len(set(axes)) < len(axes):
        raise ValueError(f"dim is {dim}, which names a dimension twice")
    kept = [1 if i in axes else n for i, n in enumerate(shape) if keepdim or i not in axes]
    return (tuple(axes), tuple(kept), math.prod([shape[i] for i in axes])) if shape else ((), (), 1)


def _as(input: Tensor, dtype: Any) -> Tensor:
    return input if dtype is None else cast(input, dtypes.resolve(dtype))


def _floating(name: str, input: Tensor) -> Tensor:
    if input._array.dtype.kind != "f":
        raise TypeError(f"{name}: the tensor has dtype {input.dtype}; call .float() first")
    return input


@_reduction
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Add up all elements, or along `dim`. Integers and booleans give int64."""
    axes, shape, _ = _plan(input, dim, keepdim)
    return _as(apply(reduction.total, (_as(input, dtype),), axes, shape, 1), dtype)


@_reduction
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Average all elements, or along `dim`."""
    input = _floating("mean", _as(input, dtype))
    return apply(reduction.total, (input,), *_plan(input, dim, keepdim))


@_reduction
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Return the variance, over `n - correction`: by default n - 1, or n if not `unbiased`."""
    if isinstance(dim, bool):  # var(input, unbiased)
        return var(input, None, dim, keepdim, correction=correction)
    count = _plan(input, dim, keepdim)[2] - (unbiased if correction is None else correction)
    deviations = _floating("var", input) - mean(input, dim, True)
    return sum(deviations * deviations, dim, keepdim) / builtins.max(count, 0)


def std(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """Return the square root of `var`, which has the same arguments."""
    result = _root(var(input, *args, **options), 2)
    if result.dtype == dtypes.float32 and np.isinf(result._array).any():  # the squares overflowed
        return std(to_tensor(input).double(), *args, **options).float()
    return result


def _root(x: Tensor, p: float) -> Tensor:
    """Return the p-th root, with a gradient of 0 at 0."""
    x = elementwise.where(x == 0, 0.0, x)
    return x.sqrt() if p == 2 else x ** (1 / p)


@_reduction
def norm(input: Tensor, p: float | str = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the vector p-norm of all elements, or along `dim`."""
    power = 2 if p in ("fro", None) else p
    if isinstance(power, str):
        raise ValueError(f"norm: p is {p!r}, but must be a number or 'fro'")
    if power == 2:
        return apply(reduction.length, (_floating("norm", input),), *_plan(input, dim, keepdim)[:2])
    size = _floating("norm", input).abs()
    if math.isinf(power):
        return (amax if power > 0 else amin)(size, dim, keepdim)
    if power == 0:
        return sum(size != 0, dim, keepdim, dtype=input.dtype)
    return sum(size, dim, keepdim) if power == 1 else _root(sum(size**power, dim, keepdim), power)


@_reduction
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """Return `log(sum(exp(input)))` without overflow."""
    result = elementwise.as_float(input)
    axes, shape, _ = _plan(result, dim, keepdim)
    for axis in axes:
        result = apply(softmax_op.logsumexp, (result,), axis)
    return apply(reshape, (result,), shape) if axes else result.clone()


@_reduction
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """Return the running sums along `dim`."""
    sums = _as(apply(reduction.cumsum, (_as(input, dtype),), axis_of(dim, input.ndim)), dtype)
    return sums if input.ndim else sums[0]


@_reduction
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Return `exp(input)`, scaled to add up to 1 along `dim`."""
    return apply(softmax_op.softmax, (_as(input, dtype),), axis_of(dim, input._array.ndim), False)


@_reduction
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Return the logarithm of `softmax`, exact even where that is nearly 0 or 1."""
    return apply(softmax_op.softmax, (_as(input, dtype),), axis_of(dim, input._array.ndim), True)


def _extreme(ufunc: np.ufunc, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes, shape, count = _plan(input, dim, keepdim)
    if count == 0:
        raise ValueError(f"there is no {ufunc.__name__} of no elements: the shape is {input.shape}")
    return apply(reshape, (apply(reduction.extreme, (input,), ufunc, axes),), shape)


@_reduction
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the greatest values along `dim`. Ties share the gradient."""
    return _extreme(np.maximum, input, dim, keepdim)


@_reduction
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the least values along `dim`. Ties share the gradient."""
    return _extreme(np.minimum, input, dim, keepdim)


def _position(input: Tensor, dim: int | None, keepdim: bool, least: bool) -> Tensor:
    axis = None if dim is None else axis_of(dim, input._array.ndim)
    found = order.position_of_extreme(input._array, axis, least)
    return wrap(found if keepdim or not found.ndim else found.squeeze(axis))


@_reduction
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first greatest value, or of the first NaN."""
    return _position(input, dim, keepdim, False)


@_reduction
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first least value, or of the first NaN."""
    return _position(input, dim, keepdim, True)


def _taken(input: Tensor, dim: int, indices: Tensor, keepdim: bool = True) -> ValuesAndIndices:
    if input._array.ndim == 0:
        return ValuesAndIndices(input.clone(), indices)
    values = gather(input, dim, indices)
    if keepdim:
        return ValuesAndIndices(values, indices)
    positions = indices._array.squeeze(dim)
    return ValuesAndIndices(apply(reshape, (values,), positions.shape), wrap(positions))


@_reduction
def max(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """Return the greatest element; with `dim`, values and indices; with a tensor, `maximum`."""
    if isinstance(dim, _class.Tensor):
        return elementwise.maximum(input, dim)
    return (
        amax(input)
        if dim is None
        else _taken(input, dim, _position(input, dim, True, False), keepdim)
    )


@_reduction
def min(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """Return the least element; with `dim`, values and indices; with a tensor, `minimum`."""
    if isinstance(dim, _class.Tensor):
        return elementwise.minimum(input, dim)
    return (
        amin(input)
        if dim is None
        else _taken(input, dim, _position(input, dim, True, True), keepdim)
    )


@_reduction
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """Return the positions that sort along `dim`. The sort is always stable; NaN is greatest."""
    axis = axis_of(dim, input.ndim)
    return wrap(order.order(input._array, axis, input.size(axis) if input.ndim else 1, descending))


@_reduction
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """Return the sorted values along `dim`, and where they were."""
    return _taken(input, dim, argsort(input, dim, descending))


@_reduction
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Return the `k` greatest (or least) values along `dim`, in order, and where they were."""
    found = order.order(input._array, axis_of(dim, input._array.ndim), k, largest)
    return _taken(input, dim, wrap(found))


@_reduction
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether every element is true."""
    return wrap(np.asarray(input._array.all(_plan(input, dim, keepdim)[0], keepdims=keepdim)))


@_reduction
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether some element is true."""
    return wrap(np.asarray(input._array.any(_plan(input, dim, keepdim)[0], keepdims=keepdim)))


def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """Count the elements that are not zero."""
    return sum(elementwise.ne(input, 0), dim)


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Return the distinct values in ascending order, and if asked their places and counts."""
    found = np.unique(to_array(input), False, return_inverse, return_counts, dim, equal_nan=False)  # type: ignore[call-overload]
    return tuple(map(wrap, found)) if isinstance(found, tuple) else wrap(found)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Count how often each non-negative integer occurs, or add up its `weights`."""
    if weights is None:
        return wrap(np.bincount(to_array(input), minlength=minlength))
    values = elementwise.as_float(weights).numpy()
    return wrap(np.bincount(to_array(input), values, minlength).astype(values.dtype))
