"""The file: safetensors, with a version, a checksum and an outline in one metadata entry.

A file with a name goes straight between the arrays and the disk. Any other passes through bytes.
"""

import json
import os
import re
from collections.abc import Mapping
from typing import IO, Any
from zlib import crc32

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from fastcls.ops import memory
from fastcls.ops.op import Array

VERSION = 1

_KEY = "fastcls"
_OPENING = '{"fastcls_format":'  # marks the entry a second time, so damage cannot disguise it
_BLANK = "0" * 8  # stands in the checksum's place while that is computed
_LENGTH_BYTES = 8
_HEADER_LIMIT = 100_000_000  # safetensors reads and writes no longer header
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def pack(outline: Any, arrays: dict[str, Array], path: str | None = None) -> bytes:
    """Write the file to `path`, or else return its bytes. The arrays must be C-contiguous."""
    entry = {"fastcls_format": VERSION, "crc32": _BLANK, "object": outline}
    text = json.dumps(entry, separators=(",", ":"))
    if len(text) > _HEADER_LIMIT:
        raise _too_long()
    metadata = {_KEY: text.replace(_BLANK, _checksum(text, arrays), 1)}
    try:
        if path is None:
            return safetensors.numpy.save(arrays, metadata)
        safetensors.numpy.save_file(arrays, path, metadata)
    except SafetensorError as error:
        if number := re.search(r"\(os error (\d+)\)", str(error)):  # it has no other form
            raise OSError(int(number[1]), os.strerror(int(number[1])), path) from None
        raise _too_long() from error
    return b""


def unpack(file: IO[bytes], path: str | os.PathLike[str] | None) -> tuple[Any, dict[str, Array]]:
    """Check a file, which is a regular one at `path` if that is given. Undo `pack`."""
    start = _read_start(file)
    try:
        metadata, arrays = _from_bytes(start + file.read()) if path is None else _from_path(path)
    except (SafetensorError, ValueError, RecursionError) as error:
        raise ValueError(f"it is damaged or cut short: {error}") from None
    except (KeyError, TypeError, AttributeError) as error:  # each from looking for a NumPy dtype
        raise ValueError(f"it holds another dtype ({error}); cast it to float32 first") from None
    is_ours = _KEY in metadata or any(text.startswith(_OPENING) for text in metadata.values())
    try:
        entry = json.loads(metadata[_KEY]) if is_ours else {}
        blanked = metadata[_KEY].replace(entry["crc32"], _BLANK, 1) if is_ours else ""
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError("it is damaged: its header cannot be read") from None
    if is_ours and _checksum(blanked, arrays) != entry["crc32"]:
        raise ValueError("it is damaged: its checksum does not match")
    if is_ours and entry.get("fastcls_format") != VERSION:
        raise ValueError(
            f"it has format {entry.get('fastcls_format')!r:.20}, but this fastcls reads format "
            f"{VERSION}; upgrade fastcls"
        )
    for array in arrays.values():
        if array.dtype not in memory.ONE:
            raise ValueError(f"it holds dtype {array.dtype}; cast the tensors to float32 first")
        if array.dtype == bool:  # a kernel may take any other byte for neither true nor false
            np.minimum(array.view(np.uint8), 1, out=array.view(np.uint8))
    if not is_ours:
        return {"dict": [[name, {"tensor": name}] for name in arrays]}, arrays
    return entry.get("object", {}), arrays


def _read_start(file: IO[bytes]) -> bytes:
    """Refuse, by its first bytes, what is no safetensors file."""
    start = file.read(_LENGTH_BYTES + 1)
    if start[_LENGTH_BYTES:] == b"{" and _header_length(start) <= _HEADER_LIMIT:
        return start
    if start.startswith(_PICKLE_STARTS):
        raise ValueError(
            "it is a pickle or a zip, as torch.save writes, and loading a pickle can run code. "
            "In PyTorch, write the weights with "
            "safetensors.torch.save_file(model.state_dict(), path), and load that file"
        )
    raise ValueError("it is damaged, or not a safetensors file" if start else "it is empty")


def _from_path(path: str | os.PathLike[str]) -> tuple[Mapping[str, str], dict[str, Array]]:
    # A mapped file would end the process if another one cut it short.
    with safe_open(path, "np", backend="pread") as file:
        return file.metadata() or {}, {name: file.get_tensor(name) for name in file.offset_keys()}


def _from_bytes(data: bytes) -> tuple[Mapping[str, str], dict[str, Array]]:
    arrays = safetensors.numpy.load(data)
    header = json.loads(data[_LENGTH_BYTES : _LENGTH_BYTES + _header_length(data)])
    return header.pop("__metadata__", None) or {}, {name: arrays[name] for name in header}


def _header_length(data: bytes) -> int:
    return int.from_bytes(data[:_LENGTH_BYTES], "little")


def _checksum(entry: str, arrays: dict[str, Array]) -> str:
    checksum = crc32(entry.encode())
    for name, array in sorted(arrays.items()):
        description = " ".join([name, array.dtype.str, *map(str, array.shape)])
        checksum = crc32(array.data, crc32(description.encode(), checksum))
    return f"{checksum:08x}"


def _too_long() -> ValueError:
    return ValueError(
        f"save: all but tensors, arrays and bytes must fit in {_HEADER_LIMIT // 10**6} MB; "
        "turn long lists into arrays"
    )
