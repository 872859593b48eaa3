"""A table's gradient, kept as the rows that are not zero."""

from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array


class RowGradient:
    """Row `ids[i]` of a matrix with `height` rows is `values[i]`. The ids ascend.

    A sparse product's gradient starts as its `factors`, and is multiplied out when `ids` or
    `values` is first read. Plain SGD never reads them: it steps straight from the factors.
    """

    __slots__ = ("factors", "height", "ids", "values")

    def __init__(self, ids: Array, values: Array, height: int) -> None:
        self.ids, self.values, self.height = ids, values, height
        self.factors: tuple[Any, Array] | None = None

    @classmethod
    def product(cls, rows: Any, grad: Array, height: int) -> "RowGradient":
        """Return the transpose of the `SparseRows` `rows` (N, height), times `grad` (N, D)."""
        gradient = cls.__new__(cls)
        gradient.factors, gradient.height = (rows, grad), height
        return gradient

    def __getattr__(self, name: str) -> Array:
        # Python comes here only for a slot that is not yet set.
        if name not in ("ids", "values") or self.factors is None:
            raise AttributeError(name)
        (rows, grad), self.factors = self.factors, None
        self.ids, self.values = rows.transposed_times(grad, self.height)
        return getattr(self, name)

    @classmethod
    def merge(cls, ids: Array, values: Array, height: int, padding: int = -1) -> "RowGradient":
        """Add up `values` (..., D) by their `ids` (...), leaving out those of `padding`."""
        ids, values = _core.merge_rows(ids, values, height, padding)
        return cls(ids, values, height)

    def dense(self) -> Array:
        matrix = memory.zeros((self.height, self.values.shape[1]), self.values.dtype)
        _core.put_rows(matrix, self.ids, self.values)
        return matrix

    def add_to(self, matrix: Array) -> Array:
        """Add these rows to `matrix` in place, and return it."""
        sums = _core.take_rows("add", matrix, self.ids)
        _core.combine("add", sums, self.values, sums)
        if matrix.flags.carray:
            _core.put_rows(matrix, self.ids, sums)
        else:
            matrix[self.ids] = sums
        return matrix

    def __add__(self, other: "RowGradient") -> "RowGradient":
        ids = np.concatenate((self.ids, other.ids))
        return RowGradient.merge(ids, np.concatenate((self.values, other.values)), self.height)
