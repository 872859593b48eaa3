"""The file: safetensors, with a version, a checksum and an outline in one metadata entry.

Arrays go straight between their memory and the file. The safetensors package would copy each twice
on the way, which takes several times as long and twice the file's size in memory.
"""

import io
import json
import math
from typing import IO, Any
from zlib import crc32

import numpy as np

from fastcls.ops import memory
from fastcls.ops.op import Array

VERSION = 1

_KEY = "fastcls"
_OPENING = '{"fastcls_format":'  # marks the entry a second time, so damage cannot disguise it
_BLANK = "0" * 8  # stands in the checksum's place while that is computed
_LENGTH_BYTES = 8
_HEADER_LIMIT = 100_000_000  # safetensors reads no longer header
_PIECE_BYTES = 1 << 18  # read at a time, so that the checksum finds them in the cache
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_NAMES = {d: "BOOL" if d.kind == "b" else f"{d.kind.upper()}{8 * d.itemsize}" for d in memory.ONE}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

_to_json = json.JSONEncoder(separators=(",", ":")).encode


def pack(outline: Any, arrays: dict[str, Array]) -> list[Any]:
    """Return the file's bytes, in parts. The arrays must be C-contiguous."""
    entry = {"fastcls_format": VERSION, "crc32": _BLANK, "object": outline}
    header: dict[str, Any] = {"__metadata__": {_KEY: _to_json(entry)}}
    parts, end = [], 0
    # With the widest types first, every array is aligned for a reader that maps the file.
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):
        span = end, (end := end + array.nbytes)
        header[name] = {"dtype": _NAMES[array.dtype], "shape": array.shape, "data_offsets": span}
        parts.append(array.reshape(-1).view(np.uint8).data)
    text = _to_json(header).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    if len(text) > _HEADER_LIMIT:
        raise ValueError(
            f"save: all but tensors, arrays and bytes must fit in {_HEADER_LIMIT // 10**6} MB; "
            "turn long lists into arrays"
        )
    start = len(text).to_bytes(_LENGTH_BYTES, "little") + text
    checksum = crc32(start)
    for part in parts:
        checksum = crc32(part, checksum)
    return [start.replace(_BLANK.encode(), b"%08x" % checksum, 1), *parts]


def unpack(file: IO[bytes]) -> tuple[Any, dict[str, Array]]:
    """Check a file, and return its outline and its arrays."""
    start = file.read(_LENGTH_BYTES + 1)
    length = _header_length(start)
    if not (hasattr(file, "seekable") and file.seekable()):
        file = io.BytesIO(file.read())
    position = file.tell()
    size = file.seek(0, io.SEEK_END) - file.seek(position) - (length - 1)  # of all the arrays
    if size < 0:
        raise ValueError("it is damaged or cut short within its header")
    start += file.read(length - 1)
    try:
        header = json.loads(start[_LENGTH_BYTES:].decode())
        metadata = header.pop("__metadata__", None) or {}
        is_ours = _KEY in metadata or any(text.startswith(_OPENING) for text in metadata.values())
        entry = json.loads(metadata[_KEY]) if is_ours else {}
        stated = entry["crc32"].encode() if is_ours else None
        layout = _layout(header)
    except _MALFORMED:
        raise ValueError("it is damaged: its header cannot be read") from None
    if sum(nbytes for *_, nbytes in layout) != size:
        raise ValueError("it is damaged or cut short: its size is not the one in its header")

    checksum = crc32(start.replace(stated, _BLANK.encode(), 1)) if stated else None
    contents, checksum = _read_contents(file, [nbytes for *_, nbytes in layout], checksum)
    if is_ours and stated != b"%08x" % (checksum or 0):
        raise ValueError("it is damaged: its checksum does not match")
    if is_ours and entry.get("fastcls_format") != VERSION:
        raise ValueError(
            f"it has format {entry.get('fastcls_format')!r:.20}, but this fastcls reads format "
            f"{VERSION}; upgrade fastcls"
        )
    arrays = {
        name: _as_array(data, dtype, shape)
        for (name, dtype, shape, _), data in zip(layout, contents, strict=True)
    }
    if not is_ours:
        return {"dict": [[name, {"tensor": name}] for name in header]}, arrays
    return entry.get("object", {}), arrays


def _header_length(start: bytes) -> int:
    """Refuse, by its first bytes, what is no safetensors file."""
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if start[_LENGTH_BYTES:] == b"{" and 0 < length <= _HEADER_LIMIT:
        return length
    if start.startswith(_PICKLE_STARTS):
        raise ValueError(
            "it is a pickle or a zip, as torch.save writes, and loading a pickle can run code. "
            "In PyTorch, write the weights with "
            "safetensors.torch.save_file(model.state_dict(), path), and load that file"
        )
    raise ValueError("it is damaged, or not a safetensors file" if start else "it is empty")


def _layout(header: dict[str, Any]) -> list[tuple[str, str, list[int], int]]:
    """Return each array's name, dtype, shape and bytes, in the order in which they lie."""
    layout, reached = [], 0
    for name, own in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, shape, (begin, end) = str(own["dtype"]), list(own["shape"]), own["data_offsets"]
        if begin != reached or not all(type(n) is int and n >= 0 for n in (end - begin, *shape)):
            raise ValueError
        layout.append((name, dtype, shape, end - begin))
        reached = end
    return layout


def _read_contents(
    file: Any, sizes: list[int], checksum: int | None
) -> tuple[list[Array], int | None]:
    """Return the next runs of bytes, and the `checksum` carried over them, if there is one."""
    contents = [memory.empty((size,), _DTYPES["U8"]) for size in sizes]
    for data in contents:
        rest = data.data
        while rest:
            if not (count := file.readinto(rest[:_PIECE_BYTES])):
                raise ValueError("it was cut short while it was being read")
            if checksum is not None:
                checksum = crc32(rest[:count], checksum)
            rest = rest[count:]
    return contents, checksum


def _as_array(data: Array, dtype: str, shape: list[int]) -> Array:
    if dtype not in _DTYPES:
        raise ValueError(f"it holds dtype {dtype!r:.20}; cast the tensors to float32 first")
    if len(shape) > 64 or math.prod(shape) * _DTYPES[dtype].itemsize != len(data):
        raise ValueError(f"it is damaged: {len(data)} bytes have the shape {shape!r:.60}")
    if dtype == "BOOL":  # a kernel may take any other byte for neither true nor false
        np.minimum(data, 1, out=data)
    return data.view(_DTYPES[dtype]).reshape(shape)
