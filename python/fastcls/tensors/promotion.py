"""Bringing the operands of one operation, tensors or numbers, to one dtype."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.ops.op import Op
from fastcls.tensors import dtypes
from fastcls.tensors import tensor as _class
from fastcls.tensors.record import exact_array, record, to_tensor, wrap
from fastcls.tensors.shapes import cast

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

NUMBERS = (float, int, bool)


@functools.lru_cache(256)
def _constant(value: float, dtype: dtypes.DType) -> Tensor:
    array = exact_array(value, dtype)
    array.flags.writeable = False
    return wrap(array)


def constant(value: float, dtype: dtypes.DType) -> Tensor:
    """Return a Python number as a float operand. Calls share it, so users must never get it."""
    if value or type(value) is not float:
        return _constant(value, dtype)
    return wrap(np.array(value, dtype))  # the cache would take -0.0 for 0.0


def _operand(value: Any) -> Any:
    if type(value) in NUMBERS or isinstance(value, _class.Tensor):
        return value
    return value.item() if isinstance(value, (np.number, np.bool_)) else to_tensor(value)


def promote(a: Any, b: Any, floating: bool = False) -> tuple[Tensor, Tensor]:
    """Return two tensors or numbers as tensors of one dtype, a floating one if asked."""
    if isinstance(a, _class.Tensor):
        dtype = a._array.dtype
        if isinstance(b, _class.Tensor):
            if dtype is b._array.dtype and not (floating and dtype.kind != "f"):
                return a, b
        elif type(b) in NUMBERS and dtype.kind == "f":
            return a, _constant(b, dtype) if b else constant(b, dtype)
    elif type(a) in NUMBERS and isinstance(b, _class.Tensor) and b._array.dtype.kind == "f":
        return constant(a, b._array.dtype), b
    a, b = _operand(a), _operand(b)
    x = a if type(a) in NUMBERS else a._array
    y = b if type(b) in NUMBERS else b._array
    dtype = y.dtype if x is a and y is not b and y.dtype.kind == "f" else dtypes.result_type(x, y)
    if floating and dtype.kind != "f":
        dtype = dtypes.float32
    return (
        wrap(exact_array(a, dtype)) if x is a else cast(a, dtype),
        wrap(exact_array(b, dtype)) if y is b else cast(b, dtype),
    )


def apply_promoted(op: Op, a: Any, b: Any, floating: bool = False) -> Tensor:
    """A quicker `apply(op, promote(a, b))`."""
    a, b = promote(a, b, floating)
    parents = (a._node, b._node)
    y, saved = op.forward(parents, a._array, b._array)
    return record(op, parents, y, saved) if parents[0] or parents[1] else wrap(y)


def apply_three(op: Op, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """A quicker `apply` for three tensors."""
    parents = (a._node, b._node, c._node)
    y, saved = op.forward(parents, a._array, b._array, c._array)
    return record(op, parents, y, saved) if any(parents) else wrap(y)


def as_float(input: Any) -> Tensor:
    """Return integers and booleans as float32, and floats as they are."""
    if not isinstance(input, _class.Tensor):
        input = to_tensor(input)
    return input if input._array.dtype.kind == "f" else cast(input, dtypes.float32)
