"""Views and writes in place, and how gradients stay right through both.

A write that is recorded gives the tensor a new node. If the tensor is a view, its base gets one
too, and every other view of that base derives a new node from the base's when it is next used.
As in PyTorch, `detach_` and `requires_grad_` on a base reach its existing views only with the next
write to their memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls import _core, tensors
from fastcls._core import is_private
from fastcls.ops import as_strided, memory
from fastcls.ops.op import Array, Op
from fastcls.tensors import dtypes, hooks, layout, tape
from fastcls.tensors.grad_mode import enable_grad, mode
from fastcls.tensors.record import apply, record, to_tensor, wrap

if TYPE_CHECKING:
    from fastcls.tensors import Tensor, View

_new = object.__new__


def apply_view(op: Op, input: Tensor, *options: Any) -> Tensor:
    """`apply` for an operation whose output shares the memory of its one input."""
    if not isinstance(input, tensors.Tensor):
        input = to_tensor(input)
    node = input._node
    array, saved = op.forward((node,), input._array, *options)
    return view_of(input, array, node and record(op, (node,), array, saved)._node)


def view_of(source: Tensor, array: Array, node: tape.Node | tape.Leaf | None) -> Tensor:
    """Return a tensor over `array`, tied to `source`, whose memory it shares."""
    kind = tensors.View
    view = _new(kind)
    view._array = array
    view._leaf = None
    view._own_node = node
    view._time = tape.last_write
    if type(source) is kind:
        view._base = source._base
        view._base_node = source._base_node
    else:
        view._base = source
        view._base_node = source._node
    return layout.share(source, view) if is_private(array) else view


def detach(tensor: Tensor) -> Tensor:
    """Return a tensor that shares this one's memory but not its history."""
    array = tensor._array
    return layout.share(tensor, wrap(array)) if is_private(array) else wrap(array)


def renew_node(view: View) -> tape.Node | tape.Leaf | None:
    """Return the node of a view whose base's node has changed since the view's was made."""
    base, old, node = view._base, view._base_node, view._own_node
    # A node that has no `dropped` was replaced by a write, not by `detach_`.
    if tape.written_at(view._array) <= (view._time if old is None else getattr(old, "dropped", -1)):
        return node
    made_under_no_grad = node is None and old is not None
    stays_a_leaf = type(node) is tape.Leaf and base._node is None
    if not (made_under_no_grad or stays_a_leaf) and memory.same_owner(view._array, base._array):
        with enable_grad():
            node = apply(as_strided.read, (base,), view._array)._node
    view._node, view._time = node, tape.last_write
    return node


def untie(tensor: Tensor, node: tape.Node | tape.Leaf | None) -> None:
    """Give `tensor` this node, and if it is a view, make it independent of its base's history."""
    if type(tensor) is tensors.View:
        tensor._base = detach(tensor)
        tensor._base._node = node if isinstance(node, tape.Node) else None
    tensor._node = node


def detach_(tensor: Tensor) -> Tensor:
    """Drop the tensor's history, in place."""
    if isinstance(node := tensor._node, tape.Node):
        node.dropped = tape.last_write
    else:
        tensor.requires_grad = False
    untie(tensor, None)
    return tensor


def set_data(tensor: Tensor, value: Any) -> None:
    """Make `tensor` share the memory of `value`. It keeps its own history."""
    array = layout.expose(to_tensor(value))
    node = tensor._node
    if node is not None and array.dtype.kind != "f":
        raise TypeError(f"a tensor that requires a gradient cannot hold {array.dtype}")
    tensor._array, tensor._sharers = array, None
    untie(tensor, node)


def set_(tensor: Tensor, source: Tensor | None = None) -> Tensor:
    """Take the memory and the shape of `source`, or become empty."""
    dtype = tensor._array.dtype
    source = wrap(memory.empty((0,), dtype)) if source is None else to_tensor(source)
    if source._array.dtype != dtype:
        raise TypeError(f"set_: source has dtype {source._array.dtype}, but the tensor has {dtype}")
    if mode.recording and (tensor._node or source._node):
        raise RuntimeError("set_ passes no gradient; call it under `with no_grad():`")
    set_data(tensor, source)
    return tensor


def reshape_(name: str, tensor: Tensor, view: Callable[..., Tensor], *options: Any) -> Tensor:
    """Give `tensor` the shape of `view(tensor, *options)`, in place."""
    check_not_leaf(name, tensor)
    node = tensor._node
    if node is None:
        reshaped = view(tensor, *options)
    else:
        with enable_grad():  # under no_grad too, a node's gradient must have its tensor's shape
            reshaped = view(tensor, *options)
    tensor._array = reshaped._array
    if isinstance(node, tape.Node):
        _replace_node(tensor, reshaped._node)
    tape.mark_written((tensor._array,))
    return tensor


def check_writable(name: str, target: Tensor) -> None:
    if not target._array.flags.writeable:
        raise ValueError(f"{name}: the tensor is read-only or expanded; clone it first")
    if target._node is not None or type(target) is tensors.View:
        check_not_leaf(name, target)


def check_not_leaf(name: str, target: Tensor) -> None:
    base = target._base if type(target) is tensors.View else target
    if (base._node is None and target._node is None) or not mode.recording:
        return
    if target._node is None:
        raise RuntimeError(
            f"{name}: this view was made under no_grad or before its base required a gradient; "
            "change it under no_grad, or make the view again"
        )
    if tape.Leaf in (type(target._node), type(base._node)):
        raise RuntimeError(
            f"{name}: a leaf tensor that requires a gradient cannot be changed in place while "
            "operations are recorded; use `with no_grad():`"
        )
    if base._node is None:
        raise RuntimeError(
            f"{name}: this is a view of a leaf that requires a gradient, or of a tensor that was "
            "detached since; change it under no_grad, or change a clone"
        )


def _replace_node(tensor: Tensor, node: tape.Node | tape.Leaf | None) -> None:
    if tensor._leaf is not None:
        hooks.move_retained(tensor, node)
    tensor._node = node


def _adopt(target: Tensor, result: Tensor) -> Tensor:
    """Give `target`, which now holds the values of `result`, its history too."""
    node = result._node
    if not isinstance(node, tape.Node) or target._array.dtype.kind != "f":
        return target
    if type(target) is tensors.View and memory.same_owner(target._array, target._base._array):
        base = target._base
        _replace_node(base, apply(as_strided.write, (base, result))._node)
    _replace_node(target, node)
    return target


def write(name: str, op: Op, target: Tensor, inputs: tuple[Any, ...], *options: Any) -> Tensor:
    """Run an operation that writes into its first input, `target`."""
    check_writable(name, target)
    result = apply(op, (target, *inputs), *options)
    tape.mark_written((target._array,))
    if isinstance(node := result._node, tape.Node):
        # Date the node after its own write, or an output that it saved would look out of date.
        node.time = next(tape.clock)
    return _adopt(target, result)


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
            memory.copy(item)
            if isinstance(item, np.ndarray) and memory.same_owner(item, array)
            else item
            for item in node.saved
        )
    _core.assign(array, values)
    tape.mark_written((array,))
    return _adopt(target, wrap(array, node))


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return the in-place form of a function of a tensor."""
    name = f"{function.__name__}_"

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return overwrite(name, self, function(self, *args, **kwargs))

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`{function.__name__}`, in place."
    return method
