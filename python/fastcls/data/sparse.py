"""Sparse matrices: as one column that stays sparse, or as the columns of numbers that they hold."""

from typing import Any

import numpy as np

from fastcls.data.column import Column
from fastcls.data.messages import InputError, quoted
from fastcls.data.options import CellOptions
from fastcls.data.reader import BLOCK_CELLS, TableReader
from fastcls.data.reading import Reading
from fastcls.data.scaling import FARTHEST
from fastcls.data.schema import Schema
from fastcls.data.table import Block, Table
from fastcls.data.values import SparseColumn
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

WIDEST = 1 << 26  # A model has weights for each column.
# Dense codes take 4 bytes a cell; a sparse matrix takes 8 for each entry and 16 for each row.
_CELLS_PER_ENTRY, _NARROW = 8, 64
MOST_APART = 4  # The factor by which a column's scale may differ from its largest magnitude.
_LEAST_ENTRIES = 20  # Fewer entries may all be small by chance.


def _spans(bounds: Array) -> Array:
    return np.stack((bounds[:-1], bounds[1:]), axis=1).astype(np.int64, copy=False)


def from_scipy(matrix: Any) -> Table:
    """Return any of SciPy's sparse matrices as a table of one column."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"X is a sparse array of shape {matrix.shape} and type {matrix.dtype}, but must be a "
            "matrix of real numbers. Complex data not supported"
        )
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    column = SparseColumn(
        SparseRows(matrix.indices, matrix.data, _spans(matrix.indptr)), matrix.shape[1]
    )
    return Table([0], matrix.shape[0], lambda _: column, named=False)


def width_of(column: SparseColumn) -> int:
    """Return the number of columns."""
    if column.width is not None:
        return column.width
    return int(column.rows.compressed()[1].max(initial=-1)) + 1


def is_nearly_dense(column: SparseColumn, width: int) -> bool:
    """Whether the dense matrix would take only a few times the memory of the sparse one."""
    spans = column.rows.spans
    entries = int((spans[:, 1] - spans[:, 0]).sum())
    return width * len(spans) <= _CELLS_PER_ENTRY * entries + _NARROW * len(spans)


def _entries(column: SparseColumn, width: int) -> tuple[Array, Array, Array]:
    """Return the values, ids and row bounds, without any entries past `width`."""
    values, ids, bounds = column.rows.compressed()
    if len(ids) and ids.max() >= width:
        kept = ids < width
        values, ids, bounds = values[kept], ids[kept], np.append(0, kept.cumsum())[bounds]
    return values, ids, bounds


def as_columns(table: Table, column: SparseColumn, width: int) -> Table:
    """Return a table with a column of numbers for each of the matrix, filled when it is read."""
    values, ids, bounds = _entries(column, width)
    transposed = SparseRows(ids, values, _spans(bounds)).transposed(width)

    def read(positions: list[int], chosen: Array | slice) -> Array:
        values, rows, bounds = transposed[np.array(positions, np.intp)].compressed()
        dense = np.zeros((len(positions), len(table)))
        dense[np.arange(len(positions)).repeat(np.diff(bounds)), rows] = values
        return dense.T[chosen]

    return Table(
        range(width),
        len(table),
        lambda position: read([position], slice(None))[:, 0],
        named=False,
        origin=table.origin,
        block=Block([True] * width, read),
    )


def finite_entries(table: Table, name: Any, width: int) -> tuple[Array, Array, Array]:
    """Return the values, ids and row bounds of a sparse column. A missing value is a zero."""
    column = table.column(name)
    if not isinstance(column, SparseColumn):
        raise InputError(f"column {quoted(name)} of {table.source} must be a sparse matrix")
    values, ids, bounds = _entries(column, width)
    if (infinite := np.isinf(values)).any():
        row = int(bounds.searchsorted(entry := infinite.argmax(), "right")) - 1
        raise InputError(f"{table.place(row)}: column {ids[entry]} has infinity")
    return np.where(values == values, values, 0).astype(float, copy=False), ids, bounds


def largest_magnitudes(entries: tuple[Array, Array, Array], width: int) -> Array:
    """Return each column's largest magnitude, or 1 where that is 0."""
    largest = np.zeros(width)
    np.maximum.at(largest, entries[1], abs(entries[0]))
    largest[largest == 0] = 1
    return largest


def column_scales(entries: tuple[Array, Array, Array], width: int) -> Array:
    """Return what to divide each column by: one common scale, unless it is far from the column's.

    Columns such as counts of words share a unit, which scaling each on its own would lose. A rare
    column's own scale would also fit only the few entries that it was measured on.
    """
    largest = largest_magnitudes(entries, width)
    counts = np.bincount(entries[1][entries[0] != 0], minlength=width)
    if not counts.any():
        return largest
    scales = np.maximum(np.median(largest[counts > 0]), largest * (counts > 0) / MOST_APART)
    return np.where(counts < _LEAST_ENTRIES, scales, np.minimum(scales, largest * MOST_APART))


def scaled_rows(entries: tuple[Array, Array, Array], scales: Array) -> SparseRows:
    """Return the entries over their columns' `scales`, as the sparse kernels take them."""
    values, ids, bounds = entries
    with np.errstate(over="ignore"):
        scaled = (values / scales[ids]).clip(-FARTHEST, FARTHEST)
    return SparseRows(ids.astype(np.int32, copy=False), scaled.astype(np.float32), _spans(bounds))


def from_table(table: Table, options: CellOptions) -> SparseColumn:
    """Return a table of numbers as a sparse column."""
    columns = [Column(name, "numerical") for name in table.names]
    step = max(1, BLOCK_CELLS // len(columns))
    schema, reading = Schema(columns, table.named, options), Reading()
    ids, values, counts = [np.empty(0, np.int32)], [np.empty(0)], [np.zeros(1, np.int64)]
    for start in range(0, len(table), step):
        matrix = TableReader(schema, table.take(slice(start, start + step)), reading).numbers(
            columns
        )
        kept = matrix != 0
        ids.append(kept.nonzero()[1].astype(np.int32))
        values.append(matrix[kept])
        counts.append(kept.sum(1))
    spans = _spans(np.concatenate(counts).cumsum())
    return SparseColumn(
        SparseRows(np.concatenate(ids), np.concatenate(values), spans), len(columns)
    )
