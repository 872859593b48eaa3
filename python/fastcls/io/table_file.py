"""An open file of any format: its names, and its columns, whole or a block at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcls.data.adapters.arrow_arrays import Arrow, Integers, arrow_integers, as_numpy, bounds_of
from fastcls.data.messages import InputError, counted, listed, option
from fastcls.data.spelling import Names, tidy
from fastcls.data.table import Origin, SparseColumn, Table
from fastcls.io.options import FileOptions, Format
from fastcls.ops.sparse import SparseRows

MOST_COLUMNS = 50_000
# Some formats need not store an empty cell, so a small file can describe a vast table.
MOST_EMPTY_CELLS = 100_000_000
# Each column costs up to 0.1 ms for each piece of a file. Pieces of so many rows keep the time of
# a wide table in proportion to its size.
LEAST_ROWS = 1024
BLOCK_ROWS, BLOCK_CELLS = 65_536, 1_000_000
_ROWS_PER_COLUMN = 16  # Each column of each block costs time, so a wide table's pieces are joined.


class Request(NamedTuple):
    """What the caller of `open_file` expects of a file."""

    name: str  # of the file, for messages
    options: FileOptions
    wanted: Sequence[str]
    layouts: Sequence[list[str]]
    is_row: Callable[[list[str]], bool]

    @property
    def training(self) -> bool:
        """Whether the file is one to train on, which will be read whole."""
        return not self.layouts

    def label_and_input(self, default: str) -> list[str]:
        """Name the two columns of a format that has no names: as a model of one column has them."""
        targets = set(self.layouts[0]).difference(self.layouts[-1]) if self.layouts else set()
        inputs = [name for name in self.wanted if name not in targets]
        if self.training or len(inputs) != 1 or len(targets) > 1 or inputs == ["label"]:
            return ["label", default]
        return [*(targets or ["label"]), *inputs]

    def error(self, line: int, problem: str) -> InputError:
        """Return the error for a fault on one line."""
        return InputError(f"{self.name}, line {line}: {problem}")

    def check_ragged(self, line: int, cells: int, expected: int) -> None:
        """Refuse a row with too few or too many cells, unless such rows are to be left out."""
        if not self.options.skip_ragged:
            raise InputError(
                f"{self.name}, line {line} has {counted(cells, 'cell')} where {expected} are "
                f"expected; correct it, or leave such rows out with {option('skip_ragged')}"
            )

    def check_width(self, columns: int) -> None:
        """Refuse a table that has too many columns."""
        if columns > MOST_COLUMNS:
            raise InputError(f"{self.name} has {columns:,} columns; the limit is {MOST_COLUMNS:,}")

    def check_empty_cells(self, count: int) -> None:
        """Refuse to fill the memory with cells that the file leaves out."""
        if count > MOST_EMPTY_CELLS:
            raise InputError(
                f"{self.name} leaves out over {MOST_EMPTY_CELLS:,} of its table's cells, which is "
                "the limit; a table so sparse can be read as a libsvm file"
            )


class LeftOut:
    """A count of the rows that were left out for one reason, and the line of the first."""

    def __init__(self, noun: str) -> None:
        self._noun, self._count, self._first = noun, 0, 0

    def add(self, lines: Sequence[int] | Integers) -> None:
        if len(lines):
            self._first = min(self._first or int(lines[0]), int(lines[0]))
            self._count += len(lines)

    def notes(self) -> list[str]:
        text = f"left out {counted(self._count, self._noun)}, the first on line {self._first}"
        return [text] if self._count else []


class Piece(NamedTuple):
    """Some rows: the line on which each starts, and the columns that were asked for.

    A column is an Arrow array, a NumPy array, a list of Python's values or `SparseRows`.
    """

    lines: Integers
    columns: list[Any]


class TableFile(ABC):
    """A file that is open for one pass over its rows. `open_file` makes it."""

    format: ClassVar[Format]
    separator: str | None = None  # None for the formats that store cells apart
    header_line = 0
    target: str | None = None  # the column that the format itself marks as the label
    first_index: int | None = None  # whether libsvm's indices count from 0 or from 1
    totals_line: int | None = None  # set once the last row has been read, if it is one of totals

    def __init__(self, request: Request, names: Sequence[str]) -> None:
        request.check_width(len(names))
        self.request, self.name = request, request.name
        self.notes: list[str] = []  # what was left out or assumed, complete after the last row
        self.renamed: dict[str, str] = {}  # from the new name of a repeated column to its own
        self.names = self._distinct(list(map(tidy, names)))
        self.columns = Names(self.names, self.name)

    @abstractmethod
    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        """Yield all rows of the columns at `positions`, in pieces of the format's choosing."""

    def unnamed(self) -> list[int]:
        """Return the positions of the columns that have values but no name."""
        return [position for position, name in enumerate(self.names) if not name]

    def read(self, positions: Sequence[int]) -> Table:
        """Return the whole of the columns at `positions`. One given twice is read once."""
        positions = list(dict.fromkeys(positions))
        if not (pieces := [piece for piece in self.pieces(positions) if len(piece.lines)]):
            below = " below its header" if self.header_line else ""
            raise InputError(f"{self.name} has no rows{below}")
        return self._table(positions, *_as_one(pieces))

    def blocks(self, positions: Sequence[int], outputs: int = 0) -> Iterator[Table]:
        """Yield the columns at `positions`, a block of rows at a time.

        A block is short enough for `outputs` cells of output from each row.
        """
        positions = list(dict.fromkeys(positions))
        # A block has only the wanted columns, so it can afford twice the cells of a parsed piece.
        rows = rows_for(len(positions), 2 * BLOCK_CELLS)
        most = min(rows, max(1, BLOCK_CELLS // max(1, outputs)))
        least = min(most, _ROWS_PER_COLUMN * len(positions))
        for lines, columns in _gathered(self.pieces(positions), least):
            for start in range(0, len(lines), most):
                own = slice(start, start + most)
                yield self._table(positions, lines[own], [column[own] for column in columns])

    def _table(self, positions: Sequence[int], lines: Integers, columns: list[Any]) -> Table:
        names = [self.names[position] for position in positions]
        for at, column in enumerate(columns):
            if isinstance(column, SparseRows):
                columns[at] = SparseColumn(column, None)
            elif names[at] == self.target and self.format in (Format.FASTTEXT, Format.LIBSVM):
                columns[at] = _unlisted(column)
        return Table.of_columns(names, columns, Origin(self.name, lines, self.separator))

    def _distinct(self, names: list[str]) -> list[str]:
        """Rename the second column `x` to `x.1`, and so on, as pandas does."""
        taken, repeats, renamed = set(names), Counter[str](), self.renamed
        for position, name in enumerate(names):
            if name and repeats[name]:
                while names[position] in taken:
                    names[position] = f"{name}.{repeats[name]}"
                    repeats[name] += 1
                taken.add(names[position])
                renamed[names[position]] = name
            else:
                repeats[name] = 1
        if renamed:
            self.notes.append(
                f"renamed {counted(len(renamed), 'repeated column')}: {listed(renamed)}"
            )
        return names


def rows_for(columns: int, cells: int = BLOCK_CELLS) -> int:
    """Return how many rows of so many columns make a block."""
    return min(BLOCK_ROWS, max(LEAST_ROWS, cells // max(1, columns)))


def _gathered(pieces: Iterator[Piece], rows: int) -> Iterator[Piece]:
    """Join consecutive pieces for as long as one more of that size would fit in so many rows."""
    waiting, count = list[Piece](), 0
    for piece in pieces:
        if len(piece.lines):
            waiting.append(piece)
            if (count := count + len(piece.lines)) + len(piece.lines) > rows:
                yield _as_one(waiting)
                waiting, count = [], 0
    if waiting:
        yield _as_one(waiting)


def _as_one(pieces: Sequence[Piece]) -> Piece:
    columns = zip(*(piece.columns for piece in pieces), strict=True)
    return Piece(np.concatenate([piece.lines for piece in pieces]), list(map(_joined, columns)))


def _joined(parts: Sequence[Any]) -> Any:
    """Return one column from its consecutive parts."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, list):
        return list(chain.from_iterable(parts))
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, SparseRows):
        offsets = bounds_of([len(part.ids) for part in parts])
        return SparseRows(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.spans + at for part, at in zip(parts, offsets, strict=False)]),
        )
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, first.type)


def _unlisted(labels: Arrow) -> Arrow:
    """Return lists of labels as one label a row, or null, unless some row has several."""
    counts = as_numpy(pc.list_value_length(labels))
    if counts.max() > 1:
        return labels
    return pc.list_flatten(labels).take(arrow_integers(counts.cumsum() - 1, counts > 0))


def names_by_position(names: list[str], request: Request) -> list[str]:
    """Return a format's own names, unless the option no header asks for columns by position."""
    if request.options.header is not False:
        return names
    if request.training:
        return [str(number) for number in range(1, len(names) + 1)]
    fitting = (layout for layout in request.layouts if len(layout) == len(names))
    return names if set(names) in map(set, request.layouts) else next(fitting, names)
