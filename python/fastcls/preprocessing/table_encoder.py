"""`TableEncoder`: a `TableEncoding` as a scikit-learn transformer."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastcls import _core
from fastcls.data.column import DATE_PARTS, Column
from fastcls.data.encoding import Codes, TableEncoding
from fastcls.data.inference import ParsedTable, infer_schema
from fastcls.data.messages import printable
from fastcls.data.migration import table_state
from fastcls.data.options import CellOptions, ColumnKinds
from fastcls.data.reading import Reading
from fastcls.ops.op import Array

_MOST_DENSE_IDS = 2000


class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns a table of any library, with strings and missing values, into float32 features.

    It infers each column's kind, and `summary()` shows the result. Columns are matched by name.

    Args:
        numerical, categorical, text, drop: Columns of that kind, by name or position. In a column
            named as numerical, any other value is missing, with a warning.
        ordinal: The levels of each ordinal column, lowest first. An ordered category or a polars
            enum needs no entry.
        decimal: "point" or "comma", for strings such as "1,234" that can mean either.
        dates: "day-first", "month-first" or "year-first", for strings such as "01/02/2024".
        first_year: The earliest year that a year of two digits can mean.
        missing: Further values that mean a missing one, such as -999 or "unknown".
        spellings: "keep" makes "a" and "A" two levels. By default they are merged.
        min_count: Levels with fewer rows share one feature with unseen ones. By default 2 in a
            column of over 20 levels, and otherwise 1.
        scale: Whether numbers become `(x - median) / interquartile range`.
        sparse_output: Whether `transform` returns a CSR matrix. By default it does if there is a
            text or a sparse column, or over 2,000 levels.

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
        decimal: str | None = None,
        dates: str | None = None,
        first_year: int | None = None,
        missing: Sequence[Any] = (),
        spellings: str | None = None,
        min_count: int | None = None,
        scale: bool = True,
        sparse_output: bool | None = None,
    ) -> None:
        self.numerical = numerical
        self.categorical = categorical
        self.ordinal = ordinal
        self.text = text
        self.drop = drop
        self.decimal = decimal
        self.dates = dates
        self.first_year = first_year
        self.missing = missing
        self.spellings = spellings
        self.min_count = min_count
        self.scale = scale
        self.sparse_output = sparse_output

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @classmethod
    def _of(cls, encoding: TableEncoding, **params: Any) -> Self:
        """Wrap an encoding that is already fitted."""
        return cls(**params)._adopt(encoding)

    def _adopt(self, encoding: TableEncoding) -> Self:
        schema, self._encoding = encoding.schema, encoding
        self.columns_, self.required_columns_ = schema.columns, schema.required
        self.vocabularies_, self.n_features_in_ = encoding.vocabularies, schema.width
        self.id_count_, self.number_count_ = encoding.id_count, encoding.number_count
        if all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _fitted(self) -> TableEncoding:
        if "_encoding" not in self.__dict__:  # Asking scikit-learn would slow one row down.
            check_is_fitted(self, "_encoding")
        return self._encoding

    def _cell_options(self) -> CellOptions:
        return CellOptions(self.decimal, self.dates, self.first_year, self.missing, self.spellings)

    def _parse(self, X: Any) -> ParsedTable:
        kinds = ColumnKinds(self.numerical, self.categorical, self.ordinal, self.text, self.drop)
        parsed = infer_schema(X, kinds, reading := Reading(self._cell_options()))
        reading.doubts.clear()  # `summary` shows those decisions.
        reading.warn()
        return parsed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide each column's kind, and learn its levels, its scale or its n-grams."""
        return self._adopt(TableEncoding.fit_only(self._parse(X), self.min_count, self.scale))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and `transform`, parsing each column once."""
        encoding, codes = TableEncoding.fit(self._parse(X), self.min_count, self.scale)
        return self._adopt(encoding)._expand(_with_ngrams(codes))

    def encode(self, X: Any) -> Codes:
        """Return the table with ids in place of one-hot columns, as an embedding takes them."""
        encoding, options = self._fitted(), self._cell_options()
        # `set_params` after `fit` says how the new data is written, as a flag of `predict` does.
        reading = Reading() if options == encoding.schema.options else Reading(options)
        codes = encoding.encode(X, reading)
        reading.warn()
        return _with_ngrams(codes)

    def transform(self, X: Any) -> Any:
        """Return numbers, flags for missing ones, one-hot levels and n-grams, in that order."""
        return self._expand(self.encode(X))

    def _expand(self, codes: Codes) -> Any:
        hot, wanted = self.id_count_ - 1, self.sparse_output
        if wanted or (wanted is None and (codes.texts or hot > _MOST_DENSE_IDS)):
            return self._sparse(codes)
        if codes.texts:
            return self._sparse(codes).toarray()
        return _core.expand_table(codes.numbers, codes.ids, np.append(np.arange(hot), -1), hot)

    def _sparse(self, codes: Codes) -> Any:
        numbers, ids, texts = codes
        rows, per_row = ids.shape
        ones = np.ones(ids.size, np.float32), ids.ravel(), np.arange(rows + 1) * per_row
        blocks = [sparse.csr_array(numbers), sparse.csr_array(ones, (rows, self.id_count_))[:, :-1]]
        widths = [*map(len, self.vocabularies_), *self._encoding.sparse_widths]
        for entries, width in zip(texts, widths, strict=True):
            blocks.append(sparse.csr_array(entries.compressed(), (rows, width)))
        return sparse.hstack(blocks, format="csr")

    def summary(self) -> str:
        """Return a line for each column: its name, its kind and what was found in it."""
        columns = self._fitted().schema.columns
        lines = [(printable(str(c.name)), c.kind, printable(c.detail)) for c in columns]
        width = max(len(name) for name, *_ in lines)
        return "\n".join(
            f"{name:{width}}  {kind:11}  {rest}".rstrip() for name, kind, rest in lines
        )

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Name the columns of `transform`."""
        encoding = self._fitted()
        schema = encoding.schema
        labels = [str(name) for name in schema.names]
        if not schema.named:
            labels = [f"x{position}" for position in range(schema.width)]
        if input_features is not None:
            if len(input_features) != len(labels):
                raise ValueError(f"input_features should have length equal to {len(labels)}")
            if hasattr(self, "feature_names_in_") and list(input_features) != labels:
                raise ValueError("input_features is not equal to feature_names_in_")
            labels = list(input_features)
        if encoding.sparse and len(schema.columns) == 1:
            return np.array(labels, object)
        label = dict(zip(schema.names, labels, strict=True))
        columns = [column for group in encoding.number_groups for column in group]
        names = [label[column.name] + end for column in columns for end in _suffixes(column)]
        names += [f"{names[i]}_missing" for i in np.flatnonzero(encoding.has_gaps)]
        for column in encoding.categorical:
            own = label[column.name]
            names += [f"{own}_missing" if v is None else f"{own}={v}" for v in column.levels]
            names += [f"{own}_other"] * column.has_other
        for column, vocabulary in zip(encoding.texts, encoding.vocabularies, strict=True):
            names += [f"{label[column.name]}_ngram{i}" for i in range(len(vocabulary))]
        names += [label[c.name] + end for c in encoding.sparse for end in _suffixes(c)]
        return np.array(names, object)

    def state(self) -> dict[str, Any]:
        """Return what `fit` learned, as data that `fastcls.save` takes."""
        return self._fitted().state()

    def load_state(self, state: Mapping[str, Any]) -> Self:
        """Take over what `state` returned, in this version of fastcls or an earlier one."""
        if "schema" not in state:
            try:
                state = table_state(state, None)
            except (KeyError, TypeError) as error:
                raise ValueError("this is not the state of a TableEncoder") from error
        return self._adopt(TableEncoding.from_state(state))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the arguments and the saved state, so that later versions can open it."""
        state = {k: v for k, v in super().__getstate__().items() if not k.endswith("_")}
        if "_encoding" in state:
            state["_encoding"] = self.state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        TableEncoder.__init__(self)  # An argument that is newer than the pickle gets its default.
        super().__setstate__({k: v for k, v in state.items() if k != "_encoding"})
        if "_encoding" in state:
            self.load_state(state["_encoding"])


def _with_ngrams(codes: Codes) -> Codes:
    return codes._replace(texts=[rows[:] for rows in codes.texts]) if codes.texts else codes


def _suffixes(column: Column) -> list[str]:
    if column.kind == "date":
        return [f"_{part}" for part in DATE_PARTS]
    if column.size:
        return [f"_{i}" for i in range(column.size)]
    return ["_hour" if column.kind == "time" else ""]
