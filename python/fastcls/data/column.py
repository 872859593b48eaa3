"""`Column`: every decision about one column."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

UNUSED = ("identifier", "constant", "empty", "dropped")
STRING_KINDS = ("text", "sequence", "tokens")
# The kinds that become numbers, in groups that are in the order of the output.
NUMBER_KINDS = (("numerical", "boolean"), ("ordinal",), ("date",), ("time",), ("vector",))
KINDS = (*sum(NUMBER_KINDS, ()), "categorical", "sparse", *STRING_KINDS, *UNUSED)
DATE_PARTS = ("days", "day_of_year", "weekday", "hour")
OWN_ZONES = "local"


@dataclass
class Column:
    """The decisions about one column, which are made when fitting and saved with a model.

    Attributes:
        kind: "numerical", "boolean", "ordinal", "date", "time", "vector", "categorical", "text",
            "sparse", "sequence" or "tokens"; or, for a column that is not used, "identifier",
            "constant", "empty" or "dropped".
        detail: A few words on what was found.
        levels: Of a categorical or ordinal column, in the order of their ids or ranks. None stands
            for missing values.
        has_other: Rare and unseen values share one more id, after those of the levels.
        missing_level: A level such as "N/A" that missing values get, where they have no level of
            their own. pandas turns such words into NaN.
        lenient: The user named the column as numerical, so any other value is missing.
        notation: The decimal mark ("point" or "comma"), or the order of a date's parts (such as
            "day-first"), if the training values showed it.
        thousands: They had marks between thousands.
        unit: The currency, percent sign or unit that the numbers were written with.
        scaled: Letters such as the M of 1.2 M were read as multipliers.
        zone: The time zone that dates are converted to. It is "local" if they had several offsets
            and None if they had none; then each date keeps its own clock time.
        size: The length of a vector, or the number of columns of a sparse matrix.
        provisional: The first rows of a stream had too few values to show the column's kind. It is
            categorical until more values show otherwise.
    """

    name: Hashable
    kind: str
    detail: str = ""
    levels: list[Any] = field(default_factory=list)
    has_other: bool = False
    missing_level: str | None = None
    lenient: bool = False
    notation: str | None = None
    thousands: bool = False
    unit: str = ""
    scaled: bool = False
    zone: str | None = None
    size: int = 0
    provisional: bool = False

    @property
    def width(self) -> int:
        """The number of ids."""
        return len(self.levels) + self.has_other

    @property
    def number_count(self) -> int:
        """How many numbers a column of one of the `NUMBER_KINDS` becomes."""
        return len(DATE_PARTS) if self.kind == "date" else self.size if self.kind == "vector" else 1
