"""Weka's ARFF format: declared attributes, and then dense or sparse rows."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastcls.data.adapters.arrow_arrays import Integers, arrow_integers, arrow_strings
from fastcls.data.messages import InputError, quoted
from fastcls.io.options import Format
from fastcls.io.streams import CHUNK_BYTES, Text
from fastcls.io.table_file import LeftOut, Piece, Request, TableFile, rows_for

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ESCAPES = {"n": "\n", "r": "\n", "t": "\t"}
# Java's letters for the parts of a date, and strptime's.
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f",
    "a": "%p", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z",
}  # fmt: skip


def is_arff(start: bytes) -> bool:
    """Whether the first line that is not a comment declares a relation or an attribute."""
    return bool(re.match(rb"(?i)(?:\s++|%.*+)*+@(relation|attribute)\s", start))


class _Attribute(NamedTuple):
    name: str
    kind: str  # numeric, nominal, string or date
    levels: list[str]
    date_format: str | None  # for strptime. None leaves a date as text


class _Batch:
    """Some rows as text. The cells of sparse rows are kept by column, without their zeros."""

    def __init__(self) -> None:
        self.lines: list[int] = []
        self.dense: dict[int, list[str | None]] = {}  # by row
        self.sparse: defaultdict[int, dict[int, str | None]] = defaultdict(dict)  # by column, row
        self.characters = 0


class ArffFile(TableFile):
    """The last attribute is the target. Nominal values are categories even if they are numbers."""

    format = Format.ARFF

    def __init__(self, text: Text, request: Request) -> None:
        self.request = request
        # A value is quoted, or runs to a comma or a tab. Anything else that is matched is a fault.
        self._tokens = re.compile(rf"{_QUOTED}|%.*|[^,\s'\"](?:[^,\t ]| ++(?!%))*+|['\"]").findall
        self._lines = (
            (number, line)
            for numbers, lines in text.lines()
            for number, line in zip(
                numbers.tolist(), map(str.strip, lines.to_pylist()), strict=True
            )
            if line and line[0] != "%"
        )
        self._attributes = list(self._declarations())
        if not self._attributes:
            raise InputError(f"{request.name} declares no attribute")
        super().__init__(request, [attribute.name for attribute in self._attributes])
        self.target = self.names[-1]
        self._weighted, self._ragged = False, LeftOut("ragged row")

    def _declarations(self) -> Iterator[_Attribute]:
        declaration = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]++)\s*+(\{{|\w+)\s*(.*)")
        for number, line in self._lines:
            keyword = line.split(None, 1)[0].lower()
            if keyword == "@data":
                self.header_line = number
                return
            if not (match := declaration.fullmatch(line)):
                if keyword == "@relation":
                    continue
                raise self.request.error(number, f"{quoted(line)} is not @attribute NAME TYPE")
            name, kind, rest = _unquoted(match[1]), match[2].lower(), match[3]
            if kind == "{" and "}" in rest:
                values = self._values(number, rest.rpartition("}")[0])
                levels = dict.fromkeys(value for value in values if value is not None)
                yield _Attribute(name, "nominal", list(levels), None)
            elif kind in ("numeric", "real", "integer"):
                yield _Attribute(name, "numeric", [], None)
            elif kind in ("string", "date"):
                pattern = _strptime_format(_unquoted(rest)) if kind == "date" and rest else None
                yield _Attribute(name, kind, [], pattern)
            else:
                raise self.request.error(
                    number,
                    f"attribute {quoted(name)} has the type {quoted(match[2] + rest)}; those that "
                    "are read are numeric, real, integer, string, date and {a, b, ...}",
                )
        raise InputError(f"{self.request.name} has no @data line")

    def _values(self, number: int, line: str) -> list[str | None]:
        """Split a line into its values. An unquoted `?` is None."""
        values: list[str | None] = []
        for token in self._tokens(line):
            if token[0] == "%":
                break
            if token in ("'", '"'):
                raise self.request.error(number, "a quote is not closed")
            values.append(None if (token := token.rstrip()) == "?" else _unquoted(token))
        return values

    def _sparse(self, number: int, line: str) -> dict[int, str | None]:
        """Return the values of `{index value, ...}` by position."""
        entry = re.compile(rf"[\s,]*+(\d{{1,9}})\s++({_QUOTED}|[^,}}'\"]++)")
        cells, end = dict[int, str | None](), 1
        while match := entry.match(line, end):
            position, token, end = int(match[1]), match[2].rstrip(), match.end()
            if position >= len(self.names) or position in cells:
                raise self.request.error(
                    number,
                    f"index {position} is repeated, or is past the last, {len(self.names) - 1}",
                )
            cells[position] = None if token == "?" else _unquoted(token)
        if not (
            ending := re.compile(r"\s*+\}[\s,]*+(\{[^{}]*+\}\s*+)?(%.*)?").fullmatch(line, end)
        ):
            raise self.request.error(number, "a sparse row must be {index value, index value, ...}")
        self._weighted |= bool(ending[1])
        return cells

    def _dense(self, number: int, line: str) -> list[str | None] | None:
        """Return a value for each attribute, or None for a row that is left out."""
        width = len(self.names)
        is_plain = not re.search(r"[\s'\"%?]|,,|^,|,$", line)
        cells: list[Any] = line.split(",") if is_plain else self._values(number, line)
        if len(cells) == 1 < width and "'" not in line and '"' not in line:
            cells = self._values(number, line.replace(" ", ","))
        if len(cells) == width + 1 and re.fullmatch(r"\{.*\}", cells[-1] or ""):
            self._weighted, cells = True, cells[:-1]
        if len(cells) == width:
            return cells
        self.request.check_ragged(number, len(cells), width)
        self._ragged.add([number])
        return None

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        most, batch, zeros = rows_for(len(self.names)), _Batch(), 0
        for number, line in self._lines:
            row = len(batch.lines)
            if line[0] == "{":
                cells = self._sparse(number, line)
                for position, value in cells.items():
                    batch.sparse[position][row] = value
                if self.request.training:
                    self.request.check_empty_cells(zeros := zeros + len(self.names) - len(cells))
            elif (dense := self._dense(number, line)) is not None:
                batch.dense[row] = dense
            else:
                continue
            batch.lines.append(number)
            batch.characters += len(line)
            if row + 1 == most or batch.characters > 8 * CHUNK_BYTES:
                yield self._piece(batch, positions)
                batch = _Batch()
        if batch.lines:
            yield self._piece(batch, positions)
        if self._weighted:
            self.notes.append("the weights of rows, in braces, are not used")
        self.notes += self._ragged.notes()

    def _piece(self, batch: _Batch, positions: Sequence[int]) -> Piece:
        dense = list(zip(*batch.dense.values(), strict=True)) or [()] * len(self.names)
        lines, dense_rows = np.array(batch.lines), np.fromiter(batch.dense, np.int64)
        columns = []
        for position in positions:
            attribute, sparse = self._attributes[position], batch.sparse[position]
            rows = np.append(dense_rows, np.fromiter(sparse, np.int64))
            values = self._convert(attribute, [*dense[position], *sparse.values()], lines[rows])
            # What a sparse row leaves out is 0, the first level, or an empty text.
            is_text = attribute.kind in ("string", "date")
            column = np.full(len(lines), None) if is_text else np.zeros(len(lines))
            column[rows] = values
            if attribute.kind == "nominal":
                known = ~np.isnan(column) & bool(attribute.levels)
                codes = arrow_integers(np.where(known, column, 0), known)
                column = pa.DictionaryArray.from_arrays(codes, arrow_strings(attribute.levels))
            columns.append(column.tolist() if is_text else column)
        return Piece(lines, columns)

    def _convert(self, attribute: _Attribute, cells: list[Any], lines: Integers) -> list[Any]:
        """Convert each distinct value to the declared type. A level becomes its position."""
        codes = {level: code for code, level in enumerate(attribute.levels)}
        convert: Any = {"numeric": float, "nominal": codes.__getitem__}.get(attribute.kind, str)
        if attribute.date_format:
            convert = partial(_moment, attribute.date_format)
        values: dict[str | None, Any] = dict.fromkeys(cells)
        for cell in values:
            try:
                values[cell] = None if cell is None else convert(cell)
            except (KeyError, ValueError, re.error):
                raise self.request.error(
                    lines[cells.index(cell)],
                    f"{quoted(cell)} is not a value that the {attribute.kind} attribute "
                    f"{quoted(attribute.name)} declares",
                ) from None
        return list(map(values.__getitem__, cells))


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _moment(pattern: str, text: str) -> datetime.datetime:
    if "%z" in pattern:
        text = re.sub("(UTC|GMT)$", "Z", text)
    return datetime.datetime.strptime(text, pattern)


def _strptime_format(java: str) -> str | None:
    """Translate a pattern of Java's SimpleDateFormat, or return None if it has a rare field."""
    parts = []
    for match in re.finditer(r"'([^']*)'|(([A-Za-z])\3*)|.", java[:200]):
        if match[2] and match[2] not in _DATE_FIELDS:
            return None
        literal = (match[1] or match[0]).replace("%", "%%")
        parts.append(_DATE_FIELDS[match[2]] if match[2] else literal)
    return "".join(parts)
