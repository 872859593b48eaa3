"""`TableEncoder`: a table as it is, to numbers."""

import dataclasses
import difflib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.preprocessing import columns, scaling
from fastcls.preprocessing.columns import Column
from fastcls.preprocessing.tables import Table, as_table
from fastcls.preprocessing.values import DATE_PARTS, as_dates, as_factor, as_texts, date_parts
from fastcls.preprocessing.vocabulary import Vocabulary

_BLOCK_CELLS = 1 << 20  # numbers are read a few columns at a time, to bound the float64 copy
_MOST_DENSE_IDS = 2000
_PLAIN_NUMBERS = ("numerical", "boolean")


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


class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns a pandas, polars, Arrow or NumPy table, with strings and gaps, into float32 features.

    It infers each column's kind, and `summary()` shows the result. Columns are matched by name.

    Args:
        numerical, categorical, text, drop: Columns of that kind, by name or position.
        ordinal: The levels of each ordinal column, lowest first. An ordered pandas category or a
            polars enum needs no entry.
        min_count: Levels with fewer rows share one feature with unseen ones. By default 2 in a
            column of over 20 levels, and otherwise 1.
        scale: Whether numbers become `(x - median) / interquartile range`.
        sparse_output: Whether `transform` returns a CSR matrix. By default it does if there is a
            text column, or over 2,000 levels.

    Attributes:
        columns_: A `Column` for each column of the input.
        required_columns_: The names of those that are used.
        id_count_: The number of rows that an embedding of `encode(X).ids` needs.
    """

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
        sparse_output: bool | None = None,
    ) -> None:
        self.numerical = numerical
        self.categorical = categorical
        self.ordinal = ordinal
        self.text = text
        self.drop = drop
        self.min_count = min_count
        self.scale = scale
        self.sparse_output = sparse_output

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    # Fitting

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide each column's kind, and learn its levels or its scale."""
        table = as_table(X)
        if not table.rows or not table.names:
            raise ValueError(f"X has {table.rows} rows and {len(table.names)} columns")
        given = self._given_kinds(table)
        vocabularies: list[Vocabulary] = []
        decided = [self._decide(table, name, given, vocabularies) for name in table.names]
        scalings, has_gaps = [np.empty((3, 0))], [np.empty(0, bool)]
        for group in _number_groups(decided, table.rows):
            matrix = _read_numbers(table, group)
            found = scaling.measure(matrix)
            _describe_numbers(group, given, matrix, found)
            kinds = np.array([column.kind for column in group]).repeat(
                matrix.shape[1] // len(group)
            )
            scaled = np.isin(kinds, ("numerical", "date")) & bool(self.scale)
            median, used = np.nan_to_num(found.median), ~np.isin(kinds, columns.UNUSED)
            parts = median, np.where(scaled, median, 0), np.where(scaled, found.spread, 1)
            scalings.append(np.array(parts)[:, used])
            has_gaps.append(found.gaps[used] > 0)
        self._adopt(decided, table.named, np.hstack(scalings), np.hstack(has_gaps), vocabularies)
        return self

    def _given_kinds(self, table: Table) -> dict[Hashable, tuple[str, Any]]:
        """Return the kind of each column that the user names, and its order if it is ordinal."""
        if not isinstance(orders := self.ordinal or {}, Mapping):
            raise TypeError("ordinal must be a dict such as {'size': ['small', 'medium', 'large']}")
        lists = {"numerical": self.numerical, "categorical": self.categorical, "text": self.text}
        given: dict[Hashable, tuple[str, Any]] = {}
        for kind, keys in {**lists, "ordinal": orders, "dropped": self.drop}.items():
            for key in [keys] if isinstance(keys, str | int) else () if keys is None else keys:
                name = _find_column(table, key)
                if given.get(name, (kind,))[0] != kind:
                    raise ValueError(f"column {name!r} is given as {given[name][0]} and as {kind}")
                given[name] = kind, orders.get(key)
        return given

    def _decide(
        self,
        table: Table,
        name: Hashable,
        given: Mapping[Hashable, tuple[str, Any]],
        vocabularies: list[Vocabulary],
    ) -> Column:
        if name in given:
            kind, order = given[name]
        elif table.has_plain_numbers(name):
            return Column(name, "numerical")
        else:
            kind, order = columns.infer_kind(name, table.column(name)), None
        if kind not in ("categorical", "ordinal", "text"):
            return Column(name, kind, "" if kind != "identifier" else "nearly all values differ")
        factor = as_factor(name, table.column(name))
        if kind == "categorical":
            return columns.categorical(name, factor, self.min_count)
        if kind == "ordinal":
            return columns.ordinal(name, factor, order)
        texts = np.array(as_texts(factor), object)[factor.codes].tolist()
        vocabularies.append(Vocabulary().extended(texts))
        return Column(name, kind, f"{len(vocabularies[-1])} n-grams")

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
        self._groups_of_one_row = list(_number_groups(used, 1))
        self.id_count_ = sum(column.width for column in self._categorical) + 1
        self.number_count_ = len(has_gaps) + int(has_gaps.sum())

    def state(self) -> dict[str, Any]:
        """Return what `fit` learned, as data that `fastcls.save` takes."""
        return {
            "columns": [dataclasses.asdict(column) for column in self.columns_],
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
            and all(type(c.levels) is list and type(c.has_other) is bool for c in decided)
            and (gaps.dtype, fills.dtype, fills.shape) == (bool, float, (3, *gaps.shape))
            and np.isfinite(fills).all()
            and (fills[2] > 0).all()
        ):
            raise ValueError("the encoder's columns or scales are not ones that fit gives")
        return self

    # Encoding

    def _match(self, X: Any) -> Table:
        if not hasattr(self, "columns_"):  # asking scikit-learn would slow one row down
            check_is_fitted(self)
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
            raise ValueError(f"X lacks the column {absent[0]!r}{more}{_hint(absent[0], unknown)}")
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
        few = table.rows * flag <= _BLOCK_CELLS
        for group in self._groups_of_one_row if few else _number_groups(self.columns_, table.rows):
            matrix = _read_numbers(table, group)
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

    def transform(self, X: Any) -> Any:
        """Return numbers, flags for their gaps, one-hot levels and n-grams, in that order."""
        numbers, ids, texts = self.encode(X)
        hot = self.id_count_ - 1
        wanted = self.sparse_output
        if wanted or (wanted is None and (texts or hot > _MOST_DENSE_IDS)):
            return self._sparse(numbers, ids, texts)
        if texts:
            return self._sparse(numbers, ids, texts).toarray()
        return _core.expand_table(numbers, ids, np.append(np.arange(hot), -1), hot)

    def _sparse(self, numbers: Array, ids: Array, texts: list[SparseRows]) -> Any:
        rows, per_row = ids.shape
        ones = np.ones(ids.size, np.float32), ids.ravel(), np.arange(rows + 1) * per_row
        blocks = [sparse.csr_array(numbers), sparse.csr_array(ones, (rows, self.id_count_))[:, :-1]]
        for text, vocabulary in zip(texts, self.vocabularies_, strict=True):
            blocks.append(sparse.csr_array(text.compressed(), (rows, len(vocabulary))))
        return sparse.hstack(blocks, format="csr")

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and `transform`, reading each column of strings once."""
        table = as_table(X)
        return self.fit(table).transform(table)

    # Reporting

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Name the columns of `transform`."""
        check_is_fitted(self)
        labels = [str(name) if self._named else f"x{name}" for name in self._names]
        if input_features is not None:
            if len(input_features) != len(labels):
                raise ValueError(f"input_features should have length equal to {len(labels)}")
            if hasattr(self, "feature_names_in_") and list(input_features) != labels:
                raise ValueError("input_features is not equal to feature_names_in_")
            labels = list(input_features)
        label = dict(zip(self._names, labels, strict=True))
        names = [
            label[column.name] + suffix
            for group in self._groups_of_one_row
            for column in group
            for suffix in ([f"_{part}" for part in DATE_PARTS] if column.kind == "date" else [""])
        ]
        names += [f"{names[i]}_missing" for i in np.flatnonzero(self._has_gaps)]
        for column in self._categorical:
            own = label[column.name]
            names += [f"{own}_missing" if v is None else f"{own}={v}" for v in column.levels]
            names += [f"{own}_other"] * column.has_other
        for column, vocabulary in zip(self._texts, self.vocabularies_, strict=True):
            names += [f"{label[column.name]}_ngram{i}" for i in range(len(vocabulary))]
        return np.array(names, object)

    def summary(self) -> str:
        """Return a line for each column: its name, its kind and what was found in it."""
        check_is_fitted(self)
        lines = [(_printable(c.name), c.kind, _printable(c.detail)) for c in self.columns_]
        width = max(len(name) for name, *_ in lines)
        return "\n".join(
            f"{name:{width}}  {kind:11}  {rest}".rstrip() for name, kind, rest in lines
        )


def _printable(value: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def _hint(name: Hashable, names: Sequence[Hashable]) -> str:
    nearest = difflib.get_close_matches(str(name), [str(known) for known in names], 1)
    return f"; the nearest name is {nearest[0]!r}" if nearest else ""


def _find_column(table: Table, key: Hashable) -> Hashable:
    if key in table.positions:
        return table.names[table.positions[key]]
    if isinstance(key, int | np.integer) and -len(table.names) <= key < len(table.names):
        return table.names[key]
    raise ValueError(f"X has no column {key!r}{_hint(key, table.names)}")


def _number_groups(decided: Sequence[Column], rows: int) -> Iterator[list[Column]]:
    """Yield the columns that give numbers, in the output's order, as they are read together."""
    size = max(1, _BLOCK_CELLS // max(1, rows))
    for kinds in (_PLAIN_NUMBERS, ("ordinal",), ("date",)):
        own = [column for column in decided if column.kind in kinds]
        yield from (own[start : start + size] for start in range(0, len(own), size))


def _read_numbers(table: Table, group: list[Column]) -> Array:
    names = [column.name for column in group]
    if group[0].kind == "date":
        return np.hstack([date_parts(as_dates(name, table.column(name))) for name in names])
    if group[0].kind == "ordinal":
        factors = [as_factor(name, table.column(name)) for name in names]
        ranks = np.array(
            [np.take(c.places(f), f.codes) for c, f in zip(group, factors, strict=True)]
        )
        return np.where(ranks < 0, np.nan, ranks).T
    matrix = table.numbers(names)
    scaling.refuse_infinity(names, matrix)
    return matrix


def _describe_numbers(
    group: list[Column], given: Mapping[Hashable, Any], matrix: Array, found: scaling.Statistics
) -> None:
    """Fill in the details of columns of numbers, and find those that are of no use."""
    step = matrix.shape[1] // len(group)
    ranges = (part[::step].tolist() for part in (found.least, found.most, found.gaps))
    for i, (column, least, most, gaps) in enumerate(zip(group, *ranges, strict=True)):
        if column.kind == "ordinal":
            continue
        inferred = column.name not in given
        if gaps == len(matrix):
            column.kind = "empty" if inferred else column.kind
        elif inferred and least == most and not gaps:
            column.kind = "constant"
        elif column.kind == "date":
            first, last = (np.datetime64(int(days // 1), "D") for days in (least, most))
            column.detail = columns.describe(f"{first} to {last}", gaps)
        elif inferred and columns.is_row_number(column.name, matrix[:, i]):
            column.kind, column.detail = "identifier", "all values differ"
        else:
            column.detail = columns.describe(f"{least:g} to {most:g}", gaps)
