"""Splits a nested object into an outline, which is JSON, and named arrays; and joins them again.

In an outline None, booleans, integers, finite floats, text and lists stand for themselves.
Anything else is a JSON object with one key that names its type, such as `{"tuple": [1, 2]}`.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.serialization.compression import deflate, inflate
from fastcls.tensors import Tensor
from fastcls.tensors.record import wrap
from fastcls.tensors.shapes import Size

_Path = tuple[Any, ...]

_PLAIN = {type(None), bool, int, str}
_MAX_DEPTH = 100  # far above real use, and well within what Python's recursion can read back
# A subclass that is not listed is saved as the first of these that it derives from.
_MAPPINGS: dict[str, Any] = {"ordered_dict": OrderedDict, "counter": Counter, "dict": dict}
_COLLECTIONS: dict[str, Any] = {"size": Size, "tuple": tuple, "set": set, "frozenset": frozenset}


def flatten(obj: Any, compress: bool = False) -> tuple[Any, dict[str, Array]]:
    """Return the outline of `obj`, and its arrays, each named by the keys that lead to it.

    With `compress`, NumPy arrays and bytes are deflated where that makes them much smaller.
    """
    flattener = _Flattener(compress)
    return flattener.outline(obj, ()), flattener.arrays


class _Flattener:
    def __init__(self, compress: bool) -> None:
        self.compress = compress
        self.arrays: dict[str, Array] = {}

    def outline(self, value: Any, path: _Path) -> Any:
        if type(value) in _PLAIN:
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if len(path) > _MAX_DEPTH:
            raise ValueError(f"save: the object holds itself, or is over {_MAX_DEPTH} levels deep")
        if isinstance(value, Tensor):
            from fastcls.nn.parameter import Parameter  # late: a classifier has only arrays

            name = self.store(value._array, path)
            if isinstance(value, Parameter):
                return {"parameter": [name, value.requires_grad]}
            return {"tensor_with_grad" if value.requires_grad else "tensor": name}
        if isinstance(value, np.generic):
            return {"scalar": self.array(np.asarray(value), path)}
        if type(value) in (np.ndarray, np.memmap):
            return self.array(value, path)
        if type(value) is bytes:
            raw = np.frombuffer(value, np.uint8)
            if deflated := self.deflated(raw, path):
                return {"deflated_bytes": deflated}
            return {"bytes": self.store(raw, path)}
        if isinstance(value, list):
            if _PLAIN.issuperset(map(type, value)):
                return value
            return self.items(value, path)
        if isinstance(value, Mapping):
            tag = next((tag for tag, kind in _MAPPINGS.items() if isinstance(value, kind)), "dict")
            pairs = [
                [self.outline(key, (*path, "key")), self.outline(item, (*path, key))]
                for key, item in value.items()
            ]
            if tag == "ordered_dict" and (metadata := vars(value).get("_metadata")):
                return {"state_dict": [pairs, *self.metadata(metadata, (*path, "_metadata"))]}
            return {tag: pairs}
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                ordered = value if isinstance(value, tuple) else sorted(value, key=repr)
                return {tag: self.items(ordered, path)}
        from fastcls.serialization import scalars  # late, as few objects need its imports

        if outline := scalars.outline_of(value, lambda part: self.outline(part, path)):
            return outline
        raise _refusal(f"a {type(value).__module__}.{type(value).__qualname__}", path, value)

    def metadata(self, metadata: Mapping[str, Any], path: _Path) -> list[Any]:
        """Outline a state dict's `_metadata`: the modules' names, and their entries.

        The usual entry, `{"version": n}`, is written as n, which is many times quicker.
        """
        entries = [
            entry["version"] if len(entry) == 1 and type(entry.get("version")) is int else entry
            for entry in metadata.values()
        ]
        return [self.outline(list(metadata), path), self.outline(entries, path)]

    def items(self, values: Any, path: _Path) -> list[Any]:
        return [self.outline(item, (*path, i)) for i, item in enumerate(values)]

    def array(self, array: Array, path: _Path) -> Any:
        if array.dtype in memory.ONE:
            if deflated := self.deflated(array, path):
                return {"deflated": deflated}
            return {"array": self.store(array, path)}
        if array.dtype.kind == "O":
            return {"object_array": [array.shape, self.items(array.flat, path)]}
        if array.dtype.kind not in "iufcSUmM":
            raise _refusal(f"an array of dtype {array.dtype}", path, array)
        raw = self.store(np.frombuffer(array.tobytes(), np.uint8), path)
        return {"raw_array": [array.shape, array.dtype.str, raw]}

    def deflated(self, array: Array, path: _Path) -> list[Any] | None:
        data = deflate(array) if self.compress and array.dtype != bool else None
        return None if data is None else [self.store(data, path), array.shape, array.dtype.str]

    def store(self, array: Array, path: _Path) -> str:
        name = ".".join(map(str, path)).encode(errors="replace").decode() if path else "value"
        while name in self.arrays or name == "__metadata__":
            name += f"#{len(self.arrays)}"
        self.arrays[name] = np.asarray(array, order="C")  # safetensors ignores strides
        return name


def _refusal(what: str, path: _Path, value: Any) -> TypeError:
    advice = "use fastcls tensors, NumPy arrays, numbers, text, bytes, dates, dicts and lists"
    if hasattr(value, "state_dict"):
        advice = "save its state_dict() instead"
    elif hasattr(value, "save") and hasattr(value, "predict"):
        advice = "call the classifier's own save(path) instead"
    place = "".join(f"[{key!r}]" for key in path)
    return TypeError(f"save: obj{place} is {what}, but a file holds data only; {advice}")


def rebuild(outline: Any, arrays: dict[str, Array]) -> Any:
    """Undo `flatten`. Each array is used once, so the file's size bounds the result's."""
    try:
        return _rebuild(outline, arrays)
    except (LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"its outline does not fit its tensors ({error!r})") from None


def _rebuild(outline: Any, arrays: dict[str, Array]) -> Any:
    match outline:
        case None | int() | float() | str():
            return outline
        case list() if _PLAIN.issuperset(map(type, outline)):
            return outline
        case list():
            return [_rebuild(item, arrays) for item in outline]
        case {"tensor": name}:
            return wrap(arrays.pop(name))
        case {"tensor_with_grad": name}:
            return wrap(arrays.pop(name)).requires_grad_()
        case {"parameter": [name, requires_grad]}:
            from fastcls.nn.parameter import Parameter

            return Parameter(wrap(arrays.pop(name)), requires_grad)
        case {"state_dict": [pairs, names, entries]}:
            state: Any = OrderedDict(_rebuild(pairs, arrays))
            state._metadata = {
                name: {"version": entry} if type(entry) is int else entry
                for name, entry in zip(names, _rebuild(entries, arrays), strict=True)
            }
            return state
        case {"float": text}:
            return float(text)
        case {"bytes": name}:
            return arrays.pop(name).tobytes()
        case {"array": name}:
            return arrays.pop(name)
        case {"deflated": [name, list(shape), dtype]}:
            return inflate(arrays.pop(name), shape, dtype)
        case {"deflated_bytes": [name, list(shape), dtype]}:
            return inflate(arrays.pop(name), shape, dtype).tobytes()
        case {"scalar": array}:
            return _rebuild(array, arrays)[()]
        case {"raw_array": [shape, str(dtype), name]}:
            return np.frombuffer(arrays.pop(name), dtype).reshape(shape)
        case {"object_array": [shape, items]}:
            return np.fromiter(_rebuild(items, arrays), object).reshape(shape)
    ((tag, items),) = outline.items()
    if tag in _MAPPINGS:
        return _MAPPINGS[tag](dict(_rebuild(items, arrays)))
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](_rebuild(items, arrays))
    from fastcls.serialization import scalars  # late, as few files need its imports

    return scalars.rebuild(outline, lambda part: _rebuild(part, {}))
