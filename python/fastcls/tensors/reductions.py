"""Functions along dimensions: sums, products, moments, norms, extremes and softmax."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from fastcls import _core
from fastcls.ops import reductions
from fastcls.ops import softmax as softmax_op
from fastcls.ops.elementwise import absolute
from fastcls.ops.op import Op
from fastcls.ops.shapes import reshape
from fastcls.tensors import dtypes, elementwise
from fastcls.tensors import tensor as _class
from fastcls.tensors.promotion import as_float
from fastcls.tensors.record import apply_to, to_tensor, wrap
from fastcls.tensors.shapes import Sizes, axis_of, cast, planned, sizes

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

Dims: TypeAlias = int | Sequence[int] | None
_Function = TypeVar("_Function", bound=Callable[..., Any])
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def reduction(function: _Function) -> _Function:
    """Let a reduction take arrays, and NumPy's `axis` and `keepdims`, as PyTorch's do."""

    @functools.wraps(function)
    def call(input: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(input, _class.Tensor):
            input = to_tensor(input)
        if not options:
            return function(input, *args)
        if "axis" in options or "keepdims" in options:
            options = {_NUMPY_NAMES.get(name, name): value for name, value in options.items()}
        return function(input, *args, **options)

    return call  # type: ignore[return-value]


def _plan(input: Tensor, dim: Dims, keepdim: bool) -> tuple[Sizes, Sizes, int]:
    """Return the reduced axes, the result's shape, and how many elements make each result."""
    if dim is None or type(dim) is int:
        return _plan_for(input._array.shape, dim, keepdim)
    return _plan_for(input._array.shape, sizes((dim,)), keepdim)


@planned
def _plan_for(shape: Sizes, dim: int | Sizes | None, keepdim: bool) -> tuple[Sizes, Sizes, int]:
    dims = () if dim is None else sizes((dim,))
    axes = sorted([axis_of(d, len(shape)) for d in dims] or range(len(shape)))
    if len(set(axes)) < len(axes):
        raise ValueError(f"dim is {dim}, which names a dimension twice")
    kept = [1 if i in axes else n for i, n in enumerate(shape) if keepdim or i not in axes]
    return (tuple(axes), tuple(kept), math.prod([shape[i] for i in axes])) if shape else ((), (), 1)


def _as(input: Tensor, dtype: Any) -> Tensor:
    return input if dtype is None else cast(input, dtypes.resolve(dtype))


def refuse_empty(name: str, input: Tensor, dim: Dims) -> None:
    if input._array.size == 0 and _plan(input, dim, False)[2] == 0:
        raise ValueError(f"there is no {name} of no elements: the shape is {input.shape}")


def floating(name: str, input: Tensor) -> Tensor:
    if input._array.dtype.kind != "f":
        raise TypeError(f"{name}: the tensor has dtype {input.dtype}; call .float() first")
    return input


@reduction
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Add up all elements, or along `dim`. Integers and booleans give int64."""
    axes, shape, _ = _plan(input, dim, keepdim)
    if dtype is None and input._node is None:
        return wrap(reductions.reduce("sum", input._array, axes, shape))
    if dtype is None:
        return apply_to(reductions.total, input, axes, shape, 1)
    return _as(apply_to(reductions.total, _as(input, dtype), axes, shape, 1), dtype)


@reduction
def prod(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Multiply all elements, or along `dim`. Integers and booleans give int64."""
    axes, shape, _ = _plan(input, dim, keepdim)
    return _as(apply_to(reductions.product, _as(input, dtype), "product", axes, shape), dtype)


@reduction
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Average all elements, or along `dim`."""
    input = floating("mean", _as(input, dtype))
    return apply_to(reductions.total, input, *_plan(input, dim, keepdim))


def _spread(
    name: str, input: Tensor, dim: Dims, unbiased: bool, keepdim: bool, correction: float | None
) -> Tensor:
    if isinstance(dim, bool):  # var(input, unbiased)
        return _spread(name, input, None, dim, keepdim, correction)
    axes, kept, count = _plan(floating(name, input), dim, True)
    # The deviations add up to 0, so no gradient passes through the mean.
    deviations = input - wrap(reductions.reduce("sum", input._array, axes, kept, count))
    # Subtracting the mean's rounding error too gives equal values a variance of exactly 0.
    array = deviations._array
    _core.update("subtract", array, reductions.reduce("sum", array, axes, kept, count))
    divisor = max(0, count - (unbiased if correction is None else correction))
    shape = kept if keepdim else _plan(input, dim, False)[1]
    return apply_to(reductions.squares, deviations, axes, shape, divisor, name == "std")


@reduction
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Return the variance, over `n - correction`: by default n - 1, or n if not `unbiased`."""
    return _spread("var", input, dim, unbiased, keepdim, correction)


@reduction
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Return the square root of `var`."""
    result = _spread("std", input, dim, unbiased, keepdim, correction)
    array = result._array
    finite = (
        np.count_nonzero(_core.evaluate("isfinite", array)) if array.ndim else math.isfinite(array)
    )
    if finite < array.size and array.dtype == dtypes.float32:  # a sum may have overflowed
        return _spread("std", input.double(), dim, unbiased, keepdim, correction).float()
    return result


def _power(x: Tensor, p: float) -> Tensor:
    """Return `x ** p`, with a gradient of 0 at 0 where it would be infinite."""
    return (x if p >= 1 else elementwise.where(x == 0, 0.0, x)) ** p


@reduction
def norm(input: Tensor, p: float | str = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the vector p-norm of all elements, or along `dim`."""
    power = 2 if p in ("fro", None) else p
    if isinstance(power, str):
        raise ValueError(f"norm: p is {p!r}, but must be a number or 'fro'")
    if power == 2:
        axes, shape, _ = _plan(floating("norm", input), dim, keepdim)
        return apply_to(reductions.squares, input, axes, shape, 1, True)
    size = apply_to(absolute, floating("norm", input))
    if power == 1:
        return apply_to(reductions.total, size, *_plan(size, dim, keepdim)[:2], 1)
    if math.isinf(power):
        return (amax if power > 0 else amin)(size, dim, keepdim)
    if power == 0:
        return sum(size != 0, dim, keepdim, dtype=input.dtype)
    return _power(sum(_power(size, power), dim, keepdim), 1 / power)


@reduction
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """Return `log(sum(exp(input)))` without overflow."""
    result = as_float(input)
    axes, shape, _ = _plan(result, dim, keepdim)
    # The longest axis goes first, since that leaves the least for the others.
    for axis in sorted(axes, key=result._array.shape.__getitem__, reverse=True):
        result = apply_to(softmax_op.logsumexp, result, axis)
    return apply_to(reshape, result, shape) if axes else result.clone()


def _running(op: Op, input: Tensor, dim: int, dtype: Any) -> Tensor:
    ndim = input._array.ndim
    result = apply_to(op, _as(input if ndim else input[None], dtype), axis_of(dim, ndim))
    return _as(result if ndim else result[0], dtype)


@reduction
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """Return the running sums along `dim`."""
    return _running(reductions.cumsum, input, dim, dtype)


@reduction
def cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """Return the running products along `dim`."""
    return _running(reductions.cumprod, input, dim, dtype)


@reduction
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Return `exp(input)`, scaled to add up to 1 along `dim`."""
    return apply_to(softmax_op.softmax, _as(input, dtype), axis_of(dim, input._array.ndim), False)


@reduction
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Return the logarithm of `softmax`, exact even where that is nearly 0 or 1."""
    return apply_to(softmax_op.softmax, _as(input, dtype), axis_of(dim, input._array.ndim), True)


def extreme(fold: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """Return the "maximum" or "minimum" along `dim`."""
    axes, shape, count = (
        _plan_for(input._array.shape, None, keepdim) if dim is None else _plan(input, dim, keepdim)
    )
    if count == 0:
        refuse_empty(fold, input, dim)
    if input._node is None:
        return wrap(reductions.reduce(fold, input._array, axes, shape))
    return apply_to(reductions.extreme, input, fold, axes, shape)


@reduction
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the greatest values along `dim`. Ties share the gradient."""
    return extreme("maximum", input, dim, keepdim)


@reduction
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the least values along `dim`. Ties share the gradient."""
    return extreme("minimum", input, dim, keepdim)


@reduction
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether every element is true. As in PyTorch, uint8 gives uint8."""
    x, axes = input._array, _plan(input, dim, keepdim)[0]
    return wrap(
        np.asarray(x.all(axes, keepdims=keepdim), "B" if x.dtype.char == "B" else None, "C")
    )


@reduction
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether some element is true. As in PyTorch, uint8 gives uint8."""
    x, axes = input._array, _plan(input, dim, keepdim)[0]
    return wrap(
        np.asarray(x.any(axes, keepdims=keepdim), "B" if x.dtype.char == "B" else None, "C")
    )


def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """Count the elements that are not zero."""
    return sum(to_tensor(input).bool(), dim)
