"""Seeded inputs. An array depends on its name and shape alone, so every process makes the same."""

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


def _generator(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def unit(name: str, shape: Shape, dtype: str = "float32") -> Array:
    """Uniform in [0, 1)."""
    return _generator(name).random(shape, dtype=np.float32).astype(dtype, copy=False)


def centred(name: str, shape: Shape, dtype: str = "float32", bound: float = 2.0) -> Array:
    """Uniform in [-bound, bound)."""
    values = unit(name, shape, dtype)
    values -= 0.5
    values *= 2 * bound
    return values


def weights(name: str, shape: Shape, dtype: str = "float32") -> Array:
    """A parameter, scaled by its fan-in as PyTorch initialises one."""
    return centred(name, shape, dtype, bound=math.prod(shape[1:] or shape) ** -0.5)


def upstream(shape: Shape, dtype: str = "float32") -> Array:
    """The gradient of an output. It is positive, so that its sums do not cancel to noise."""
    return unit("upstream", shape, dtype)


def integers(name: str, shape: Shape, stop: int) -> Array:
    """Uniform in [0, stop)."""
    return _generator(name).integers(stop, size=shape)


def zipf(name: str, shape: Shape, stop: int) -> Array:
    """Ids of a vocabulary sorted by frequency: id k has probability proportional to 1 / (k + 1)."""
    frequency = 1 / np.arange(1, stop + 1)
    return _generator(name).choice(stop, size=shape, p=frequency / frequency.sum())
