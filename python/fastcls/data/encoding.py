"""`TableEncoding`: from a table as it is to numbers, ids and n-grams."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fastcls.data import scaling
from fastcls.data.column import STRING_KINDS, Column
from fastcls.data.levels import MISSING, UNSEEN
from fastcls.data.reader import BLOCK_CELLS, TableReader, number_groups
from fastcls.data.reading import Reading
from fastcls.data.schema import Schema
from fastcls.data.table import Record
from fastcls.data.values import plain_value
from fastcls.data.vocabulary import TextRows, Vocabulary
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

if TYPE_CHECKING:
    from fastcls.data.inference import ParsedTable

_SCALARS = frozenset((str, int, float, bool, type(None)))


class Codes(NamedTuple):
    """A table in compact form.

    Attributes:
        numbers: float32 (N, D): the columns of `transform` that come before the one-hot ones.
        ids: int32 (N, K), one for each categorical column, for an embedding of `id_count_` rows.
            The last id stands for a value that has no other.
        texts: The n-grams of each text column, and then the entries of each sparse one.
    """

    numbers: Array
    ids: Array
    texts: list[Any]


class TableEncoding:
    """A schema, with the scale of each number and the n-grams of each text.

    It does not change once it is made, so threads can share it.

    Attributes:
        scaling: (3, numbers): each number's filling for missing values, its shift and its spread.
        has_gaps: For each number, whether a flag follows that says where it is missing.
        sparse_scales: For each sparse column, what each of its columns is divided by.
        number_count: The width of `Codes.numbers`.
        first_ids: The first id of each categorical column, and then the last id of all.
        id_count: The number of rows that an embedding of `Codes.ids` needs.
    """

    def __init__(
        self,
        schema: Schema,
        scaling: Array,
        has_gaps: Array,
        vocabularies: list[Vocabulary],
        sparse_scales: list[Array],
    ) -> None:
        self.schema, self.scaling, self.has_gaps = schema, scaling, has_gaps
        self.vocabularies, self.sparse_scales = vocabularies, sparse_scales
        self.categorical, self.texts, self.sparse = (
            [column for column in schema.columns if column.kind == kind]
            for kind in ("categorical", "text", "sparse")
        )
        self.sparse_widths = [column.size for column in self.sparse]
        self.number_groups = list(number_groups(schema.columns, 1))
        self.number_count = len(has_gaps) + int(has_gaps.sum())
        self.first_ids = np.cumsum([0, *(column.width for column in self.categorical)]).tolist()
        self.id_count: int = self.first_ids[-1] + 1

    @classmethod
    def fit(
        cls, parsed: "ParsedTable", min_count: int | None = None, scale: bool = True
    ) -> tuple[Self, Codes]:
        """Learn from the training data, and return its codes too."""
        encoding, texts = cls._fit(parsed, min_count, scale)
        reader = TableReader(encoding.schema, parsed.table, parsed.reader.reading, learn=True)
        reader.take_over(parsed.reader)
        return encoding, encoding._encode(reader, texts)

    @classmethod
    def fit_only(
        cls, parsed: "ParsedTable", min_count: int | None = None, scale: bool = True
    ) -> Self:
        """Learn from the training data, without the time and memory that its codes take."""
        return cls._fit(parsed, min_count, scale)[0]

    @classmethod
    def _fit(
        cls, parsed: "ParsedTable", min_count: int | None, scale: bool
    ) -> tuple[Self, list[TextRows]]:
        from fastcls.data.sparse import column_scales, finite_entries

        schema = Schema(
            parsed.with_min_count(min_count), parsed.schema.named, parsed.schema.options
        )
        texts, scales = [], []
        for column in schema.columns:
            if column.kind == "text":
                strings, codes = schema.distinct_strings(parsed.table, column)
                rows = strings if codes is None else [strings[code] for code in codes.tolist()]
                texts.append(TextRows(Vocabulary.of(rows), strings, codes))
                column.detail = f"{len(texts[-1].vocabulary)} n-grams"
            elif column.kind == "sparse":
                entries = finite_entries(parsed.table, column.name, column.size)
                scales.append(
                    column_scales(entries, column.size) if scale else np.ones(column.size)
                )
        vocabularies = [rows.vocabulary for rows in texts]
        return cls(schema, *parsed.scaling(bool(scale)), vocabularies, scales), texts

    # Saving

    def state(self) -> dict[str, Any]:
        """Return plain data for `fastcls.save`."""
        return {
            "schema": self.schema.state(),
            "scaling": self.scaling,
            "has_gaps": self.has_gaps,
            "vocabularies": [vocabulary.state() for vocabulary in self.vocabularies],
            "sparse_scales": list(self.sparse_scales),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Undo `state`. Raise ValueError for data that fitting cannot have given."""
        try:
            schema = Schema.from_state(state["schema"])
            vocabularies = [Vocabulary.from_state(own) for own in state["vocabularies"]]
            scales = list(state["sparse_scales"])
            encoding = cls(schema, state["scaling"], state["has_gaps"], vocabularies, scales)
            if encoding._is_sound():
                return encoding
        except (KeyError, TypeError, AttributeError):
            pass
        raise ValueError("the encoder's columns or scales are not ones that fit gives")

    def _is_sound(self) -> bool:
        count = sum(column.number_count for group in self.number_groups for column in group)
        return (
            (self.has_gaps.dtype, self.has_gaps.shape) == (bool, (count,))
            and (self.scaling.dtype, self.scaling.shape) == (float, (3, count))
            and len(self.vocabularies) == len(self.texts)
            and not any(column.kind in STRING_KINDS[1:] for column in self.schema.columns)
            and [own.shape for own in self.sparse_scales] == [(w,) for w in self.sparse_widths]
            and bool(np.isfinite(self.scaling).all())
            and all(
                ((own > 0) & (own < np.inf)).all() for own in (self.scaling[2], *self.sparse_scales)
            )
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.state(),)

    # Encoding

    def encode(self, X: Any, reading: Reading | None = None) -> Codes:
        """Return the codes of new data. The n-grams of a text are found when rows are asked for."""
        own = reading or Reading()
        codes = self.encode_from(TableReader(self.schema, self.schema.match(X), own))
        if reading is None:
            own.warn()
        return codes

    def encode_from(self, reader: TableReader) -> Codes:
        """Return the codes of the reader's table, which has the names of the schema."""
        table, reading = reader.table, reader.reading
        reading.rows += len(table)
        texts = [
            TextRows(vocabulary, *self.schema.distinct_strings(table, column, reading))
            for column, vocabulary in zip(self.texts, self.vocabularies, strict=True)
        ]
        return self._encode(reader, texts)

    def _encode(self, reader: TableReader, texts: list[Any]) -> Codes:
        entries = self._entries(reader) if self.sparse else []
        return Codes(self._numbers(reader), self._ids(reader), texts + entries)

    def _numbers(self, reader: TableReader) -> Array:
        rows, start, flag = len(reader.table), 0, len(self.has_gaps)
        numbers = np.empty((rows, self.number_count), np.float32)
        few = rows * flag <= BLOCK_CELLS
        for group in self.number_groups if few else number_groups(self.schema.columns, rows):
            matrix = reader.numbers(group)
            own = slice(start, start := start + matrix.shape[1])
            if flag < self.number_count:
                gaps = np.isnan(matrix[:, self.has_gaps[own]])
                numbers[:, flag : (flag := flag + gaps.shape[1])] = gaps
            scaling.rescale(matrix, self.scaling[:, own], numbers[:, own])
        return numbers

    def _ids(self, reader: TableReader) -> Array:
        table, columns = reader.table, zip(self.categorical, self.first_ids, strict=False)
        if isinstance(table, Record):
            return np.array(
                [[self._id_of_cell(reader, table, *pair) for pair in columns]], np.int32
            )
        ids = np.empty((len(self.categorical), len(table)), np.int32)
        for (column, first), out in zip(columns, ids, strict=True):
            own = self._ids_of_values(reader, column, first)
            own.take(table.factor(column.name).codes, out=out, mode="wrap")
        return np.ascontiguousarray(ids.T)

    def _ids_of_values(self, reader: TableReader, column: Column, first: int) -> Array:
        places = reader.places(column)
        if column.has_other:
            places[places == UNSEEN] = len(column.levels)
        return np.where(places < 0, self.id_count - 1, places + first).astype(np.int32)

    def _id_of_cell(self, reader: TableReader, row: Record, column: Column, first: int) -> int:
        """The short way for one row, which makes no arrays for a value that is known."""
        if type(value := row.cells[column.name]) in _SCALARS:
            place = self.schema.levels(column).place(plain_value(value), reader.missing)
            if place >= MISSING:
                return first + place if place >= 0 else self.id_count - 1
        return int(self._ids_of_values(reader, column, first)[row.factor(column.name).codes[0]])

    def _entries(self, reader: TableReader) -> list[SparseRows]:
        from fastcls.data.sparse import finite_entries, scaled_rows

        return [
            scaled_rows(finite_entries(reader.table, column.name, column.size), scales)
            for column, scales in zip(self.sparse, self.sparse_scales, strict=True)
        ]
