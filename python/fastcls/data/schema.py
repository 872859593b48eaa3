"""`Schema`: the decisions about every column, and finding those columns in new data."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, Self

import numpy as np

from fastcls.data import format1_strings
from fastcls.data.column import KINDS, UNUSED, Column
from fastcls.data.lazy import lazy
from fastcls.data.levels import Levels
from fastcls.data.messages import InputError, quoted
from fastcls.data.options import CellOptions, Dates, Decimal, Spellings
from fastcls.data.reading import NO_OPTIONS, Reading, missing_values
from fastcls.data.spelling import exact, fold, nearest, visible
from fastcls.data.table import Record, Table, as_table, is_row
from fastcls.data.values import Factor, text_of
from fastcls.ops.op import Array

# How strings are cleaned: by format 1 in Python (not at all), by its commands, and today. A model
# keeps the rules that it was trained by.
AS_GIVEN, FORMAT_1_COMMANDS, CLEANING = 0, 1, 2
_NOTATIONS = (None, *Decimal, *Dates)
_FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("kind", "detail", "unit"), str),
    **dict.fromkeys(("has_other", "lenient", "thousands", "scaled", "provisional"), bool),
    **dict.fromkeys(("missing_level", "notation", "zone"), str | None),
    "name": Hashable,
    "levels": list,
    "size": int,
}


class Schema:
    """How to read each column. It is inferred once, and applies alike to a file, frame or dict.

    Attributes:
        named: False if the training data had no names, so that columns go by position.
        options: What the user said of the training data's cells.
        required: The names of the columns that are used.
    """

    def __init__(
        self,
        columns: list[Column],
        named: bool,
        options: CellOptions = NO_OPTIONS,
        cleaning: int = CLEANING,
    ) -> None:
        self.columns, self.named, self.options, self.cleaning = columns, named, options, cleaning
        self.names = [column.name for column in columns]
        self.required = [column.name for column in columns if column.kind not in UNUSED]
        self._required = frozenset(self.required)
        self._levels: dict[Hashable, Levels] = {}
        self._only = columns[0] if len(columns) == 1 else Column(None, "dropped")

    @classmethod
    def of_one_column(
        cls, name: Hashable | None, kind: str, options: CellOptions = NO_OPTIONS
    ) -> Self:
        """Return the schema of a model of one text or sequence. With no name, any column is it."""
        return cls([Column(0 if name is None else name, kind)], name is not None, options)

    def with_columns(self, columns: list[Column]) -> Self:
        """Return a schema of other decisions about the same columns."""
        schema = type(self)(columns, self.named, self.options, self.cleaning)
        same = {new.name for old, new in zip(self.columns, columns, strict=True) if old is new}
        schema._levels = {name: own for name, own in self._levels.copy().items() if name in same}
        return schema

    @property
    def width(self) -> int:
        """The number of columns in the training data, where those of a sparse matrix each count."""
        return self._only.size if self._only.kind == "sparse" else len(self.columns)

    @lazy
    def has_commas(self) -> bool:
        """Whether any column was written with decimal commas."""
        return any(column.notation == Decimal.COMMA for column in self.columns)

    @property
    def level_key(self) -> Callable[[str], str]:
        """Gives what all spellings of one level share."""
        return exact if self.options.spellings == Spellings.KEEP else fold

    def levels(self, column: Column) -> Levels:
        """Return the index of a column's levels."""
        if (levels := self._levels.get(column.name)) is None:
            key = None if self.cleaning == AS_GIVEN else self.level_key
            levels = self._levels[column.name] = Levels(column, key)
        return levels

    # Saving

    def state(self) -> dict[str, Any]:
        """Return plain data for `fastcls.save`. A field with its default value is left out."""
        blank = vars(Column(None, ""))
        return {
            "columns": [
                {k: v for k, v in vars(column).items() if k == "name" or v != blank[k]}
                for column in self.columns
            ],
            "named": self.named,
            "options": vars(self.options) | {"missing": list(self.options.missing)},
            "cleaning": self.cleaning,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Undo `state`. Raise ValueError for data that inference cannot have given."""
        try:
            columns = [Column(**fields) for fields in state["columns"]]
            schema = cls(
                columns, state["named"], CellOptions(**state["options"]), state["cleaning"]
            )
            sound = (
                all(map(_is_sound, columns))
                and 0 < len(columns) == len(set(schema.names))
                and isinstance(schema.named, bool)
                and schema.cleaning in (AS_GIVEN, FORMAT_1_COMMANDS, CLEANING)
            )
        except (KeyError, TypeError, IndexError, InputError):
            sound = False
        if not sound:
            raise ValueError("the columns are not ones that fit gives")
        return schema

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.state(),)

    # Matching

    def match(self, X: Any) -> Table:
        """Return `X` as a table that has the required columns, under the names that they have here.

        Columns are found by name, in any spelling, or else by position.
        """
        if type(X) is dict and X.keys() >= self._required and self.named and self._is_row(X):
            given: Table = Record(X)
            table = given
        else:
            given = Record(X) if type(X) is dict and self._is_row(X) else as_table(X)
            table = self._match(given)
        if self.cleaning == AS_GIVEN and given is not X:
            for position, column in self._spelled_by_str:
                at = None if given.named and self.named else position
                table = format1_strings.with_str(table, given, X, column, at)
        return table

    @lazy
    def _spelled_by_str(self) -> list[tuple[int, Column]]:
        return [own for own in enumerate(self.columns) if format1_strings.needs_str(own[1])]

    def _match(self, table: Table) -> Table:
        if self._only.kind == "sparse" or (table.sparse and "sparse" not in self._kinds):
            return self._match_sparse(table)
        if not (table.named and self.named):
            return self._match_positions(table)
        if not table.positions.keys() >= self._required:
            return self._match_spellings(table)
        if table.key_sets:
            self._refuse_misspellings(table)
        return table

    @lazy
    def _kinds(self) -> dict[str, Hashable]:
        """For each kind, the name of a column."""
        return {column.kind: column.name for column in self.columns}

    def _is_row(self, cells: Mapping[Hashable, Any]) -> bool:
        """A dict of lists is a table, unless those lists are a row's vectors."""
        if is_row(cells):
            return True
        vector = cells.get(self._kinds["vector"]) if "vector" in self._kinds else None
        return vector is not None and len(vector) > 0 and all(map(_is_number, vector))

    def _check_width(self, table: Table, width: int) -> None:
        if width != self.width:
            raise InputError(
                f"{table.source} has {width} features, but fastcls is expecting {self.width} "
                "features as input"
            )

    def _match_positions(self, table: Table) -> Table:
        self._check_width(table, len(table.names))
        return table if table.names == self.names else table.select(table.names, self.names)

    def _match_sparse(self, table: Table) -> Table:
        from fastcls.data import sparse

        if (column := table.sparse) is None:
            self._check_width(table, len(table.names))
            column = sparse.from_table(table, self.options)
        self._check_width(table, self.width if column.width is None else column.width)
        if self._only.kind == "sparse":
            return Table.of_columns(self.names, [column], table.origin)
        return self._match_positions(sparse.as_columns(table, column, self.width))

    def _match_spellings(self, table: Table) -> Table:
        own = set(self.names)
        unknown = [name for name in table.names if name not in own]
        if unknown == list(range(len(self.names))):  # a frame that was made from an array
            return self._match_positions(table)
        spelled: dict[str, list[Hashable]] = {}
        for name in unknown:
            spelled.setdefault(fold(str(name)), []).append(name)
        found = {name: name for name in self.names if name in table.positions}
        for name in self.required:
            if name not in found and len(alike := spelled.pop(fold(str(name)), [])) == 1:
                found[name] = alike[0]
        if absent := [name for name in self.required if name not in found]:
            more = f", and {len(absent) - 1:,} more" if len(absent) > 1 else ""
            hint = name_hint(absent[0], set(unknown).difference(found.values()))
            raise InputError(f"{table.source} lacks the column {quoted(absent[0])}{more}{hint}")
        return table.select(list(found.values()), list(found))

    def _refuse_misspellings(self, table: Table) -> None:
        """A key that a dict leaves out is missing, unless an unknown one stands in its place."""
        unknown = table.positions.keys() - set(self.names)
        never_beside: dict[Hashable, tuple[int, Set[Hashable]]] = {}
        for keys, row in table.key_sets.items() if unknown else ():
            absent = self._required - keys
            for key in keys & unknown:
                first, names = never_beside.get(key, (row, absent))
                never_beside[key] = first, names if names is absent else names & absent
        for key, (row, names) in never_beside.items():
            if names:
                raise InputError(
                    f"X[{row}] lacks the column {quoted(min(names, key=str))}, and has the unknown "
                    f"{quoted(key)}; give None for a missing value"
                )

    # Texts

    def strings(self, table: Table, column: Column, reading: Reading | None = None) -> list[str]:
        """Return a text, sequence or tokens column as one string a row, with "" where missing."""
        texts, codes = self.distinct_strings(table, column, reading)
        return texts if codes is None else [texts[code] for code in codes.tolist()]

    def distinct_strings(
        self, table: Table, column: Column, reading: Reading | None = None
    ) -> tuple[list[str], Array | None]:
        """Return cleaned strings and each row's position among them, or None if they are rows."""
        if isinstance(table, Record) and type(value := table.cells[column.name]) is str:
            texts, codes = [value], None
        else:
            factor: Factor = table.factor(column.name)
            texts, codes = list(map(text_of, factor.values)), factor.codes
        return self.clean(texts, column, reading), codes

    def clean(self, texts: list[str], column: Column, reading: Reading | None) -> list[str]:
        """Empty the strings that are declared missing, and remove what nobody can see in them."""
        if declared := (*self.options.missing, *(reading or self).options.missing):
            missing = missing_values(declared)
            texts = ["" if missing.has(text) else text for text in texts]
        if self.cleaning == FORMAT_1_COMMANDS:
            return [format1_strings.cleaned(text, column.kind) for text in texts]
        if self.cleaning == AS_GIVEN or column.kind == "text":  # The tokenizer cleans a text.
            return texts
        return [visible(text).strip() for text in texts]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _is_sound(column: Column) -> bool:
    levels: Sequence[Any] = column.levels
    return (
        all(isinstance(value, _FIELD_TYPES[name]) for name, value in vars(column).items())
        and column.kind in KINDS
        and column.notation in _NOTATIONS
        and (column.size > 0) == (column.kind in ("vector", "sparse"))
        and all(isinstance(level, str | int | float | None) for level in levels)
        and (column.missing_level is None or column.missing_level in levels)
    )


def name_hint(name: Hashable, names: Iterable[Hashable]) -> str:
    """Return the end of a message that offers the likeliest of `names`, if one is likely."""
    guess = nearest(str(name), sorted(map(str, names)))
    return f"; the nearest name is {quoted(guess)}" if guess else ""
