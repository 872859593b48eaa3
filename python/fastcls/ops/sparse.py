"""Sparse rows, and a linear map of them: `sparse_linear.forward(needs, table, bias, rows)`.

`table` is float32 (V, D), and its gradient a `RowGradient`. The output is as wide as `bias`; any
further columns of the table are padding, which keeps its rows within whole cache lines.
"""

from dataclasses import dataclass

import numpy as np

from fastcls import _core
from fastcls.ops.embedding import embedding_bag
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.rows import RowGradient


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
        spans = self.spans[rows] if isinstance(rows, slice) else self.spans.take(rows, 0)
        return SparseRows(self.ids, self.values, spans)

    def times(self, table: Array) -> Array:
        """Return the product of these rows (N, V) and a float32 `table` (V, D)."""
        return _core.sparse_product(table, self.ids, self.values, self.spans)

    def transposed_times(self, grad: Array, height: int) -> tuple[Array, Array]:
        """Return the ids and the values of the rows of `self.T @ grad` that are not zero."""
        values, ids, bounds = self.compressed()
        # This is the gradient of summed bags of embeddings, with the values as their weights.
        saved = None, height, ids, bounds[:-1], values, -1, "sum"
        merged = embedding_bag.backward(grad, saved, (True, False, False, False))[0]
        return merged.ids, merged.values

    def transposed(self, width: int) -> "SparseRows":
        """Return a row for each of the `width` columns."""
        values, ids, bounds = self.compressed()
        order = ids.astype(np.min_scalar_type(width)).argsort(kind="stable")
        rows = np.arange(len(self), dtype=np.int32).repeat(np.diff(bounds))
        ends = np.append(0, np.bincount(ids, minlength=width).cumsum())
        return SparseRows(rows[order], values[order], np.stack((ends[:-1], ends[1:]), axis=1))

    def descend(self, table: Array, grad: Array, rate: float, gain: float = 0) -> None:
        """Move `table` by `rate` against its gradient, given that of `times(table)`.

        Row by row, the step of a weight w is multiplied by `1 + gain * min(|w|, 2)`.
        """
        _core.sparse_descent(table, self.ids, self.values, self.spans, grad, rate, gain)

    def compressed(self) -> tuple[Array, Array, Array]:
        """Return the values, the ids and the bounds of the rows, as a CSR matrix has them."""
        starts, lengths = self.spans[:, 0], self.spans[:, 1] - self.spans[:, 0]
        bounds = np.concatenate(([0], lengths.cumsum()))
        entries = np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(lengths)
        return self.values[entries], self.ids[entries], bounds


def _forward(needs: Needs, table: Array, bias: Array, rows: SparseRows) -> tuple[Array, Saved]:
    return rows.times(table)[:, : len(bias)] + bias, (rows, table.shape)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    rows, (height, width) = saved
    padded = np.zeros((len(grad), width), np.float32)
    padded[:, : grad.shape[1]] = grad
    return RowGradient.product(rows, padded, height), np.add.reduce(grad, 0) if needs[1] else None


sparse_linear = Op("sparse_linear", _forward, _backward, owns_grads=True)
