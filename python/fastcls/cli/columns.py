"""From columns of text to numbers, dates and categories, or to a message that says why not."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fastcls.cli.cells import Cells
from fastcls.cli.messages import InputError, counted, listed, note, quoted
from fastcls.cli.notation import Floats, Readings, read_dates, read_numbers
from fastcls.cli.options import Dates, Decimal
from fastcls.cli.rows import TEXT, joined
from fastcls.cli.spelling import exact, fold, plain, tidy
from fastcls.cli.table import Table

# Among numbers or dates these are gaps. Among words they are words: NA is Namibia.
GAP_WORDS = frozenset(
    {"na", "n/a", "n.a", "nan", "nat", "null", "none", "missing"}
    | {"<na>", "\\n", "?", "-", "--", "."}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_FEW_NUMBERS = 12  # as in a rating from 0 to 10 or "refused"
_CODE = re.compile(r"^ *(?:0\d+|\d{17,}|9\d{15}) *$", re.MULTILINE)  # 007, or past 2^53
_REMARKS: dict[str, str] = {
    Decimal.COMMA: "decimal comma",
    Dates.DAY_FIRST: "day first",
    Dates.MONTH_FIRST: "month first",
}

Type = Literal["number", "date", "category", "text", "sequence"]


@dataclass
class Column:
    """How to read one column."""

    name: str
    type: Type
    lenient: bool = False  # whatever is not a number is a gap
    levels: list[str] | None = None  # the categories, once they are known
    notation: str | None = None  # how the training file wrote its numbers or dates
    unit: str | None = None  # and with which sign, if any; None until that is known
    remark: str = ""  # what else the user should know of how it was read


@dataclass
class _Oddities:
    rows: int = 0
    examples: dict[str, None] = field(default_factory=dict)
    line: int = 0


class Converter:
    """Converts the columns of one file, and remembers what earlier blocks settled."""

    def __init__(self, table: Table, missing: Iterable[str] = (), keep_spellings: bool = False):
        self._table = table
        self._missing = {"", *map(fold, [*missing, *table.options.missing])}
        self._key: Callable[[str], str] = exact if keep_spellings else fold
        self._notations: dict[str, str] = {}
        self._proofs: dict[Type, set[str]] = {"number": set(), "date": set()}
        self._level_codes: dict[str, dict[str, int]] = {}
        self._inferred: dict[str, Readings] = {}
        self._oddities: dict[tuple[str, str], _Oddities] = {}

    def is_missing(self, value: str) -> bool:
        """Whether `value` is empty, or a word that the user declared missing."""
        return (fold(value) if len(self._missing) > 1 else tidy(value)) in self._missing

    def infer(self, cells: Cells) -> Column:
        """Decide whether a whole column holds numbers, dates or words."""
        for type_ in ("number", "date"):
            readings = self._read(cells, type_)
            readable = readings.readable()
            if not readable.any():
                continue
            strays = self._strays(cells, readable)
            rows, stray_rows = cells.counts[readable].sum(), cells.counts[strays].sum()
            many = readable.sum() > min(_FEW_NUMBERS, max(4, rows / 2))
            if type_ == "number" and (code := self._code(cells, readable, many)):
                return Column(cells.name, "category", remark=f"codes such as {code}")
            if not many and "none" in map(fold, cells.marked(~readable)):
                break  # as in 1, 2 or none
            if not strays.any():
                self._inferred[cells.name] = readings
                return Column(cells.name, type_)
            words = cells.marked(strays, 4)
            if many and (len(words) <= 3 or stray_rows * 9 <= rows):
                flags = "--numeric or --categorical" if type_ == "number" else "--categorical"
                raise self._stray(cells, strays, type_, f", or {flags} for the column")
        return Column(cells.name, "category")

    def convert(self, columns: Sequence[Column], block: Sequence[Cells]) -> pd.DataFrame:
        """Return a block of rows as the estimators take it."""
        readings = {}
        for column, cells in zip(columns, block, strict=True):
            if column.type in self._proofs:
                found = self._inferred.pop(column.name, None) or self._read(cells, column.type)
                readings[column.name] = found
                self._proofs[column.type].update(filter(None, [found.proven()]))
        frame: dict[str, Any] = {}
        for column, cells in zip(columns, block, strict=True):
            if column.type == "category":
                frame[column.name] = self._categories(column, cells)
            elif column.type in ("text", "sequence"):
                clean = plain if column.type == "text" else tidy
                texts = [clean(value) for value in self._without_missing(cells.values)]
                frame[column.name] = pd.Series(np.array(texts, object)[cells.codes], dtype=object)
            else:
                values = self._settle(column, cells, readings.pop(column.name))
                if column.type == "date":
                    values = values.astype("datetime64[s]")
                frame[column.name] = values[cells.codes]
        return pd.DataFrame(frame)

    def check_order(self, cells: Cells, order: list[str]) -> None:
        """Refuse a value that is not in the `order` of an ordinal column."""
        known = set(map(self._key, order))
        outside = self._strays(cells, np.array([self._key(v) in known for v in cells.values]))
        if outside.any():
            raise self._error(cells, outside, "is not in the order that --ordinal gives")

    def report(self) -> None:
        """Say which values were not taken as they stood."""
        for (name, what), found in self._oddities.items():
            note(
                f"column {quoted(name)}: {counted(found.rows, 'cell')} {what}, the first on line "
                f"{found.line}: {listed(found.examples, 3)}"
            )
        self._oddities.clear()

    def _without_missing(self, values: Sequence[str]) -> Sequence[str]:
        if len(self._missing) == 1:
            return values
        return ["" if self.is_missing(value) else value for value in values]

    def _read(self, cells: Cells, type_: Type) -> Readings:
        strings = cells.strings
        if len(self._missing) > 1:
            strings = pa.array(self._without_missing(cells.values), TEXT)
        if type_ == "number":
            return read_numbers(strings, self._notations.get(cells.name))
        return read_dates(strings, self._table.options.first_year)

    def _code(self, cells: Cells, readable: NDArray[np.bool_], many: bool) -> str | None:
        """Return a value that shows a column of digits to be codes, if one does."""
        text = joined(cells.strings.filter(pa.array(readable)))
        if "." in text or not (code := _CODE.search(text)):
            return None
        values = [value.strip() for value in cells.values]
        padded = np.array([value.isdecimal() and value[0] == "0" != value for value in values])
        widths = set(map(len, compress(values, readable)))
        if many and len(widths) > 1 and 0 < cells.counts[padded].sum() * 10 <= len(cells.codes):
            cure = "pass --numeric or --categorical for the column"
            raise self._error(cells, padded, f"may be a number or a code; {cure}")
        return code[0].strip()

    def _strays(self, cells: Cells, readable: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Mark the values that are neither readable nor gaps."""
        strays = ~readable
        keys = map(fold, cells.marked(strays))
        strays[~readable] = [key not in GAP_WORDS and key not in self._missing for key in keys]
        return strays

    def _error(self, cells: Cells, among: NDArray[np.bool_], problem: str) -> InputError:
        value, line = cells.first(among)
        return InputError(
            f"{self._table.name}, line {line}: {quoted(value)} in column {quoted(cells.name)} "
            + problem
        )

    def _stray(self, cells: Cells, strays: NDArray[np.bool_], type_: Type, more: str) -> InputError:
        cure = f"correct it, or pass --missing {quoted(cells.first(strays)[0])}{more}"
        return self._error(cells, strays, f"is not a {type_}; {cure}")

    def _settle(self, column: Column, cells: Cells, readings: Readings) -> Floats:
        """Choose the notation of a column of numbers or dates, and return its values."""
        if readings.unsure_centuries is not None and readings.unsure_centuries.any():
            cure = "pass the earliest that it can be, as in --first-year 1930"
            raise self._error(cells, readings.unsure_centuries, f"has a year of two digits; {cure}")
        notation = self._notations.get(column.name) or readings.proven()
        if not notation and (ambiguous := readings.ambiguous()).any():
            notation = self._choose(column, cells, ambiguous)
        if notation:
            self._notations[column.name] = notation
            column.notation, column.remark = notation, _REMARKS.get(notation, "")
        values = readings.by_notation[notation or next(iter(readings.by_notation))]
        strays = self._strays(cells, ~np.isnan(values))
        if strays.any() and not column.lenient:
            raise self._stray(cells, strays, column.type, "")
        self._count(cells, strays, "with no number, read as missing")
        if column.unit is None:
            column.unit = readings.unit
        elif column.unit != readings.unit:
            sign = quoted(column.unit) if column.unit else "no sign"
            self._count(cells, ~np.isnan(values), f"in another unit than in training ({sign})")
        return values

    def _choose(self, column: Column, cells: Cells, ambiguous: NDArray[np.bool_]) -> str:
        """Find a notation for a column whose own values allow both."""
        options, separator = self._table.options, self._table.separator
        has_point = column.type == "number" and "," not in plain(cells.first(ambiguous)[0])
        if has_point and separator is None:  # a stored number, which we spelled
            return Decimal.POINT
        if flag := (options.decimal if column.type == "number" else options.dates):
            return flag
        if len(proofs := self._proofs[column.type]) == 1:
            return next(iter(proofs))
        # 1.234 between commas is a fraction, unless the training file or this one says otherwise.
        likely = column.notation or (Decimal.POINT if separator == "," else None)
        if has_point and likely == Decimal.POINT and separator != ";" and not proofs:
            return Decimal.POINT
        cure = (
            "a decimal mark or a thousands separator; pass --decimal point or --decimal comma"
            if column.type == "number"
            else "the day or the month first; pass --dates day-first or --dates month-first"
        )
        raise self._error(cells, ambiguous, f"may have {cure}")

    def _categories(self, column: Column, cells: Cells) -> pd.Categorical:
        keys = [self._key(value) for value in self._without_missing(cells.values)]
        levels = column.levels
        if levels is None:
            spellings = list(map(exact, cells.values))
            commonest = commonest_spellings(keys, spellings, cells.counts)
            levels = [commonest[key] for key in sorted(commonest) if key]
            respelled = [
                bool(key) and spelling != commonest[key]
                for spelling, key in zip(spellings, keys, strict=True)
            ]
            self._count(cells, np.array(respelled), "merged with a commoner spelling")
        if column.name not in self._level_codes:
            self._level_codes[column.name] = {self._key(v): code for code, v in enumerate(levels)}
        known = self._level_codes[column.name]
        codes = np.array([known.get(key, -1) for key in keys])
        unseen = self._strays(cells, codes >= 0)
        if unseen.any():
            self._count(cells, unseen, "with a value that was rare or absent in training")
            codes[unseen] = len(levels)
            levels = [*levels, cells.first(unseen)[0]]
        return pd.Categorical.from_codes(codes[cells.codes], pd.Index(levels, dtype=object))

    def _count(self, cells: Cells, marked: NDArray[np.bool_], what: str) -> None:
        if marked.any():
            found = self._oddities.setdefault((cells.name, what), _Oddities())
            found.rows += int(cells.counts[marked].sum())
            found.line = found.line or cells.first(marked)[1]
            found.examples.update(dict.fromkeys(cells.marked(marked, 3 - len(found.examples))))


def commonest_spellings(
    keys: list[str], spellings: list[str], counts: NDArray[np.intp]
) -> dict[str, str]:
    """Return, for each of the `keys` of some values, the spelling that most rows have."""
    if len(commonest := dict(zip(keys, spellings, strict=True))) == len(keys):
        return commonest
    rows: dict[tuple[str, str], int] = {}
    for key, spelling, count in zip(keys, spellings, counts.tolist(), strict=True):
        rows[key, spelling] = rows.get((key, spelling), 0) + count
    return dict(sorted(rows, key=rows.__getitem__, reverse=True)[::-1])  # the first, in a tie
