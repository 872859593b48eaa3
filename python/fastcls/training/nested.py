"""Arrays inside tuples, lists and dicts, as batches and the outputs of models hold them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.record import wrap


def arrays_in(value: Any) -> list[Array] | None:
    """Return the arrays in `value` in order, or None if it holds anything but arrays and None."""
    if isinstance(value, Tensor):
        return [value._array]
    if isinstance(value, np.ndarray):
        return [value] if value.dtype.kind in "biuf" else None
    if not isinstance(value, tuple | list | dict):
        return [] if value is None else None
    arrays: list[Array] = []
    for item in value.values() if isinstance(value, dict) else value:
        if (inner := arrays_in(item)) is None:
            return None
        arrays += inner
    return arrays


def with_arrays(value: Any, arrays: Iterator[Array]) -> Any:
    """Return `value` rebuilt around other arrays, given in the order of `arrays_in`."""
    if isinstance(value, Tensor):
        return wrap(next(arrays))
    if isinstance(value, np.ndarray):
        return next(arrays)
    if isinstance(value, dict):
        return {key: with_arrays(item, arrays) for key, item in value.items()}
    if value is None:
        return None
    items = [with_arrays(item, arrays) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
