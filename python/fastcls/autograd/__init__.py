"""Gradients as values, operations with gradients of their own, and the old name `Variable`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from fastcls.autograd.function import Function
from fastcls.tensors import Tensor, tape
from fastcls.tensors.device import missing_name
from fastcls.tensors.hooks import NodeHooks, show_gradient
from fastcls.tensors.record import to_tensor

__all__ = ["Function", "Variable", "grad"]


def Variable(data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Tensor:
    """Return `data` without its history. As in PyTorch, `volatile` only warns."""
    if volatile:
        warnings.warn("volatile has no effect; use `with no_grad():`", stacklevel=2)
    return to_tensor(data).detach().requires_grad_(requires_grad)


def grad(
    outputs: Tensor,
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Tensor | None, ...]:
    """Return the gradients of one tensor by `inputs`, and leave the `.grad` of leaves alone."""
    if not isinstance(outputs, Tensor):
        raise TypeError("grad: outputs must be one tensor; add up several first")
    tensors = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    nodes: list[Any] = [tensor._node for tensor in tensors]
    if None in nodes:
        raise RuntimeError(f"grad: inputs[{nodes.index(None)}] does not require a gradient")
    with _catching(nodes) as found:
        reached = outputs._gradients(grad_outputs, retain_graph, create_graph)
        wanted = {node: reached[node] for node in nodes if node in reached}
        tape.run_leaf_hooks(wanted)
        found.update(wanted)
    for i, node in enumerate(nodes):
        if node not in found and not allow_unused:
            raise RuntimeError(f"grad: inputs[{i}] was not used; pass allow_unused=True for None")
    return tuple(show_gradient(found.get(x._node), x.dtype) for x in tensors)


class _AllFound(Exception):
    """Ends a backward pass that has nothing more to find."""


@contextmanager
def _catching(nodes: Sequence[tape.Node | tape.Leaf]) -> Iterator[dict[Any, Any]]:
    """Yield a dict that gets the gradient of each inner node, when a backward pass reaches it.

    If no leaf is wanted, the pass ends at the earliest node, and leaves the graph before it whole.
    """
    inner = {node for node in nodes if isinstance(node, tape.Node)}
    found: dict[Any, Any] = {}

    def catch(node: tape.Node, grad: Any) -> Any:
        found[node] = grad
        if found.keys() >= set(nodes):
            raise _AllFound
        return grad

    with ExitStack() as stack, suppress(_AllFound):
        for node in inner:
            hooks, hook = NodeHooks.of(node).before, partial(catch, node)
            hooks.append(hook)
            stack.callback(hooks.remove, hook)
        yield found


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
