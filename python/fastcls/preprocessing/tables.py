"""One way to read the columns of pandas, polars, Arrow and NumPy tables, and of dicts."""

import copy
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastcls.ops.op import Array
from fastcls.preprocessing.values import (
    Factor,
    Values,
    as_numbers,
    factorize,
    is_sparse,
    make_factor,
    unmasked,
)


class Table:
    """`rows` rows of columns that are known by `names`. An array's names are its positions."""

    def __init__(self, names: Sequence[Hashable], rows: int, named: bool = True) -> None:
        self.names, self.rows, self.named = list(names), rows, named
        self.positions = dict(zip(self.names, range(len(self.names)), strict=True))
        self._factors: dict[Hashable, Factor] = {}
        if len(self.positions) < len(self.names):
            name, count = Counter(self.names).most_common(1)[0]
            raise ValueError(f"X has {count} columns named {name!r}")

    def __len__(self) -> int:
        return self.rows

    def renamed(self, names: list[Hashable]) -> "Table":
        """Return the same columns under other names."""
        if names == self.names:
            return self
        table = copy.copy(self)
        Table.__init__(table, names, self.rows)
        return table

    def column(self, name: Hashable) -> Values:
        if name in self._factors:
            return self._factors[name]
        values = self._read(name)
        if isinstance(values, Factor):  # finding its distinct values is the slow part
            self._factors[name] = values
        return values

    def numbers(self, names: Sequence[Hashable]) -> Array:
        """Return a new (rows, len(names)) float64 array of these columns."""
        return np.array([as_numbers(name, self.column(name)) for name in names]).T

    def has_plain_numbers(self, name: Hashable) -> bool:
        """Whether the column is known, without being read, to have NumPy's integers or floats."""
        return False

    def partial_rows(self) -> dict[frozenset[Hashable], int]:
        """Return, if rows can lack columns, each set of names with a row that has just those."""
        return {}

    def _read(self, name: Hashable) -> Values:
        raise NotImplementedError


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _from_array(name: Hashable, array: Array) -> Values:
    if array.ndim != 1:  # from an extension type, such as an interval
        raise TypeError(f"column {name!r} must hold single values, but has {array.shape[1:]} each")
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {name!r}")
    return array if array.dtype.kind in "biufmM" else factorize(name, array.astype(object))


class _Matrix(Table):
    def __init__(self, matrix: Array) -> None:
        super().__init__(range(matrix.shape[1]), len(matrix), named=False)
        self.matrix = matrix

    def _read(self, name: Hashable) -> Values:
        return _from_array(name, self.matrix[:, self.positions[name]])

    def numbers(self, names: Sequence[Hashable]) -> Array:
        if not _is_plain_number(self.matrix.dtype):
            return super().numbers(names)
        return self.matrix[:, [self.positions[name] for name in names]].astype(float, copy=False)


class _Pandas(Table):
    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(frame.columns.tolist(), len(frame))
        self.frame = frame
        self.plain = [_is_plain_number(dtype) for dtype in frame.dtypes.tolist()]

    def _read(self, name: Hashable) -> Values:
        series = self.frame.iloc[:, self.positions[name]]
        dtype = series.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return make_factor(series.array.codes, dtype.categories.tolist(), True, dtype.ordered)
        if isinstance(dtype, np.dtype):
            return _from_array(name, series.to_numpy())
        if isinstance(dtype, pd.DatetimeTZDtype):
            return series.dt.tz_convert(None).to_numpy()
        if dtype.kind == "f":
            return series.to_numpy(float, na_value=np.nan)
        if dtype.kind in "iub" and not series.hasnans:
            return _from_array(name, series.to_numpy())
        return factorize(name, series)

    def has_plain_numbers(self, name: Hashable) -> bool:
        return self.plain[self.positions[name]]

    def numbers(self, names: Sequence[Hashable]) -> Array:
        positions = [self.positions[name] for name in names]
        if not all(self.plain[i] for i in positions):
            return super().numbers(names)
        return self.frame.take(positions, axis=1).to_numpy(float, copy=True)


class _Records(_Pandas):
    def __init__(self, records: list[Mapping[Hashable, Any]]) -> None:
        super().__init__(pd.DataFrame(records, dtype=object))
        self.records = records

    def partial_rows(self) -> dict[frozenset[Hashable], int]:
        return {frozenset(record): row for row, record in enumerate(self.records)}


class _Narwhals(Table):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame.columns, len(frame))
        self.frame, self.keys = frame, frame.columns

    def _read(self, name: Hashable) -> Values:
        series = self.frame.get_column(self.keys[self.positions[name]])
        dtype = series.dtype
        if dtype.is_nested():
            raise TypeError(f"column {name!r} must hold single values, but is of type {dtype}")
        if dtype == nw.Enum:
            return _encode_strings(series.cast(nw.String), list(dtype.categories), True, True)
        if dtype in (nw.String, nw.Categorical):
            strings = series.cast(nw.String)
            return _encode_strings(
                strings, strings.drop_nulls().unique().to_list(), dtype != nw.String
            )
        if dtype.is_integer() and series.null_count():  # as floats, large ones would merge
            return factorize(name, np.array(series.to_list(), object))
        return _from_array(name, series.to_numpy())


def _encode_strings(strings: Any, values: list[str], *type_says: bool) -> Factor:
    if not values:
        return make_factor(np.full(len(strings), -1), values, *type_says)
    codes = strings.replace_strict(values, list(range(len(values))), return_dtype=nw.Int32)
    return make_factor(codes.fill_null(-1).to_numpy(), values, *type_says)


class _Record(Table):
    """One row, as a server gets it."""

    _FIRST = np.zeros(1, np.int32)

    def __init__(self, record: Mapping[Hashable, Any]) -> None:
        super().__init__(list(record), 1)
        self.values = list(record.values())

    def column(self, name: Hashable) -> Values:
        return make_factor(self._FIRST, [self.values[self.positions[name]]])

    def numbers(self, names: Sequence[Hashable]) -> Array:
        values = [self.values[self.positions[name]] for name in names]
        if set(map(type, values)) <= {int, float, bool, type(None)}:
            with suppress(OverflowError):
                return np.array([values], float)
        return super().numbers(names)


def as_table(X: Any) -> Table:
    """Return any table that the estimators take as a `Table`."""
    if isinstance(X, Table):
        return X
    if is_sparse(X):
        raise TypeError("X is a sparse matrix, but a table must be dense; pass X.toarray()")
    if isinstance(X, list) and len(X) == 1 and isinstance(X[0], Mapping):
        X = X[0]
    elif isinstance(X, list) and X and isinstance(X[0], Mapping):
        return _Records(X)
    if isinstance(X, Mapping):
        first = next(iter(X.values()), None)
        return _Pandas(pd.DataFrame(X)) if pd.api.types.is_list_like(first) else _Record(X)
    if isinstance(X, pd.Series) and X.index.inferred_type == "string" and X.index.is_unique:
        return _Record(X.to_dict())  # as `frame.iloc[0]` gives it
    if isinstance(X, pd.DataFrame):
        return _Pandas(X)
    if isinstance(frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
        return _Narwhals(frame)
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError("X is a lazy frame; pass X.collect()")
    if isinstance(X, np.ndarray) and X.dtype.names:
        return _Pandas(pd.DataFrame(X))
    if isinstance(X, list | tuple):  # NumPy would turn the numbers beside a string into strings
        X = np.array(X, object)
        if X.ndim == 1 and len(X) and isinstance(X[0], list | tuple):
            lengths = [np.size(row) for row in X]
            row = int(np.not_equal(lengths, lengths[0]).argmax())
            raise ValueError(
                f"row {row} of X has {lengths[row]} values, but row 0 has {lengths[0]}"
            )
    if type(X) is np.ndarray and X.ndim == 2 and X.shape[1] and X.dtype.kind != "c":
        return _Matrix(X)
    from sklearn.utils import check_array

    options = {"ensure_all_finite": False, "ensure_min_samples": 0}
    return _Matrix(check_array(unmasked(X), dtype=None, input_name="X", **options))
