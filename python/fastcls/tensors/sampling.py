"""Random tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.tensors import dtypes
from fastcls.tensors.creation import Options, like, make
from fastcls.tensors.generator import Generator, default_generator
from fastcls.tensors.record import to_array, wrap
from fastcls.tensors.shapes import sizes

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor


def _count(shape: Sequence[int]) -> int:
    if shape and min(shape) < 0:
        raise ValueError(f"the shape is {tuple(shape)}, but a size cannot be negative")
    return math.prod(shape)


def _floats(
    draw: Callable[[int, dtypes.DType], Array], shape: Sequence[int], options: Options
) -> Tensor:
    def build(dtype: dtypes.DType) -> Array:
        if dtype.kind != "f":
            raise TypeError(f"random fractions need float32 or float64, not {dtype}")
        values = draw(_count(shape), dtype)
        return values if len(shape) == 1 else values.reshape(shape)

    return make(build, dtypes.float32, **options)


def rand(
    *shape: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draw numbers uniformly from [0, 1)."""
    return _floats((generator or default_generator).uniform, sizes(shape, size), options)


def randn(
    *shape: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draw from the standard normal distribution."""
    return _floats((generator or default_generator).normal, sizes(shape, size), options)


rand_like = like(rand)
randn_like = like(randn)


def normal(mean: Any, std: Any, size: Sequence[int] | None = None, **options: Any) -> Tensor:
    """Draw from normal distributions; `mean` and `std` are numbers or tensors."""
    if not (to_array(std) >= 0).all():
        raise ValueError(f"normal: std is {std}, but cannot be negative")
    shape = np.broadcast_shapes(np.shape(mean), np.shape(std)) if size is None else size
    requires_grad = options.pop("requires_grad", False)
    values = randn(shape, **options)
    if not (type(std) in (int, float) and type(mean) in (int, float) and (mean, std) == (0, 1)):
        values = (values * std + mean).detach()
    return values.requires_grad_(requires_grad)


def randint(
    *bounds: Any,
    low: int = 0,
    high: int | None = None,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint([low,] high, size)`: draw integers from [low, high)."""
    given: list[Any] = [*bounds, *(value for value in (high, size) if value is not None)]
    if len(given) not in (2, 3):
        raise TypeError("randint takes [low,] high and size")
    first, stop, shape = given[0] if len(given) == 3 else low, given[-2], given[-1]
    values = (generator or default_generator).integers(_count(shape), int(first), int(stop))
    return make(
        lambda dtype: values.reshape(shape).astype(dtype, copy=False), dtypes.int64, **options
    )


def randint_like(input: Tensor, *bounds: int, dtype: Any = None, **options: Any) -> Tensor:
    """`randint([low,] high)`, with the shape and dtype of `input`."""
    array = to_array(input)
    return randint(
        *bounds, size=array.shape, dtype=array.dtype if dtype is None else dtype, **options
    )


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Return 0 to `n - 1` in a random order."""
    order = (generator or default_generator).permutation(_count((n,)))
    return make(lambda dtype: order.astype(dtype, copy=False), dtypes.int64, **options)


def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Draw 1 with the probability in each element, and otherwise 0."""
    chances = to_array(input)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise ValueError("bernoulli: probabilities must be from 0 to 1")
    return wrap(
        np.asarray(rand_like(input, generator=generator)._array < chances, chances.dtype, "C")
    )


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw positions along the last dimension, in proportion to the weights there."""
    weights = to_array(input, dtypes.float64)
    _core.check_weights(weights, num_samples, 1 if replacement else num_samples)
    shape = (*weights.shape[:-1], num_samples) if replacement else weights.shape
    uniform = (generator or default_generator).uniform
    draws = uniform(math.prod(shape), dtypes.float64).reshape(shape)
    if replacement:
        totals = _core.scan(weights, -1, False, False)
        draws = _core.update("multiply", draws, totals[..., -1:])
        return wrap(_core.search_sorted(totals, draws, True))
    # Give each position an exponential time with its weight as the rate, and take the earliest.
    with np.errstate(all="ignore"):
        times = -np.log1p(-draws) / weights
    return wrap(_core.order(times, -1, 0, num_samples, False))


def _refill(name: str, tensor: Tensor, draw: Callable[..., Array], a: float, b: float) -> Tensor:
    array = tensor._array
    if array.dtype.kind != "f":
        raise TypeError(f"{name}: random fractions need float32 or float64, not {array.dtype}")
    values = draw(array.size, array.dtype, float(a), float(b))
    return tensor.copy_(wrap(values if array.ndim == 1 else values.reshape(array.shape)))


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers drawn uniformly from [a, b)."""
    if not a <= b:
        raise ValueError(f"uniform_: the range from {a} to {b} is empty")
    return _refill("uniform_", tensor, (generator or default_generator).uniform, a, b)


def bernoulli_(tensor: Tensor, p: float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with 1 with probability `p`, and otherwise 0."""
    chances = np.broadcast_to(to_array(p, dtypes.float64), tensor.shape)
    return tensor.copy_(bernoulli(wrap(chances), generator=generator))


def random_(tensor: Tensor, *bounds: int, generator: Generator | None = None) -> Tensor:
    """`random_([low,] high)`: fill with integers drawn from [low, high)."""
    return tensor.copy_(randint(*bounds, size=tensor.shape, generator=generator))


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers drawn from a normal distribution."""
    if not std >= 0:
        raise ValueError(f"normal_: std is {std}, but cannot be negative")
    return _refill("normal_", tensor, (generator or default_generator).normal, mean, std)
