"""The rows of a file, one at a time or many together, before anything is known of their meaning."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

HEAD_ROWS = 100  # the header is looked for among these
# Each column costs up to 0.1 ms for each part of a file. Parts of so many rows keep the time of a
# wide table in proportion to its size.
LEAST_ROWS = 1024
TEXT = pa.large_string()

Strings: TypeAlias = Any  # an Arrow array of TEXT, without nulls
Row = tuple[int, list[str]]  # the line on which it starts, and its cells
Rank = Callable[[list[Row]], tuple[float, ...]]  # how well the first rows fit what is expected


class Grid(NamedTuple):
    """Rows of one length and of a line each, whose cells need never become Python's strings."""

    line: int  # of the first
    cells: Any  # an Arrow table of TEXT

    def rows(self) -> Iterator[Row]:
        columns = [column.to_pylist() for column in self.cells.columns]
        return enumerate(map(list, zip(*columns, strict=True)), self.line)


@dataclass
class Source:
    """A file's rows. `separator` is None for the formats that store cells and their types."""

    head: list[Row]
    parts: Iterator[Row | Grid]  # all of the rows, the head included
    separator: str | None = None


def arrow_table(columns: Iterable[Strings]) -> Any:
    """Return columns as a table that can be joined to any other of its width."""
    columns = list(columns)
    return pa.table(columns, column_names(len(columns)))


def column_names(width: int) -> list[str]:
    return list(map(str, range(width)))


def joined(strings: Strings) -> str:
    """Return the strings as lines, so that one search covers them all."""
    whole = pa.LargeListArray.from_arrays([0, len(strings)], strings)
    return pc.binary_join(whole, pa.scalar("\n", TEXT))[0].as_py()


def matching(strings: Strings, pattern: str) -> NDArray[np.bool_]:
    """Mark the strings in which `pattern`, in the syntax of RE2, is found."""
    return pc.match_substring_regex(strings, pattern).to_numpy(zero_copy_only=False)


def usual_width(head: list[Row]) -> tuple[int, float]:
    """Return the commonest number of cells in the filled rows, and the share that have it."""
    widths = Counter(len(cells) for _, cells in head if "".join(cells).strip())
    if not widths:
        return 0, 0.0
    [(width, count)] = widths.most_common(1)
    return width, count / widths.total()
