"""The frames and series of pandas."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fastcls.data.table import Block, Record, Table
from fastcls.data.values import (
    Factor,
    Values,
    Zoned,
    floats_are_exact,
    from_array,
    from_objects,
    plain_value,
)
from fastcls.ops.op import Array


def read_column(series: Any) -> Values:
    """Return a series, an index or an extension array as a column."""
    dtype = series.dtype
    array = series.array if isinstance(series, pd.Series | pd.Index) else series
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        from fastcls.data.adapters import arrow

        return arrow.read_column(array.__arrow_array__())
    if isinstance(dtype, pd.CategoricalDtype):
        values = map(plain_value, dtype.categories.tolist())
        return Factor(array.codes, values, True, bool(dtype.ordered))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Zoned(array.tz_convert(None).to_numpy(), dtype.tz)
    if isinstance(dtype, pd.PeriodDtype):
        return array.to_timestamp().to_numpy()
    if dtype.kind == "O":
        return _read_objects(np.asarray(array, object))
    if isinstance(dtype, np.dtype | pd.SparseDtype) or not array.isna().any():
        return from_array(np.asarray(array))
    if dtype.kind == "f":
        return array.to_numpy(dtype.numpy_dtype, na_value=np.nan)
    numbers = array.to_numpy(float, na_value=np.nan)
    if dtype.kind == "b" or not floats_are_exact(numbers):
        return Factor.of(array.to_numpy(object, na_value=None).tolist())
    return numbers


def _read_objects(objects: Array) -> Values:
    """pandas finds distinct strings quickly, but would take True and 1 for one value."""
    if any(isinstance(value, str) for value in objects[:100]):
        with suppress(TypeError):  # from a list, which it cannot hash
            codes, values = pd.factorize(objects)
            if set(map(type, values)) == {str}:
                return Factor(codes.astype(np.int32), values.tolist())
    return from_objects(objects.tolist())


def read_table(X: Any) -> Table | None:
    """Return a frame, or a row as `frame.iloc[0]` gives it, and None for anything else."""
    if isinstance(X, pd.Series) and X.index.inferred_type == "string" and X.index.is_unique:
        return Record(X.to_dict())
    if not isinstance(X, pd.DataFrame):
        return None

    def read(positions: list[int], rows: Array | slice) -> Array:
        chosen = X if isinstance(rows, slice) else X.take(rows)
        return chosen.take(positions, axis=1).to_numpy(float, copy=True)

    plain = [isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in X.dtypes.tolist()]
    return Table(
        X.columns.tolist(), len(X), lambda at: read_column(X.iloc[:, at]), block=Block(plain, read)
    )
