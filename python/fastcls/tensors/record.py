"""Runs operations on tensors and records them on the tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.ops import memory
from fastcls.ops.op import Array, Op, Saved
from fastcls.tensors import dtypes
from fastcls.tensors import tensor as _class
from fastcls.tensors.grad_mode import mode, no_grad
from fastcls.tensors.tape import OUTPUT, Leaf, Node, tick

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_new = object.__new__
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_PYTHON = (float, int, bool, list, tuple)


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
    else:
        try:
            array = np.asarray(data)
        except RuntimeError as error:
            if not type(data).__module__.startswith("torch"):
                raise
            raise TypeError(
                "this is a PyTorch tensor that requires a gradient, which fastcls cannot pass on; "
                "detach it, or see whether an import still names torch"
            ) from error
        if array is not data:
            first = _first_element(data)
            if isinstance(first, _class.Tensor):
                if first._array.size == 1:  # as in PyTorch, each stands for its number
                    array = array.reshape(array.shape[: array.ndim - first._array.ndim])
                narrow = first._array.dtype != dtypes.float64
            else:
                narrow = type(first) in _PYTHON
            if narrow and dtype is None and array.dtype == dtypes.float64:
                dtype = dtypes.float32
    if dtype is None and array.dtype in memory.ONE:
        return array
    if array.dtype.kind not in dtypes.CATEGORY:
        raise TypeError(
            f"a tensor holds numbers, but this {type(data).__name__} holds {array.dtype}"
        )
    dtype = dtypes.resolve(array.dtype if dtype is None else dtype)
    if dtype == array.dtype:
        return array
    # NumPy refuses Python integers that do not fit, where a cast would wrap them round.
    exact = dtype.kind in "iu" and array.dtype.kind in "iu" and type(_first_element(data)) is int
    return np.array(data, dtype) if exact else memory.copy(array, dtype)


def _first_element(data: Any) -> Any:
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return data


def exact_array(value: Any, dtype: dtypes.DType) -> Array:
    """`to_array` for a value to write or compute with.

    A number that does not fit is an error among integers, and infinite among floats.
    """
    if dtype.kind == "f" and type(value) in (int, float) and abs(value) <= _FLOAT32_MAX:
        return np.array(value, dtype)
    if type(value) in (int, float) and dtype.kind in "iu":
        try:
            return np.array(value, dtype)
        except (OverflowError, ValueError):
            raise ValueError(f"{value} does not fit in {dtype}") from None
    return to_array(float(value) if type(value) is int and dtype.kind == "f" else value, dtype)


def to_tensor(data: Any) -> Tensor:
    """Return a tensor as it is, and anything else as a tensor."""
    return data if isinstance(data, _class.Tensor) else wrap(to_array(data))


def to_new_array(data: Any, dtype: Any = None) -> Array:
    """Return a copy of `data`, which may hold tensors that require gradients."""
    if isinstance(data, (list, tuple)):
        with no_grad():
            return to_array(data, dtype)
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
    if not mode.recording:
        arguments[0] = parents = [None] * len(parents)
    arguments += options
    output, saved = op.forward(*arguments)
    return record(op, parents, output, saved)


def apply_to(op: Op, input: Any, *options: Any) -> Any:
    """`apply` for one input, in fewer steps."""
    if not isinstance(input, _class.Tensor):
        input = to_tensor(input)
    node = input._node
    output, saved = op.forward((node,), input._array, *options)
    return record(op, (node,), output, saved) if node or type(output) is tuple else wrap(output)


def record(op: Op, parents: Sequence[Any], output: Any, saved: Saved) -> Any:
    """Return what `op.forward` gave as tensors on the tape. `parents` are its inputs' nodes.

    The layers that small networks repeat call this themselves: `apply`'s loop is a third of
    their time.
    """
    node = None
    if any(parents) and mode.recording:
        node = Node()
        node.op = op
        node.parents = parents
        node.saved = saved
        node.time = tick()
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
        own.time = tick()
        tensors.append(wrap(array, own))
    return tuple(tensors)
