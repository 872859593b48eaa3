"""Arrays from Python numbers and nested sequences, with the dtype that PyTorch infers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.tensors import dtypes
from fastcls.tensors import tensor as _class

_OBJECT = np.dtype(object)


def is_sequence(data: Any) -> bool:
    return isinstance(data, Sequence) and not isinstance(data, (str, bytes))


def from_python(data: Any, dtype: Any, detach: bool = False) -> Array:
    """Return a new array from a number, or from nested sequences of numbers, arrays and tensors.

    Unless `dtype` is given, the dtypes of all elements are promoted together, and a Python float
    counts as float32. A number that an integer dtype cannot hold is an error. So is a tensor
    that requires a gradient, unless `detach` is set.
    """
    types = _core.element_types(data)
    if not _are_scalars(types):
        data = _plain(data, detach)
        types = _core.element_types(data)
    read_as, result = _plan(types, dtype)
    array = np.array(data, read_as)
    if read_as is result:
        return array
    if read_as is _OBJECT:  # NumPy checks that Python's integers fit, but not its own
        return np.fromiter(map(int, array.flat), result, array.size).reshape(array.shape)
    return memory.copy(array, result)


def from_foreign(data: Any) -> Array:
    """Return another library's array, or anything else that NumPy converts, as a NumPy array."""
    try:
        return np.asarray(data)
    except RuntimeError as error:
        if not type(data).__module__.startswith("torch"):
            raise
        raise TypeError(
            "this is a PyTorch tensor that requires a gradient, which fastcls cannot pass on; "
            "detach it, or see whether an import still names torch"
        ) from error


@functools.lru_cache(256)
def _are_scalars(types: tuple[type, ...]) -> bool:
    return all(kind in dtypes.OF_PYTHON or issubclass(kind, np.generic) for kind in types)


@functools.lru_cache(256)
def _plan(types: tuple[type, ...], dtype: Any) -> tuple[dtypes.DType, dtypes.DType]:
    """Return the dtype in which NumPy should read elements of these types, and the result's."""
    given = [dtypes.OF_PYTHON.get(kind) or np.dtype(kind) for kind in types]
    for own in given:
        if own.kind not in dtypes.CATEGORY:
            raise TypeError(f"a tensor holds numbers, but this data holds {own.name}")
    if dtype is None:
        dtype = functools.reduce(dtypes.promote_types, given or [dtypes.float32])
    result = dtypes.resolve(dtype)
    if result == dtypes.float32 and not all(
        kind not in (int, float) and np.can_cast(kind, result) for kind in types
    ):
        return dtypes.float64, result  # our cast overflows to infinity without a warning
    if result.kind in "iu" and not all(
        kind in dtypes.OF_PYTHON or np.can_cast(kind, result) for kind in types
    ):
        return _OBJECT, result
    return result, result


def _plain(data: Any, detach: bool) -> Any:
    """Return `data` as nested lists of Python numbers and NumPy arrays."""
    if type(data) in dtypes.OF_PYTHON or isinstance(data, np.generic):
        return data
    if isinstance(data, _class.Tensor):
        array = data.numpy(force=detach)
        return array.reshape(()) if array.size == 1 else array  # as in PyTorch, it is a number
    if isinstance(data, (int, float)):  # a subclass, such as an IntEnum
        return int(data) if isinstance(data, int) else float(data)
    return [_plain(item, detach) for item in data] if is_sequence(data) else from_foreign(data)
