"""`TableEncoding`: a table as it is, to numbers, ids and n-grams."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.preprocessing import columns, scaling
from fastcls.preprocessing.columns import Column
from fastcls.preprocessing.printing import printable
from fastcls.preprocessing.survey import (
    BLOCK_CELLS,
    Given,
    given_kinds,
    name_hint,
    number_groups,
    read_numbers,
    survey,
)
from fastcls.preprocessing.tables import Table, as_table
from fastcls.preprocessing.values import as_factor, as_texts
from fastcls.preprocessing.vocabulary import Vocabulary


class Codes(NamedTuple):
    """A table in compact form.

    Attributes:
        numbers: float32 (N, D): the columns of `transform` that come before the one-hot ones.
        ids: int32 (N, K), one for each categorical column, for an embedding of `id_count_` rows.
            The last id stands for a value that has no other.
        texts: The n-grams of each text column.
    """

    numbers: Array
    ids: Array
    texts: list[SparseRows]


class TableEncoding:
    """The part of `TableEncoder` that needs no scikit-learn. That class documents the arguments."""

    def __init__(
        self,
        *,
        numerical: Sequence[Hashable] = (),
        categorical: Sequence[Hashable] = (),
        ordinal: Mapping[Hashable, Sequence[Any]] | None = None,
        text: Sequence[Hashable] = (),
        drop: Sequence[Hashable] = (),
        min_count: int | None = None,
        scale: bool = True,
    ) -> None:
        self.numerical = numerical
        self.categorical = categorical
        self.ordinal = ordinal
        self.text = text
        self.drop = drop
        self.min_count = min_count
        self.scale = scale

    # Fitting

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide each column's kind, and learn its levels, its scale or its n-grams."""
        table = as_table(X)
        found = survey(table, self._given_kinds(table), self.min_count, self.scale)
        vocabularies = []
        for column in found.columns:
            if column.kind == "text":
                factor = as_factor(column.name, table.column(column.name))
                texts = np.array(as_texts(factor), object)[factor.codes].tolist()
                vocabularies.append(Vocabulary.of(texts))
                column.detail = f"{len(vocabularies[-1])} n-grams"
        self._adopt(found.columns, table.named, found.scaling, found.has_gaps, vocabularies)
        return self

    def _given_kinds(self, table: Table) -> Given:
        lists = {"numerical": self.numerical, "categorical": self.categorical, "text": self.text}
        return given_kinds(table, **lists, ordinal=self.ordinal, dropped=self.drop)

    def _check_fitted(self) -> None:
        """`TableEncoder` raises scikit-learn's error here."""

    def _adopt(
        self,
        decided: list[Column],
        named: bool,
        scalings: Array,
        has_gaps: Array,
        vocabularies: list[Vocabulary],
    ) -> None:
        self.columns_, self.vocabularies_ = decided, vocabularies
        self._named, self._scaling, self._has_gaps = named, scalings, has_gaps
        self._names = [column.name for column in decided]
        self.n_features_in_ = len(decided)
        if all(isinstance(name, str) for name in self._names):
            self.feature_names_in_ = np.array(self._names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        used = [column for column in decided if column.kind not in columns.UNUSED]
        self.required_columns_ = [column.name for column in used]
        self._categorical = [column for column in used if column.kind == "categorical"]
        self._texts = [column for column in used if column.kind == "text"]
        self._groups_of_one_row = list(number_groups(used, 1))
        self.id_count_ = sum(column.width for column in self._categorical) + 1
        self.number_count_ = len(has_gaps) + int(has_gaps.sum())

    def state(self) -> dict[str, Any]:
        """Return what `fit` learned, as data that `fastcls.save` takes."""
        return {
            "columns": [_fields(column) for column in self.columns_],
            "named": self._named,
            "scaling": self._scaling,
            "has_gaps": self._has_gaps,
            "vocabularies": [(v.keys, v.weights) for v in self.vocabularies_],
        }

    def load_state(self, state: Mapping[str, Any]) -> Self:
        """Take over what `state` returned."""
        decided = [Column(**fields) for fields in state["columns"]]
        vocabularies = [Vocabulary.restored(*arrays) for arrays in state["vocabularies"]]
        self._adopt(decided, state["named"], state["scaling"], state["has_gaps"], vocabularies)
        fills, gaps = self._scaling, self._has_gaps
        if not (
            all(column.kind in columns.KINDS for column in decided)
            and {(type(c.detail), type(c.levels), type(c.has_other)) for c in decided}
            == {(str, list, bool)}
            and (gaps.dtype, fills.dtype, fills.shape) == (bool, float, (3, *gaps.shape))
            and np.isfinite(fills).all()
            and (fills[2] > 0).all()
        ):
            raise ValueError("the encoder's columns or scales are not ones that fit gives")
        return self

    # Encoding

    def _match(self, X: Any) -> Table:
        self._check_fitted()
        table = as_table(X)
        if not (table.named and self._named):
            if len(table.names) != len(self._names):
                raise ValueError(
                    f"X has {len(table.names)} features, but TableEncoder is expecting "
                    f"{len(self._names)} features as input"
                )
            return table.renamed(self._names)
        if absent := [name for name in self.required_columns_ if name not in table.positions]:
            unknown = [name for name in table.names if name not in self._names]
            more = f", and {len(absent) - 1} more" if len(absent) > 1 else ""
            raise ValueError(
                f"X lacks the column {absent[0]!r}{more}{name_hint(absent[0], unknown)}"
            )
        if shapes := table.partial_rows():
            self._refuse_misspellings(shapes, set(table.names) - set(self._names))
        return table

    def _refuse_misspellings(
        self, shapes: Mapping[frozenset[Hashable], int], unknown: set[Hashable]
    ) -> None:
        """A key that a dict leaves out is missing, unless an unknown one stands in its place."""
        for name in self.required_columns_ if unknown else ():
            instead = unknown.difference(*(keys for keys in shapes if name in keys))
            for keys, row in shapes.items():
                if strays := instead & keys:
                    raise ValueError(
                        f"X[{row}] lacks the column {name!r}, and has the unknown "
                        f"{min(strays, key=str)!r}; give None for a missing value"
                    )

    def encode(self, X: Any) -> Codes:
        """Return the table with ids in place of one-hot columns, as an embedding takes them."""
        table = self._match(X)
        numbers = np.empty((table.rows, self.number_count_), np.float32)
        start, flag = 0, len(self._has_gaps)
        few = table.rows * flag <= BLOCK_CELLS
        for group in self._groups_of_one_row if few else number_groups(self.columns_, table.rows):
            matrix = read_numbers(table, group)
            own = slice(start, start := start + matrix.shape[1])
            if flag < self.number_count_:
                gaps = np.isnan(matrix[:, self._has_gaps[own]])
                numbers[:, flag : (flag := flag + gaps.shape[1])] = gaps
            scaling.rescale(matrix, self._scaling[:, own], numbers[:, own])

        ids, first = np.empty((len(self._categorical), table.rows), np.int32), 0
        for column, out in zip(self._categorical, ids, strict=True):
            factor = as_factor(column.name, table.column(column.name))
            own_ids = [first + i if i >= 0 else self.id_count_ - 1 for i in column.places(factor)]
            np.array(own_ids, np.int32).take(factor.codes, out=out, mode="wrap")
            first += column.width

        texts = []
        for column, vocabulary in zip(self._texts, self.vocabularies_, strict=True):
            factor = as_factor(column.name, table.column(column.name))
            texts.append(vocabulary.encode(as_texts(factor))[factor.codes])
        return Codes(numbers, np.ascontiguousarray(ids.T), texts)

    def summary(self) -> str:
        """Return a line for each column: its name, its kind and what was found in it."""
        self._check_fitted()
        lines = [(printable(str(c.name)), c.kind, printable(c.detail)) for c in self.columns_]
        width = max(len(name) for name, *_ in lines)
        return "\n".join(
            f"{name:{width}}  {kind:11}  {rest}".rstrip() for name, kind, rest in lines
        )


def _fields(column: Column) -> dict[str, Any]:
    return {field.name: getattr(column, field.name) for field in dataclasses.fields(column)}
