"""The file: safetensors, with a version, a checksum and an outline in one metadata entry."""

import hashlib
import json
from typing import IO, Any

import safetensors.numpy
from safetensors import SafetensorError

from fastcls.ops.op import Array

VERSION = 1

_KEY = "fastcls"
_OPENING = '{"fastcls_format":'  # marks the entry a second time, so damage cannot disguise it
_BLANK = "0" * 64  # stands in the checksum's place while that is computed
_LENGTH_BYTES = 8
_HEADER_LIMIT = 100_000_000  # safetensors reads no longer header
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def pack(outline: Any, arrays: dict[str, Array]) -> list[Any]:
    """Return the file's bytes, in parts. The arrays must be C-contiguous."""
    entry = {"fastcls_format": VERSION, "sha256": _BLANK, "object": outline}
    try:
        data = safetensors.numpy.save(arrays, {_KEY: json.dumps(entry, separators=(",", ":"))})
    except SafetensorError as error:
        raise _too_long() from error
    if _header_length(data) > _HEADER_LIMIT:
        raise _too_long()
    return _with_checksum(data, _BLANK, hashlib.sha256(data).hexdigest())


def unpack(file: IO[bytes]) -> tuple[Any, dict[str, Array]]:
    """Check a file, and return its outline and its arrays."""
    data = _read(file)
    try:
        header = json.loads(data[_LENGTH_BYTES : _LENGTH_BYTES + _header_length(data)])
        metadata = header.pop("__metadata__", None) or {}
        is_ours = _KEY in metadata or any(text.startswith(_OPENING) for text in metadata.values())
        entry = json.loads(metadata[_KEY]) if is_ours else None
        intact = entry is None or _checksum(data, entry["sha256"]) == entry["sha256"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("it is damaged: its header cannot be read") from None
    if not intact:
        raise ValueError("it is damaged or cut short: its checksum does not match")
    if entry is not None and entry.get("fastcls_format") != VERSION:
        raise ValueError(
            f"it has format {entry.get('fastcls_format')!r}, but this fastcls reads format "
            f"{VERSION}; upgrade fastcls"
        )
    try:
        arrays = safetensors.numpy.load(data)
    except SafetensorError as error:
        raise ValueError(f"it is damaged or cut short: {error}") from None
    except KeyError as error:
        raise ValueError(f"it holds dtype {error}; cast the tensors to float32 first") from None
    if entry is None:
        return {"dict": [[name, {"tensor": name}] for name in header]}, arrays
    return entry.get("object", {}), arrays


def _read(file: IO[bytes]) -> bytes:
    """Read to the end, unless the first bytes show that this is no safetensors file."""
    start = file.read(_LENGTH_BYTES + 1)
    if start[_LENGTH_BYTES:] == b"{" and _header_length(start) <= _HEADER_LIMIT:
        return start + file.read()
    if start.startswith(_PICKLE_STARTS):
        raise ValueError(
            "it is a pickle or a zip, as torch.save writes, and loading a pickle can run code. "
            "In PyTorch, write the weights with "
            "safetensors.torch.save_file(model.state_dict(), path), and load that file"
        )
    raise ValueError("it is damaged, or not a safetensors file" if start else "it is empty")


def _header_length(data: bytes) -> int:
    return int.from_bytes(data[:_LENGTH_BYTES], "little")


def _with_checksum(data: bytes, old: str, new: str) -> list[Any]:
    at, view = data.index(old.encode()), memoryview(data)
    return [view[:at], new.encode(), view[at + len(old) :]]


def _checksum(data: bytes, stated: str) -> str:
    digest = hashlib.sha256()
    for part in _with_checksum(data, stated, _BLANK):
        digest.update(part)
    return digest.hexdigest()


def _too_long() -> ValueError:
    return ValueError(
        f"save: all but tensors, arrays and bytes must fit in {_HEADER_LIMIT // 10**6} MB; "
        "turn long lists into arrays"
    )
