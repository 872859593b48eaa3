"""The levels of a categorical or ordinal column, and finding a value among them."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from fastcls.data.column import Column
from fastcls.data.lazy import lazy
from fastcls.data.messages import listed
from fastcls.data.numbers import SECONDS, TRUTHS, is_padded, parse_number
from fastcls.data.reading import MISSING_WORDS, Cells, Missing
from fastcls.data.spelling import exact, fold
from fastcls.data.values import text_of
from fastcls.ops.op import Array

MISSING, UNSEEN, _AMBIGUOUS = -1, -2, -3
_NUMBER = r"[-+]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][-+]?\d{1,3})?"


class Levels:
    """Finds a value's position among a column's levels, whatever its spelling and its type.

    `key` gives what all spellings of a level share. With None, each spelling is its own level.
    """

    def __init__(self, column: Column, key: Callable[[str], str] | None) -> None:
        self._levels, self._key = column.levels, key
        self.exactly = {level: place for place, level in enumerate(column.levels)}
        self.missing = self.exactly.get(column.missing_level, MISSING)

    @lazy
    def _by_key(self) -> dict[str, int]:
        texts = {text_of(level): at for level, at in self.exactly.items() if level is not None}
        if self._key is None:  # Format 1 has the level b"y" as the string "b'y'".
            return {re.sub(r"^b'(.*)'$", r"\1", text): at for text, at in texts.items()} | texts
        return {self._key(text): place for text, place in texts.items()}

    @lazy
    def _by_meaning(self) -> dict[Hashable, int]:
        places: dict[Hashable, int] = {}
        for level, place in self.exactly.items():
            if (meaning := _meaning(text_of(level))) is not None:
                places[meaning] = _AMBIGUOUS if meaning in places else place
        return places

    @lazy
    def _typed(self) -> bool:
        return not any(isinstance(level, str) for level in self._levels)

    def place(self, value: Any, missing: Missing) -> int:
        """Return the position of a plain value, `MISSING` if it is and has none, or `UNSEEN`."""
        if not missing.declared and (place := self.exactly.get(value)) is not None:
            return place
        if missing.has(value):
            return self.missing
        text = text_of(value)
        key = self._key(text) if self._key else text
        if (place := self.exactly.get(value, self._by_key.get(key))) is not None:
            return place
        if self._key and fold(text) in MISSING_WORDS:
            return self.missing
        # A library may have turned the level 07 into 7, but never 7 into 07. So among strings,
        # only a number in its plainest spelling is matched by its value.
        if self._by_meaning and (self._typed or not _is_respelled_number(text)):
            return self._by_meaning.get(_meaning(text), UNSEEN)
        return UNSEEN

    def places(self, cells: Cells) -> Array:
        """Return the `place` of each of the column's distinct values."""
        values, missing = cells.factor.values, cells.missing
        places = np.array([self.place(value, missing) for value in values], np.int32)
        if _AMBIGUOUS in places and (marked := (places == _AMBIGUOUS)[cells.factor.codes]).any():
            meaning = _meaning(text_of(cells.first(marked)))
            alike = [level for level in self._levels if _meaning(text_of(level)) == meaning]
            cure = "give the column as strings, spelled as in training"
            raise cells.error(marked, f"may be any of the levels {listed(alike)}; {cure}")
        return places


def _is_respelled_number(text: str) -> bool:
    return re.fullmatch(_NUMBER, text := exact(text)) is not None and text != text_of(_number(text))


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _meaning(text: str) -> Hashable | None:
    """Return what a level shares with the same number, truth value or time of another type."""
    text = exact(text)
    if re.fullmatch(_NUMBER, text):
        number = _number(text)
        whole = isinstance(number, int) or not abs(number) < 1e38 or number.is_integer()
        return number if whole else float(np.float32(number))
    if len(text) > 40 or not text[:1].isdecimal() or not ("-" in text or ":" in text):
        return TRUTHS.get(text.lower())
    from fastcls.data.dates import parse_moment, parse_time

    day = parse_moment(text)
    if day.day_first == day.month_first == day.year_first:
        return "date", day.day_first - (day.offset if day.offset == day.offset else 0)
    seconds = (
        written.point if (written := parse_number(text)).affix == SECONDS else parse_time(text)
    )
    return ("time", seconds) if seconds == seconds else None


def typed_levels(spellings: Sequence[str]) -> list[Any]:
    """Return levels as numbers or as bools if all are, so that a file's equal a frame's."""
    if all(text.lower() in TRUTHS for text in spellings):
        typed: list[Any] = [bool(TRUTHS[text.lower()]) for text in spellings]
    elif all(re.fullmatch(_NUMBER, text) and not _keeps_spelling(text) for text in spellings):
        typed = list(map(_number, spellings))
    else:
        return list(spellings)
    fits = all(abs(level) < 2**63 or isinstance(level, float) for level in typed)
    return typed if fits and len(set(typed)) == len(typed) else list(spellings)


def _keeps_spelling(number: str) -> bool:
    """Whether a string that looks like a number would lose something as one, as 007 or 1E5 does."""
    if "e" in number.lower():
        return number != repr(float(number))
    return is_padded(number.partition(".")[0]) or number[0] == "+"


def count_levels(cells: Cells, key: Callable[[str], str]) -> tuple[dict[str, int], int, Array]:
    """Count the rows of each level under its commonest spelling, and those that are missing.

    Also mark the distinct values that are spelled otherwise.
    """
    factor, missing = cells.factor, cells.missing
    spellings = list(map(exact, map(text_of, factor.values)))
    if missing.declared:
        spellings = ["" if missing.has(text) else text for text in spellings]
    rows: dict[str, int] = {}
    for spelling, count in zip(spellings, factor.counts.tolist(), strict=True):
        if count:
            rows[spelling] = rows.get(spelling, 0) + count
    gaps = rows.pop("", 0)
    keys = list(map(key, rows))
    if len(set(keys)) == len(keys):
        return rows, gaps, np.zeros(len(spellings), bool)
    commonest: dict[str, str] = {}
    merged: dict[str, int] = {}
    # In a tie the first in the alphabet wins, so that the order of the rows does not matter.
    for spelling, own in sorted(zip(rows, keys, strict=True), key=lambda p: (-rows[p[0]], p[0])):
        usual = commonest.setdefault(own, spelling)
        merged[usual] = merged.get(usual, 0) + rows[spelling]
    return merged, gaps, np.array([bool(text) and text not in merged for text in spellings])
