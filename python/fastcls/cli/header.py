"""Opening a file as a table: which row is the header, and so which separator and sheet fit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product

from fastcls.cli.messages import InputError, counted, quoted
from fastcls.cli.options import FileOptions
from fastcls.cli.rows import Row, Source, usual_width
from fastcls.cli.sources import open_source
from fastcls.cli.spelling import Names, fold, nearest, tidy
from fastcls.cli.table import MOST_COLUMNS, Table


@contextmanager
def open_table(
    path: str,
    options: FileOptions,
    wanted: Sequence[str],
    layouts: Sequence[list[str]] = (),
    is_row: Callable[[list[str]], bool] = lambda cells: True,
) -> Iterator[Table]:
    """Open a file whose header is the first row that has all the `wanted` names.

    A file with no header takes the names of the layout that has as many columns as it has,
    split so that most of its first rows pass `is_row`.
    Without `layouts` the file is one to train on: it needs two columns, which are numbered from 1.
    """
    name = "standard input" if path == "-" else path
    keys = set(map(fold, wanted))
    narrowest = 1 if layouts else 2

    def rank_headers(head: list[Row]) -> tuple[float, ...]:
        found, (line, cells) = _best_header(head, keys, narrowest)
        width, share = usual_width(head)
        return (found, -line, len(cells)) if found else (0, share * (width > 1), width)

    def rank_widths(head: list[Row]) -> tuple[float, ...]:
        width, share = usual_width(head)
        fits = width in map(len, layouts) if layouts else width > 1
        passes = [is_row(cells) for _, cells in head if len(cells) == width]
        return fits and 2 * sum(passes) >= len(passes), share * (width > 1)

    headed = options.header is not False
    with open_source(path, name, options, rank_headers if headed else rank_widths) as source:
        if not usual_width(source.head)[0]:
            for _ in source.parts:  # a fault in the first row also leaves the head empty
                break
            raise InputError(f"{name} is empty")
        if not headed:
            yield Table(source, name, options, (0, []), _positional(name, source, layouts))
            return
        found, header = _best_header(source.head, keys, narrowest)
        if not found or (not layouts and _is_data(header, source.head, wanted[0])):
            raise _no_header(name, source.head, wanted)
        yield Table(source, name, options, header, list(map(tidy, header[1])))


def _best_header(head: list[Row], keys: set[str], narrowest: int) -> tuple[int, Row]:
    """Return the first row with the most of the wanted names, and how many it has."""
    best: tuple[int, Row] = 0, (0, [])
    width = usual_width(head)[0]
    for line, cells in sorted(head, key=lambda row: len(row[1]) < width):  # a short row is a title
        names = [fold(cell) for cell in cells[: MOST_COLUMNS + 1] if cell.strip()]
        found = len(keys.intersection(names)) if len(names) >= narrowest else 0
        if found > best[0] or len(cells) > MOST_COLUMNS:
            best = max(found, 1), (line, cells)
        if found == len(keys) or len(cells) > MOST_COLUMNS:
            break
    return best


def _is_data(header: Row, head: list[Row], target: str) -> bool:
    """Whether `target` is a class, given by mistake: it recurs, and a row above is as full."""
    line, names = header
    position = list(map(fold, names)).index(fold(target)) if len(names) <= MOST_COLUMNS else 0
    return any(at < line and _filled(cells) >= _filled(names) for at, cells in head) and any(
        cells != names and fold("".join(cells[position : position + 1])) == fold(target)
        for _, cells in head
    )


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _positional(name: str, source: Source, layouts: Sequence[list[str]]) -> list[str]:
    """Name the columns of a file with no header, which may all end in empty cells."""
    width = usual_width(source.head)[0]
    rows = [cells for _, cells in source.head if len(cells) == width or not source.separator]
    filled = max(number for cells in rows for number, cell in enumerate(cells, 1) if cell.strip())
    if not layouts:
        return [str(number) for number in range(1, filled + 1)]
    for size, layout in product((width, filled), layouts):
        if len(layout) == size:
            return layout
    widths = " or ".join(str(len(layout)) for layout in layouts)
    raise InputError(f"{name} has {counted(width, 'column')}; with no header it must have {widths}")


def _no_header(name: str, head: list[Row], wanted: Sequence[str]) -> InputError:
    width = usual_width(head)[0]
    rows = [list(map(tidy, cells)) for _, cells in head if len(cells) == width]
    names = max(rows, key=_filled)
    if width == 1 and fold(names[0]) == fold(wanted[0]):
        return InputError(f"{name} has only the column {quoted(names[0])}: nothing to learn from")
    try:
        Names(names, name).find(wanted[0])
    except InputError as error:
        if not nearest(wanted[0], names):
            return InputError(f"{error} (if that is data, pass --no-header)")
        return error
    return InputError(f"{name} has no header that names {quoted(wanted[0])} and another column")
