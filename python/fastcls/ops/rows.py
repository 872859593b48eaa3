"""A table's gradient, kept as the rows that are not zero."""

from dataclasses import dataclass

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array


@dataclass(slots=True)
class RowGradient:
    """Row `ids[i]` of a matrix with `height` rows is `values[i]`. The ids ascend."""

    ids: Array
    values: Array
    height: int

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
