"""Choosing the separator and the quotes of delimited text, from its first rows."""

import re

from fastcls.io.header import HEAD_ROWS, Row, is_blank, rank, usual_width
from fastcls.io.quoting import Dialect, cut_rows
from fastcls.io.table_file import Request

NO_SEPARATOR = "\x1f"  # for a file of one column: a character that no text has

# In order of preference: 1,5;2,5 splits evenly at either mark, and only one is its separator.
_SEPARATORS = "\t;,|"
_MOSTLY = 0.8  # the share of rows that must agree, where the others may be titles


def choose_dialect(start: bytes, request: Request) -> tuple[Dialect, list[Row]]:
    """Return the dialect in which the first lines fit the request best, and their rows in it."""
    marks = [mark for mark in _SEPARATORS if mark.encode() in start] + [NO_SEPARATOR]
    choices = [_with_quotes(start, mark, request) for mark in marks]
    if spaced := _spaced(start, choices, request):
        choices.insert(0 if _is_aligned(start) else len(choices), spaced)
    return max(choices, key=lambda c: (*rank(c[1], request), c[0].separator == NO_SEPARATOR))


def _first_rows(start: bytes, dialect: Dialect) -> list[Row]:
    """Return the rows of the first lines. A fault in their quotes is reported later, if at all."""
    cut = cut_rows(start, dialect)
    if cut.rest:
        cut = cut_rows(start + f"{dialect.quote}\n".encode(), dialect)
    return cut.rows.between(0, min(HEAD_ROWS, len(cut.rows))).listed()


def _with_quotes(start: bytes, separator: str, request: Request) -> tuple[Dialect, list[Row]]:
    """Choose between double quotes, single quotes and none, for one separator."""
    quotes = request.options.quotes
    dialect = Dialect(separator, "" if quotes is False else '"')
    head = _first_rows(start, dialect)
    if quotes is False:
        return dialect, head
    if _count_quoted(start, single := Dialect(separator, "'")) > _count_quoted(start, dialect):
        # A few texts may happen to be in single quotes. It takes better evidence than that.
        other = _first_rows(start, single)
        is_usual = _count_quoted(start, single) >= _MOSTLY * len(other)
        names_quoted = _count_quoted(start[: start.find(b"\n") + 1], single) > 1
        if _is_sound(start, single) and (
            is_usual or names_quoted or usual_width(other)[1] > usual_width(head)[1]
        ):
            return single, other
    if separator == "\t" and quotes is None and not _is_sound(start, dialect):
        # Tab-separated texts are often written with no quoting. A cell such as "No" he said
        # is impossible with it, and so proves that.
        other = _first_rows(start, bare := Dialect(separator, ""))
        if usual_width(other)[1] == 1:
            return bare, other
    return dialect, head


def _count_quoted(start: bytes, dialect: Dialect) -> int:
    """Estimate how many cells start with the dialect's quote."""
    quote, edges = dialect.quote, ("\n", dialect.separator, f"{dialect.separator} ")
    if quote.encode() not in start:
        return 0
    return sum((b"\n" + start).count(f"{edge}{quote}".encode()) for edge in edges)


def _is_sound(start: bytes, dialect: Dialect) -> bool:
    """Whether every quote that opens a cell closes at its end."""
    cut = cut_rows(start, dialect)
    return not cut.rest and cut.stray_line is None


def _is_aligned(start: bytes) -> bool:
    """Whether most lines have a wider gap than that between two words."""
    lines = start.splitlines()
    return sum(b"  " in line.strip() for line in lines) >= _MOSTLY * len(lines)


def _spaced(
    start: bytes, others: list[tuple[Dialect, list[Row]]], request: Request
) -> tuple[Dialect, list[Row]] | None:
    """Return the reading with spaces between columns, unless they are only between words."""
    has_header = bool(request.wanted) and request.options.header is not False
    first_line = start.partition(b"\n")[0].decode()
    for dialect, head in others:
        if has_header and dialect.separator not in first_line and not rank(head, request)[0]:
            continue  # No header has this mark, so it may occur only inside quoted cells.
        width, share = usual_width(head)
        # Aligned columns may have a tab among their spaces, or a comma in each of their numbers.
        excused = dialect.separator == "\t" or (
            dialect.separator == "," and not re.search(rb"(?<!\d),|,(?!\d)", start)
        )
        if width > 1 and share >= _MOSTLY and not (excused and _is_aligned(start)):
            return None
    if b" " not in start:
        return None
    dialect, head = _with_quotes(start, " ", request)
    width = usual_width(head)[0]
    widths = [len(cells) for _, cells in head if not is_blank(cells)]
    # Rows of a table have one width once the titles are past. Sentences vary in their words.
    body = widths[widths.index(width) :] if widths else []
    is_even = body.count(width) >= _MOSTLY * len(body) and 2 * len(body) >= len(widths)
    return (dialect, head) if width > 1 and is_even else None
