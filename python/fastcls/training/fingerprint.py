"""Checksums of a run's data, and the values of its settings, which tell one run from another."""

import inspect
import math
from collections.abc import Iterable, Sized
from contextlib import suppress
from numbers import Real
from typing import Any
from zlib import crc32

import numpy as np

from fastcls.nn.module import Module
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.training.batches import ArrayBatches
from fastcls.training.discovery import SCALARS, has_method, reachable

SMALL_BYTES = 1 << 26
"""Of a larger array only this much is read, in evenly spaced blocks."""

_BLOCK_BYTES = 1 << 16
_MAX_BLOCKS = SMALL_BYTES // _BLOCK_BYTES
_FRAME_ROWS = 4096
_SCALAR_BYTES = 24  # the longest that a float is in JSON
# Scripts derive a schedule's length from `epochs`, which grows when a run is extended.
_NOT_SETTINGS = ("optimizer", "last_epoch", "T_max", "total_steps", "total_iters")


def checksum(value: Any) -> int | None:
    """Return a checksum of scalars and arrays in any containers, or None for anything else."""
    if isinstance(value, SCALARS):
        return crc32(repr(value).encode())
    if isinstance(value, Tensor):
        return _array_checksum(value._array)
    if isinstance(value, np.ndarray):
        return checksum(value.tolist()) if value.dtype.hasobject else _array_checksum(value)
    if isinstance(value, dict):
        return checksum(list(value.items()))
    if not isinstance(value, list | tuple):
        return None
    if _all_are(SCALARS, value):
        return crc32(repr(value).encode())
    total = 0
    for item in value:
        if (own := checksum(item)) is None:
            return None
        total = crc32(own.to_bytes(4), total)
    return total


def _all_are(kinds: Any, items: Iterable[Any]) -> bool:
    return all(issubclass(kind, kinds) for kind in set(map(type, items)))


def _array_checksum(array: Array) -> int:
    total = crc32(f"{array.dtype.str} {array.shape}".encode())
    array = np.atleast_1d(array)
    rows = max(1, _BLOCK_BYTES // max(1, array[:1].nbytes))
    step = max(rows, len(array) // _MAX_BLOCKS)
    for start in range(0, len(array), step):
        total = crc32(array[start : start + rows].tobytes(), total)
    return total


def _unordered_checksum(value: Any) -> int:
    """Return a checksum of plain data that stays the same when its rows are shuffled."""
    if isinstance(value, Tensor | np.ndarray):
        array = value._array if isinstance(value, Tensor) else value
        if array.dtype.kind in "biuf" and array.itemsize <= 8:
            return int(array.view(f"u{array.itemsize}").sum(dtype=np.uint64))
        value = array.ravel().tolist()
    if isinstance(value, dict):
        value = list(value.items())
    items = value if isinstance(value, list | tuple) else [value]
    if _all_are(SCALARS, items):
        return sum(map(crc32, map(str.encode, map(repr, items))))
    return sum(map(_unordered_checksum, items))


def saved_bytes(value: Any) -> float:
    """Estimate the room that plain data takes in a file. For anything else it is infinite."""
    if isinstance(value, SCALARS):
        return _SCALAR_BYTES + (len(value) if isinstance(value, str | bytes) else 0)
    if isinstance(value, Tensor):
        return saved_bytes(value._array)
    if type(value) in (np.ndarray, np.memmap) and value.dtype.kind != "V":
        return 256 + (saved_bytes(value.tolist()) if value.dtype.hasobject else value.nbytes)
    if isinstance(value, dict):
        return saved_bytes(list(value.items()))
    if not isinstance(value, list | tuple):
        return math.inf
    return (
        _SCALAR_BYTES * len(value) if _all_are(int | float, value) else sum(map(saved_bytes, value))
    )


def _may_hold_data(value: Any) -> bool:
    if isinstance(value, Module) or hasattr(type(value), "iloc"):
        return False
    if isinstance(value, list | tuple):
        return checksum(value[:1]) is None
    return isinstance(value, Iterable) or hasattr(type(value), "__getitem__")


def data_fingerprint(loaders: dict[str, Any]) -> dict[str, Any]:
    """Describe the arrays, lists and frames that `loaders` hold. No batch is drawn.

    A loader that shuffles its own arrays changes their checksums, but not their other entries.
    """
    entries: dict[str, Any] = {}
    for name, loader in loaders.items():
        entries[name] = type(loader).__name__, row_count(loader)
    for path, value in reachable(loaders, _may_hold_data):
        if hasattr(type(value), "iloc"):  # a frame or a series of pandas
            sample = value.iloc[:: max(1, len(value) // _FRAME_ROWS)]
            entries[f"{path} checksum"] = checksum(sample.to_numpy().astype(str))
        elif isinstance(value, Tensor | np.ndarray | list | tuple):
            entries[f"{path} checksum"] = checksum(value)
            if saved_bytes(value) <= SMALL_BYTES:
                entries[f"{path} unordered checksum"] = _unordered_checksum(value)
    return entries


def row_count(loader: Any) -> int:
    """Return the number of rows behind a loader, or 0 if it does not tell."""
    if isinstance(loader, ArrayBatches):
        return loader.count
    if isinstance(dataset := getattr(loader, "dataset", None), Sized):
        with suppress(TypeError):  # it wraps a stream
            return len(dataset)
    return 0


def settings_of(optimizer: Any, scheduler: Any, losses: Iterable[Module]) -> dict[str, Any]:
    """Return the options that loading a checkpoint would overwrite, by the names in errors."""
    settings: dict[str, Any] = {}
    for i, group in enumerate(optimizer.param_groups):
        # Options that a schedule drives are told by the values that it starts from.
        driven = ["lr"] if "initial_lr" in group else []
        driven += ["momentum", "betas"] if "base_momentum" in group else []
        for name in group:
            if name not in driven:
                settings[f"{name} of parameter group {i}"] = _numbers(group[name])
    for path, part in reachable({"scheduler": scheduler}, lambda part: part is not optimizer):
        if has_method(part, "get_last_lr"):
            for name in inspect.signature(type(part)).parameters:
                if name not in _NOT_SETTINGS:
                    settings[f"{path}.{name}"] = _numbers(getattr(part, name, None))
    for i, loss in enumerate(losses):
        for name, buffer in loss.named_buffers():
            if name.endswith("weight"):
                settings[f"checksum of {name} in loss module {i}"] = checksum(buffer)
    return {name: value for name, value in settings.items() if value is not None}


def _numbers(value: Any) -> Any:
    """Return an option that is a number, text or a pair of numbers as plain data, else None."""
    if isinstance(value, tuple | list) and all(isinstance(item, Real) for item in value):
        return [float(item) for item in value]
    return float(value) if isinstance(value, Real) else value if isinstance(value, str) else None
