"""Between Arrow's arrays and those of Python and NumPy.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas, which takes longer than reading most
files. So does a compute function that is given a Python number. These functions share buffers.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

TEXT = pa.large_string()

Arrow: TypeAlias = Any  # an Arrow array, chunked array or table
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


def bounds_of(lengths: NDArray[Any] | Sequence[int]) -> Integers:
    """Return the N + 1 offsets at which N consecutive runs of these lengths start and stop."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def arrow_integers(values: NDArray[Any], valid: Mask | None = None) -> Arrow:
    """Return an int64 array, which is null where `valid` is False."""
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffer = pa.py_buffer(np.ascontiguousarray(values, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(values), [bits, buffer])


def arrow_strings(texts: Sequence[str]) -> Arrow:
    """Return an array of TEXT."""
    encoded = [text.encode() for text in texts]
    buffers = map(pa.py_buffer, (bounds_of(list(map(len, encoded))), b"".join(encoded)))
    return pa.Array.from_buffers(TEXT, len(texts), [None, *buffers])


def arrow_text(data: bytes) -> Arrow:
    """Return an array of one TEXT, whose bytes are not checked."""
    buffers = map(pa.py_buffer, (bounds_of([len(data)]), data))
    return pa.Array.from_buffers(TEXT, 1, [None, *buffers])


def is_utf8(data: bytes) -> bool:
    """Whether `data` is valid UTF-8. Arrow tells that sooner than decoding would."""
    try:
        arrow_text(data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def arrow_lists(values: Arrow, lengths: NDArray[Any]) -> Arrow:
    """Return `values` cut into lists of these lengths."""
    return pa.LargeListArray.from_arrays(arrow_integers(bounds_of(lengths)), values)


def as_numpy(array: Arrow) -> NDArray[Any]:
    """Return the numbers, booleans, dates or durations of an array or a chunked array.

    A null is NaT among times. Anywhere else it is NaN, for which other types become floats.
    """
    if isinstance(array, pa.ChunkedArray):
        chunks = array.chunks or [pa.nulls(0, array.type)]
        array = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    kind, (validity, data) = array.type, array.buffers()
    if kind == pa.bool_():
        values = _bits(data, array)
    else:
        code = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
        values = np.frombuffer(data or b"", f"{code}{kind.byte_width}", array.offset + len(array))
        values = values[array.offset :]
    if pa.types.is_date(kind):
        values = values.astype("M8[D]" if kind == pa.date32() else "M8[ms]")
    elif pa.types.is_temporal(kind):
        values = values.view(f"{'M' if pa.types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    if not array.null_count:
        return values
    gap = np.array("NaT", values.dtype) if values.dtype.kind in "mM" else np.nan
    return np.where(_bits(validity, array), values, gap)


def _bits(buffer: Any, array: Arrow) -> Mask:
    packed, stop = np.frombuffer(buffer or b"", np.uint8), array.offset + len(array)
    return np.unpackbits(packed, count=stop, bitorder="little").view(bool)[array.offset :]
