"""Cutting delimited text into whole rows, which `pyarrow.csv` then parses.

Arrow's parser does not tell on which line a row starts, accepts quotes that are not closed, and
takes a quote after a space for an ordinary character. All three depend only on which bytes lie
between quotes, which this module finds for a whole chunk at once.
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from fastcls.data.adapters.arrow_arrays import TEXT, Arrow, Integers, Mask, arrow_lists, bounds_of

Bytes: TypeAlias = NDArray[np.uint8]  # ends in a line feed, so `data[-1]` precedes line 1 too

_LINE_FEED, _SPACE = ord("\n"), ord(" ")
_BLOCK_BYTES = 1 << 16  # for each column
_SEARCHED_BYTES = 1 << 17  # at a time, so that the masks stay in the processor's cache


class Dialect(NamedTuple):
    """How cells are written. The separator " " stands for any run of spaces and tabs."""

    separator: str
    quote: str  # "" if quotes are ordinary characters

    def is_edge(self, data: Bytes) -> Mask:
        """Mark the bytes that end a cell, unless they are between quotes."""
        return (data == ord(self.separator)) | (data == _LINE_FEED)


class Rows:
    """Whole rows as bytes. Row i is `data[bounds[i] : bounds[i + 1]]`, and starts on `lines[i]`."""

    def __init__(self, data: Bytes, bounds: Integers, lines: Integers, dialect: Dialect) -> None:
        self.data, self.bounds, self.lines, self.dialect = data, bounds, lines, dialect

    def __len__(self) -> int:
        return len(self.lines)

    def lengths(self) -> Integers:
        """Return the number of bytes in each row, with its line feed."""
        return np.diff(self.bounds)

    def between(self, start: int, stop: int) -> "Rows":
        """Return the rows from `start` up to `stop`."""
        bounds = self.bounds[start : stop + 1]
        data = self.data[bounds[0] : bounds[-1]]
        return Rows(data, bounds - bounds[0], self.lines[start:stop], self.dialect)

    def select(self, marked: Mask) -> "Rows":
        """Return the marked rows."""
        lengths = self.lengths()
        data = self.data[marked.repeat(lengths)]
        return Rows(data, bounds_of(lengths[marked]), self.lines[marked], self.dialect)

    def widths(self) -> Integers:
        """Return the number of cells in each row."""
        return np.diff(self._separators().searchsorted(self.bounds)) + 1

    def with_escapes(self, width: int) -> "Rows":
        """Put quotes in place of MySQL's `a\\, b`, in the rows that then have `width` cells."""
        separator, quote = (mark.encode() for mark in self.dialect)
        escape, text = b"\\" + separator, self.data.tobytes()
        if not quote or escape not in text:
            return self
        rows = [text[start:stop] for start, stop in pairwise(self.bounds.tolist())]
        for at, cells in enumerate(self.widths().tolist()):
            if cells > width == cells - rows[at].count(escape) and quote not in rows[at]:
                parts = re.split(rb"(?<!\\)" + re.escape(separator), rows[at][:-1])
                quoted = (quote + part.replace(escape, separator) + quote for part in parts)
                rows[at] = separator.join(quoted) + b"\n"
        data = np.frombuffer(b"".join(rows), np.uint8)
        return Rows(data, bounds_of(list(map(len, rows))), self.lines, self.dialect)

    def columns(self, width: int) -> list[Arrow]:
        """Parse rows that all have `width` cells, or raise ArrowInvalid.

        An empty line is a row only where `width` is 1.
        """
        # Arrow's quick scan of long cells starts with the second block, but every block costs time
        # for each column.
        block = max(_BLOCK_BYTES * width, int(self.lengths().max()))
        return _parse(self.data, self.dialect, width, block)

    def cells(self) -> Arrow:
        """Parse rows of any widths into a list of cells each."""
        if not len(self):
            return pa.nulls(0, pa.large_list(TEXT))
        one_a_line = self.data.copy()
        one_a_line[self._separators()] = _LINE_FEED
        [cells] = _parse(one_a_line, self.dialect, 1, len(self.data))
        return arrow_lists(pa.concat_arrays(cells.chunks), self.widths())

    def listed(self) -> list[tuple[int, list[str]]]:
        """Return each row's line and its cells."""
        return list(zip(self.lines.tolist(), self.cells().to_pylist(), strict=True))

    def _separators(self) -> Integers:
        found = _find(self.data, ord(self.dialect.separator))
        return found[_outside(_quotes(self.data, self.dialect), found)]


class Cut(NamedTuple):
    """Lines of text as rows."""

    rows: Rows
    rest: bytes  # a last row whose quote is still open
    rest_line: int
    stray_line: int | None  # of the first row in which a quote closes before its cell ends


def cut_rows(text: bytes, dialect: Dialect, first_line: int = 1) -> Cut:
    """Cut whole lines into rows, without the spaces that come before a cell."""
    if dialect.separator == " ":
        text = text.replace(b"\t", b" ")
    data = np.frombuffer(text, np.uint8)
    quotes = _quotes(
        data, dialect if dialect.quote.encode() in text else dialect._replace(quote="")
    )
    if b" " in text and len(padding := _padding(data, quotes, dialect)):
        data = np.delete(data, padding)
        quotes = quotes - padding.searchsorted(quotes)

    feeds = _find(data, _LINE_FEED)
    if len(quotes):
        ends = np.flatnonzero(_outside(quotes, feeds))  # counts lines, not bytes
        feeds = feeds[ends]
    else:
        ends = np.arange(len(feeds))
    bounds, lines = np.append(0, feeds + 1), np.append(0, ends + 1) + first_line
    rows = Rows(data[: bounds[-1]], bounds, lines[:-1], dialect)
    stray = _stray_quotes(data, quotes, dialect)
    stray_line = int(lines[feeds.searchsorted(stray[0])]) if len(stray) else None
    return Cut(rows, data[bounds[-1] :].tobytes(), int(lines[-1]), stray_line)


def _parse(data: Bytes, dialect: Dialect, width: int, block: int) -> list[Arrow]:
    names = list(map(str, range(width)))
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.csv.ReadOptions(
            column_names=names, block_size=min(block, len(data)) + 1, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quote or False,
            newlines_in_values=bool(dialect.quote),
            ignore_empty_lines=width > 1,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    ).columns


def _find(data: Bytes, byte: int, may_precede: Callable[[Bytes], Mask] | None = None) -> Integers:
    """Return the positions of `byte`, but only at the start or after what `may_precede` marks."""
    found = [np.empty(0, np.int64)]
    for start in range(0, len(data), _SEARCHED_BYTES):
        marked = data[start : start + _SEARCHED_BYTES] == byte
        if may_precede:
            first = int(start == 0)
            marked[first:] &= may_precede(data[start + first - 1 : start + len(marked) - 1])
        found.append(marked.nonzero()[0] + start)
    return np.concatenate(found)


def _outside(quotes: Integers, positions: Integers) -> Mask:
    """Mark the positions that are not between quotes."""
    return quotes.searchsorted(positions) & 1 == 0


def _quotes(data: Bytes, dialect: Dialect) -> Integers:
    """Return the positions of the quotes that open and close, in turn.

    A doubled quote closes and opens again. The one in an unquoted cell such as `5" disk` does
    neither, and is left out.
    """
    if not dialect.quote:
        return np.empty(0, np.int64)
    quote = ord(dialect.quote)
    found = _find(data, quote)
    before = data.take(found[::2] - 1)
    if (dialect.is_edge(before) | (before == quote)).all():
        return found

    # A run of an even number of quotes changes nothing. An odd run at the start of a cell opens
    # or closes. After any other odd run we are outside: it either closes, or is ordinary text.
    firsts = np.flatnonzero(np.diff(found, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(found))
    starts_cell = dialect.is_edge(data[_past_spaces(data, found[firsts] - 1, -1, dialect)])
    odd = lengths & 1 == 1
    turns = (odd & starts_cell).cumsum()
    inside_after = (turns - np.maximum.accumulate(turns * (odd & ~starts_cell))) & 1 == 1
    return found[(starts_cell | np.append(False, inside_after[:-1])).repeat(lengths)]


def _stray_quotes(data: Bytes, quotes: Integers, dialect: Dialect) -> Integers:
    """Return the positions of the text that follows a closing quote in its cell."""
    if not len(quotes):
        return quotes
    after = quotes[1::2] + 1
    following = data.take(after)
    after = after[~dialect.is_edge(following) & (following != ord(dialect.quote))]
    return after[~dialect.is_edge(data[_past_spaces(data, after, 1, dialect)])]


def _padding(data: Bytes, quotes: Integers, dialect: Dialect) -> Integers:
    """Return the positions of the spaces that belong to no cell and separate none."""
    may_precede = (lambda own: own != _SPACE) if dialect.separator == " " else dialect.is_edge
    starts = _find(data, _SPACE, may_precede)
    if len(quotes):
        starts = starts[_outside(quotes, starts)]
    stops = _past_spaces(data, starts + 1, 1)
    if dialect.separator == " ":
        starts += (data[starts - 1] != _LINE_FEED) & (data[stops] != _LINE_FEED)
    elif dialect.quote and len(starts):  # The space in `a\, b` may be inside a cell.
        is_padding = (data[starts - 2] != ord("\\")) | (data[stops] == ord(dialect.quote))
        starts, stops = starts[is_padding], stops[is_padding]
    offsets = bounds_of(lengths := stops - starts)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)


def _past_spaces(
    data: Bytes, positions: Integers, step: int, dialect: Dialect | None = None
) -> Integers:
    """Move each position by `step` until it is not on a space, unless spaces are separators."""
    if dialect and dialect.separator == " ":
        return positions
    positions = positions + step * (data.take(positions) == _SPACE)  # most runs are of one
    if not (moving := data.take(positions) == _SPACE).any():
        return positions
    space = data == _SPACE
    stops = np.flatnonzero(~space & np.roll(space, step))
    stops = np.append(-1, stops)
    positions[moving] = stops[stops.searchsorted(positions[moving]) - (step < 0)]
    return positions
