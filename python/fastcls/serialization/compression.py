"""Arrays as zlib streams, for those that take much less room that way."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from fastcls.ops import memory
from fastcls.ops.op import Array

# Zeros pad a stream to this share of its array, so that a small file cannot fill the memory.
_MOST_GROWTH = 64
_FEWEST_BYTES, _SAMPLE_BYTES = 1024, 1 << 18
_WORTHWHILE = 0.8  # of the size. Above this, reading the array sooner is worth more.
_SMALL_BYTES, _WORTHWHILE_IF_SMALL = 1 << 16, 0.9  # Such an array is inflated in no time.


def deflate(array: Array) -> Array | None:
    """Return the bytes that `inflate` takes, or None if they would save little."""
    if array.nbytes < _FEWEST_BYTES:
        return None
    items = np.ascontiguousarray(array).reshape(-1)
    if items.nbytes > 4 * _SAMPLE_BYTES:
        middle = items[len(items) // 2 :][: _SAMPLE_BYTES // items.itemsize]
        if deflate(middle) is None:
            return None
    # Bytes may be text. Numbers seldom repeat but in runs, and looking for more only costs time.
    strategy = zlib.Z_DEFAULT_STRATEGY if array.dtype == np.uint8 else zlib.Z_RLE
    stream = zlib.compressobj(strategy=strategy)
    parts: list[bytes] = []
    for plane in items.view(np.uint8).reshape(-1, items.itemsize).T:  # all first bytes, and so on
        parts += stream.compress(plane.tobytes()), stream.flush(zlib.Z_BLOCK)
    data = b"".join([*parts, stream.flush()]).ljust(math.ceil(items.nbytes / _MOST_GROWTH), b"\0")
    share = _WORTHWHILE_IF_SMALL if items.nbytes <= _SMALL_BYTES else _WORTHWHILE
    return np.frombuffer(data, np.uint8) if len(data) <= share * items.nbytes else None


def inflate(data: Array, shape: Sequence[int], type_code: str) -> Array:
    """Undo `deflate`. Anything that it cannot have written raises ValueError."""
    dtype = {each.str: each for each in memory.ONE if each.kind != "b"}[type_code]
    size = math.prod(map(int, shape)) * dtype.itemsize
    if min(shape) < 1 or size > _MOST_GROWTH * data.nbytes:
        raise ValueError("it is damaged: a compressed array has an impossible size")
    stream = zlib.decompressobj()
    try:
        planes = np.frombuffer(stream.decompress(data.data, size + 1), np.uint8)
    except zlib.error as error:
        raise ValueError(f"it is damaged: {error}") from None
    if len(planes) != size or not stream.eof:
        raise ValueError("it is damaged: a compressed array has another size than it should")
    array = memory.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).reshape(-1, dtype.itemsize).T[:] = planes.reshape(
        dtype.itemsize, -1
    )
    return array
