"""Views and writes in place, and keeping the tape true through both.

A write that is recorded gives the tensor a new node. If the tensor is a view, its base gets one
too, and every other view of that base finds its own again when it is next used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastcls.ops import indexing, memory, shape
from fastcls.ops.op import Array, Op
from fastcls.tensors import dtypes, tape
from fastcls.tensors import tensor as _class
from fastcls.tensors.grad_mode import enable_grad, mode
from fastcls.tensors.record import apply, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor, View


def as_view(result: Tensor, source: Tensor) -> Tensor:
    """Tie `result` to `source`, whose memory it shares."""
    return view_of(source, result._array, result._node)


def view_of(source: Tensor, array: Array, node: tape.Node | tape.Leaf | None) -> Tensor:
    view = _class.View.__new__(_class.View)
    view._array = array
    view._leaf = None
    view._own_node = node
    view._base = base = source._base if type(source) is _class.View else source
    view._base_node = base._node
    return view


def renew_node(view: View) -> tape.Node | tape.Leaf | None:
    """Make the node of `view` again, now that its base has a new one."""
    base = view._base
    detached = view._own_node is None and view._base_node is not None
    view._base_node = base._node
    if (
        not detached
        and type(view._own_node) is not tape.Leaf
        and memory.same_owner(view._array, base._array)
    ):
        with enable_grad():
            view._own_node = apply(indexing.index, (_flat(base),), (...,), _positions(view))._node
    return view._own_node


def _flat(tensor: Tensor) -> Tensor:
    return apply(shape.reshape, (tensor,), -1)


def _positions(view: View) -> tuple[Array]:
    """Return the index of the view's elements in its flattened base."""
    base = view._base._array
    low, high = np.lib.array_utils.byte_bounds(base)
    numbers = np.empty((high - low) // base.itemsize, np.int64)

    def laid_out_as(array: Array) -> Array:
        start = (array.ctypes.data - low) // base.itemsize
        strides = [stride // base.itemsize * numbers.itemsize for stride in array.strides]
        return as_strided(numbers[start:], array.shape, strides)

    laid_out_as(base)[...] = np.arange(base.size).reshape(base.shape)
    return (laid_out_as(view._array).copy(),)


def check_writable(name: str, target: Tensor) -> None:
    if not target._array.flags.writeable:
        raise ValueError(f"{name}: the tensor is read-only or expanded; clone it first")
    check_not_leaf(name, target)


def check_not_leaf(name: str, target: Tensor) -> None:
    base = target._base if type(target) is _class.View else target
    if not mode.recording:
        return
    if target._node is None and base._node is not None:
        raise RuntimeError(
            f"{name}: this view was made under no_grad, but its base requires a gradient; change "
            "it under no_grad too, or make the view again"
        )
    if tape.Leaf in (type(target._node), type(base._node)):
        raise RuntimeError(
            f"{name}: a leaf tensor that requires a gradient cannot be changed in place while "
            "operations are recorded; use `with no_grad():`"
        )


def _adopt(target: Tensor, result: Tensor) -> Tensor:
    """Note that `target` now holds the values of `result`."""
    node = result._node
    tape.mark_written((target._array,))
    if not isinstance(node, tape.Node) or target._array.dtype.kind != "f":
        return target
    if type(target) is _class.View and memory.same_owner(target._array, target._base._array):
        base = target._base
        flat = apply(indexing.assign_, (_flat(base), result), (...,), _positions(target))
        base._node = apply(shape.reshape, (flat,), base._array.shape)._node
    target._node = node
    return target


def write(name: str, op: Op, target: Tensor, inputs: tuple[Any, ...], *options: Any) -> Tensor:
    """Run an operation that writes into its first input, `target`."""
    check_writable(name, target)
    return _adopt(target, apply(op, (target, *inputs), *options))


def overwrite(name: str, target: Tensor, result: Tensor) -> Tensor:
    """Copy into `target` a result that was computed from it."""
    check_writable(name, target)
    array, values = target._array, result._array
    if values.shape != array.shape:
        raise ValueError(f"{name}: the result has shape {values.shape}, the tensor {array.shape}")
    if dtypes.CATEGORY[values.dtype.kind] > dtypes.CATEGORY[array.dtype.kind]:
        raise TypeError(f"{name}: a {values.dtype} result does not fit a tensor of {array.dtype}")
    node = result._node
    if isinstance(node, tape.Node) and node.saved:  # its gradient needs the old values
        node.saved = tuple(
            item.copy() if isinstance(item, np.ndarray) and memory.same_owner(item, array) else item
            for item in node.saved
        )
    memory.assign(array, values)
    return _adopt(target, wrap(array, node))


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return the in-place form of a function of a tensor."""
    name = f"{function.__name__}_"

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return overwrite(name, self, function(self, *args, **kwargs))

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`{function.__name__}`, in place."
    return method
