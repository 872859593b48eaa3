"""Arrow's arrays and tables. Strings stay in Arrow for as long as Python need not see them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcls.data.table import Table
from fastcls.data.values import (
    LARGEST_EXACT,
    Factor,
    Values,
    Zoned,
    from_objects,
    plain_value,
    spread,
)
from fastcls.ops.op import Array

_types = pa.types


class ArrowStrings(Factor):
    """Strings whose distinct values are found, and made Python's, only if they are asked for."""

    def __init__(self, strings: Any) -> None:
        self._strings = strings if isinstance(strings, pa.ChunkedArray) else _chunked(strings)

    def __len__(self) -> int:
        return len(self._strings)

    @cached_property
    def _encoded(self) -> Any:
        return self._strings.dictionary_encode().combine_chunks()

    @cached_property
    def codes(self) -> Array:  # type: ignore[override]
        return _codes(self._encoded)

    @cached_property
    def values(self) -> list[Any]:  # type: ignore[override]
        return [*self._encoded.dictionary.to_numpy(zero_copy_only=False).tolist(), None]

    @property
    def size(self) -> int:
        return len(self._encoded.dictionary) + 1

    def at(self, row: int) -> Any:
        return self._strings[row].as_py()

    def sample(self) -> list[Any]:
        rows, start, found = spread(len(self)), 0, []
        for chunk in self._strings.chunks:  # `take` on the whole would first join the chunks
            first, last = rows.searchsorted([start, start + len(chunk)])
            if last > first:
                found += chunk.take(rows[first:last] - start).to_pylist()
            start += len(chunk)
        return [value for value in dict.fromkeys(found) if value is not None]

    def take(self, rows: Array) -> Factor:
        if len(rows) and rows[0] >= 0 and (np.diff(rows) == 1).all():
            return ArrowStrings(self._strings.slice(rows[0], len(rows)))
        return ArrowStrings(self._strings.take(np.where(rows < 0, rows + len(self), rows)))


def _chunked(array: Any) -> Any:
    return pa.chunked_array([array])


def _codes(encoded: Any) -> Array:
    indices = encoded.indices.cast(pa.int32())
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy()


def _numpy(array: Any) -> Array:
    return array.to_numpy(zero_copy_only=False)


def read_column(array: Any) -> Values:
    """Return an array or a chunked array of any type as a column."""
    kind = array.type
    if _types.is_string(kind) or _types.is_large_string(kind):
        return ArrowStrings(array)
    if _types.is_string_view(kind):
        return ArrowStrings(array.cast(pa.large_string()))
    if _types.is_floating(kind) or _types.is_duration(kind) or _types.is_date(kind):
        return _numpy(array)
    if _types.is_timestamp(kind):
        return _numpy(array) if kind.tz is None else Zoned(_numpy(array), kind.tz)
    if _types.is_integer(kind) or _types.is_boolean(kind):
        numbers = _numpy(array)
        if not array.null_count or (
            numbers.dtype.kind == "f" and not (abs(numbers) >= LARGEST_EXACT).any()
        ):
            return numbers
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if isinstance(kind, pa.BaseExtensionType):
        return _read_extension(array)
    if _types.is_dictionary(kind):
        values = map(plain_value, array.dictionary.to_pylist())
        return Factor(_codes(array), values, True, kind.ordered)
    if _types.is_list(kind) or _types.is_large_list(kind) or _types.is_fixed_size_list(kind):
        vectors = _read_vectors(array)
        return from_objects(array.to_pylist()) if vectors is None else vectors
    if _types.is_time(kind):  # Python's times have no nanoseconds
        array = array.cast(pa.time64("us"), safe=False)
    if _types.is_nested(kind) or _types.is_null(kind):
        return from_objects(array.to_pylist())
    if _types.is_decimal(kind) and kind.scale > 0:
        return _numpy(array.cast(pa.string()).cast(pa.float64()))  # rounded as its digits are
    encoded = array.dictionary_encode()
    return Factor(_codes(encoded), map(plain_value, encoded.dictionary.to_pylist()))


def _read_extension(array: Any) -> Values:
    name = array.type.extension_name
    if name == "pandas.period":
        import json

        import pandas as pd

        from fastcls.data.adapters.pandas import read_column as read_series

        frequency = json.loads(array.type.__arrow_ext_serialize__())["freq"]
        return read_series(pd.PeriodDtype(frequency).__from_arrow__(array))
    return from_objects(array.to_pylist()) if name == "arrow.uuid" else read_column(array.storage)


def _read_vectors(array: Any) -> Array | None:
    """Return lists of numbers as a matrix, if they all have one length."""
    item = array.type.value_type
    if not (_types.is_floating(item) or _types.is_integer(item)):
        return None
    lengths = pc.min_max(pc.list_value_length(array)).as_py()
    if not lengths["min"] or lengths["min"] != lengths["max"]:
        return None
    filled = _numpy(array.flatten()).reshape(-1, lengths["min"])
    if not array.null_count:
        return filled
    vectors = np.full((len(array), lengths["min"]), np.nan, np.result_type(filled, np.float32))
    vectors[_numpy(array.is_valid())] = filled
    return vectors


def read_table(X: Any) -> Table | None:
    """Return a table or a record batch as a `Table`, and None for anything else."""
    if isinstance(X, pa.RecordBatchReader):
        X = X.read_all()
    if not isinstance(X, pa.Table | pa.RecordBatch):
        return None
    names: Sequence[str] = X.schema.names
    return Table(names, len(X), lambda position: read_column(X.column(position)))


def read_stream(X: Any) -> Table | None:
    """Return a frame of any library that exports Arrow's C stream."""
    return read_table(pa.table(X))
