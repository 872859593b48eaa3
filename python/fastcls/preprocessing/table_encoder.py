"""`TableEncoder`: a `TableEncoding` as a scikit-learn transformer."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.preprocessing.encoding import TableEncoding
from fastcls.preprocessing.tables import as_table
from fastcls.preprocessing.values import DATE_PARTS

_MOST_DENSE_IDS = 2000


class TableEncoder(TableEncoding, TransformerMixin, BaseEstimator):  # type: ignore[misc]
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
        super().__init__(
            numerical=numerical,
            categorical=categorical,
            ordinal=ordinal,
            text=text,
            drop=drop,
            min_count=min_count,
            scale=scale,
        )
        self.sparse_output = sparse_output

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_fitted(self) -> None:
        if not hasattr(self, "columns_"):  # asking scikit-learn would slow one row down
            check_is_fitted(self)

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

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Name the columns of `transform`."""
        self._check_fitted()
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
