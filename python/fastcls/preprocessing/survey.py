"""One look at a whole table: each column's kind, and its levels or its scale."""

import difflib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcls.ops.op import Array
from fastcls.preprocessing import columns, scaling
from fastcls.preprocessing.columns import Column
from fastcls.preprocessing.tables import Table
from fastcls.preprocessing.values import as_dates, as_factor, date_parts

BLOCK_CELLS = 1 << 20  # numbers are read a few columns at a time, to bound the float64 copy
_PLAIN_NUMBERS = ("numerical", "boolean")

Given: TypeAlias = Mapping[Hashable, tuple[str, Any]]
"""The kind of each column that the user names, and its order if it is ordinal."""


class Survey(NamedTuple):
    columns: list[Column]
    scaling: Array  # (3, numbers): the filling of gaps, the shift and the spread
    has_gaps: Array  # (numbers)


def given_kinds(table: Table, **lists: Any) -> Given:
    """Look up the columns in each kind's list. That of "ordinal" is a dict of orders."""
    if not isinstance(orders := lists.get("ordinal") or {}, Mapping):
        raise TypeError("ordinal must be a dict such as {'size': ['small', 'medium', 'large']}")
    given: dict[Hashable, tuple[str, Any]] = {}
    for kind, keys in lists.items():
        for key in [keys] if isinstance(keys, str | int) else () if keys is None else keys:
            name = _find_column(table, key)
            if given.get(name, (kind,))[0] != kind:
                raise ValueError(f"column {name!r} is given as {given[name][0]} and as {kind}")
            given[name] = kind, orders.get(key)
    return given


def survey(table: Table, given: Given, min_count: int | None = None, scale: bool = True) -> Survey:
    """Decide the kinds that are not given, and measure each column."""
    if not table.rows or not table.names:
        raise ValueError(f"X has {table.rows} rows and {len(table.names)} columns")
    decided = [_decide(table, name, given, min_count) for name in table.names]
    scalings, has_gaps = [np.empty((3, 0))], [np.empty(0, bool)]
    for group in number_groups(decided, table.rows):
        matrix = read_numbers(table, group)
        found = scaling.measure(matrix)
        _describe_numbers(group, given, matrix, found)
        kinds = np.array([column.kind for column in group]).repeat(matrix.shape[1] // len(group))
        scaled = np.isin(kinds, ("numerical", "date")) & bool(scale)
        median, used = np.nan_to_num(found.median), ~np.isin(kinds, columns.UNUSED)
        parts = median, np.where(scaled, median, 0), np.where(scaled, found.spread, 1)
        scalings.append(np.array(parts)[:, used])
        has_gaps.append(found.gaps[used] > 0)
    return Survey(decided, np.hstack(scalings), np.hstack(has_gaps))


def _decide(table: Table, name: Hashable, given: Given, min_count: int | None) -> Column:
    if name in given:
        kind, order = given[name]
    elif table.has_plain_numbers(name):
        return Column(name, "numerical")
    else:
        kind, order = columns.infer_kind(name, table.column(name)), None
    if kind == "categorical":
        return columns.categorical(name, as_factor(name, table.column(name)), min_count)
    if kind == "ordinal":
        return columns.ordinal(name, as_factor(name, table.column(name)), order)
    return Column(name, kind, "nearly all values differ" if kind == "identifier" else "")


def name_hint(name: Hashable, names: Sequence[Hashable]) -> str:
    nearest = difflib.get_close_matches(str(name), [str(known) for known in names], 1)
    return f"; the nearest name is {nearest[0]!r}" if nearest else ""


def _find_column(table: Table, key: Hashable) -> Hashable:
    if key in table.positions:
        return table.names[table.positions[key]]
    if isinstance(key, int | np.integer) and -len(table.names) <= key < len(table.names):
        return table.names[key]
    raise ValueError(f"X has no column {key!r}{name_hint(key, table.names)}")


def number_groups(decided: Sequence[Column], rows: int) -> Iterator[list[Column]]:
    """Yield the columns that give numbers, in the output's order, as they are read together."""
    size = max(1, BLOCK_CELLS // max(1, rows))
    for kinds in (_PLAIN_NUMBERS, ("ordinal",), ("date",)):
        own = [column for column in decided if column.kind in kinds]
        yield from (own[start : start + size] for start in range(0, len(own), size))


def read_numbers(table: Table, group: list[Column]) -> Array:
    names = [column.name for column in group]
    if group[0].kind == "date":
        return np.hstack([date_parts(as_dates(name, table.column(name))) for name in names])
    if group[0].kind == "ordinal":
        factors = [as_factor(name, table.column(name)) for name in names]
        ranks = np.array(
            [np.take(c.places(f), f.codes) for c, f in zip(group, factors, strict=True)]
        )
        return np.where(ranks < 0, np.nan, ranks).T
    matrix = table.numbers(names)
    scaling.refuse_infinity(names, matrix)
    return matrix


def _describe_numbers(
    group: list[Column], given: Given, matrix: Array, found: scaling.Statistics
) -> None:
    """Fill in the details of columns of numbers, and find those that are of no use."""
    step = matrix.shape[1] // len(group)
    ranges = (part[::step].tolist() for part in (found.least, found.most, found.gaps))
    for i, (column, least, most, gaps) in enumerate(zip(group, *ranges, strict=True)):
        if column.kind == "ordinal":
            continue
        inferred = column.name not in given
        if gaps == len(matrix):
            column.kind = "empty" if inferred else column.kind
        elif inferred and least == most and not gaps:
            column.kind = "constant"
        elif column.kind == "date":
            first, last = (np.datetime64(int(days // 1), "D") for days in (least, most))
            column.detail = columns.describe(f"{first} to {last}", gaps)
        elif inferred and columns.is_row_number(column.name, matrix[:, i]):
            column.kind, column.detail = "identifier", "all values differ"
        else:
            column.detail = columns.describe(f"{least:g} to {most:g}", gaps)
