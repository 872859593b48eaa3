"""Arrow's arrays and tables. Strings stay in Arrow for as long as Python need not see them."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcls.data.adapters.arrow_arrays import TEXT, arrow_integers, arrow_strings, as_numpy
from fastcls.data.lazy import lazy
from fastcls.data.table import Table
from fastcls.data.values import (
    LARGEST_EXACT,
    SAMPLE,
    Cast,
    Factor,
    Values,
    Zoned,
    floats_are_exact,
    from_objects,
    plain_value,
    spread,
)
from fastcls.ops.op import Array

_types = pa.types
_FEW_CHUNKS = 4  # With more, a call for each row of a sample is quicker than one for each chunk.
_CAST_ROWS = 1 << 16
_NUMBER = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MOSTLY_DISTINCT = SAMPLE - 1  # With so many values in a sample, nearly all rows differ.


class ArrowStrings(Factor):
    """Strings whose distinct values are found, and made Python's, only if they are asked for."""

    def __init__(self, strings: Any) -> None:
        self._strings = strings if isinstance(strings, pa.ChunkedArray) else _chunked(strings)

    def __len__(self) -> int:
        return len(self._strings)

    @lazy
    def _encoded(self) -> Any:
        return self._strings.dictionary_encode().combine_chunks()

    @lazy
    def codes(self) -> Array:  # type: ignore[override]
        return _codes(self._encoded)

    @lazy
    def values(self) -> list[Any]:  # type: ignore[override]
        return [*self._encoded.dictionary.to_pylist(), None]

    @property
    def size(self) -> int:
        return len(self._encoded.dictionary) + 1

    def at(self, row: int) -> Any:
        return self._strings[row].as_py()

    def _rows(self, rows: Array) -> Any:
        """Return ascending `rows`. `take` on the whole would first join the chunks."""
        start, found = 0, []
        for chunk in self._strings.chunks:
            first, last = rows.searchsorted([start, start + len(chunk)])
            if last > first:
                found.append(chunk.take(arrow_integers(rows[first:last] - start)))
            start += len(chunk)
        return pa.chunked_array(found, self._strings.type)

    def sample(self) -> list[Any]:
        rows = spread(len(self))
        if self._strings.num_chunks > _FEW_CHUNKS:
            found = list(dict.fromkeys(map(self.at, rows.tolist())))
        else:
            found = self._rows(rows).unique().to_pylist()
        return [value for value in found if value is not None]

    def is_surely_distinct(self) -> bool:
        # If a tenth of N rows are repeats, then m random ones have at least m^2 / 10N repeats on
        # average. Here that is 40, and the chance of 5 or fewer is below 1e-11.
        if (count := math.isqrt(400 * len(self))) > len(self) // 4:
            return False
        rows = np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))
        return len(self._rows(rows).unique()) >= count - 5

    def some_values(self) -> list[Any]:
        rows = spread(self.size)
        return self._encoded.dictionary.take(arrow_integers(rows[rows < self.size - 1])).to_pylist()

    def cast_numbers(self, gaps: list[str], with_commas: bool) -> Cast | None:
        strings, found = self._strings, _bytes_among(self._strings, b" .,")
        if b"," in found:
            # 3. is a number, but 3, is not.
            if b"." in found or not with_commas or pc.any(pc.ends_with(strings, ",")).as_py():
                return None
            strings = pc.replace_substring(strings, ",", ".")
        if b" " in found:
            strings = pc.ascii_trim(strings, " ")
        if (cast := _cast(strings, gaps, [pa.float64()])) is None:
            return None
        numbers, mark = np.require(as_numpy(cast), requirements="W"), found.strip().decode()
        if mark == "." and "." in "".join(gaps):  # The only points may be those of "n.a.".
            mark = _bytes_among(strings.filter(cast.is_valid()), b".").decode()
        if mark:
            return Cast(numbers, mark, None)
        padded = (as_numpy(pc.starts_with(strings, "0")) == 1) & (
            as_numpy(pc.binary_length(strings)) > 1
        )
        return Cast(numbers, mark, padded)

    @classmethod
    def cast_together(cls, factors: Sequence[Self], gaps: Sequence[str]) -> list[Cast | None]:
        columns = [own._strings for own in factors]
        chunks = [
            c for own in columns for c in (own if own.type == TEXT else own.cast(TEXT)).chunks
        ]
        strings, shape = pa.concat_arrays(chunks), (len(columns), -1)
        if (cast := _cast(_chunked(strings), gaps, [pa.float64()])) is None:
            readable = pc.match_substring_regex(strings, _NUMBER)
            cast = pc.if_else(readable, strings, pa.nulls(1, TEXT)[0]).cast(pa.float64())
        numbers = np.array(as_numpy(cast)).reshape(shape)
        is_read = np.isfinite(numbers)
        if not is_read.all():
            is_gap = pc.or_(pc.is_in(strings, _words(frozenset(gaps), TEXT)), strings.is_null())
            is_read |= as_numpy(is_gap).reshape(shape)

        _, bounds, data = strings.buffers()
        bounds, text = np.frombuffer(bounds, np.int64, len(strings) + 1), bytes(data or b"")
        ends = pairwise(bounds[:: len(factors[0])].tolist())
        marks = ["." * (text.find(b".", start, stop) >= 0) for start, stop in ends]
        padded, may_be_codes = np.zeros(numbers.shape, bool), np.zeros(len(columns), bool)
        if text and not all(marks):
            firsts = np.frombuffer(text, np.uint8).take(bounds[:-1], mode="clip")
            padded = ((firsts == ord("0")) & (np.diff(bounds) > 1)).reshape(shape)
            may_be_codes = (padded | (abs(numbers) >= LARGEST_EXACT)).any(1)
        return [
            Cast(numbers[i], mark, padded[i] if may_be_codes[i] and not mark else None)
            if is_whole
            else None
            for i, (mark, is_whole) in enumerate(zip(marks, is_read.all(1).tolist(), strict=True))
        ]

    def cast_moments(self, gaps: list[str], zoned: bool) -> tuple[Array, Array | None] | None:
        kinds = [pa.timestamp(unit, "UTC" if zoned else None) for unit in ("us", "ns")]
        if (cast := _cast(self._strings, gaps, kinds)) is None:
            return None
        moments = as_numpy(cast)
        if not zoned:
            return moments, None
        if pc.all(pc.ends_with(self._strings, "Z")).as_py():
            return moments, np.zeros(len(moments))
        ends = ArrowStrings(pc.binary_slice(self._strings.cast(pa.large_binary()), -6))
        offsets = np.array([_offset((end or b"").decode()) for end in ends.values])[ends.codes]
        return moments + offsets.astype("m8[s]"), np.where(np.isnat(moments), np.nan, offsets)

    def split(self, pattern: str) -> tuple[Factor, Factor]:
        if len(self.sample()) < _MOSTLY_DISTINCT:
            return super().split(pattern)
        strings = pc.ascii_trim_whitespace(self._strings)
        first, second, third = pc.extract_regex(strings, pattern).flatten()
        outer = pc.binary_join_element_wise(first, third, arrow_strings([""]).cast(strings.type)[0])
        return ArrowStrings(pc.coalesce(outer, strings)), ArrowStrings(second)

    def take(self, rows: Array) -> Factor:
        if len(rows) and rows[0] >= 0 and (np.diff(rows) == 1).all():
            return ArrowStrings(self._strings.slice(rows[0], len(rows)))
        rows = np.where(rows < 0, rows + len(self), rows)
        return ArrowStrings(self._strings.take(arrow_integers(rows)))


def _bytes_among(strings: Any, wanted: bytes) -> bytes:
    """Return those of the `wanted` bytes that occur in any of the strings."""
    found: set[int] = set()
    width = np.int64 if _types.is_large_string(strings.type) else np.int32
    for chunk in filter(len, strings.chunks):
        _, bounds, data = chunk.buffers()
        start, end = np.frombuffer(bounds, width)[[chunk.offset, chunk.offset + len(chunk)]]
        if end > start:
            found.update(filter(data[int(start) : int(end)].to_pybytes().__contains__, wanted))
    return bytes(sorted(found))


@lru_cache(64)
def _words(texts: frozenset[str], kind: Any) -> Any:
    return arrow_strings(list(texts)).cast(kind)


def _cast(strings: Any, gaps: Sequence[str], kinds: list[Any]) -> Any:
    """Return the strings as the first of `kinds` that all have, with nulls for `gaps`, or None."""
    parts, words = [], _words(frozenset(gaps), strings.type)
    null = pa.nulls(1, strings.type)[0]
    has_gaps = False
    # A failure is slow, since each bad value gets a message. So a part is cast at a time.
    for start in range(0, len(strings), _CAST_ROWS):
        part = strings.slice(start, _CAST_ROWS)
        while True:
            own = pc.if_else(pc.is_in(part, words), null, part) if has_gaps else part
            try:
                own[:100].cast(kinds[0])  # Most failures show in the first rows, and cheaply.
                parts += own.cast(kinds[0]).chunks
                break
            except pa.ArrowInvalid:
                if has_gaps:
                    return _cast(strings, gaps, kinds[1:]) if kinds[1:] else None
                has_gaps = True
    return pa.chunked_array(parts, kinds[0])


def _offset(end: str) -> int:
    """Return the seconds of the offset with which a timestamp ends."""
    if not (match := re.search(r"([-+])(\d\d):?(\d\d)?$", end)):
        return 0
    return int(match[1] + "1") * (int(match[2]) * 3600 + int(match[3] or 0) * 60)


def _chunked(array: Any) -> Any:
    return pa.chunked_array([array])


def _codes(encoded: Any) -> Array:
    indices = encoded.indices.cast(pa.int32())
    missing = arrow_integers(np.array([-1])).cast(pa.int32())[0]
    return as_numpy(pc.coalesce(indices, missing) if indices.null_count else indices)


def read_column(array: Any) -> Values:
    """Return an array or a chunked array of any type as a column."""
    kind = array.type
    if _types.is_string(kind) or _types.is_large_string(kind):
        return ArrowStrings(array)
    if _types.is_string_view(kind):
        return ArrowStrings(array.cast(pa.large_string()))
    if _types.is_floating(kind) or _types.is_duration(kind) or _types.is_date(kind):
        return as_numpy(array)
    if _types.is_timestamp(kind):
        return as_numpy(array) if kind.tz is None else Zoned(as_numpy(array), kind.tz)
    if _types.is_integer(kind) or _types.is_boolean(kind):
        numbers = as_numpy(array)
        if not array.null_count or (_types.is_integer(kind) and floats_are_exact(numbers)):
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
        return as_numpy(array.cast(pa.string()).cast(pa.float64()))  # rounded as its digits are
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
    filled = as_numpy(array.flatten()).reshape(-1, lengths["min"])
    if not array.null_count:
        return filled
    vectors = np.full((len(array), lengths["min"]), np.nan, np.result_type(filled, np.float32))
    vectors[as_numpy(array.is_valid())] = filled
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
