"""From lines of text to rows: CSV and its kin."""

import csv
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastcls.cli.messages import InputError
from fastcls.cli.options import FileOptions
from fastcls.cli.rows import (
    HEAD_ROWS,
    LEAST_ROWS,
    TEXT,
    Grid,
    Rank,
    Row,
    Source,
    arrow_table,
    column_names,
    usual_width,
)

LONGEST_CELL = 10_000_000
LONGEST_LINE = 2 * LONGEST_CELL

# In order of preference: 1,5;2,5 splits evenly at either mark, and only one is its separator.
_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"
_GRID_CHARACTERS, _COLUMN_CHARACTERS = 1 << 22, 4 * LEAST_ROWS


def read_delimited(lines: Iterator[str], name: str, options: FileOptions, rank: Rank) -> Source:
    """Split `lines` at the separator that `rank` likes best."""
    csv.field_size_limit(LONGEST_CELL)
    start = _take(islice(lines, HEAD_ROWS), LONGEST_LINE)

    def head(separator: str, quotes: bool) -> list[Row]:
        rows: list[Row] = []
        with suppress(InputError):  # if this separator wins, the fault is met again below
            rows.extend(_split(start, name, separator, quotes, strict=False))
        return rows

    quotes = options.quotes is not False
    heads = {separator: head(separator, quotes) for separator in _SEPARATORS + _NO_SEPARATOR}
    separator = max(heads, key=lambda mark: (*rank(heads[mark]), mark == _NO_SEPARATOR))
    unsure = separator == "\t" and options.quotes is None
    if unsure and usual_width(bare := head(separator, False))[1] == 1:
        # Tab-separated texts are often written with no quoting. A cell such as "No" he said
        # is impossible with it, and so proves that.
        try:
            list(_split(start, name, separator, True))
        except InputError:
            heads[separator], quotes = bare, False
    width = usual_width(heads[separator])[0]
    parts = _parts(start, lines, name, separator, quotes, width)
    if unsure and quotes:
        parts = _refuse_swallowed_rows(parts, name)
    return Source(heads[separator], parts, separator)


def _take(lines: Iterator[str], characters: int) -> list[str]:
    """Return the next lines, until they have so many characters."""
    taken = []
    for line in lines:
        taken.append(line)
        if (characters := characters - len(line)) <= 0:
            break
    return taken


def _parts(
    start: list[str], lines: Iterator[str], name: str, separator: str, quotes: bool, width: int
) -> Iterator[Row | Grid]:
    """Yield the rows of `start`, and then each run of `lines` as a grid if it is one."""
    line = yield from _split(start, name, separator, quotes, more=lines)
    while run := _take(lines, max(_GRID_CHARACTERS, width * _COLUMN_CHARACTERS)):
        if (cells := _as_grid(run, separator, quotes, width)) is None:
            line = yield from _split(run, name, separator, quotes, more=lines, first=line)
        else:
            yield Grid(line, cells)
            line += len(run)


def _as_grid(run: list[str], separator: str, quotes: bool, width: int) -> Any:
    """Return the cells from Arrow, which is far quicker, or None if `_split` may differ from it."""
    text = "".join(run)
    if not width or max(map(len, run)) > LONGEST_CELL or "\0" in text or text.startswith("\ufeff"):
        return None
    quotes = quotes and '"' in text
    if quotes:  # Arrow accepts stray quotes, and takes one after a space for a character
        end = re.escape(separator) + r"\n"
        cell = rf'(?:"(?:[^"\n]|"")*"|[^ "{end}][^{end}]*)?'
        if not pc.match_substring_regex(text, rf"^{cell}(?:[{end}]{cell})*$").as_py():
            return None
    data, names = text.encode(), column_names(width)
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quotes and '"'),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:  # a ragged row
        return None
    if len(cells) != len(run):  # an empty line
        return None
    if not quotes and " " in text:
        return arrow_table(pc.ascii_ltrim(column, " ") for column in cells.columns)
    return cells


def _split(
    lines: list[str],
    name: str,
    separator: str,
    quotes: bool,
    strict: bool = True,
    more: Iterable[str] = (),
    first: int = 1,
) -> Generator[Row, None, int]:
    """Yield the rows that start in `lines` and may end in `more`. Return the next line's number."""
    reader = csv.reader(
        chain(lines, more),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = first
    try:
        while reader.line_num < len(lines):
            yield line, next(reader)
            line = first + reader.line_num
    except csv.Error as error:
        problem = (
            f"a cell is past the limit of {LONGEST_CELL:,} characters, or a quote is not closed"
            if "field limit" in str(error)
            else "a quote is not closed at the end of its cell"
        )
        raise InputError(
            f"{name}, line {line}: {problem}; --no-quotes reads quotes as ordinary characters"
        ) from None
    return line


def _refuse_swallowed_rows(parts: Iterator[Row | Grid], name: str) -> Iterator[Row | Grid]:
    """Stop where two stray quotes may have made one cell of the rows between them."""
    for part in parts:
        line, cells = part
        if not isinstance(part, Grid) and any("\n" in cell and "\t" in cell for cell in cells):
            raise InputError(
                f"{name}, line {line}: a quoted cell holds what look like further rows; "
                "pass --quotes if it is one cell, or --no-quotes if they are rows"
            )
        yield part
