"""The frames and series of polars, which are read without pyarrow."""

from typing import Any

import numpy as np
import polars as pl

from fastcls.data.table import Table
from fastcls.data.values import Factor, Values, Zoned, floats_are_exact, from_array, from_objects


def read_column(series: Any) -> Values:
    """Return a series as a column."""
    dtype = series.dtype
    if dtype == pl.Enum:
        return _factor(series, declared=True, ordered=True)
    if dtype in (pl.String, pl.Categorical):
        strings = series.cast(pl.String)
        levels = pl.Enum(strings.drop_nulls().unique(maintain_order=True))
        return _factor(strings.cast(levels), declared=dtype != pl.String, ordered=False)
    if dtype == pl.Datetime and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Zoned(utc.to_numpy(), dtype.time_zone)
    if dtype.is_float() or dtype in (pl.Datetime, pl.Date, pl.Duration):
        return series.to_numpy()
    if dtype.is_integer() and dtype != pl.Int128:
        numbers = series.to_numpy()
        if not series.null_count() or floats_are_exact(numbers):
            return numbers
    if dtype in (pl.Boolean, pl.Array) and not series.null_count():
        return from_array(series.to_numpy())
    return from_objects(series.to_list())


def _factor(series: Any, declared: bool, ordered: bool) -> Factor:
    codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return Factor(np.asarray(codes), series.dtype.categories.to_list(), declared, ordered)


def read_table(X: Any) -> Table | None:
    """Return a frame as a `Table`, and None for anything else."""
    if isinstance(X, pl.LazyFrame):
        raise TypeError("X is a lazy frame; pass X.collect()")
    if not isinstance(X, pl.DataFrame):
        return None
    return Table(X.columns, len(X), lambda position: read_column(X.to_series(position)))
