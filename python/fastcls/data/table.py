"""`Table`: the columns of a file, a frame, an array or a dict, behind one interface."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastcls.data.lazy import lazy
from fastcls.data.messages import InputError, counted, quoted
from fastcls.data.values import (
    Factor,
    SparseColumn,
    Values,
    as_factor,
    from_array,
    from_objects,
    length_of,
    take,
    unmasked,
)
from fastcls.ops.op import Array

__all__ = ["Factor", "Origin", "Record", "SparseColumn", "Table", "as_table", "is_row"]


class Origin(NamedTuple):
    """The file that rows came from."""

    name: str
    lines: Array  # for each row, its line
    separator: str | None  # None for the formats that store types


class Block(NamedTuple):
    """A way to read many columns of plain numbers at once, which wide tables need."""

    plain: Sequence[bool]  # for each column, whether it has NumPy's integers or floats
    read: Callable[[list[int], Array | slice], Array]  # from positions and rows to a new matrix


class Table:
    """Columns that are known by `names`, each converted when it is first asked for.

    Attributes:
        named: False if the names are only positions, as those of an array are.
        key_sets: For rows that came as dicts, each set of keys, with a row that has just those.
    """

    key_sets: Mapping[frozenset[Hashable], int] = {}

    def __init__(
        self,
        names: Sequence[Hashable],
        rows: int,
        read: Callable[[int], Values],
        *,
        named: bool = True,
        origin: Origin | None = None,
        block: Block | None = None,
    ) -> None:
        self.names, self.named, self.origin = list(names), named, origin
        self._rows, self._read, self._block = rows, read, block
        self._columns: dict[Hashable, Values] = {}
        self._factors: dict[Hashable, Factor] = {}
        self.positions = dict(zip(self.names, range(len(self.names)), strict=True))
        if len(self.positions) < len(self.names):
            name, count = Counter(self.names).most_common(1)[0]
            raise InputError(f"{self.source} has {count} columns named {quoted(name)}")

    @classmethod
    def of_columns(
        cls, names: Sequence[Hashable], columns: Sequence[Any], origin: Origin | None = None
    ) -> "Table":
        """Make a table of Arrow or NumPy arrays, series, lists or `SparseColumn`s."""
        lengths = [length_of(column) for column in columns]
        for name, length in zip(names, lengths, strict=True):
            if length != lengths[0]:
                raise InputError(
                    f"column {quoted(name)} has {counted(length, 'value')}, but column "
                    f"{quoted(names[0])} has {lengths[0]:,}"
                )
        rows = lengths[0] if lengths else 0 if origin is None else len(origin.lines)
        return Table(names, rows, lambda position: _as_values(columns[position]), origin=origin)

    def __len__(self) -> int:
        return self._rows

    @property
    def source(self) -> str:
        """What a message calls this table."""
        return self.origin.name if self.origin else "X"

    def line(self, row: int) -> str:
        """Return "line 12" for a row of a file, and otherwise "row 11"."""
        return f"line {self.origin.lines[row]}" if self.origin else f"row {row}"

    def place(self, row: int) -> str:
        """Return "x.csv, line 12" for a row of a file, and otherwise "row 11"."""
        return f"{self.source}, {self.line(row)}" if self.origin else self.line(row)

    def column(self, name: Hashable) -> Values:
        """Return the values of a column."""
        if name not in self._columns:
            self._columns[name] = self._convert(name, self._read, self.positions[name])
        return self._columns[name]

    def factor(self, name: Hashable) -> Factor:
        """Return the distinct values of a column, and each row's code."""
        if name not in self._factors:
            self._factors[name] = self._convert(name, as_factor, self.column(name))
        return self._factors[name]

    def _convert(self, name: Hashable, convert: Callable[[Any], Any], given: Any) -> Any:
        try:
            return convert(given)
        except InputError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            where = f"{self.source}: " if self.origin else ""
            raise InputError(f"{where}column {quoted(name)} {error}") from None

    def has_plain_numbers(self, name: Hashable) -> bool:
        """Whether the column is known, without being read, to have NumPy's integers or floats."""
        return self._block is not None and self._block.plain[self.positions[name]]

    def plain_numbers(self, names: Sequence[Hashable]) -> Array | None:
        """Return a new float64 matrix of these columns, if all are known to be plain numbers."""
        if self._block is None:
            return None
        positions = [self.positions[name] for name in names]
        if not all(map(self._block.plain.__getitem__, positions)):
            return None
        return self._block.read(positions, slice(None))

    def take(self, rows: Array | slice) -> "Table":
        """Return some rows, which are given by their positions, a mask or a slice."""
        if isinstance(rows, slice):
            chosen = np.arange(*rows.indices(len(self)))
        else:
            chosen = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows)
        own = self._block
        return Table(
            self.names,
            len(chosen),
            lambda position: take(self.column(self.names[position]), chosen),
            named=self.named,
            origin=self.origin and self.origin._replace(lines=self.origin.lines[chosen]),
            block=own and Block(own.plain, lambda at, some: own.read(at, chosen[some])),
        )

    def select(
        self, names: Sequence[Hashable], renamed: Sequence[Hashable] | None = None
    ) -> "Table":
        """Return some columns, under new names if `renamed` gives them."""
        positions, own = [self.positions[name] for name in names], self._block
        block = own and Block(
            [own.plain[position] for position in positions],
            lambda at, rows: own.read([positions[i] for i in at], rows),
        )
        return Table(
            names if renamed is None else renamed,
            len(self),
            lambda position: self.column(names[position]),
            named=self.named or renamed is not None,
            origin=self.origin,
            block=block,
        )

    def replace(self, name: Hashable, from_table: "Table") -> "Table":
        """Return this table with the column `name` of another, which has as many rows."""

        def read(position: int) -> Values:
            own = self.names[position]
            return (from_table if own == name else self).column(own)

        return Table(self.names, len(self), read, named=self.named, origin=self.origin)

    @lazy
    def sparse(self) -> SparseColumn | None:
        """The sparse matrix that is this table's only column, if there is one."""
        if len(self.names) != 1 or self._block is not None:
            return None
        values = self.column(self.names[0])
        return values if isinstance(values, SparseColumn) else None


class Record(Table):
    """One row that came as a dict, as a server gets it. It is quick to make."""

    named, origin, sparse, _rows, _block = True, None, None, 1, None

    def __init__(self, cells: Mapping[Hashable, Any]) -> None:
        self.cells, self._columns, self._factors = cells, {}, {}

    @lazy
    def names(self) -> list[Hashable]:  # type: ignore[override]
        return list(self.cells)

    @lazy
    def positions(self) -> dict[Hashable, int]:  # type: ignore[override]
        return {name: position for position, name in enumerate(self.cells)}

    def _read(self, position: int) -> Values:
        return from_objects([self.cells[self.names[position]]])


def _library(value: Any) -> str:
    """Return "pandas", "polars" or "pyarrow" for their objects, without importing them."""
    kind: Any = type(value)
    return _library_of(kind)


@lru_cache(64)
def _library_of(kind: Any) -> str:
    for cls in kind.__mro__:
        if (name := cls.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow"):
            return name
    return ""


@cache
def _adapter(library: str) -> Any:
    from importlib import import_module

    return import_module(f"fastcls.data.adapters.{library.removeprefix('py')}")


def _as_values(column: Any) -> Values:
    if isinstance(column, SparseColumn | Factor):
        return column
    if isinstance(column, np.ndarray):
        return from_array(column)
    if library := _library(column):
        return _adapter(library).read_column(column)
    return from_objects(column if isinstance(column, list) else list(column))


def _is_list(value: Any) -> bool:
    if type(value) in (str, int, float) or isinstance(value, str | bytes | Mapping):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def is_row(cells: Mapping[Hashable, Any]) -> bool:
    """Whether a dict is one row. If every value is a list, it is a table of columns."""
    return not (cells and all(map(_is_list, cells.values())))


def as_table(X: Any) -> Table:
    """Return any table that a model takes as a `Table`."""
    if isinstance(X, Table):
        return X
    if hasattr(type(X), "tocsr"):  # before dicts, since one of SciPy's formats is a dict
        from fastcls.data.sparse import from_scipy

        return from_scipy(X)
    if isinstance(X, Mapping):
        return Record(X) if is_row(X) else Table.of_columns(list(X), list(X.values()))
    if isinstance(X, list | tuple):
        return _of_dicts(X) if X and isinstance(X[0], Mapping) else _of_lists(X)
    if isinstance(X, np.ndarray):
        names = X.dtype.names
        return Table.of_columns(names, [X[name] for name in names]) if names else _of_matrix(X)
    if (library := _library(X)) and (table := _adapter(library).read_table(X)) is not None:
        return table
    if not library and hasattr(X, "__arrow_c_stream__"):
        return _adapter("pyarrow").read_stream(X)
    if hasattr(X, "__array__"):
        return _of_matrix(np.asarray(X))
    raise TypeError(
        f"X must be a data frame, an array, a dict or a list of rows, not a {type(X).__name__}"
    )


def _of_dicts(records: Sequence[Any]) -> Table:
    if len(records) == 1:
        return Record(records[0])
    key_sets: dict[tuple[Hashable, ...], int] = {}
    for row, record in enumerate(records):
        if type(record) is not dict and not isinstance(record, Mapping):
            raise TypeError(f"X[{row}] is a {type(record).__name__}, but X[0] is a dict")
        key_sets.setdefault(tuple(record), row)
    names = list(dict.fromkeys(name for keys in key_sets for name in keys))

    def read(position: int) -> Values:
        name = names[position]
        return from_objects([record.get(name) for record in records])

    table = Table(names, len(records), read)
    table.key_sets = {frozenset(keys): row for keys, row in key_sets.items()}
    return table


def _of_lists(rows: Sequence[Any]) -> Table:
    if not rows or not all(map(_is_list, rows)):
        raise _not_a_matrix(1)
    width = len(rows[0])
    for row, cells in enumerate(rows):
        if len(cells) != width:
            raise InputError(f"row {row} of X has {len(cells)} values, but row 0 has {width}")
    if all(isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf" for cells in rows):
        return _of_matrix(np.array(rows))
    columns = list(zip(*rows, strict=True))
    return Table(range(width), len(rows), lambda at: from_objects(columns[at]), named=False)


def _not_a_matrix(dimensions: int) -> InputError:
    return InputError(
        f"X has {counted(dimensions, 'dimension')}, but a table has 2. Reshape your data with "
        "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row"
    )


def _of_matrix(given: Array) -> Table:
    matrix = np.asarray(unmasked(given))
    if matrix.ndim != 2:
        raise _not_a_matrix(matrix.ndim)
    width = matrix.shape[1]

    def read(positions: list[int], rows: Array | slice) -> Array:
        chosen = matrix[rows][:, positions]
        return chosen.astype(float, copy=False)

    block = Block([True] * width, read) if matrix.dtype.kind in "iuf" else None
    return Table(
        range(width), len(matrix), lambda at: from_array(matrix[:, at]), named=False, block=block
    )
