"""What a column is taken for, and the rules that decide it."""

import datetime
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from fastcls.ops.op import Array
from fastcls.preprocessing.values import (
    Factor,
    Values,
    as_dates,
    as_level,
    as_number,
    as_numbers,
    parse_dates,
)

UNUSED = ("identifier", "constant", "empty", "dropped")
KINDS = ("numerical", "boolean", "date", "categorical", "ordinal", "text", *UNUSED)

_FEW_LEVELS = 20  # so few are categories whatever they look like, and none of them is rare
_SAMPLE = 200  # values whose words are counted
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index)|^unnamed: 0)$|[a-z]I[dD]$")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OTHER_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b[\d\s:.]*([AP]M)?$")
_WORD = re.compile(r"[\u0e00-\u109f\u3040-\u9fff]{1,2}|\S+")  # some scripts have no spaces


@dataclass
class Column:
    """A decision about one column.

    Attributes:
        kind: "numerical", "boolean", "date", "categorical", "ordinal" or "text"; or, for a column
            that is not used, "identifier", "constant", "empty" or "dropped".
        detail: A few words on what was found.
        levels: Of a categorical or ordinal column, in the order of their ids or ranks. None stands
            for missing values.
        has_other: Rare and unseen values share one more id, after those of the levels.
    """

    name: Hashable
    kind: str
    detail: str = ""
    levels: list[Any] = field(default_factory=list)
    has_other: bool = False

    @property
    def width(self) -> int:
        """The number of ids."""
        return len(self.levels) + self.has_other

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {level: i for i, level in enumerate(self.levels)}

    @cached_property
    def _is_text(self) -> set[bool]:
        return {isinstance(level, str) for level in self.levels if level is not None}

    def places(self, factor: Factor) -> list[int]:
        """Return the position among the levels of each of the factor's values, or else -1."""
        try:
            return [
                place if (place := self._places.get(value)) is not None else self._place(value)
                for value in factor.values
            ]
        except TypeError as error:
            raise TypeError(
                f"column {self.name!r} must hold single values, but has an {error}"
            ) from None

    def _place(self, value: Any) -> int:
        if value is None:
            return -1
        level = as_level(value)
        if self._is_text == {not isinstance(level, str)}:  # every value would count as unseen
            kind = "numbers" if isinstance(level, str) else "strings"
            raise ValueError(
                f"column {self.name!r} has {level!r:.60}, but its levels are {kind} such as "
                f"{self.levels[0]!r:.60}"
            )
        return self._places.get(level, len(self.levels) if self.has_other else -1)


def _counts(factor: Factor) -> dict[Any, int]:
    """Count the rows of each value that occurs, None included."""
    tally = np.bincount(factor.codes + np.int32(1), minlength=len(factor.values)).tolist()
    counts: dict[Any, int] = {}
    for value, count in zip(factor.values, [*tally[1:], tally[0]], strict=True):
        if count:
            counts[value] = counts.get(value, 0) + count
    return counts


def is_row_number(name: Hashable, numbers: Array) -> bool:
    """Whether a column is named like an identifier, and has another integer in each row."""
    return (
        isinstance(name, str)
        and _IDENTIFIER_NAME.search(name) is not None
        and len(numbers) > _FEW_LEVELS
        and bool((numbers == np.floor(numbers)).all())
        and len(np.unique(numbers)) == len(numbers)
    )


def infer_kind(name: Hashable, values: Values) -> str:
    """Return a column's kind. That of numbers and dates may yet turn out constant or empty."""
    if not isinstance(values, Factor):
        return {"b": "boolean", "M": "date"}.get(values.dtype.kind, "numerical")
    counts = _counts(values)
    gaps = counts.pop(None, 0)
    if len(counts) + bool(gaps) == 1:
        return "empty" if gaps else "constant"
    if values.ordered:
        return "ordinal"
    types = set(map(type, counts))
    if not values.declared:
        for kind, allowed in (
            ("boolean", bool | np.bool_),
            ("numerical", Real | Decimal | datetime.timedelta),
            ("date", datetime.date | np.datetime64),
        ):
            if all(issubclass(own, allowed) for own in types):
                return kind
    if len(counts) <= _FEW_LEVELS:
        return "categorical"
    strings = [value for value in counts if isinstance(value, str)]
    if not values.declared and (written := _written_kind(name, values, list(counts))):
        return written
    distinct = len(counts) / sum(counts.values())
    sample = _sample(strings)
    words = sum(len(_WORD.findall(text[:1000])) for text in sample) / max(1, len(sample))
    if distinct > 0.9:
        return "text" if words >= 2 else "identifier"
    return "text" if words >= 3 and distinct > 0.1 else "categorical"


def _sample(values: list[Any]) -> list[Any]:
    return values[:: 1 + len(values) // _SAMPLE]


def _mostly(test: Callable[[Any], object], values: list[Any]) -> bool:
    sample = _sample(values)
    return sum(bool(test(value)) for value in sample) >= 0.9 * len(sample)


def _is_number(value: Any) -> bool:
    try:
        as_number("", value)
    except ValueError:
        return False
    return True


def _is_iso_date(value: Any) -> object:
    return _ISO_DATE.match(value) if isinstance(value, str) else isinstance(value, datetime.date)


def _written_kind(name: Hashable, factor: Factor, distinct: list[Any]) -> str | None:
    """Recognise dates, and numbers with a decimal point: digits alone may well be codes.

    A few other values among them are an error, since as levels or identifiers they would be lost.
    """
    try:
        if _mostly(_is_iso_date, distinct):
            # A text may start with a date, as a line of a log does.
            if not _mostly(bool, parse_dates(_sample(distinct)).notna().tolist()):
                return None
            as_dates(name, factor)
            return "date"
        if _mostly(_is_number, distinct) and (
            _mostly(lambda value: not isinstance(value, str), distinct)
            or any(isinstance(v, str) and "." in v and _is_number(v) for v in distinct)
        ):
            as_numbers(name, factor)
            return "numerical"
    except ValueError as error:
        raise ValueError(
            f"{error}; replace that with None if it means missing, or list the column in "
            "categorical= or drop="
        ) from None
    return None


def may_be_misread(column: Column, values: Values) -> bool:
    """Whether strings were dropped for their values alone, or are dates that were read as text."""
    if not isinstance(values, Factor) or values.declared:
        return False
    if column.kind == "identifier":
        return _IDENTIFIER_NAME.search(str(column.name)) is None
    return _mostly(lambda value: _OTHER_DATE.match(str(value)), values.values[:-1])


def categorical(name: Hashable, factor: Factor, min_count: int | None) -> Column:
    counts: dict[Any, int] = {}
    for value, count in _counts(factor).items():
        level = as_level(value)
        counts[level] = counts.get(level, 0) + count
    gaps = counts.pop(None, 0)
    least = min_count or (1 if len(counts) <= _FEW_LEVELS else 2)
    levels = [level for level, count in counts.items() if count >= least]
    levels.sort(key=lambda level: (isinstance(level, str), level))
    rare = len(counts) - len(levels)
    detail = describe(f"{len(counts)} levels" + (f", {rare} rare" if rare else ""), gaps)
    return Column(name, "categorical", detail, levels + [None] * bool(gaps), rare > 0)


def ordinal(name: Hashable, factor: Factor, order: Sequence[Any] | None) -> Column:
    if order is None:
        order = [value for value in factor.values if value is not None]
    levels = [as_level(level) for level in order]
    if isinstance(order, str | set) or len(set(levels)) < len(levels) or not levels:
        raise ValueError(f"the order of {name!r} must be a list of distinct levels, not {order!r}")
    counts = _counts(factor)
    gaps = counts.pop(None, 0)
    known = set(levels)
    if strays := [value for value in counts if as_level(value) not in known]:
        raise ValueError(
            f"column {name!r} has {strays[0]!r:.60}, which is not in its order {levels}"
        )
    return Column(name, "ordinal", describe(" < ".join(map(str, levels)), gaps), levels)


def describe(found: str, gaps: int) -> str:
    return f"{found}, {gaps} missing" if gaps else found
