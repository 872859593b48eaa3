"""One look at the training data, which decides how each column is read."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from contextvars import copy_context
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.data import dates, rules, scaling, sparse
from fastcls.data.column import UNUSED, Column
from fastcls.data.levels import UNSEEN, Levels, count_levels, typed_levels
from fastcls.data.messages import InputError, counted, listed, option, printable, quoted
from fastcls.data.numbers import DURATION
from fastcls.data.options import ColumnKinds, Decimal, as_sequence
from fastcls.data.reader import TableReader, number_groups
from fastcls.data.reading import Reading
from fastcls.data.schema import Schema, name_hint
from fastcls.data.spelling import exact, fold
from fastcls.data.table import Table, as_table
from fastcls.data.values import LARGEST_EXACT, Factor, SparseColumn, plain_value, text_of
from fastcls.ops.op import Array

# The words that `pandas.read_csv` turns into NaN wherever they stand.
_PANDAS_GAPS = ("#N/A", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null")
_SCALED_KINDS = ("numerical", "date", "time", "vector")
_FEW_STRINGS = 4  # So few distinct strings do not show what later ones will be.
_PARALLEL_ROWS = 50_000
_MOST_THREADS = 4  # Each holds the temporary arrays of a column.

Given = dict[Hashable, tuple[str, Any]]
"""The kind of each column that the user names, and its order if it is ordinal."""


class ParsedTable:
    """The training data with its schema, and what was parsed and measured on the way to it.

    Attributes:
        statistics: The `Statistics.summary` of each column that gives numbers, except dates.
    """

    def __init__(self, reader: TableReader, statistics: dict[Hashable, Array]) -> None:
        self.schema, self.table = reader.schema, reader.table
        self.reader, self.statistics = reader, statistics

    def __len__(self) -> int:
        return len(self.table)

    def scaling(self, scale: bool) -> tuple[Array, Array]:
        """Return each number's filling, shift and spread as three rows, and if it has gaps."""
        columns = [column for group in number_groups(self.schema.columns, 1) for column in group]
        parts = [
            scaling.measure(self.reader.numbers([column])).summary()
            if column.kind == "date"
            else self.statistics[column.name]
            for column in columns
        ]
        median, spread, gaps = np.hstack([np.empty((3, 0)), *parts])
        scaled = np.repeat(
            np.array([scale and column.kind in _SCALED_KINDS for column in columns], bool),
            np.array([column.number_count for column in columns], int),
        )
        median = np.nan_to_num(median)
        return np.array(
            (median, np.where(scaled, median, 0), np.where(scaled, spread, 1))
        ), gaps > 0

    def with_min_count(self, min_count: int | None) -> list[Column]:
        """Return the columns, with levels of fewer rows as rare, and copies of the text columns."""
        columns = [
            dataclasses.replace(column) if column.kind in ("categorical", "text") else column
            for column in self.schema.columns
        ]
        for column in columns:
            if min_count and column.kind == "categorical":
                column.detail = ""
                _find_levels(self.reader, column, min_count)
        return columns


def infer_schema(
    X: Any, kinds: ColumnKinds, reading: Reading | None = None, more_rows: bool = False
) -> ParsedTable:
    """Decide the kind of each column that the user did not name, and how its cells are written.

    If `more_rows` will follow, no column is dropped as constant, and one that has few strings so
    far is `provisional`.
    """
    own = reading or Reading()
    table = _with_sparse_as_columns(as_table(X), kinds)
    if not len(table) or not table.names:
        raise InputError(
            f"{table.source} has {len(table)} rows and {len(table.names)} feature(s) "
            f"(shape={(len(table), len(table.names))}) while a minimum of 1 is required of each."
        )
    own.rows += len(table)
    given = _look_up(table, kinds)
    reader = TableReader(Schema([], table.named, own.options), table, own, learn=True)
    columns = _decide_all(reader, given)
    if more_rows:
        columns = [own if own.name in given else _left_open(reader, own) for own in columns]
    reader.schema = Schema(columns, table.named, own.options)
    for column in columns:
        _complete(reader, column, given)
    statistics: dict[Hashable, Array] = {}
    for group in list(number_groups(columns, len(table))):
        _measure(reader, group, given, statistics, more_rows)
    for column in columns:
        if more_rows and column.kind in ("numerical", "date", "time"):
            column.detail = f"at first {column.detail}"
        elif column.kind == "categorical":
            _find_levels(reader, column, None)
            respelled = reader.counts[column.name][2]
            if respelled.any():
                cells = reader.cells(column.name)
                cells.note(respelled[cells.factor.codes], "merged with a commoner spelling")
    reader.schema = Schema(columns, table.named, own.options)
    _doubt_identifiers(reader)
    if reading is None:
        own.warn()
    return ParsedTable(reader, statistics)


def _with_sparse_as_columns(table: Table, kinds: ColumnKinds) -> Table:
    if (column := table.sparse) is None:
        return table
    width = sparse.width_of(column)
    if sparse.is_nearly_dense(column, width):
        return sparse.as_columns(table, column, width)
    for kind, keys in kinds._asdict().items():
        if as_sequence(keys):
            raise InputError(
                f"{table.source} is a sparse matrix of {width:,} columns, which are all read as "
                f"numbers; {option(kind)} does not apply to it"
            )
    return Table([0], len(table), lambda _: column, named=False, origin=table.origin)


def _look_up(table: Table, kinds: ColumnKinds) -> Given:
    if not isinstance(orders := kinds.ordinal or {}, Mapping):
        raise TypeError("ordinal must be a dict such as {'size': ['small', 'medium', 'large']}")
    spelled: dict[str, list[Hashable]] = {}
    given: Given = {}
    for kind in ("numerical", "categorical", "text", "ordinal", "dropped"):
        for key in as_sequence(getattr(kinds, "drop" if kind == "dropped" else kind)):
            name = _find_column(table, key, spelled)
            if (other := given.get(name, (kind,))[0]) != kind:
                raise InputError(f"column {quoted(name)} is given as {other} and as {kind}")
            given[name] = kind, orders.get(key)
    return given


def _find_column(table: Table, key: Hashable, spelled: dict[str, list[Hashable]]) -> Hashable:
    if key in table.positions:
        return table.names[table.positions[key]]
    if isinstance(key, int | np.integer) and -len(table.names) <= key < len(table.names):
        return table.names[key]
    for name in () if spelled else table.names:
        spelled.setdefault(fold(str(name)), []).append(name)
    if len(alike := spelled.get(fold(str(key)), [])) == 1:
        return alike[0]
    raise InputError(f"{table.source} has no column {quoted(key)}{name_hint(key, table.names)}")


def _decide_all(reader: TableReader, given: Given) -> list[Column]:
    """Arrow and NumPy release the GIL, so the columns of a long table are read side by side."""
    table, threads = reader.table, _core.get_num_threads()
    reader.cast_ahead([name for name in table.names if name not in given])
    if (
        len(table) < _PARALLEL_ROWS
        or threads == 1
        or all(map(table.has_plain_numbers, table.names))
    ):
        return [_decide(reader, name, given) for name in table.names]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(min(threads, _MOST_THREADS))
    try:
        jobs = [pool.submit(copy_context().run, _decide, reader, n, given) for n in table.names]
        return [job.result() for job in jobs]
    finally:
        pool.shutdown(cancel_futures=True)


def _decide(reader: TableReader, name: Hashable, given: Given) -> Column:
    if name in given:
        return Column(name, given[name][0], lenient=given[name][0] == "numerical")
    if reader.table.has_plain_numbers(name):
        return Column(name, "numerical")
    return rules.infer_kind(reader, name)


def _left_open(reader: TableReader, column: Column) -> Column:
    """Make a column provisional if its strings are few. "3" and "4" may go on as "5 or more"."""
    kinds = "constant", "categorical", "boolean", "numerical"
    if column.kind not in kinds or reader.table.has_plain_numbers(column.name):
        return column
    factor = reader.table.column(column.name)
    if not isinstance(factor, Factor):
        return column
    distinct = int(np.count_nonzero(factor.counts[:-1]))
    if column.kind == "constant":
        is_open = True
    elif column.kind == "categorical":
        is_open = distinct <= _FEW_STRINGS or len(factor) / 2 < distinct <= rules.FEW_LEVELS
    else:
        is_open = distinct <= _FEW_STRINGS and str in map(type, factor.values)
    return (
        Column(column.name, "categorical", provisional=not factor.declared) if is_open else column
    )


def _complete(reader: TableReader, column: Column, given: Given) -> None:
    """Make the decisions that follow from a column's kind."""
    name = column.name
    if column.kind == "ordinal":
        _find_order(reader, column, given.get(name, (None, None))[1])
    elif column.kind == "sparse":
        values = reader.table.column(name)
        assert isinstance(values, SparseColumn)
        column.size = max(1, sparse.width_of(values))
        column.detail = f"{column.size:,} columns"
        if column.size > sparse.WIDEST:
            raise InputError(
                f"{reader.table.source} has {column.detail}; the limit is {sparse.WIDEST:,}"
            )
    elif column.kind == "numerical" and name not in given and rules.has_date_name(name):
        numbers = reader.numbers([column])[:, 0]
        if not column.unit and rules.are_dates(name, numbers):
            column.kind, column.notation, column.thousands = "date", None, False
            reader.parsed[name] = dates.from_numbers(numbers)
            reader.reading.settled.pop(name, None)


def _find_levels(reader: TableReader, column: Column, min_count: int | None) -> None:
    if column.name not in reader.counts:
        cells = reader.cells(column.name)
        reader.counts[column.name] = count_levels(cells, reader.schema.level_key)
    counts, gaps, _ = reader.counts[column.name]
    least = min_count or (1 if len(counts) <= rules.FEW_LEVELS else 2)
    typed = zip(typed_levels(list(counts)), counts.values(), strict=True)
    levels = sorted(level for level, count in typed if count >= least)
    rare = len(counts) - len(levels)
    found = counted(len(counts), "level") + (f", {rare} rare" if rare else "")
    column.detail = _describe(found, gaps, column.detail)
    column.levels, column.has_other = levels + [None] * bool(gaps), rare > 0
    words = [word for word in _PANDAS_GAPS if counts.get(word, 0) >= least]
    column.missing_level = words[0] if len(words) == 1 and not gaps else None


def _find_order(reader: TableReader, column: Column, order: Sequence[Any] | None) -> None:
    cells = reader.cells(column.name)
    if order is None:
        order = [value for value in cells.factor.values if not cells.missing.has(value)]
    texts = [exact(text_of(plain_value(level))) for level in as_sequence(order)]
    if isinstance(order, str | set) or len(set(texts)) < len(texts) or not texts or "" in texts:
        raise InputError(
            f"the order of {quoted(column.name)} must be a list of distinct levels, not "
            + printable(f"{order!r:.200}")
        )
    column.levels = typed_levels(texts)
    words = [word for word in _PANDAS_GAPS if word in texts]
    places = Levels(column, reader.schema.level_key).places(cells)[cells.factor.codes]
    if UNSEEN in places:
        raise cells.error(places == UNSEEN, f"is not in its order: {listed(column.levels, 20)}")
    gaps = int((places < 0).sum())
    column.missing_level = words[0] if len(words) == 1 and not gaps else None
    column.detail = _describe(" < ".join(texts), gaps)


def _describe(found: str, gaps: int, *remarks: str | None) -> str:
    return ", ".join(filter(None, (found, f"{gaps} missing" if gaps else "", *remarks)))


def _measure(
    reader: TableReader,
    group: list[Column],
    given: Given,
    statistics: dict[Hashable, Array],
    more_rows: bool,
) -> None:
    """Describe columns of numbers, and find those that are of no use."""
    is_date = group[0].kind == "date"  # Only its days are needed here, and not its other parts.
    matrix = reader.column(group[0])[:, None] / dates.DAY if is_date else reader.numbers(group)
    found = scaling.measure(matrix)
    summary, step = found.summary(), matrix.shape[1] // len(group)
    ranges = (part[::step].tolist() for part in (found.least, found.most, found.gaps))
    for i, (column, least, most, gaps) in enumerate(zip(group, *ranges, strict=True)):
        name, inferred = column.name, column.name not in given
        is_constant = least == most and not gaps and not more_rows
        if not is_date:
            statistics[name] = summary[:, i * step : (i + 1) * step]
        if column.kind == "vector":
            column.detail = _describe(f"{step:,} numbers", int(found.gaps.min()))
        elif gaps == len(matrix) and inferred:
            column.kind, column.levels, column.detail = "empty", [], ""
        elif (
            gaps == len(matrix)
            and column.lenient
            and reader.cells(name).strays(matrix[:, i] != 0).any()
        ):
            raise InputError(f"{option('numerical', name)}: column {quoted(name)} has no number")
        elif inferred and is_constant and not _may_be_codes(reader, column, least):
            column.kind, column.levels, column.detail = "constant", [], ""
        elif column.kind == "ordinal" or gaps == len(matrix):
            continue
        elif column.kind != "numerical" or not inferred:
            column.detail = _describe_range(column, least, most, gaps)
        elif _may_be_codes(reader, column, max(most, -least)):
            own = rules.infer_kind(reader, name)
            column.kind, column.detail = own.kind, own.detail
        elif not column.unit and rules.is_row_number(name, matrix[:, i]):
            column.kind, column.detail = "identifier", "all values differ"
        else:
            column.detail = _describe_range(column, least, most, gaps)
        if column.kind in UNUSED:
            reader.parsed.pop(name, None)
            column.missing_level = None


def _may_be_codes(reader: TableReader, column: Column, largest: float) -> bool:
    """Whether a column of NumPy's integers has some past 2^53, which are codes and not numbers."""
    if abs(largest) < LARGEST_EXACT or not reader.table.has_plain_numbers(column.name):
        return False
    values = reader.table.column(column.name)
    return isinstance(values, np.ndarray) and values.dtype.kind in "iu"


def _describe_range(column: Column, least: float, most: float, gaps: int) -> str:
    if column.kind == "date":
        first, last = (str(np.datetime64(int(days // 1), "D")) for days in (least, most))
        return _describe(f"{first} to {last}", gaps, (column.notation or "").replace("-", " "))
    if column.kind == "time":
        first, last = (
            "{:02}:{:02}".format(*divmod(round(h * 3600) // 60, 60)) for h in (least, most)
        )
        return _describe(f"{first} to {last}", gaps)
    unit = "" if column.unit in ("", "%", DURATION) else f"in {column.unit}"
    comma = "decimal comma" if column.notation == Decimal.COMMA else ""
    return _describe(f"{least:g} to {most:g}", gaps, unit, comma)


def _doubt_identifiers(reader: TableReader) -> None:
    """Strings that were dropped for their values alone may be measures in an unknown notation."""
    names = [
        column.name
        for column in reader.schema.columns
        if column.kind == "identifier"
        and not rules.is_identifier_name(column.name)
        and not reader.table.factor(column.name).declared
    ]
    if names:
        cures = ", ".join(option(kind) for kind in ("numerical", "categorical", "text"))
        reader.reading.doubts.append(
            f"fastcls reads {listed(names)} as an identifier, which is not used. Convert strings "
            f"that are numbers or dates, or list each such column in {cures} or {option('drop')}"
        )
