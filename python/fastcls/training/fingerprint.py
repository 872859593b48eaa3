"""Checksums of a run's data, and the values of its settings, which tell one run from another."""

import inspect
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
from fastcls.training.discovery import SCALARS, reachable

_BLOCK_BYTES = 1 << 16
_MAX_BLOCKS = 1024  # of a larger array, this many evenly spaced blocks are read
_FRAME_ROWS = 4096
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
    if all(issubclass(kind, SCALARS) for kind in set(map(type, value))):
        return crc32(repr(value).encode())
    total = 0
    for item in value:
        if (own := checksum(item)) is None:
            return None
        total = crc32(own.to_bytes(4), total)
    return total


def _array_checksum(array: Array) -> int:
    total = crc32(f"{array.dtype.str} {array.shape}".encode())
    array = np.atleast_1d(array)
    rows = max(1, _BLOCK_BYTES // max(1, array[:1].nbytes))
    step = max(rows, len(array) // _MAX_BLOCKS)
    for start in range(0, len(array), step):
        total = crc32(array[start : start + rows].tobytes(), total)
    return total


def _may_hold_data(value: Any) -> bool:
    if isinstance(value, Module) or hasattr(type(value), "iloc"):
        return False
    if isinstance(value, list | tuple):
        return checksum(value[:1]) is None
    return isinstance(value, Iterable) or hasattr(type(value), "__getitem__")


def data_fingerprint(loaders: dict[str, Any]) -> dict[str, Any]:
    """Describe the arrays, lists and frames that `loaders` hold. No batch is drawn."""
    entries: dict[str, Any] = {}
    for name, loader in loaders.items():
        entries[name] = type(loader).__name__, row_count(loader)
    for path, value in reachable(loaders, _may_hold_data):
        if hasattr(type(value), "iloc"):  # a frame or a series of pandas
            sample = value.iloc[:: max(1, len(value) // _FRAME_ROWS)]
            entries[f"{path} checksum"] = checksum(sample.to_numpy().astype(str))
        elif isinstance(value, Tensor | np.ndarray | list | tuple):
            entries[f"{path} checksum"] = checksum(value)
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
    for path, part in reachable({"scheduler": scheduler}, lambda v: not hasattr(v, "param_groups")):
        if hasattr(part, "get_last_lr"):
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
