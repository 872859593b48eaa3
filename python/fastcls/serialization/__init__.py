"""`save` and `load`: state dicts and checkpoints as safetensors files, which hold data only."""

import os
from collections.abc import Mapping
from typing import IO, Any, TypeAlias

from fastcls.serialization import container, tree
from fastcls.tensors.device import check_device

__all__ = ["load", "save"]

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def save(obj: Any, f: File) -> None:
    """Write `obj` to a binary file, or to a path, whose old file stays whole if this fails.

    `obj` is tensors, NumPy arrays, numbers, text, bytes, dates, times, durations and None, in any
    nesting of dicts, lists, tuples and sets.
    """
    write(obj, f, compress=False)


def write(obj: Any, f: File, *, compress: bool) -> None:
    """Like `save`. Only fastcls can make arrays of those that `compress` has deflated."""
    from fastcls.files import draft_of, is_replaceable  # late, so that loading starts sooner

    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise TypeError(f"save(obj, f): f must be a path or a binary file, not {type(f).__name__}")
    parts = tree.flatten(obj, compress)
    if not isinstance(f, str | os.PathLike):
        data = memoryview(container.pack(*parts))
        while data:  # an unbuffered file may take only some of it
            data = data[f.write(data) or len(data) :]
    elif is_replaceable(f):
        with draft_of(f) as draft:
            container.pack(*parts, draft)
    else:
        with open(f, "wb") as file:
            write(obj, file, compress=compress)


def load(f: File, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """Read what `save` wrote, or any safetensors file as a dict of tensors.

    A damaged file and a pickle raise ValueError. No file can run code, whatever `weights_only`
    is, and `map_location` can only lead to the CPU.
    """
    if not callable(map_location):
        for place in map_location.values() if isinstance(map_location, Mapping) else [map_location]:
            check_device(place)
    if isinstance(f, str | os.PathLike):
        with open(f, "rb") as file:
            return _load(file, f if os.path.isfile(f) else None)
    if not hasattr(f, "read") or not isinstance(f.read(0), bytes):
        raise TypeError(f"load: f must be a path or a binary file, not {type(f).__name__}")
    return _load(f, None)


def _load(f: IO[bytes], path: str | os.PathLike[str] | None) -> Any:
    try:
        return tree.rebuild(*container.unpack(f, path))
    except ValueError as error:
        raise ValueError(f"cannot load {getattr(f, 'name', 'the file')!r}: {error}") from None
