"""Which of the first rows of delimited text or of a sheet is the header, and how well it fits."""

from collections import Counter
from itertools import product
from typing import NamedTuple, TypeAlias

from fastcls.data.messages import InputError, counted, option, quoted
from fastcls.data.spelling import Names, fold, nearest, tidy
from fastcls.io.table_file import MOST_COLUMNS, Request

HEAD_ROWS = 100  # the header is looked for among these

Row: TypeAlias = tuple[int, list[str]]  # the line on which it starts, and its cells


class Header(NamedTuple):
    """A file's header. Where there is none, `line` is 0 and `cells` is empty."""

    line: int
    cells: list[str]
    names: list[str]


def filled(cells: list[str]) -> int:
    """Count the cells that hold more than spaces."""
    return sum(map(bool, map(str.strip, cells)))


def is_blank(cells: list[str]) -> bool:
    """Whether no cell holds more than spaces."""
    return not any(map(str.strip, cells))


def usual_width(head: list[Row]) -> tuple[int, float]:
    """Return the commonest number of cells in the filled rows, and the share that have it."""
    widths = Counter(len(cells) for _, cells in head if not is_blank(cells))
    if not widths:
        return 0, 0.0
    [(width, count)] = widths.most_common(1)
    return width, count / widths.total()


def rank(head: list[Row], request: Request) -> tuple[float, ...]:
    """Say how well these first rows fit the request, to choose a separator or a sheet.

    Greater is better, and the first number is 0 if they do not fit at all.
    """
    width, share = usual_width(head)
    if request.options.header is False:
        fits = width > 1 if request.training else width in map(len, request.layouts)
        passes = [request.is_row(cells) for _, cells in head if len(cells) == width]
        return fits and 2 * sum(passes) >= len(passes), share * (width > 1)
    found, (line, cells) = _best_header(head, request)
    if found and request.wanted:
        return found, -line, len(cells)
    return found, share * (width > 1), width


def find_header(head: list[Row], request: Request) -> Header:
    """Return the first row that has the most of the wanted names, or else names by position."""
    if not usual_width(head)[0]:
        raise InputError(f"{request.name} is empty")
    if request.options.header is False:
        return Header(0, [], _positional(head, request))
    found, (line, cells) = _best_header(head, request)
    request.check_width(len(cells))
    if not found or (request.training and _is_data((line, cells), head, request)):
        raise _no_header(head, request)
    return Header(line, cells, cells)


def unnamed(names: list[str], head: list[Row], header_line: int) -> list[int]:
    """Return the positions of the columns that have values near the top, but no name."""
    rows = [cells for line, cells in head if line > header_line]
    return [
        position
        for position, name in enumerate(names)
        if not name and any(filled(cells[position : position + 1]) for cells in rows)
    ]


def _best_header(head: list[Row], request: Request) -> tuple[int, Row]:
    """Return how many of the wanted names the best row has, and that row.

    If no name is wanted, the best is the first that fills most of the table's width.
    """
    keys, width = set(map(fold, request.wanted)), usual_width(head)[0]
    narrowest = 2 if request.training else 1
    best: tuple[int, Row] = 0, (0, [])
    # A row that fills few cells is probably a title, so those come last.
    for line, cells in sorted(head, key=lambda row: _is_title(row[1], width)):
        if len(cells) > MOST_COLUMNS:
            return 1, (line, cells)
        names = [cell for cell in cells if cell.strip()]
        if len(names) < narrowest:
            continue
        found = len(keys.intersection(map(fold, names))) if keys else int(2 * len(names) > width)
        if found > best[0]:
            best = found, (line, cells)
        if found == max(1, len(keys)):
            break
    return best


def _is_title(cells: list[str], width: int) -> bool:
    """Whether a row is short or has one value. R's header is short too, but only by one cell."""
    return len(cells) < width - (width > 3) or (width > 2 and cells.count("") == len(cells) - 1)


def _is_data(header: Row, head: list[Row], request: Request) -> bool:
    """Whether a class was given as the target by mistake: it recurs, and a row above is as full."""
    line, names = header
    if not request.wanted or not any(a < line and filled(c) >= filled(names) for a, c in head):
        return False
    keys = set(map(fold, request.wanted))
    position = next(at for at, name in enumerate(names) if fold(name) in keys)
    return any(
        cells != names and fold("".join(cells[position : position + 1])) == fold(names[position])
        for _, cells in head
    )


def _positional(head: list[Row], request: Request) -> list[str]:
    """Name the columns of a file with no header, whose rows may all end in empty cells."""
    width = usual_width(head)[0]
    request.check_width(width)
    rows = [cells for _, cells in head if len(cells) == width]
    used = next(size for size in range(width, 0, -1) if any(c[size - 1].strip() for c in rows))
    if request.training:
        return [str(number) for number in range(1, used + 1)]
    for size, layout in product((width, used), request.layouts):
        if len(layout) == size:
            return layout
    widths = " or ".join(str(len(layout)) for layout in request.layouts)
    raise InputError(
        f"{request.name} has {counted(width, 'column')}; with no header it must have {widths}"
    )


def _no_header(head: list[Row], request: Request) -> InputError:
    width, name = usual_width(head)[0], request.name
    names = list(map(tidy, max((cells for _, cells in head if len(cells) == width), key=filled)))
    wanted = request.wanted[0] if request.wanted else max(names, key=len)
    if filled(names) == 1 and fold(wanted) in map(fold, names):
        return InputError(f"{name} has only the column {quoted(wanted)}: nothing to learn from")
    try:
        Names(names, name).find(wanted)
    except InputError as error:
        if nearest(wanted, names):
            return error
        return InputError(f"{error} (if that is data, pass {option('no_header')})")
    return InputError(f"{name} has no header that names {quoted(wanted)} and another column")
