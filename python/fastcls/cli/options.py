"""The flags that say how to read a file. This module is light, so that `--help` can import it."""

from dataclasses import dataclass, field
from enum import StrEnum


class Decimal(StrEnum):
    """The decimal mark, which decides what 1,234 means."""

    POINT = "point"
    COMMA = "comma"


class Dates(StrEnum):
    """What 01/02/2024 means."""

    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class Spellings(StrEnum):
    """Whether `a` and `A` are one value or two."""

    MERGE = "merge"
    KEEP = "keep"


class Kind(StrEnum):
    """What a model reads: columns, one text, or one sequence of characters or of words."""

    TABLE = "table"
    TEXT = "text"
    SEQUENCE = "sequence"
    TOKENS = "tokens"


@dataclass(frozen=True)
class FileOptions:
    """How one file was saved. None leaves the answer to the file's contents."""

    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    quotes: bool | None = None
    skip_ragged: bool = False
    decimal: Decimal | None = None
    dates: Dates | None = None
    first_year: int | None = None
    missing: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ColumnOptions:
    """What the columns of a training file mean, with their names as the user typed them."""

    target: str | None = None
    kind: Kind | None = None
    spellings: Spellings | None = None
    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    ordinal: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)
