"""The weights of a model from its safetensors files, as float32."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from fastcls.data.messages import quoted
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.pretrained.files import Folder

_OLD_NAMES = {"gamma": "weight", "beta": "bias"}  # of a layer norm's parameters
# NumPy has no bfloat16, which is the upper half of a float32.
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_LENGTH_BYTES = 8


class Checkpoint:
    """The tensors of `model.safetensors` in a `folder` of the model, or of its shards."""

    def __init__(self, files: Folder, folder: str = "") -> None:
        self._entries: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        for path in _weight_files(files, folder):
            start, header = _read_header(path)
            for name, entry in header.items():
                stem, dot, last = name.rpartition(".")
                self._entries[stem + dot + _OLD_NAMES.get(last, last)] = path, start, entry

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def prefix_of(self, name: str) -> str:
        """Return what precedes `name`, such as "bert." in a model that has a head for a task."""
        prefixes = (each.removesuffix(name) for each in self._entries if each.endswith(name))
        return min(prefixes, key=len, default="")

    def read(self, name: str, *shape: int) -> Array:
        """Return a tensor, to which the model's configuration gives this `shape`."""
        if name not in self:
            raise ValueError(f"its weights do not fit its config.json: {quoted(name)} is missing")
        path, start, entry = self._entries[name]
        if (found := tuple(entry["shape"])) != shape:
            raise ValueError(
                f"its weights do not fit its config.json: {quoted(name)} has shape {found}, "
                f"not {shape}"
            )
        if (dtype := entry["dtype"]) not in _DTYPES:
            raise ValueError(f"{quoted(name)} is {dtype}, but must be one of {', '.join(_DTYPES)}")
        array = memory.empty(shape, np.dtype(np.float32))
        stored = array if dtype == "F32" else np.empty(shape, _DTYPES[dtype])
        with path.open("rb") as file:
            file.seek(start + entry["data_offsets"][0])
            if file.readinto(stored.data) != stored.nbytes:
                raise ValueError(f"{quoted(path.name)} was cut short while it was read")
        if dtype == "BF16":
            np.left_shift(stored, 16, out=array.view(np.uint32), dtype=np.uint32)
        elif stored is not array:
            array[...] = stored
        if not (np.isfinite(array.min()) and np.isfinite(array.max())):
            raise ValueError(f"{quoted(name)} holds NaN or infinity")
        return array


def _weight_files(files: Folder, folder: str) -> list[Path]:
    if path := files.find(f"{folder}model.safetensors"):
        return [path]
    if index := files.json(f"{folder}model.safetensors.index.json", {}):
        return [files.path(folder + name) for name in sorted(set(index["weight_map"].values()))]
    if any(files.has(f"{folder}pytorch_model.bin{end}") for end in ("", ".index.json")):
        raise ValueError(
            f"it has weights only in {quoted(folder + 'pytorch_model.bin')}, a pickle, and opening "
            "a pickle can run code. If you trust it, load it with the library that wrote it, and "
            "save it to a folder as safetensors"
        )
    raise FileNotFoundError(f"it has no file {quoted(folder + 'model.safetensors')}")


def _read_header(path: Path) -> tuple[int, dict[str, Any]]:
    """Return where the tensors start, and each one's dtype, shape and offsets."""
    try:
        # The library checks the header against the file. It cannot give NumPy a bfloat16 tensor.
        with safe_open(path, "np", backend="pread"), path.open("rb") as file:
            length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
            return _LENGTH_BYTES + length, json.loads(file.read(length))
    except SafetensorError as error:
        raise ValueError(
            f"{quoted(path.name)} is damaged, cut short or only a Git LFS pointer ({error})"
        ) from None
