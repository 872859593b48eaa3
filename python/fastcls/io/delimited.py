"""Delimited text: CSV and its kin."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcls.data.adapters.arrow_arrays import (
    Arrow,
    Integers,
    Mask,
    arrow_integers,
    arrow_strings,
    as_numpy,
)
from fastcls.data.messages import InputError, option
from fastcls.io.dialects import NO_SEPARATOR, choose_dialect
from fastcls.io.footers import TAIL_ROWS, find_footer
from fastcls.io.header import HEAD_ROWS, Header, Row, find_header, is_blank, unnamed, usual_width
from fastcls.io.options import Format
from fastcls.io.quoting import Dialect, Rows, cut_rows
from fastcls.io.streams import LONGEST_LINE, Text
from fastcls.io.table_file import LEAST_ROWS, LeftOut, Piece, Request, TableFile

LONGEST_CELL = 10_000_000

_MOST_THREADS = 4  # one thread cuts the rows, and cannot keep more than these busy
_TAIL_BYTES = 1 << 16  # a footer is no longer than this, with the blank rows below it

_Result = TypeVar("_Result")


class DelimitedFile(TableFile):
    """Text with a row on each line, or on several where a quoted cell has line breaks."""

    format = Format.DELIMITED
    _head: list[Row]

    def __init__(self, text: Text, request: Request) -> None:
        start = text.head(HEAD_ROWS)
        if is_one_text_a_line(start, request):
            self._dialect, self._head = Dialect(NO_SEPARATOR, ""), []
            self._header = Header(0, [], list(request.wanted))
        else:
            self._dialect, self._head = choose_dialect(start, request)
            self._header = self._find_header(start, request)
        below = [(at, c) for at, c in self._head if at > self._header.line and not is_blank(c)]
        self._above = self._header.line  # the last line that is not data
        if len(self._header.cells) > 1 and below and _is_rule(below[0][1], self._dialect):
            self._above = below.pop(0)[0]
        rows = [cells for _, cells in below]
        has_row_names = _has_row_names(self._header, below)
        super().__init__(request, [""] * has_row_names + self._header.names)
        if has_row_names:
            self.notes.append("the header is one cell short, so the first column is row names")
        self.separator, self.header_line = self._dialect.separator, self._header.line
        self._text, self._width = text, _row_width(self.names, rows)
        self._ragged, self._repeats = LeftOut("ragged row"), LeftOut("repeated header")

    def _find_header(self, start: bytes, request: Request) -> Header:
        """A quote that is not closed may have swallowed the header, and is then the cause."""
        try:
            return find_header(self._head, request)
        except InputError:
            cut = cut_rows(start, self._dialect)
            if cut.rest and not len(cut.rows):
                raise _quote_error(request, cut.rest_line) from None
            raise

    def unnamed(self) -> list[int]:
        return unnamed(self.names, self._head, self._above)

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        # A file to predict may be a slow pipe, whose first rows should not wait for later ones.
        threads = min(_MOST_THREADS, pa.cpu_count()) if self.request.training else 1
        for lines, columns, odd in _mapped(self._parse, self._rows(), threads):
            self._leave_out_odd(odd)
            if len(lines):
                keep = self._find_data(lines, columns)
                if max(positions, default=0) >= self._width:  # only the header has these cells
                    columns += [arrow_strings([""] * len(lines))] * (len(self.names) - self._width)
                columns = [columns[position] for position in positions]
                if not keep.all():
                    kept = arrow_integers(np.flatnonzero(keep))
                    lines, columns = lines[keep], [column.take(kept) for column in columns]
                yield Piece(lines, columns)
        self.notes += self._repeats.notes() + self._ragged.notes()

    def _rows(self) -> Iterator[Rows]:
        """Yield the rows between the header and the footer, a chunk at a time.

        The last few rows of a chunk wait for the next, since they may turn out to be the footer.
        """
        titles = max(0, self.header_line - 1)
        waiting, line = b"", titles + 1
        for data, last in self._text.chunks(4 * LEAST_ROWS * self._width):
            if titles:
                data, titles = data.split(b"\n", titles)[-1], 0
            rows, rest, rest_line, stray_line = cut_rows(waiting + data, self._dialect, line)
            if stray_line or (rest and last):
                raise _quote_error(self.request, stray_line or rest_line)
            if len(rest) > LONGEST_LINE and len(rest.decode()) > LONGEST_LINE:
                raise _long_cell_error(self.request, rest_line)
            self._check_cells(rows, rest_line)
            rows = rows.between(int(rows.lines.searchsorted(self._above, "right")), len(rows))
            stop = self._tail_start(rows)
            tail = rows.between(stop, len(rows))
            if last:
                stop += self._rows_above_footer(tail)
            waiting, line = tail.data.tobytes() + rest, int([*tail.lines[:1], rest_line][0])
            if stop:
                yield rows.between(0, stop)

    def _tail_start(self, rows: Rows) -> int:
        """Return the first of the rows among which a footer may be."""
        earliest = int(rows.bounds.searchsorted(len(rows.data) - _TAIL_BYTES))
        blank = f'{self._dialect.separator}" \n'.encode()
        start = rows.bounds[earliest]
        end = start + len(rows.data[start:].tobytes().rstrip(blank))
        return max(earliest, int(rows.bounds.searchsorted(end)) - TAIL_ROWS)

    def _rows_above_footer(self, tail: Rows) -> int:
        footer = find_footer(tail.listed(), self._width, self.request.training)
        self.totals_line = footer.totals_line
        self.notes += footer.notes()
        return int(tail.lines.searchsorted(footer.left_out[0])) if footer.left_out else len(tail)

    def _check_cells(self, rows: Rows, next_line: int) -> None:
        """Refuse a cell that is too long, or that two stray quotes may have made of many rows."""

        def first_line(suspects: Mask, is_bad: Callable[[Arrow], Mask]) -> int | None:
            if not suspects.any():
                return None
            cells = rows.select(suspects).cells()
            bad = as_numpy(pc.list_parent_indices(cells))[is_bad(cells.flatten())]
            return int(rows.lines[suspects][bad[0]]) if len(bad) else None

        if len(rows.data) > LONGEST_CELL:
            long = rows.lengths() > LONGEST_CELL
            if line := first_line(long, lambda c: as_numpy(pc.utf8_length(c)) > LONGEST_CELL):
                raise _long_cell_error(self.request, line)
        if self._dialect.separator == "\t" and self.request.options.quotes is None:
            broken = np.diff(rows.lines, append=next_line) > 1
            rows_within = r"(?s)\t.*\n|\n.*\t"
            if line := first_line(
                broken, lambda c: as_numpy(pc.match_substring_regex(c, rows_within))
            ):
                raise self.request.error(
                    line,
                    f"a quoted cell holds what look like further rows; pass {option('quotes')} "
                    f"if it is one cell, or {option('no_quotes')} if they are rows",
                )

    def _parse(self, rows: Rows) -> tuple[Integers, list[Arrow], Rows]:
        """Return the lines and columns of the rows with the usual number of cells, and the rest."""
        lines = rows.lines if self._width == 1 else rows.lines[rows.lengths() > 1]
        try:
            return lines, rows.columns(self._width) if len(lines) else [], rows.between(0, 0)
        except pa.ArrowInvalid:
            rows = rows.with_escapes(self._width)
        is_usual = rows.widths() == self._width
        odd, rows = rows.select(~is_usual & (rows.lengths() > 1)), rows.select(is_usual)
        return rows.lines, rows.columns(self._width) if len(rows) else [], odd

    def _leave_out_odd(self, odd: Rows) -> None:
        """A row with another number of cells is ragged, unless it is blank or the header again."""
        for start in range(0, len(odd), LEAST_ROWS):
            for line, cells in odd.between(start, min(len(odd), start + LEAST_ROWS)).listed():
                if cells == self._header.cells:
                    self._repeats.add([line])
                elif not is_blank(cells):
                    self.request.check_ragged(line, len(cells), self._width)
                    self._ragged.add([line])

    def _find_data(self, lines: Integers, columns: list[Arrow]) -> Mask:
        """Mark the rows that are not blank, the header again, or filled past the last name."""
        keep = np.ones(len(lines), bool)
        if self._width == 1:  # an empty line is a row with an empty cell
            return keep
        keep[_rows_where(columns, lambda _, cells: _is_empty(cells))] = False
        if len(self._header.cells) == self._width:
            names = arrow_strings(self._header.cells)
            repeats = _rows_where(columns, lambda at, cells: as_numpy(pc.equal(cells, names[at])))
            self._repeats.add(lines[repeats])
            keep[repeats] = False
        if extra := columns[len(self.names) :]:
            overfull = np.ones(len(lines), bool)
            overfull[_rows_where(extra, lambda _, cells: _is_empty(cells))] = False
            if overfull.any():
                self.request.check_ragged(lines[overfull][0], self._width, len(self.names))
                self._ragged.add(lines[overfull])
                keep &= ~overfull
        return keep


def is_one_text_a_line(start: bytes, request: Request) -> bool:
    """Whether each line is the one wanted cell, as the options no header and no quotes ask.

    It is not if the lines are rows like the training file's: between tabs, which a text seldom
    has, or complete with a label.
    """
    options = request.options
    bare = options.header is False and options.quotes is False
    if not bare or request.training or len(request.wanted) != 1:
        return False
    dialect, head = choose_dialect(start, request)
    width, share = usual_width(head)
    widths = [len(layout) for layout in request.layouts]
    fits = width in widths if dialect.separator == "\t" else width == max(widths)
    passes = [request.is_row(cells) for _, cells in head if len(cells) == width]
    return not (width > 1 and fits and share * sum(passes) > len(passes) / 2)


def _mapped(
    function: Callable[[Rows], _Result], chunks: Iterator[Rows], threads: int
) -> Iterator[_Result]:
    """Yield `function` of each chunk in order, while other threads work on the next few."""
    if threads == 1:
        yield from map(function, chunks)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[_Result]] = deque()
        try:
            for rows in chunks:
                pending.append(pool.submit(function, rows))
                if len(pending) > threads:
                    yield pending.popleft().result()
        except InputError:  # a fault on an earlier line is reported first
            yield from (future.result() for future in pending)
            raise
        yield from (future.result() for future in pending)


def _is_rule(cells: list[str], dialect: Dialect) -> bool:
    """Whether a row is a line that is drawn under the header. One or two dashes may be a gap."""
    is_markdown = dialect.separator == "|" and not (cells[0] or cells[-1])
    is_long = any("---" in cell or "===" in cell for cell in cells)
    return (is_markdown or is_long) and not "".join(cells).strip("-=+: ")


def _has_row_names(header: Header, below: list[Row]) -> bool:
    """Whether each row starts with a name of its own that the header lacks, as R writes them."""
    width, share = usual_width(below)
    if len(header.cells) < 2 or width != len(header.cells) + 1 or len(below[0][1]) != width:
        return False
    rows = [cells for _, cells in below if len(cells) == width]
    distinct = len({cells[0] for cells in rows}) == len(rows) > 1
    return distinct and share > 0.9 and any(cells[-1].strip() for cells in rows)


def _row_width(names: list[str], rows: list[list[str]]) -> int:
    """Return the number of cells that every row must have.

    Rows may differ from the header by empty cells at the end, but only if all rows do: otherwise
    a comma too many could shift the cells of a row whose last one is empty.
    """
    fitting = (r for r in rows if not any(names[len(r) :]) and is_blank(r[len(names) :]))
    return len(next(fitting, names))


def _is_empty(cells: Arrow) -> Mask:
    return (as_numpy(pc.binary_length(cells)) == 0) | as_numpy(pc.utf8_is_space(cells))


def _rows_where(columns: list[Arrow], test: Callable[[int, Arrow], Mask]) -> Integers:
    """Return the rows in which every cell passes. The first column rules out most of them."""
    rows = np.flatnonzero(test(0, columns[0]))
    for position in range(1, len(columns)):
        if not len(rows):
            break
        rows = rows[test(position, columns[position].take(arrow_integers(rows)))]
    return rows


def _quote_error(
    request: Request, line: int, problem: str = "a quote is not closed at the end of its cell"
) -> InputError:
    cure = f"{option('no_quotes')} reads quotes as ordinary characters"
    return request.error(line, f"{problem}; {cure}")


def _long_cell_error(request: Request, line: int) -> InputError:
    problem = f"a cell is past the limit of {LONGEST_CELL:,} characters, or a quote is not closed"
    return _quote_error(request, line, problem)
