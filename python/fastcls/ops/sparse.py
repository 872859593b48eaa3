"""Sparse rows, their product with a table, and a step of gradient descent on that table."""

from dataclasses import dataclass

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array


@dataclass(slots=True)
class SparseRows:
    """Row r has `values[i]` in column `ids[i]`, for each i in `range(*spans[r])`.

    Entries that no span covers mean nothing, so choosing rows copies only their spans.
    """

    ids: Array
    values: Array
    spans: Array

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: Array | slice) -> "SparseRows":
        return SparseRows(self.ids, self.values, self.spans[rows])

    def times(self, table: Array) -> Array:
        """Return the product of these rows (N, V) and a float32 `table` (V, D)."""
        return _core.sparse_product(table, self.ids, self.values, self.spans)

    def descend(self, table: Array, grad: Array, rate: float) -> None:
        """Move `table` by `rate` against its gradient, given that of `times(table)`."""
        _core.sparse_descent(table, self.ids, self.values, self.spans, grad, rate)

    def compressed(self) -> tuple[Array, Array, Array]:
        """Return the values, the ids and the bounds of the rows, as a CSR matrix has them."""
        starts, lengths = self.spans[:, 0], self.spans[:, 1] - self.spans[:, 0]
        bounds = np.concatenate(([0], lengths.cumsum()))
        entries = np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(lengths)
        return self.values[entries], self.ids[entries], bounds
