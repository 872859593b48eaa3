"""Excel's xlsx workbooks, whose cells keep their types."""

import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from fastcls.data.messages import InputError, listed, option, quoted
from fastcls.data.spelling import fold
from fastcls.io.footers import TAIL_ROWS, find_footer
from fastcls.io.header import HEAD_ROWS, Row, find_header, rank, unnamed
from fastcls.io.options import Format
from fastcls.io.streams import unreadable, without_surrogates
from fastcls.io.table_file import LeftOut, Piece, Request, TableFile, rows_for

MOST_MERGED_CELLS = 10_000_000
_LAST_ROW, _LAST_COLUMN = 1_048_576, 16_384  # of any sheet

Cells: TypeAlias = dict[int, Any]  # the values in a row, by position

_UNSAVED = "\0="  # stands for a formula with no saved value. No cell can hold a NUL


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """The parser behind openpyxl's sheets.

    A read-only sheet hides the merged ranges, and gives either formulas or their values. Any other
    makes an object of every cell in a merged range, however large. So the parser is used directly.
    """

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        # A formula whose saved value is the empty text has the type "str".
        if cell["value"] is None and element.get("t") != "str":
            cell["value"] = None if element.find(FORMULA_TAG) is None else _UNSAVED
        return cell


class _Sheet:
    """The filled rows of a sheet, of which only the first are read unless all are asked for."""

    def __init__(self, sheet: Any, request: Request) -> None:
        book, self._name = sheet.parent, request.name
        with _reading(self._name):
            self._parser = _Parser(
                sheet._get_source(),
                sheet._shared_strings,
                data_only=True,
                epoch=book.epoch,
                date_formats=book._date_formats,
                timedelta_formats=book._timedelta_formats,
            )
            self._unread = self._parse()
            self.rows = dict(islice(self._unread, HEAD_ROWS))
        width = max((max(cells) + 1 for cells in self.rows.values()), default=0)
        self.head: list[Row] = [(line, _as_text(row, width)) for line, row in self.rows.items()]

    def _parse(self) -> Iterator[tuple[int, Cells]]:
        previous = 0
        for line, parsed in self._parser.parse():
            cells = {}
            for cell in parsed:
                if isinstance(value := cell["value"], str):
                    value = _decoded(value) if value.strip() else None
                if value is not None:
                    cells[cell["column"] - 1] = value
            if not previous < line <= _LAST_ROW or max(cells, default=0) >= _LAST_COLUMN:
                raise ValueError(f"row {line} is out of order, or has a cell outside the sheet")
            previous = line
            if cells:
                yield line, cells

    def read_all(self) -> list[tuple[int, int, int, int]]:
        """Read the other rows. Return each merged range's left, top, right and bottom, from 1."""
        with _reading(self._name):
            self.rows.update(self._unread)
            merged = self._parser.merged_cells
            return [cell.bounds for cell in merged.mergeCell] if merged else []


class XlsxFile(TableFile):
    """The one sheet that has the wanted columns. Its rows' numbers stand in for lines."""

    format = Format.XLSX

    def __init__(self, archive: zipfile.ZipFile, request: Request) -> None:
        sheet = _choose_sheet(archive, request)
        header = find_header(sheet.head, request)
        ranges, width = sheet.read_all(), len(header.names)
        self._head, self.header_line = sheet.head, header.line
        self._rows = {line: cells for line, cells in sheet.rows.items() if line > header.line}
        super().__init__(request, _merged_names(header.names, header.line, sheet.rows, ranges))
        self._leave_out_other_rows(sheet.rows.get(header.line), width)
        self._fill(ranges, sheet.rows)
        if request.training:
            filled = sum(map(len, self._rows.values()))
            request.check_empty_cells(len(self._rows) * sum(map(bool, self.names)) - filled)

    def _leave_out_other_rows(self, header: Cells | None, width: int) -> None:
        """Remove the repeats of the header, and the footer."""
        rows = self._rows
        if width == 1:  # an empty cell is a row
            lines = range(self.header_line + 1, max(rows, default=0) + 1)
            self._rows = {line: rows.get(line, {}) for line in lines}
            return
        repeats, left_out = [at for at in rows if rows[at] == header], LeftOut("repeated header")
        left_out.add(repeats)
        last = max(rows, default=0)
        lines = range(max(self.header_line, last - TAIL_ROWS) + 1, last + 1)
        tail = [(line, _as_text(rows.get(line, {}), width)) for line in lines]
        footer = find_footer(tail, width, self.request.training)
        self.totals_line = footer.totals_line
        self.notes += left_out.notes() + footer.notes()
        for line in {*repeats, *footer.left_out}:
            del rows[line]

    def _fill(self, ranges: list[tuple[int, int, int, int]], all_rows: dict[int, Cells]) -> None:
        """Copy the value of each merged range to its other cells, in the rows that have values."""
        lines, budget = list(self._rows), MOST_MERGED_CELLS
        for left, top, right, bottom in ranges:
            first = all_rows.get(top, {})
            # A range that is alone in its row is a heading, not the value of several columns.
            if (
                top <= self.header_line
                or left - 1 not in first
                or (len(first) == 1 and right > left)
            ):
                continue
            start, stop = bisect_left(lines, top), bisect_right(lines, bottom)
            positions = range(left - 1, min(right, len(self.names)))
            if (budget := budget - (stop - start) * max(1, len(positions))) < 0:
                raise InputError(f"{self.name} merges over {MOST_MERGED_CELLS:,} cells, the limit")
            values = dict.fromkeys(positions, first[left - 1])
            for line in lines[start:stop]:
                self._rows[line].update(values)

    def unnamed(self) -> list[int]:
        return unnamed(self.names, self._head, self.header_line)

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        remaining = iter(self._rows.items())
        while part := dict(islice(remaining, rows_for(len(positions)))):
            lines = list(part)
            columns = [[cells.get(at) for cells in part.values()] for at in positions]
            for position, column in zip(positions, columns, strict=True):
                if _UNSAVED in column:
                    line = lines[column.index(_UNSAVED)]
                    if line == self.totals_line:
                        column[-1] = None
                        continue
                    raise self.request.error(
                        line,
                        f"cell {get_column_letter(position + 1)}{line} in column "
                        f"{quoted(self.names[position])} is a formula with no saved value; open "
                        "the workbook in Excel or LibreOffice, and save it",
                    )
            yield Piece(np.array(lines), columns)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    with unreadable(name, "xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        yield


def _choose_sheet(archive: zipfile.ZipFile, request: Request) -> _Sheet:
    name, chosen = request.name, request.options.sheet
    with _reading(name):
        book = openpyxl.load_workbook(archive.fp, read_only=True, keep_links=False)
    sheets = {
        sheet.title: _Sheet(sheet, request)
        for sheet in book.worksheets
        if chosen is None or fold(sheet.title) == fold(chosen)
    }
    if not sheets:
        raise InputError(
            f"{name} has no sheet {quoted(chosen or '')}; it has {listed(book.sheetnames)}"
        )
    fits = {title: rank(sheet.head, request)[0] for title, sheet in sheets.items()}
    most = max(fits.values())
    best = [title for title in sheets if fits[title] == most]
    if len(best) > 1 and most > 0:
        raise InputError(
            f"{name}: the sheets {listed(best)} all fit; choose one with {option('sheet')}"
        )
    return sheets[max(best, key=lambda title: len(sheets[title].head))]


def _merged_names(
    names: list[str], line: int, rows: dict[int, Cells], ranges: list[tuple[int, int, int, int]]
) -> list[str]:
    """Name the columns whose cell in the header is part of a merged range."""
    names, named = list(names), 0
    for left, top, right, bottom in sorted(ranges):
        if top <= line <= bottom and (value := rows.get(top, {}).get(left - 1)) is not None:
            start, named = max(named, left - 1), max(named, min(right, len(names)))
            names[start:named] = [str(value)] * (named - start)
    return names


def _decoded(text: str) -> str:
    """Undo the `_x000D_` that stands for a control character, and end lines with a line feed."""
    if "_x" in text:
        text = without_surrogates(unescape(text))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _as_text(cells: Cells, width: int) -> list[str]:
    """Return a row as a CSV file would hold it, for telling headers and footers from data."""
    texts = [""] * width
    for position, value in cells.items():
        if position < width:
            texts[position] = str(value).removesuffix(" 00:00:00")
    return texts
