"""The values of one column, and reading them as numbers, dates, levels or texts."""

import datetime
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fastcls.ops.op import Array

DATE_PARTS = ("days", "day_of_year", "weekday", "hour")
_PLAIN = (str, int, float, bool)


@dataclass(slots=True)
class Factor:
    """Row i holds `values[codes[i]]`. Every missing value is None, and so is the last value."""

    codes: Array
    values: list[Any]
    declared: bool = False  # the column's type says that it is categorical
    ordered: bool = False


Values: TypeAlias = Array | Factor
"""An array has NumPy's numbers, booleans, dates or durations."""


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NaN, NaT, `pd.NA` or a blank string."""
    if isinstance(value, str):
        return not value or value.isspace()
    if isinstance(value, float | np.floating | Decimal | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or value is pd.NA or value is pd.NaT


def is_sparse(data: Any) -> bool:
    """Whether `data` is one of SciPy's sparse matrices, without the time to import SciPy."""
    return hasattr(type(data), "toarray")


def unmasked(data: Any) -> Any:
    """Return a masked array with missing values where it is masked, and anything else as it is."""
    if not isinstance(data, np.ma.MaskedArray) or data.dtype.names:
        return data
    if not np.ma.is_masked(data):
        return data.data
    if data.dtype.kind in "fmM":
        return data.filled(np.nan if data.dtype.kind == "f" else data.dtype.type("NaT"))
    return np.where(data.mask, np.array(None), data.data.astype(object))


def make_factor(codes: Array, values: list[Any], *type_says: bool) -> Factor:
    """Return the factor in which a code of -1 is missing."""
    return Factor(codes, [*[None if is_missing(v) else v for v in values], None], *type_says)


def factorize(name: Hashable, column: Any) -> Factor:
    """Return an array or a pandas series as a factor."""
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"column {name!r} must hold single values, but has an {error}") from None
    plain = isinstance(values, np.ndarray) and values.dtype.kind not in "mM"
    return make_factor(codes.astype(np.int32), (values if plain else pd.Index(values)).tolist())


def as_factor(name: Hashable, values: Values) -> Factor:
    return values if isinstance(values, Factor) else factorize(name, values)


def as_level(value: Any) -> Any:
    """Return a value as plain data, which a model file can hold."""
    if value is None or type(value) in _PLAIN:
        return value
    if isinstance(value, np.timedelta64 | np.datetime64 | datetime.date):
        with suppress(ValueError):  # pandas has no months, and only so many years
            value = (pd.Timedelta if isinstance(value, np.timedelta64) else pd.Timestamp)(value)
        return str(value)
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else str(value)


def as_number(name: Hashable, value: Any) -> float:
    if is_missing(value):
        return np.nan
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    try:
        return float(value / np.timedelta64(1, "s") if isinstance(value, np.timedelta64) else value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"column {name!r} is numerical, but has {value!r:.60}") from None


def as_numbers(name: Hashable, values: Values) -> Array:
    """Return float64, with NaN where a value is missing. A duration counts in seconds."""
    if isinstance(values, Factor):
        return np.array([as_number(name, value) for value in values.values])[values.codes]
    if values.dtype.kind == "M":
        raise ValueError(f"column {name!r} is numerical, but has dates")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return values.astype(np.float64, copy=False)


def parse_dates(values: list[Any]) -> Any:
    """Return a pandas index in UTC, with NaT for what is neither a date nor ISO 8601."""
    given = pd.Index([None if isinstance(v, Number) else v for v in values], dtype=object)
    return pd.to_datetime(given, format="ISO8601", utc=True, errors="coerce")


def as_dates(name: Hashable, values: Values) -> Array:
    """Return datetime64 in UTC, from dates or from strings in ISO 8601."""
    if not isinstance(values, Factor) and values.dtype.kind == "M":
        return values
    factor = as_factor(name, values)
    dates = parse_dates(factor.values)
    for value, failed in zip(factor.values, dates.isna(), strict=True):
        if failed and value is not None:
            raise ValueError(
                f"column {name!r} is of dates, but has {value!r:.60}, which is neither a date nor "
                "a string such as '2024-01-31'"
            )
    return dates.tz_localize(None).to_numpy()[factor.codes]


def date_parts(dates: Array) -> Array:
    """Return the (N, 4) `DATE_PARTS`. Days count from 1970, and weekdays from Monday."""
    day, dates = np.timedelta64(1, "D"), dates.astype("datetime64[s]")
    days = (dates - np.datetime64(0, "s")) / day
    whole = np.floor(days)
    in_year = np.floor((dates - dates.astype("datetime64[Y]")) / day)
    return np.stack((days, in_year, (whole + 3) % 7, (days - whole) * 24), axis=1)


def as_texts(factor: Factor) -> list[str]:
    """Return the text of each of a factor's values. A missing one is empty."""
    return ["" if value is None else str(value) for value in factor.values]
