"""Making room in a table's encoding for what later rows bring: columns, levels, gaps, n-grams."""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np

from fastcls.data.column import UNUSED, Column
from fastcls.data.encoding import Codes, TableEncoding
from fastcls.data.inference import infer_schema
from fastcls.data.lazy import lazy
from fastcls.data.levels import UNSEEN, typed_levels
from fastcls.data.messages import InputError
from fastcls.data.options import ColumnKinds
from fastcls.data.reader import TableReader, number_groups
from fastcls.data.reading import Reading
from fastcls.data.rules import FEW_LEVELS
from fastcls.data.schema import AS_GIVEN, Schema
from fastcls.data.sparse import MOST_APART, largest_magnitudes
from fastcls.data.spelling import exact
from fastcls.data.table import Table
from fastcls.data.values import text_of
from fastcls.data.vocabulary import Vocabulary
from fastcls.data.waiting import MOST_KNOWN, Waiting
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

# A new vocabulary takes time in proportion to its size, so new n-grams wait until they are many.
_KNOWN_PER_NEW_NGRAM = 32
# A sparse column gets a new scale for an entry past this many times its own.
_FARTHEST_ENTRY = 2 * MOST_APART


class EncodingGrowth:
    """Gives the encoding for each further part of a stream. It never changes an earlier one."""

    def __init__(self) -> None:
        self._levels: defaultdict[Hashable, Waiting] = defaultdict(Waiting)
        self._ngrams: defaultdict[Hashable, dict[int, float]] = defaultdict(dict)
        self._constants: dict[Hashable, set[Any]] = {}

    def state(self) -> dict[str, Any]:
        levels = {name: waiting.state() for name, waiting in self._levels.items()}
        return {"levels": levels, "ngrams": dict(self._ngrams), "constants": self._constants}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._levels |= {name: Waiting.from_state(own) for name, own in state["levels"].items()}
        self._ngrams |= state["ngrams"]
        self._constants = state["constants"]

    def encode(
        self, encoding: TableEncoding, table: Table, reading: Reading
    ) -> tuple[TableEncoding, Codes]:
        """Return `encoding`, or a larger one if `table` needs it, and the table's codes."""
        reader = _WatchingReader(encoding.schema, table, reading)
        codes = encoding.encode_from(reader)
        parts = _Parts(encoding)
        if names := list(self._awakened(reader)):
            parts.infer(table.select(names), reading)
        for column in encoding.categorical:
            if column.name in reader.unseen and len(column.levels) < MOST_KNOWN:
                self._add_levels(parts, reader, column)
        for name, gaps in reader.gaps.items():
            if (gaps & ~parts.has_gaps[name]).any():
                parts.has_gaps[name], parts.changed = gaps | parts.has_gaps[name], True
        for column in encoding.texts:
            self._add_ngrams(parts, column.name, encoding.schema.strings(table, column, reading))
        for column, rows in zip(encoding.sparse, codes.texts[len(encoding.texts) :], strict=True):
            _widen_scales(parts, column, rows)
        if not parts.changed:
            return encoding, codes
        grown = parts.encoding()
        return grown, grown.encode_from(
            _WatchingReader(grown.schema, table, Reading(reading.options))
        )

    def _awakened(self, reader: TableReader) -> Iterator[Hashable]:
        """Yield the unused columns that turn out to have values, to vary, or to repeat."""
        table = reader.table
        idle = [
            column
            for column in reader.schema.columns
            if column.kind in UNUSED and column.kind != "dropped" and column.name in table.positions
        ]
        plain = [c.name for c in idle if c.kind != "identifier" and table.has_plain_numbers(c.name)]
        values: dict[Hashable, Sequence[Any]] = {}
        if plain and (matrix := table.plain_numbers(plain)) is not None:
            ends = np.array([np.fmin.reduce(matrix), np.fmax.reduce(matrix)]).T.tolist()
            values = {name: own * (own[0] == own[0]) for name, own in zip(plain, ends, strict=True)}
        for column in idle:
            name = column.name
            if column.kind == "identifier":
                counts = table.factor(name).counts[:-1] if len(table) > FEW_LEVELS else np.zeros(0)
                if np.count_nonzero(counts) < 0.9 * counts.sum():
                    yield name
                continue
            own = values[name] if name in values else table.factor(name).values
            seen = self._constants.setdefault(name, set())
            seen.update(v for v in own if v not in seen and not reader.missing.has_or_means(v))
            if len(seen) > (column.kind == "constant"):
                del self._constants[name]
                yield name

    def _add_levels(self, parts: "_Parts", reader: "_WatchingReader", column: Column) -> None:
        schema, name = reader.schema, column.name
        factor, waiting = reader.table.factor(name), self._levels[name]
        spell, key = (str, str) if schema.cleaning == AS_GIVEN else (exact, schema.level_key)
        unseen = np.flatnonzero(reader.unseen[name] & (factor.counts > 0)).tolist()
        texts = [spell(text_of(factor.values[i])) for i in unseen]
        waiting.add(zip(map(key, texts), texts, factor.counts[unseen].tolist(), strict=True))
        if column.provisional and len(waiting.values) > FEW_LEVELS:
            # So many new values may well be numbers, dates or texts.
            column = parts.change(column, provisional=False)
            rows = [text for text, count in waiting.values.values() for _ in range(min(count, 99))]
            rows += map(text_of, column.levels)
            with contextlib.suppress(InputError):
                parts.infer(Table.of_columns([name], [rows]), reader.reading, ("identifier",))
            if parts.columns[name].kind != "categorical":
                del self._levels[name]
                return
        if new := waiting.take(len(column.levels)):
            typed = [*column.levels, *typed_levels(new)]
            is_typed = len(set(typed)) == len(typed) and not any(type(v) is str for v in typed)
            levels = typed if is_typed else [*column.levels, *new]
            count = sum(level is not None for level in levels)
            parts.change(column, levels=levels, detail=f"{count} levels")

    def _add_ngrams(self, parts: "_Parts", name: Hashable, texts: list[str]) -> None:
        vocabulary, waiting = parts.vocabularies[name], self._ngrams[name]
        keys, weights = vocabulary.new_in(texts)
        waiting |= zip(keys.tolist(), weights.tolist(), strict=True)
        if len(waiting) > len(vocabulary) // _KNOWN_PER_NEW_NGRAM:
            grown = parts.vocabularies[name] = copy.copy(vocabulary)
            grown.add(np.array([*waiting], np.int64), np.array([*waiting.values()], np.float32))
            parts.change(parts.columns[name], detail=f"{len(grown)} n-grams")
            waiting.clear()


def _widen_scales(parts: "_Parts", column: Column, rows: SparseRows) -> None:
    if (far := abs(rows.values) > _FARTHEST_ENTRY).any():
        factors = largest_magnitudes((rows.values[far], rows.ids[far], rows.spans), column.size)
        parts.sparse_scales[column.name] = parts.sparse_scales[column.name] * factors
        parts.changed = True


class _WatchingReader(TableReader):
    """Records what the encoding has no place for, and gives no warning of it.

    Attributes:
        unseen: For each column that has new levels, a mark on those among its distinct values.
        gaps: For each column that has missing numbers, a mark on those among its numbers.
    """

    def __init__(self, schema: Schema, table: Table, reading: Reading) -> None:
        super().__init__(schema, table, reading)
        self.unseen: dict[Hashable, Array] = {}
        self.gaps: dict[Hashable, Array] = {}

    def numbers(self, group: Sequence[Column]) -> Array:
        matrix = super().numbers(group)
        if (missing := np.isnan(matrix)).any():
            marks = missing.any(0).reshape(len(group), -1)
            self.gaps |= {group[j].name: marks[j] for j in np.flatnonzero(marks.any(1)).tolist()}
        return matrix

    def places(self, column: Column) -> Array:
        if column.kind != "categorical":
            return super().places(column)
        places = self.schema.levels(column).places(self.cells(column.name))
        if UNSEEN in places:
            self.unseen[column.name] = places == UNSEEN
        return places


class _Parts:
    """An encoding taken apart by the names of its columns, to be changed and put together anew."""

    def __init__(self, encoding: TableEncoding) -> None:
        self._old, self.changed = encoding, False

    @lazy
    def columns(self) -> dict[Hashable, Column]:
        return {column.name: column for column in self._old.schema.columns}

    @lazy
    def scaling(self) -> dict[Hashable, Array]:
        return _by_column(self._old, self._old.scaling)

    @lazy
    def has_gaps(self) -> dict[Hashable, Array]:
        return _by_column(self._old, self._old.has_gaps)

    @lazy
    def vocabularies(self) -> dict[Hashable, Vocabulary]:
        return {c.name: own for c, own in zip(self._old.texts, self._old.vocabularies, strict=True)}

    @lazy
    def sparse_scales(self) -> dict[Hashable, Array]:
        return {c.name: s for c, s in zip(self._old.sparse, self._old.sparse_scales, strict=True)}

    def change(self, column: Column, **fields: Any) -> Column:
        column = self.columns[column.name] = replace(column, **fields)
        self.changed = True
        return column

    def infer(self, table: Table, reading: Reading, refused: Sequence[str] = ()) -> None:
        """Decide the columns of `table` anew, except where that gives a `refused` kind."""
        parsed = infer_schema(table, ColumnKinds(), Reading(reading.options), more_rows=True)
        own = _Parts(TableEncoding.fit_only(parsed))
        for column in own.columns.values():
            if column.kind not in (*refused, self.columns[column.name].kind):
                self.change(column)
        self.scaling |= own.scaling
        self.has_gaps |= own.has_gaps
        self.vocabularies |= own.vocabularies

    def encoding(self) -> TableEncoding:
        columns = list(self.columns.values())
        numbers = [column.name for group in number_groups(columns, 1) for column in group]
        return TableEncoding(
            self._old.schema.with_columns(columns),
            np.hstack([np.empty((3, 0)), *(self.scaling[name] for name in numbers)]),
            np.hstack([np.empty(0, bool), *(self.has_gaps[name] for name in numbers)]),
            [self.vocabularies[column.name] for column in columns if column.kind == "text"],
            list(self.sparse_scales.values()),
        )


def _by_column(encoding: TableEncoding, array: Array) -> dict[Hashable, Array]:
    """Split the last axis of `array`, which has an entry for each number, among the columns."""
    parts, start = {}, 0
    for column in chain.from_iterable(encoding.number_groups):
        parts[column.name] = array[..., start : (start := start + column.number_count)]
    return parts


def number_keys(encoding: TableEncoding) -> list[tuple[Hashable, int, bool]]:
    """Name each of `Codes.numbers` by its column, its place there, and whether it flags gaps."""
    columns = chain.from_iterable(encoding.number_groups)
    parts = [(column.name, i) for column in columns for i in range(column.number_count)]
    flagged = compress(parts, encoding.has_gaps.tolist())
    return [(*part, False) for part in parts] + [(*part, True) for part in flagged]


def id_origins(old: TableEncoding, new: TableEncoding) -> tuple[Array, Array]:
    """Return for each id of `new` the id that `old` gave that value, and mark the new levels."""
    earlier = {c.name: (c, first) for c, first in zip(old.categorical, old.first_ids, strict=False)}
    origins, is_new = np.full(new.id_count, old.id_count - 1), np.zeros(new.id_count, bool)
    for column, first in zip(new.categorical, new.first_ids, strict=False):
        before, start = earlier.get(column.name, (Column(None, ""), 0))
        kept = len(before.levels)
        origins[first : first + kept] = np.arange(start, start + kept)
        if before.has_other:
            origins[first + kept : first + column.width] = start + kept
        is_new[first + kept : first + column.width - before.has_other] = True
    return origins, is_new
