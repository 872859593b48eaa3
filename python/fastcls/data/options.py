"""What a user can say about cells and columns. It is light, so that `--help` can import it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral
from typing import Any, NamedTuple

from fastcls.data.messages import InputError, listed, quoted


class Decimal(StrEnum):
    """The decimal mark, which decides what 1,234 means."""

    POINT = "point"
    COMMA = "comma"


class Dates(StrEnum):
    """What 01/02/03 means."""

    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    YEAR_FIRST = "year-first"


class Spellings(StrEnum):
    """Whether `a` and `A` are one value or two."""

    MERGE = "merge"
    KEEP = "keep"


@dataclass(frozen=True)
class CellOptions:
    """How cells are written. None leaves the answer to the cells themselves.

    Attributes:
        decimal: A `Decimal`, or its string.
        dates: A `Dates`, or its string.
        first_year: The earliest year that a year of two digits can mean.
        missing: Further values that mean a missing one. They are kept as a tuple of strings.
        spellings: A `Spellings`, or its string. Categories are merged unless it is "keep".
    """

    decimal: str | None = None
    dates: str | None = None
    first_year: int | None = None
    missing: Sequence[Any] = ()
    spellings: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("decimal", Decimal), ("dates", Dates), ("spellings", Spellings)):
            if (value := getattr(self, name)) is None:
                continue
            if not isinstance(value, str) or value not in list(choices):
                raise InputError(f"{name} is {quoted(value)}, but must be one of {listed(choices)}")
            object.__setattr__(self, name, str(value))
        if (year := self.first_year) is not None:
            if not isinstance(year, Integral) or not 1000 <= year <= 9900:
                raise InputError(f"first_year is {quoted(year)}, but must be from 1000 to 9900")
            object.__setattr__(self, "first_year", int(year))
        object.__setattr__(self, "missing", tuple(map(str, as_sequence(self.missing))))


class ColumnKinds(NamedTuple):
    """The columns whose kind the user gives, by name or by position."""

    numerical: Sequence[Hashable] = ()
    categorical: Sequence[Hashable] = ()
    ordinal: Mapping[Hashable, Sequence[Any]] | None = None  # the levels, lowest first
    text: Sequence[Hashable] = ()
    drop: Sequence[Hashable] = ()


def as_sequence(given: Any) -> Sequence[Any]:
    """Return the items of an argument that takes a list, a single item or None."""
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
