"""One column of a file, as text."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastcls.cli.rows import Strings


@dataclass
class Cells:
    """Each distinct value is stored, and so interpreted, once."""

    name: str
    strings: Strings
    codes: NDArray[np.integer]  # for each row, its position in `strings`
    lines: NDArray[np.int64]  # for each row, its line in the file

    @classmethod
    def of(cls, name: str, column: Strings, lines: NDArray[np.int64]) -> "Cells":
        """Find the distinct values of a column, which may be in chunks."""
        encoded = column.dictionary_encode().combine_chunks()
        return cls(name, encoded.dictionary, encoded.indices.to_numpy(), lines)

    @cached_property
    def values(self) -> list[str]:
        """The `strings` in Python, which a column of plain numbers never needs."""
        return self.strings.to_pylist()

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How many rows have each value."""
        return np.bincount(self.codes, minlength=len(self.strings))

    def marked(self, among: NDArray[np.bool_], most: int | None = None) -> list[str]:
        """Return the marked values, or the first few of them."""
        return self.strings.take(np.flatnonzero(among)[:most]).to_pylist()

    def at(self, row: int) -> str:
        return self.strings[self.codes[row]].as_py()

    def first(self, among: NDArray[np.bool_]) -> tuple[str, int]:
        """Return the first of the marked values to occur, and its line."""
        row = int(among[self.codes].argmax())
        return self.at(row), int(self.lines[row])

    def select(self, rows: NDArray[np.bool_]) -> "Cells":
        """Return the marked rows, without the values that only the others had."""
        if rows.all():
            return self
        codes, used = pd.factorize(self.codes[rows])
        return Cells(self.name, self.strings.take(used), codes, self.lines[rows])
