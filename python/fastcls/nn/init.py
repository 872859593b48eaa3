"""Ways to fill a parameter. Each works in place, off the tape, and returns the tensor."""

import math
from typing import Any

import numpy as np

from fastcls._core import matmul
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.device import missing_name
from fastcls.tensors.generator import Generator
from fastcls.tensors.sampling import rand

_GAINS = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
_BLOCK = 32  # columns that `orthogonal_` takes at once


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor that keeps the variance of a signal through `nonlinearity`."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"nonlinearity is {nonlinearity!r}, not one of {[*_GAINS, 'leaky_relu']}")
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    tensor.data.fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: the tensor has shape {tensor.shape}, but must be 2-D")
    np.fill_diagonal(zeros_(tensor).data.numpy(), 1)
    return tensor


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly from [a, b)."""
    tensor.data.uniform_(a, b, generator=generator)
    return tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    tensor.data.normal_(mean, std, generator=generator)
    return tensor


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies between `a` and `b`."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_: needs a < b and std > 0, not {a}, {b} and {std}")
    values = normal_(tensor, mean, std, generator).data.numpy()
    outside = (values < a) | (values > b)
    if count := np.count_nonzero(outside):  # draw these again, by the inverse CDF
        from statistics import NormalDist

        normal = NormalDist(mean, std)
        low, high = normal.cdf(a), normal.cdf(b)
        quantiles = low + (high - low) * rand(count, generator=generator).double().numpy()
        inside = map(normal.inv_cdf, quantiles.clip(1e-300, 1 - 1e-16).tolist())
        values[outside] = np.fromiter(inside, np.float64, count).clip(a, b)
    return tensor


def _fans(tensor: Tensor) -> tuple[int, int]:
    """Return how many inputs reach each output, and how many outputs each input reaches."""
    shape = tensor._array.shape
    if len(shape) < 2:
        raise ValueError(f"a tensor of shape {shape} has no fan-in and fan-out: it needs 2-D")
    field = math.prod(shape[2:])
    return shape[1] * field, shape[0] * field


def _xavier_std(tensor: Tensor, gain: float) -> float:
    fan_in, fan_out = _fans(tensor)
    return gain * math.sqrt(2 / (fan_in + fan_out or 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan_in, fan_out = _fans(tensor)
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode is {mode!r}, but must be 'fan_in' or 'fan_out'")
    fan = fan_in if mode == "fan_in" else fan_out
    return calculate_gain(nonlinearity, a) / math.sqrt(fan or 1)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly with variance `2 * gain**2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw normally with variance `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw uniformly with variance `gain**2 / fan`; `a` is the leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw normally with variance `gain**2 / fan`; `a` is the leaky ReLU's slope."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _householder(matrix: Array) -> Array:
    q, r = np.linalg.qr(matrix)
    return q * np.copysign(1, r.diagonal())


def _orthonormalize(draws: Array) -> Array:
    """Return Q of the QR decomposition of a tall matrix of normal draws, which it may overwrite.

    R has a positive diagonal, which makes every Q equally likely. This is Gram-Schmidt on blocks
    of columns, so nearly all of the work is matrix products: NumPy's QR is several times slower.
    """
    rows, columns = draws.shape
    if columns <= 2 * _BLOCK:
        return _householder(draws)
    for start in range(0, columns, _BLOCK):
        done, block = draws[:, :start], draws[:, start : start + _BLOCK]
        # Cholesky's method needs columns that are far from dependent. Random ones are, while many
        # dimensions are still free. The last columns of a square matrix take a stable pass first.
        if rows - start < 2 * _BLOCK:
            block[:] = _householder(block - matmul(done, matmul(done.T, block)))
        block -= matmul(done, matmul(done.T, block))
        lower = np.linalg.cholesky(matmul(block.T, block))
        block[:] = matmul(block, np.linalg.inv(lower).T)
    return draws


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Draw a matrix with orthonormal rows or columns, times `gain`."""
    columns, rows = _fans(tensor)[0], len(tensor._array)
    values = normal_(tensor, generator=generator).data.numpy()
    draws = values.reshape(rows, columns).astype(np.float64)
    q = _orthonormalize(draws.T).T if rows < columns else _orthonormalize(draws)
    np.multiply(q.reshape(values.shape), gain, out=values)
    return tensor


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, f"use {name}_" if f"{name}_" in globals() else "")
