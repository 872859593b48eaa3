"""The one place that reads input: finds the header, checks each row, and hands out columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from fastcls.cli.messages import InputError, counted, note, quoted
from fastcls.cli.options import FileOptions
from fastcls.cli.sources import MOST_COLUMNS, Row, Source, open_source, usual_width
from fastcls.cli.spelling import Names, fold, nearest, tidy

# A block ends at whichever comes first. Each is large enough to hide the cost per block.
_BLOCK_ROWS, _BLOCK_CELLS, _BLOCK_CHARACTERS = 32_768, 1_000_000, 16_000_000
_MANY_VALUES = 1000  # in a block: merging the repeats between blocks then costs more than it saves

_TOTALS = {"total", "totals", "grand total", "sum"}


@dataclass
class Cells:
    """One column of text. A value is stored, and so interpreted, at most once for each block."""

    name: str
    values: Sequence[str]
    codes: NDArray[np.intp]  # for each row, its position in `values`
    lines: NDArray[np.int64]  # for each row, its line in the file

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How many rows have each value."""
        return np.bincount(self.codes, minlength=len(self.values))

    def first(self, among: NDArray[np.bool_]) -> tuple[str, int]:
        """Return the first of the marked values to occur, and its line."""
        row = among[self.codes].argmax()
        return self.values[self.codes[row]], int(self.lines[row])

    def select(self, rows: NDArray[np.bool_]) -> "Cells":
        """Return the marked rows, without the values that only the others had."""
        if rows.all():
            return self
        codes, used = pd.factorize(self.codes[rows])
        return Cells(self.name, _packed([self.values[at] for at in used]), codes, self.lines[rows])


class Table:
    """A file that is open for one pass over its rows. `open_table` makes it."""

    def __init__(
        self, source: Source, name: str, options: FileOptions, header: Row, names: list[str]
    ) -> None:
        if len(names) > MOST_COLUMNS:
            raise InputError(f"{name} has {len(names):,} columns; the limit is {MOST_COLUMNS:,}")
        self.name, self.options, self.separator = name, options, source.separator
        self.names, self.columns = names, Names(names, name)
        self.totals_line: int | None = None  # set when the last row looks like a row of totals
        self.header_line, self._header = header
        self._source = source

    def unnamed(self) -> list[int]:
        """Return the positions of the columns that have values near the top, but no name."""
        rows = [cells for line, cells in self._source.head if line > self.header_line]
        return [
            position
            for position, name in enumerate(self.names)
            if not name and any("".join(cells[position : position + 1]).strip() for cells in rows)
        ]

    def blocks(self, positions: Sequence[int], outputs: int = 0) -> Iterator[list[Cells]]:
        """Yield the columns at `positions`, a block of rows at a time.

        Blocks leave room for `outputs` more cells in each row.
        """
        width = len(self.names)
        most = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // (width + outputs)))
        rows = self._rows()
        while True:
            lines: list[int] = []
            cells: list[str] = []
            characters = 0
            for line, row, size in rows:
                lines.append(line)
                cells += row
                characters += size
                if len(lines) == most or characters > _BLOCK_CHARACTERS:
                    break
            if not lines:
                return
            grid = np.fromiter(cells, object, len(cells)).reshape(-1, width)
            numbers = np.array(lines)
            columns = [pd.factorize(grid[:, position]) for position in positions]
            yield [
                Cells(self.names[position], values.tolist(), codes, numbers)
                for position, (codes, values) in zip(positions, columns, strict=True)
            ]

    def read(self, positions: Sequence[int]) -> list[Cells]:
        """Return the whole of the columns at `positions`."""
        blocks = [
            [replace(cells, values=_packed(cells.values)) for cells in block]
            for block in self.blocks(positions)
        ]
        if not blocks:
            raise InputError(f"{self.name} has no rows below its header")
        lines = np.concatenate([block[0].lines for block in blocks])
        return [_joined([block.pop(0) for block in blocks], lines) for _ in positions]

    def _rows(self) -> Iterator[tuple[int, list[str], int]]:
        """Yield each filled row's line, its cells (one for each name) and their total length."""
        header_line, header = self.header_line, self._header
        width, delimited = len(self.names), self.separator is not None
        # Rows may differ from the header by empty cells at the end, but only if all rows do:
        # otherwise a comma too many could shift the cells of a row whose last one is empty.
        named = max(position for position, name in enumerate(self.names) if name) + 1
        expected = None
        ragged: list[int] = []
        last: Row = (0, [])
        for line, row in dropwhile(lambda row: row[0] <= header_line, self._source.rows):
            text = "".join(row)
            if not text or text.isspace():
                continue
            if expected is None and len(row) >= named and not "".join(row[width:]).strip():
                expected = len(row)
            if delimited and (len(row) != expected or (expected > width and row[-1].strip())):
                if not self.options.skip_ragged:
                    raise InputError(
                        f"{self.name}, line {line} has {counted(len(row), 'cell')} where "
                        f"{width if expected in (None, len(row)) else expected} are expected; "
                        "correct it, or leave such rows out with --skip-ragged"
                    )
                ragged.append(line)
                continue
            if width > 1 and row == header:
                note(f"line {line} repeats the header, and is left out")
                continue
            if len(row) != width:
                row = row[:width] + [""] * (width - len(row))
            last = line, row
            yield line, row, len(text)
        if ragged:
            note(f"left out {counted(len(ragged), 'ragged row')}, the first on line {ragged[0]}")
        filled = [cell for cell in last[1] if cell.strip()]
        if len(filled) > 1 and fold(filled[0]).rstrip(":") in _TOTALS:
            words = any(character.isalpha() for character in "".join(filled[1:]))
            self.totals_line = None if words else last[0]


def _packed(values: Any) -> Any:
    """Return strings in an array of NumPy's own, in a third of the memory."""
    return np.asarray(values, StringDType())


def _joined(parts: list[Cells], lines: NDArray[np.int64]) -> Cells:
    starts = np.cumsum([0] + [len(part.values) for part in parts[:-1]])
    codes = np.concatenate([start + part.codes for start, part in zip(starts, parts, strict=True)])
    values: Any = np.concatenate([part.values for part in parts])
    if len(values) < _MANY_VALUES * len(parts):
        merged, distinct = pd.factorize(values.astype(object))
        values, codes = _packed(distinct), merged[codes]
    return Cells(parts[0].name, values, codes, lines)


@contextmanager
def open_table(
    path: str, options: FileOptions, wanted: Sequence[str], layouts: Sequence[list[str]] = ()
) -> Iterator[Table]:
    """Open a file whose header is the first row that has all the `wanted` names.

    A file with no header takes the names of the layout that has as many columns as it has.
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
        return fits, share * (width > 1)

    headed = options.header is not False
    with open_source(path, name, options, rank_headers if headed else rank_widths) as source:
        if not usual_width(source.head)[0]:
            for _ in source.rows:  # a fault in the first row also leaves the head empty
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
