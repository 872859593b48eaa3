"""An open file: checks each row below the header, and hands out columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastcls.cli.cells import Cells
from fastcls.cli.messages import InputError, counted, note
from fastcls.cli.options import FileOptions
from fastcls.cli.rows import LEAST_ROWS, TEXT, Grid, Row, Source, arrow_table
from fastcls.cli.spelling import Names, fold

MOST_COLUMNS = 50_000

# A block ends at whichever comes first. Each is large enough to hide the cost per block.
_BLOCK_ROWS, _BLOCK_CELLS, _BLOCK_BYTES = 65_536, 1_000_000, 16_000_000
_CELL_BYTES = 16  # of a number and its offset
_TOTALS = {"total", "totals", "grand total", "sum"}

_Piece = tuple[NDArray[np.int64], Any]  # the lines of some rows, and an Arrow table of their cells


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
        self._expected: int | None = None  # the number of cells in a row, as the first one has it
        self._ragged: list[int] = []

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

        A block is short enough for `outputs` cells of output from each row.
        """
        most = max(LEAST_ROWS, _BLOCK_CELLS // len(positions))
        most = max(1, min(most, _BLOCK_ROWS, _BLOCK_CELLS // max(1, outputs)))
        largest = max(_BLOCK_BYTES, LEAST_ROWS * len(positions) * _CELL_BYTES)
        waiting: list[_Piece] = []
        rows = size = 0
        for lines, cells in self._pieces(positions):
            size += cells.get_total_buffer_size()
            while rows + len(lines) >= most:
                room, rows = most - rows, 0
                yield self._columns(positions, [*waiting, (lines[:room], cells[:room])])
                waiting, size, lines, cells = [], 0, lines[room:], cells[room:]
            waiting.append((lines, cells))
            if (rows := rows + len(lines)) and size > largest:
                yield self._columns(positions, waiting)
                waiting, rows, size = [], 0, 0
        if rows:
            yield self._columns(positions, waiting)

    def read(self, positions: Sequence[int]) -> list[Cells]:
        """Return the whole of the columns at `positions`."""
        if not (pieces := list(self._pieces(positions))):
            raise InputError(f"{self.name} has no rows below its header")
        return self._columns(positions, pieces)

    def _columns(self, positions: Sequence[int], pieces: list[_Piece]) -> list[Cells]:
        lines = np.concatenate([own for own, _ in pieces])
        columns = pa.concat_tables([cells for _, cells in pieces]).columns
        return [Cells.of(self.names[at], columns.pop(0), lines) for at in positions]

    def _pieces(self, positions: Sequence[int]) -> Iterator[_Piece]:
        """Yield the filled rows, and then say which were left out."""
        last = None
        for last in self._whole_pieces():
            yield last[0], last[1].select(positions)
        if ragged := self._ragged:
            note(f"left out {counted(len(ragged), 'ragged row')}, the first on line {ragged[0]}")
        if last and _is_totals([column[-1].as_py() for column in last[1].columns]):
            self.totals_line = int(last[0][-1])

    def _whole_pieces(self) -> Iterator[_Piece]:
        lines: list[int] = []
        cells: list[str] = []
        size = 0

        def gathered() -> _Piece:
            width = len(self.names)
            piece = (
                np.array(lines),
                arrow_table(pa.array(cells[i::width], TEXT) for i in range(width)),
            )
            del lines[:], cells[:]
            return piece

        for part in self._source.parts:
            if isinstance(part, Grid) and self._is_regular(part):
                if lines:
                    yield gathered()
                yield np.arange(len(part.cells)) + part.line, part.cells
                continue
            for line, row in part.rows() if isinstance(part, Grid) else [part]:
                text = "".join(row)
                if line > self.header_line and text.strip() and self._is_data(line, row):
                    lines.append(line)
                    cells += row[: len(self.names)] + [""] * (len(self.names) - len(row))
                    if (size := size + len(text)) > _BLOCK_BYTES or len(cells) >= _BLOCK_CELLS:
                        size = 0
                        yield gathered()
        if lines:
            yield gathered()

    def _is_regular(self, grid: Grid) -> bool:
        """Whether all rows are certainly data, with a cell for each name."""
        width = len(self.names)
        expected = width if self.separator is None else self._expected
        if not (grid.line > self.header_line and grid.cells.num_columns == expected == width):
            return False
        suspects = np.ones(len(grid.cells), bool)  # of being empty, or the header again
        for position, name in enumerate(self._header or [""] * width):
            values = pc.utf8_trim_whitespace(grid.cells.column(position))
            suspects &= pc.is_in(values, pa.array(["", name.strip()], TEXT)).to_numpy()
            if not suspects.any():
                return True
        return False

    def _is_data(self, line: int, row: list[str]) -> bool:
        """Whether a filled row is neither ragged nor the header again."""
        width, expected = len(self.names), self._expected
        # Rows may differ from the header by empty cells at the end, but only if all rows do:
        # otherwise a comma too many could shift the cells of a row whose last one is empty.
        if expected is None and not (any(self.names[len(row) :]) or "".join(row[width:]).strip()):
            expected = self._expected = len(row)
        if self.separator and (len(row) != expected or (expected > width and row[-1].strip())):
            if not self.options.skip_ragged:
                raise InputError(
                    f"{self.name}, line {line} has {counted(len(row), 'cell')} where "
                    f"{width if expected in (None, len(row)) else expected} are expected; "
                    "correct it, or leave such rows out with --skip-ragged"
                )
            self._ragged.append(line)
            return False
        if width > 1 and row == self._header:
            note(f"line {line} repeats the header, and is left out")
            return False
        return True


def _is_totals(row: list[str]) -> bool:
    first, *rest = [cell for cell in row if cell.strip()] or [""]
    numbers = rest and not any(map(str.isalpha, "".join(rest)))
    return bool(numbers) and fold(first).rstrip(":") in _TOTALS
