"""Runs operations on tensors and records them on the tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.ops import memory
from fastcls.ops.op import Array, Op, Saved
from fastcls.tensors import dtypes, sequences
from fastcls.tensors import tensor as _class
from fastcls.tensors.grad_mode import mode
from fastcls.tensors.tape import OUTPUT, Leaf, Node, clock

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_new = object.__new__
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_PYTHON = (list, float, int, tuple, np.generic)


def wrap(array: Array, node: Node | Leaf | None = None) -> Tensor:
    """Return a tensor over `array`, which must have a supported dtype."""
    tensor = _new(_class.Tensor)
    tensor._array = array
    tensor._node = node
    tensor._leaf = None
    return tensor


def to_array(data: Any, dtype: Any = None) -> Array:
    """Return `data` as an array of a supported dtype, without a copy if possible."""
    if isinstance(data, _class.Tensor):
        array = data._array
    elif type(data) is np.ndarray:
        array = data
    elif isinstance(data, _PYTHON) or sequences.is_sequence(data):
        return sequences.from_python(data, dtype)
    else:
        array = sequences.from_foreign(data)
    if dtype is None and array.dtype in memory.ONE:
        return array
    if array.dtype.kind not in dtypes.CATEGORY:
        raise TypeError(
            f"a tensor holds numbers, but this {type(data).__name__} holds {array.dtype}"
        )
    dtype = dtypes.resolve(array.dtype if dtype is None else dtype)
    return array if dtype == array.dtype else memory.copy(array, dtype)


def exact_array(value: Any, dtype: dtypes.DType) -> Array:
    """`to_array` for a value to write or compute with.

    A number that does not fit is an error among integers, and infinite among floats.
    """
    if dtype.kind == "f" and type(value) in (int, float) and abs(value) <= _FLOAT32_MAX:
        return np.array(value, dtype)
    if dtype.kind in "iu" and isinstance(value, (int, float, np.number)):
        try:
            return np.array(value.item() if isinstance(value, np.number) else value, dtype)
        except (OverflowError, ValueError):
            raise ValueError(f"{value} does not fit in {dtype}") from None
    return to_array(value, dtype)


def to_tensor(data: Any) -> Tensor:
    """Return a tensor as it is, and anything else as a tensor."""
    return data if isinstance(data, _class.Tensor) else wrap(to_array(data))


def to_new_array(data: Any, dtype: Any = None) -> Array:
    """Return a copy of `data`, which may hold tensors that require gradients."""
    if isinstance(data, _PYTHON):
        return sequences.from_python(data, dtype, detach=True)
    return memory.copy(to_array(data, dtype))


def apply(op: Op, inputs: Sequence[Any], *options: Any) -> Any:
    """Run `op` on `inputs` (tensors, None, or anything `to_array` takes) and record it.

    Returns a tensor, or a tuple of them if the operation has several outputs.
    """
    parents: list[Any] = []
    arguments: list[Any] = [parents]
    try:
        for tensor in inputs:
            if tensor is None:
                arguments.append(None)
                parents.append(None)
            else:
                arguments.append(tensor._array)
                parents.append(tensor._node)
    except AttributeError:
        return apply(op, [None if x is None else to_tensor(x) for x in inputs], *options)
    if (recording := mode.recording) is not True:
        arguments[0] = [None] * len(parents)
        if not recording:  # as opposed to TRACING
            parents = arguments[0]
    arguments += options
    output, saved = op.forward(*arguments)
    return record(op, parents, output, saved)


def apply_to(op: Op, input: Any, *options: Any) -> Any:
    """A quicker `apply` for an operation with one input."""
    try:
        node = input._node
    except AttributeError:
        return apply_to(op, wrap(to_array(input)), *options)
    output, saved = op.forward((node,), input._array, *options)
    if node or type(output) is tuple:
        return record(op, (node,), output, saved)
    result = _new(_class.Tensor)  # `wrap`, without the call
    result._array = output
    result._node = result._leaf = None
    return result


def record(op: Op, parents: Sequence[Any], output: Any, saved: Saved) -> Any:
    """Return what `op.forward` gave as tensors on the tape. `parents` are its inputs' nodes.

    Common layers call this directly: `apply`'s loop would be a third of a small call's time.
    """
    node = None
    if (parents[-1] or any(parents)) and mode.recording:  # the first test mostly saves a call
        node = Node()
        node.op = op
        node.parents = parents
        node.saved = saved
        node.time = next(clock)
    if type(output) is tuple:
        return _wrap_outputs(output, node)
    result = _new(_class.Tensor)
    result._array = output
    result._node = node
    result._leaf = None
    return result


def _wrap_outputs(outputs: tuple[Array, ...], node: Node | None) -> tuple[Tensor, ...]:
    if node is None:
        return tuple(map(wrap, outputs))
    tensors = []
    parents, count = (node,), len(outputs)
    for position, array in enumerate(outputs):
        own = Node()
        own.op = OUTPUT
        own.parents = parents
        own.saved = (position, count)
        own.time = next(clock)
        tensors.append(wrap(array, own))
    return tuple(tensors)
