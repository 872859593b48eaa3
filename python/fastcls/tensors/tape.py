"""The tape: the graph of recorded operations, and the pass that runs it backwards."""

import itertools
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import Any, final

import numpy as np

from fastcls._core import arrays_in, combine
from fastcls.ops import memory
from fastcls.ops.op import Array, Op, Saved
from fastcls.ops.rows import RowGradient

clock = itertools.count(1)
"""Orders every recorded operation and every write in place."""

# When each piece of memory was last written, by the id of the array that owns it. An id that is
# used again does no harm: its entry is older than any node that can hold the new array.
_written: dict[int, int] = {}
last_write = 0
"""When any memory was last written in place."""

backward_passes = 0
"""How many backward passes have run. Code that depends on gradients can see that they changed."""

_any_leaf_has_hooks = False  # until one has, a backward pass does not look for them


@final
class Leaf:
    """Collects a tensor's gradient: an array, a `RowGradient`, or the `Tensor` that `.grad` is."""

    __slots__ = ("dropped", "frozen", "grad", "hooks")

    dropped: int  # `last_write` when its tensor's `requires_grad` last changed
    hooks: list[Callable[[Any], Array]]  # unset until `hooks_of` is called

    def __init__(self) -> None:
        self.grad: Any = None
        self.frozen = False  # if true, gradients that arrive from earlier graphs are discarded


class Node:
    """One recorded operation. `parents` has, for each input, its node, its leaf or None."""

    __slots__ = ("dropped", "op", "parents", "saved", "time")

    op: Op
    parents: Sequence["Node | Leaf | None"]
    saved: Saved | None
    time: int
    dropped: int  # `last_write` when `detach_` took it from its tensor; unset until then

    def __repr__(self) -> str:
        return f"<backward of {self.op.name}>"


def _spread(grad: Array, saved: Saved, needs: Any) -> tuple[list[Array | None]]:
    position, count = saved
    grads: list[Array | None] = [None] * count
    grads[position] = grad
    return (grads,)


OUTPUT = Op("one of several outputs", lambda *_: (None, ()), _spread, saves_no_values=True)
"""The node of one output of an operation that has several. It saves (position, count)."""


def mark_written(arrays: Sequence[Array]) -> None:
    """Note a write in place, so that a backward pass that needs the old values refuses to run."""
    global last_write
    last_write = now = next(clock)
    for array in arrays:
        _written[id(array if array.base is None else memory.owner(array))] = now


def written_at(array: Array) -> int:
    """Return when the memory of `array`, or any other part of its owner's, was last written."""
    return _written.get(id(memory.owner(array)), 0)


def pass_history(array: Array, copy: Array) -> None:
    """Let `copy` take the place of `array`: a write to either counts as a write to both."""
    _written[id(copy)] = written_at(array)
    memory.pass_ownership(array, copy)


def _check_unchanged(node: Node, saved: Saved) -> None:
    for array in arrays_in(saved):
        if written_at(array) > node.time:
            raise RuntimeError(
                f"backward: a tensor of shape {array.shape} that {node.op.name} needs was changed "
                "in place after the forward pass, by an in-place call or an optimizer step; "
                "call backward before the change, or change a clone"
            )


def _add(a: Any, b: Any, own_a: bool) -> Any:
    """Return the sum of two gradients, which may be written into `a` if `own_a`."""
    if type(a) is list:
        return [
            y if x is None else x if y is None else _add(x, y, False)
            for x, y in zip(a, b, strict=True)
        ]
    if type(a) is RowGradient:
        return a + b if type(b) is RowGradient else a.add_to(memory.copy(b))
    if type(b) is RowGradient:
        return b.add_to(a if own_a else memory.copy(a))
    return combine("add", a, b, a if own_a else None)


def propagate(root: Node | Leaf, grad: Any, retain_graph: bool | None) -> dict[Leaf, Any]:
    """Return the gradient of every leaf under `root`. Each is the caller's to keep and change."""
    if type(root) is Leaf:
        return {root: memory.copy(grad)}
    node: Any = root
    reached: dict[Leaf, Any] = {}
    waiting: dict[Node, Any] = {}
    latest_first: list[tuple[int, Node]] = []
    shared: bool | None = True  # whether anything else may hold the gradient
    while True:
        op, parents, saved = node.op, node.parents, node.saved
        if saved is None:
            raise RuntimeError(
                f"backward: what {op.name} saved was freed by an earlier backward pass; pass "
                "retain_graph=True to that one, or detach values that carry over between steps"
            )
        if last_write > node.time:
            _check_unchanged(node, saved)
        grads = op.backward(grad.dense() if type(grad) is RowGradient else grad, saved, parents)
        if not (retain_graph or op.saves_no_values):
            node.saved = None
        if op.owns_grads:
            shared = retain_graph
        elif not shared:
            shared = not (op.passes_grad and grads[0].flags.c_contiguous)

        following = None  # the next node while the graph is a chain, which needs no heap
        i = -1
        for parent in parents:
            i += 1
            if parent is None or (own := grads[i]) is None:
                continue
            if type(parent) is Leaf:
                if parent in reached:
                    own = _add(reached[parent], own, True)
                elif shared and type(own) is not RowGradient:
                    own = memory.copy(own)
                reached[parent] = own
            elif following is None and not waiting:
                following, grad = parent, own
            else:
                if following is not None:
                    waiting[following] = grad
                    heappush(latest_first, (-following.time, following))
                    following = None
                if parent in waiting:
                    own = _add(waiting[parent], own, False)
                else:
                    heappush(latest_first, (-parent.time, parent))
                waiting[parent] = own

        if following is not None:
            node = following
        elif waiting:
            node = heappop(latest_first)[1]
            grad, shared = waiting.pop(node), True
        else:
            return reached


def hooks_of(leaf: Leaf) -> list[Callable[[Any], Array]]:
    """Return the list of functions that the gradient of `leaf` goes through, to add to it."""
    global _any_leaf_has_hooks
    _any_leaf_has_hooks = True
    if not hasattr(leaf, "hooks"):
        leaf.hooks = []
    return leaf.hooks


def run_leaf_hooks(reached: dict[Leaf, Any]) -> None:
    """Replace each gradient from `propagate` by what its leaf's hooks make of it."""
    for leaf, grad in reached.items():
        if (hooks := getattr(leaf, "hooks", None)) and not leaf.frozen:
            for hook in tuple(hooks):  # a hook may remove itself
                grad = hook(grad)
            reached[leaf] = memory.copy(grad)


def accumulate(reached: dict[Leaf, Any]) -> None:
    """Add the gradients from `propagate` to their leaves."""
    global backward_passes
    backward_passes += 1
    if _any_leaf_has_hooks:
        run_leaf_hooks(reached)
    for leaf, grad in reached.items():
        if leaf.frozen:
            continue
        held = leaf.grad
        if held is None:
            leaf.grad = grad
        elif type(held) is np.ndarray or type(held) is RowGradient:
            leaf.grad = _add(held, grad, True)
        else:  # a Tensor that the user holds
            _add(held._array, grad, True)
            mark_written((held._array,))
