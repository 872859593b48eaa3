"""`Reading`: what is remembered while one source of rows is read, and `Cells`: one column of it."""

import sys
import warnings
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from fastcls.data.lazy import lazy
from fastcls.data.messages import InputError, counted, listed, quoted
from fastcls.data.options import CellOptions
from fastcls.data.spelling import fold, tidy
from fastcls.data.table import Table
from fastcls.data.values import Factor, Values, text_of
from fastcls.ops.op import Array

# Among numbers or dates these are missing values. Among words they are words: NA is Namibia.
MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a", "nan", "nat", "null", "none", "missing"}
    | {"<na>", "\\n", "?", "-", "--", "."}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
NO_OPTIONS = CellOptions()
_EXAMPLES = 3
_FEW_ROWS = 20  # In a batch smaller than this, mostly unseen values may be chance.


class Missing:
    """The values that the user declared missing. A blank string always is."""

    def __init__(self, declared: tuple[str, ...]) -> None:
        self.declared = declared
        self._keys = frozenset(map(fold, declared))
        self._all_keys = self._keys | MISSING_WORDS | {""}

    def has(self, value: Any) -> bool:
        """Whether a plain value is missing in a column of any kind."""
        text = text_of(value)
        return not tidy(text) or (bool(self._keys) and fold(text) in self._keys)

    def has_or_means(self, value: Any) -> bool:
        """Whether a plain value is missing among numbers or dates."""
        return fold(text_of(value)) in self._all_keys


missing_values = lru_cache(64)(Missing)


class _Oddity:
    """The cells of one column that were not taken as they stood, for one reason."""

    def __init__(self, first: str, warn_above: float) -> None:
        self.first, self.warn_above = first, warn_above
        self.cells = 0
        self.examples: dict[Any, None] = {}


class Reading:
    """The state of reading one source of rows, which may come in blocks.

    Attributes:
        rows: How many have been read.
        settled: For each column of numbers or dates, the notation that earlier blocks were read in.
        proofs: For each such column, the notation that its values prove.
        doubts: Warnings for Python alone, of decisions that the commands show in their summary.
    """

    def __init__(self, options: CellOptions = NO_OPTIONS) -> None:
        self.options = options
        self.rows = 0
        self.settled: dict[Hashable, str] = {}
        self.proofs: dict[Hashable, str] = {}
        self.doubts: list[str] = []
        self._oddities: dict[tuple[Hashable, str], _Oddity] = {}

    def count(
        self, name: Hashable, what: str, cells: int, first: str, examples: list[Any], above: float
    ) -> None:
        """Record odd cells. They are worth a warning if they are `above` that share of the rows."""
        found = self._oddities.setdefault((name, what), _Oddity(first, above))
        found.cells += cells
        found.examples.update(dict.fromkeys(examples[: _EXAMPLES - len(found.examples)]))

    def notes(self) -> list[str]:
        """Say which values were not taken as they stood."""
        return [
            f"column {quoted(name)}: {counted(found.cells, 'cell')} {what}, the first "
            f"{'on' if found.first.startswith('line') else 'in'} {found.first}: "
            + listed(found.examples)
            for (name, what), found in self._oddities.items()
        ]

    def warn(self) -> None:
        """Give a `UserWarning` for each note that probably means a wrong result."""
        if not (self._oddities or self.doubts):
            return
        grave = [
            note
            for note, found in zip(self.notes(), self._oddities.values(), strict=True)
            if not found.warn_above
            or (self.rows >= _FEW_ROWS and found.cells > found.warn_above * self.rows)
        ]
        for text in (*self.doubts, *grave):
            warn_user(text)


def warn_user(text: str) -> None:
    """Give a `UserWarning` that points at the first frame outside the libraries."""
    level, frame = 2, sys._getframe(1)
    libraries = "fastcls", "sklearn", "joblib", "contextlib", "functools"
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in libraries:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, stacklevel=level)


class Cells:
    """One column of one block. A `marked` argument has a bool for each row."""

    def __init__(self, table: Table, name: Hashable, reading: Reading, missing: Missing) -> None:
        self.table, self.name, self.reading, self.missing = table, name, reading, missing

    @property
    def values(self) -> Values:
        return self.table.column(self.name)

    @property
    def factor(self) -> Factor:
        return self.table.factor(self.name)

    @lazy
    def sample(self) -> list[Any]:
        """The distinct values of a few rows."""
        return self.factor.sample()

    def first(self, marked: Array) -> Any:
        """Return the first marked value."""
        value = self.factor.at(int(marked.argmax()))
        is_whole = isinstance(value, float) and text_of(value).lstrip("-").isdecimal()
        return int(value) if is_whole else value

    def distinct(self, marked: Array) -> Factor:
        """Return the marked rows, with only their own distinct values."""
        return self.factor.take(np.flatnonzero(marked))

    def strays(self, unread: Array) -> Array:
        """Mark those of the `unread` rows that do not hold a missing value."""
        strays = unread.copy()
        if unread.any():
            own = self.distinct(unread)
            strays[unread] = ~np.array(list(map(self.missing.has_or_means, own.values)))[own.codes]
        return strays

    def error(self, marked: Array, problem: str) -> InputError:
        """Return an error about the first marked value."""
        place = self.table.place(int(marked.argmax()))
        value = quoted(self.first(marked))
        return InputError(f"{place}: {value} in column {quoted(self.name)} {problem}")

    def note(self, marked: Array, what: str, warn_above: float = 1) -> None:
        """Record the marked cells. Python warns if they are over a share `warn_above` of all."""
        if len(rows := np.flatnonzero(marked)):
            examples = list(dict.fromkeys(map(self.factor.at, rows[:20].tolist())))
            first = self.table.line(rows[0])
            self.reading.count(self.name, what, len(rows), first, examples, warn_above)
