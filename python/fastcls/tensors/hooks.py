"""Hooks that see or replace a tensor's gradient, and `retain_grad`.

A node gets hooks by exchanging its operation for one whose backward function runs them, so the
backward pass never has to look for any.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Saved
from fastcls.ops.rows import RowGradient
from fastcls.tensors import tape
from fastcls.tensors import tensor as _class
from fastcls.tensors.grad_mode import no_grad
from fastcls.tensors.record import wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor


class RemovableHandle:
    """What registering a hook returns. As a context, it removes the hook at its end."""

    def __init__(self, remove: Callable[[], None]) -> None:
        self._remove: Callable[[], None] | None = remove

    def remove(self) -> None:
        """Remove the hook. A second call does nothing."""
        remove, self._remove = self._remove, None
        if remove is not None:
            remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class NodeHooks:
    """Stands in for the backward function of one node, and runs hooks around it."""

    def __init__(self, backward: Callable[[Any, Saved, Needs], Grads]) -> None:
        self.backward = backward
        self.before: list[Callable[[Any], Any]] = []  # each returns the gradient to go on with
        self.retained: list[tape.Leaf] = []  # each collects the gradient that `before` leaves
        self.after: list[Callable[[Grads, Any], Grads]] = []  # (inputs' gradients, gradient)

    @classmethod
    def of(cls, node: tape.Node) -> NodeHooks:
        """Return the hooks of `node`, which gets them now if it has none."""
        hooks = node.op.backward
        if not isinstance(hooks, NodeHooks):
            hooks = cls(hooks)
            node.op = dataclasses.replace(
                node.op, backward=hooks, owns_grads=False, passes_grad=False
            )
        return hooks

    def __call__(self, grad: Any, saved: Saved, needs: Needs) -> Grads:
        for before in tuple(self.before):  # a hook may remove itself
            grad = before(grad)
        for leaf in self.retained:
            tape.accumulate({leaf: memory.copy(grad)})
        grads = self.backward(grad, saved, needs)
        for after in self.after:
            grads = after(grads, grad)
        return grads


def show_gradient(grad: Any, dtype: Any = None) -> Any:
    """Return a gradient from the tape as a tensor that user code may keep or change, or None."""
    if grad is None:
        return None
    return wrap(memory.clone(grad.dense() if type(grad) is RowGradient else grad, dtype))


def take_gradient(source: str, returned: Any, shown: Tensor) -> Array:
    """Return the array of a gradient that `source` returned in place of `shown`."""
    if not isinstance(returned, _class.Tensor):
        raise TypeError(f"{source} must return a tensor or None, not {type(returned).__name__}")
    if (returned.shape, returned.dtype) != (shown.shape, shown.dtype):
        raise RuntimeError(
            f"{source} returned a gradient of shape {tuple(returned.shape)} and {returned.dtype}, "
            f"but must keep the shape {tuple(shown.shape)} and {shown.dtype}"
        )
    return returned._array


def function_name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _run(hook: Callable[[Tensor], Tensor | None], dtype: Any, grad: Any) -> Array:
    shown = show_gradient(grad, dtype)
    with no_grad():
        returned = hook(shown)
    source = f"the tensor hook {function_name(hook)}"
    return take_gradient(source, shown if returned is None else returned, shown)


def _node_of(name: str, tensor: Tensor) -> tape.Node | tape.Leaf:
    if (node := tensor._node) is None:
        raise RuntimeError(f"{name}: this tensor does not require a gradient, so it gets none")
    return node


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call `hook(grad)` on this tensor's gradient in each backward pass.

    A tensor that the hook returns takes the gradient's place.
    """
    node = _node_of("register_hook", self)
    if not callable(hook):
        raise TypeError(f"register_hook: hook must be callable, not {type(hook).__name__}")
    if isinstance(node, tape.Leaf):  # whose dtype `Module.to` may change later
        hooks, run = tape.hooks_of(node), partial(_run, hook, None)
    else:
        hooks, run = NodeHooks.of(node).before, partial(_run, hook, self.dtype)
    hooks.append(run)
    return RemovableHandle(partial(hooks.remove, run))


def _retained_by(node: tape.Node | tape.Leaf | None) -> Sequence[tape.Leaf]:
    hooks = node.op.backward if isinstance(node, tape.Node) else None
    return hooks.retained if isinstance(hooks, NodeHooks) else ()


def retains_grad(self: Tensor) -> bool:
    """Whether this tensor is no leaf, and `retain_grad` was called on it."""
    return self._leaf in _retained_by(self._node)


def retain_grad(self: Tensor) -> None:
    """Have `backward` fill this tensor's `.grad`, as it does a leaf's."""
    node = _node_of("retain_grad", self)
    if isinstance(node, tape.Node) and not retains_grad(self):
        leaf = self._own_leaf()
        leaf.frozen = False
        NodeHooks.of(node).retained.append(leaf)


def move_retained(tensor: Tensor, node: tape.Node | tape.Leaf | None) -> None:
    """Make `retain_grad` follow a write in place, which is about to give `tensor` this node."""
    old, leaf = tensor._node, tensor._own_leaf()
    if isinstance(old, tape.Node) and isinstance(node, tape.Node) and retains_grad(tensor):
        NodeHooks.of(old).retained.remove(leaf)
        NodeHooks.of(node).retained.append(leaf)
