"""Ways for one column of values to reach the reader, and what the reader makes of them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from fastcls.data.encoding import TableEncoding
from fastcls.data.inference import infer_schema
from fastcls.data.options import CellOptions, ColumnKinds
from fastcls.data.reading import Reading
from fastcls.data.table import Origin, Table


def file(columns, separator=","):
    """Return columns of strings as a delimited file gives them, in chunks of Arrow strings."""
    arrays = [pa.chunked_array([own[:3], own[3:]], pa.string()) for own in columns.values()]
    lines = np.arange(len(arrays[0])) + 2
    return Table.of_columns(list(columns), arrays, Origin("x.csv", lines, separator))


STRING_ROUTES = {
    "file": file,
    "lists": dict,
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "polars": pl.DataFrame,
}


def fit(X, **arguments):
    """Return the unscaled encoding of a table, and its codes."""
    kinds = {name: arguments.pop(name) for name in ColumnKinds._fields if name in arguments}
    parsed = infer_schema(X, ColumnKinds(**kinds), Reading(CellOptions(**arguments)))
    return TableEncoding.fit(parsed, scale=False)


def column(X, **arguments):
    """Return the decisions about the first column."""
    return fit(X, **arguments)[0].schema.columns[0]


def read(X, **arguments):
    """Return the first column's numbers or seconds, in float64 and with NaN where missing."""
    kinds = {name: arguments.pop(name) for name in ColumnKinds._fields if name in arguments}
    parsed = infer_schema(X, ColumnKinds(**kinds), Reading(CellOptions(**arguments)))
    return parsed.reader.column(parsed.schema.columns[0])


def predicted(encoding, X, **options):
    """Return the first number of each row of new data."""
    reading = Reading(CellOptions(**options)) if options else None
    return encoding.encode(X, reading).numbers[:, 0].tolist()


def seconds(*moments):
    return [pd.Timestamp(moment).timestamp() if moment else np.nan for moment in moments]


def days(*moments):
    return np.float32(np.array(seconds(*moments)) / 86400).tolist()


def assert_same_codes(actual, expected):
    np.testing.assert_array_equal(actual.numbers, expected.numbers)
    np.testing.assert_array_equal(actual.ids, expected.ids)
    for own, other in zip(actual.texts, expected.texts, strict=True):
        for pair in zip(own[:].compressed(), other[:].compressed(), strict=True):
            np.testing.assert_array_equal(*pair)
