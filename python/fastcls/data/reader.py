"""`TableReader`: applies the decisions about columns to one block of rows."""

import datetime
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.data.column import NUMBER_KINDS, Column
from fastcls.data.levels import UNSEEN
from fastcls.data.messages import option
from fastcls.data.numbers import DURATION, parse_vector, simple_number
from fastcls.data.options import Decimal
from fastcls.data.reading import Cells, Reading, missing_values
from fastcls.data.table import Record, Table
from fastcls.data.values import Cast, Factor, plain_value, text_of
from fastcls.ops.op import Array

if TYPE_CHECKING:
    from fastcls.data.schema import Schema

BLOCK_CELLS = 1 << 20  # Numbers are read a few columns at a time, to bound the float64 copy.
_PLAIN_TYPES = frozenset((int, float, bool, type(None), np.float64, np.int64))
_POINT = Decimal.POINT.value


def number_groups(columns: Sequence[Column], rows: int) -> Iterator[list[Column]]:
    """Yield the columns that give numbers, in the output's order, as they are read together."""
    size = max(1, BLOCK_CELLS // max(1, rows))
    for kinds in NUMBER_KINDS:
        own = [column for column in columns if column.kind in kinds]
        step = 1 if kinds[0] in ("date", "vector") else size
        yield from (own[start : start + step] for start in range(0, len(own), step))


class TableReader:
    """Reads the columns of `table`, which has the names of `schema`.

    Attributes:
        learn: The table is the training data, so each `Column` is given its notation, unit and
            zone, and what was parsed is kept for the next call.
    """

    def __init__(
        self, schema: "Schema", table: Table, reading: Reading, learn: bool = False
    ) -> None:
        self.schema, self.table, self.reading, self.learn = schema, table, reading, learn
        declared = schema.options.missing
        if reading.options is not schema.options:
            declared = (*declared, *reading.options.missing)
        self.missing = missing_values(declared)
        self.first_year = reading.options.first_year or schema.options.first_year
        self.written: dict[Hashable, Any] = {}  # columns whose notation is not yet chosen
        self.casts: dict[Hashable, Cast] = {}  # from `cast_ahead`, until each is used
        self.parsed: dict[Hashable, Array] = {}
        self.counts: dict[Hashable, tuple[dict[str, int], int, Array]] = {}  # from `count_levels`
        self._noted: set[Hashable] = set()
        self._evidence_found: dict[str, tuple[set[str], set[str]]] = {}

    def take_over(self, other: "TableReader") -> None:
        """Start from what another reader of the same table has parsed and noted."""
        self.parsed, self._noted = other.parsed, other._noted

    def cells(self, name: Hashable) -> Cells:
        return Cells(self.table, name, self.reading, self.missing)

    def cast_ahead(self, names: Sequence[Hashable]) -> None:
        """Cast together those of these columns whose strings are plain numbers."""
        if self.missing.declared or isinstance(self.table, Record):
            return
        table, done = self.table, self.written
        names = [n for n in names if n not in done and not table.has_plain_numbers(n)]
        if names := [
            n for n in names if n not in self.parsed and isinstance(table.column(n), Factor)
        ]:
            from fastcls.data.number_columns import cast_columns

            self.casts |= cast_columns(table, names)

    def numbers(self, group: Sequence[Column]) -> Array:
        """Return a new float64 matrix for one of the `number_groups`, with NaN where missing."""
        first = group[0]
        if first.kind == "date":
            from fastcls.data.date_columns import date_parts

            return date_parts(self.column(first))
        if first.kind == "vector":
            matrix = self.column(first).astype(float)
        elif first.kind in NUMBER_KINDS[0] and (plain := self._plain_numbers(group)) is not None:
            matrix = plain
        else:
            if first.kind in NUMBER_KINDS[0]:
                self.cast_ahead([column.name for column in group])
            matrix = np.array([self.column(column) for column in group], float).T
        if self.missing.declared and first.kind in (*NUMBER_KINDS[0], "vector"):
            from fastcls.data.number_columns import blank_missing

            blank_missing(matrix, self.missing)
        if (infinite := np.isinf(matrix)).any():
            self._refuse_infinity(group, matrix, infinite)
        return matrix

    def _plain_numbers(self, group: Sequence[Column]) -> Array | None:
        """Read columns together, if they hold only numbers, or strings as simple as -3.25."""
        if not isinstance(self.table, Record):
            return self.table.plain_numbers([column.name for column in group])
        cells = self.table.cells
        values = [cells[column.name] for column in group]
        if not _PLAIN_TYPES.issuperset(map(type, values)):
            for i, value in enumerate(values):
                if type(value) is str and not (group[i].unit or self.missing.declared):
                    value = values[i] = simple_number(value)
                    if value is None:
                        return None
                if type(value) not in _PLAIN_TYPES:
                    return None
        try:
            return np.array([values], float)
        except OverflowError:
            return None

    def _refuse_infinity(self, group: Sequence[Column], matrix: Array, infinite: Array) -> None:
        matrix[infinite] = np.nan
        for column, own in zip(group, np.split(infinite, len(group), axis=1), strict=True):
            cells, marked = self.cells(column.name), np.asarray(own.any(1))
            if column.lenient and column.name not in self._noted:
                cells.note(marked, "with infinity, read as missing", 0)
            elif marked.any() and not column.lenient:
                cure = option("missing", str(cells.first(marked)))
                raise cells.error(marked, f"is infinity; correct it, or pass {cure}")
        self._noted.update(column.name for column in group)

    def column(self, column: Column) -> Array:
        """Return the numbers, ranks, hours, vectors or seconds since 1970 of one column."""
        name = column.name
        if name in self.parsed:
            return self.parsed[name]
        if column.kind in NUMBER_KINDS[0]:
            values = self.table.column(name)
            if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind != "M":
                if values.dtype.kind != "m":
                    return values
                if self.learn:
                    column.unit = DURATION
                return values / np.timedelta64(1, "s")
        if isinstance(self.table, Record) and not (self.learn or self.missing.declared):
            number = self._read_cell(column, self.table.cells[name])
            if number == number:
                return np.array([number], float)
        if column.kind == "ordinal":
            places = self.places(column)
            found = np.where(places < 0, np.nan, places)[self.table.factor(name).codes]
        elif column.kind == "time":
            found = self._hours(column)
        elif column.kind == "vector":
            found = self._vectors(column)
        else:
            prefer = self._prefer_order if column.kind == "date" else self._prefer_mark
            found = self._written(column).read(column, partial(prefer, column), self.learn)
            self.written[name] = None
        if self.learn:
            self.parsed[name] = found
        return found

    def _read_cell(self, column: Column, value: Any) -> float:
        """The short way for one row's rank or date. NaN leaves the value to the general way."""
        if column.kind == "ordinal" and type(value) in (str, int):
            rank = self.schema.levels(column).place(value, self.missing)
            return rank if rank >= 0 else np.nan
        if column.kind == "date" and isinstance(value, str | datetime.date):
            from fastcls.data.date_columns import unambiguous_moment

            return unambiguous_moment(text_of(plain_value(value)), column, self.first_year)
        return np.nan

    def places(self, column: Column) -> Array:
        """Return the position among the levels of each distinct value, and note unseen ones."""
        cells = self.cells(column.name)
        places = self.schema.levels(column).places(cells)
        if not self.learn and UNSEEN in places:
            marked = (places == UNSEEN)[cells.factor.codes]
            what = "with a value that was rare or absent in training"
            cells.note(marked, what, 0.9 if column.has_other else 0.5)
        return places

    def _hours(self, column: Column) -> Array:
        from fastcls.data.date_columns import read_times
        from fastcls.data.number_columns import not_a

        seconds = read_times(cells := self.cells(column.name))
        if (strays := cells.strays(seconds != seconds)).any():
            raise not_a(cells, strays, "time of day")
        return seconds / 3600

    def _vectors(self, column: Column) -> Array:
        cells = self.cells(column.name)
        if isinstance(cells.values, np.ndarray) and cells.values.shape[1:] == (column.size,):
            return cells.values
        factor = cells.factor
        vectors, unread = np.full((factor.size, column.size), np.nan), np.ones(factor.size, bool)
        for i, vector in enumerate(map(parse_vector, factor.values)):
            if vector is not None and len(vector) == column.size:
                vectors[i], unread[i] = vector, False
        if (strays := cells.strays(unread[factor.codes])).any():
            raise cells.error(
                strays, f"is not a list of {column.size:,} numbers, as the others are"
            )
        return vectors[factor.codes]

    # Where the values of a column allow two notations

    def _written(self, column: Column) -> Any:
        """Return the readings of a column, and record the notation that they prove."""
        if (written := self.written.get(column.name)) is None:
            if column.kind == "date":
                from fastcls.data.date_columns import WrittenDates

                written = WrittenDates(self.cells(column.name), self.first_year)
            else:
                from fastcls.data.number_columns import WrittenNumbers

                written = WrittenNumbers(self.cells(column.name), self.casts.pop(column.name, None))
            self.written[column.name] = written
        if proof := written.proof():
            self.reading.proofs[column.name] = proof
        return written

    def _evidence(self, kind: str) -> tuple[set[str], set[str]]:
        """Return the notations that such columns prove, and those that training did not have."""
        if (found := self._evidence_found.get(kind)) is None:
            proven, changed = set(), set()
            for column in self.schema.columns:
                if column.kind != kind:
                    continue
                unread = self.written.get(column.name, True) is not None
                if unread and isinstance(self.table.column(column.name), Factor):
                    self._written(column)
                if proof := self.reading.proofs.get(column.name):
                    proven.add(proof)
                    trained = column.notation or (_POINT if kind == "numerical" else proof)
                    if not self.learn and proof != trained:
                        changed.add(proof)
            found = self._evidence_found[kind] = proven, changed
        return found

    def _prefer_mark(self, column: Column, own: str) -> str | None:
        """Choose for 1.234, whose `own` notation is the point, or for 1,234."""
        if flag := self.reading.options.decimal:
            return flag
        proven, changed = self._evidence("numerical")
        if len(changed) == 1:  # the file was saved in another way than the training data
            return next(iter(changed))
        if column.notation and (column.thousands or column.notation == own):
            return column.notation
        if len(proven) == 1:
            return next(iter(proven))
        if remembered := self.schema.options.decimal:
            return remembered
        # 1.234 is a fraction, unless the separator or some column hints at decimal commas.
        separator = self.table.origin and self.table.origin.separator
        usual = separator in (None, ",", " ") or (separator != ";" and not self.learn)
        return (
            _POINT if own == _POINT and usual and not (proven or self.schema.has_commas) else None
        )

    def _prefer_order(self, column: Column, orders: Sequence[str]) -> str | None:
        if (flag := self.reading.options.dates) in orders:
            return flag
        proven, changed = self._evidence("date")
        if column.notation in orders:
            # If another column changed its order, this one may have changed too, or may not.
            return None if changed.intersection(orders) - {column.notation} else column.notation
        if len(proven := proven.intersection(orders)) == 1:
            return next(iter(proven))
        return self.schema.options.dates if self.schema.options.dates in orders else None
