"""Gradients as values, and PyTorch's old names for tensors that need them."""

from collections.abc import Sequence
from typing import Any

from fastcls.ops.rows import RowGradient
from fastcls.tensors import Tensor
from fastcls.tensors.device import missing_name
from fastcls.tensors.record import to_array, to_tensor, wrap

__all__ = ["Variable", "grad"]


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """Return `data` without its history."""
    return to_tensor(data).detach().requires_grad_(requires_grad)


def grad(
    outputs: Tensor,
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Tensor | None, ...]:
    """Return the gradients of one tensor by leaf tensors, and leave their `.grad` alone."""
    if not isinstance(outputs, Tensor):
        raise TypeError("grad: outputs must be one tensor; add up several first")
    leaves = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    for i, leaf in enumerate(leaves):
        if not (leaf.requires_grad and leaf.is_leaf):
            raise RuntimeError(f"grad: inputs[{i}] is not a leaf tensor that requires a gradient")
    reached = outputs._gradients(grad_outputs, retain_graph, create_graph)
    grads: list[Tensor | None] = []
    for i, leaf in enumerate(leaves):
        found = reached.get(leaf._own_leaf())
        if found is None and not allow_unused:
            raise RuntimeError(f"grad: inputs[{i}] was not used; pass allow_unused=True for None")
        array = found.dense() if isinstance(found, RowGradient) else found
        grads.append(None if array is None else wrap(to_array(array, leaf.dtype)))
    return tuple(grads)


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
