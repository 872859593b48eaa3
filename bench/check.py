"""Comparing one library's results with PyTorch's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.workloads.data import Array, Shape

# PyTorch's own float32 sums over 100,000 rows drift by a few times 1e-5.
TOLERANCES = {"float32": 2e-4, "float64": 1e-9}
# Under autocast PyTorch also rounds the result of each layer to 8 bits, which fastcls does not.
BFLOAT16_TOLERANCE = 5e-2

SAMPLE_SIZE = 2**20


@dataclass(frozen=True)
class Sample:
    """An array, or evenly spaced elements of one too large to send between processes."""

    shape: Shape
    values: Array

    @classmethod
    def of(cls, array: Array) -> "Sample":
        stride = max(1, array.size // SAMPLE_SIZE)
        while math.gcd(stride, array.size) > 1:  # a common factor would skip whole columns
            stride += 1
        return cls(array.shape, array.reshape(-1)[::stride])


def _relative_error(actual: Sample, expected: Sample) -> float:
    if (actual.shape, actual.values.dtype) != (expected.shape, expected.values.dtype):
        return math.inf
    if expected.values.size == 0:
        return 0.0
    difference = np.abs(np.subtract(actual.values, expected.values, dtype=np.float64)).max()
    if np.isnan(difference):
        return math.inf
    return float(difference) / (float(np.abs(expected.values).max()) or 1.0)


def largest_error(actual: Sequence[Sample], expected: Sequence[Sample]) -> float:
    """The largest difference, relative to the largest value of its array; inf if not comparable."""
    if len(actual) != len(expected):
        return math.inf
    return max(map(_relative_error, actual, expected))
