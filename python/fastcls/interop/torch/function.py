"""Runs any operation of `fastcls.ops` on torch tensors, and records it in PyTorch's graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy

from fastcls.ops import memory
from fastcls.ops.op import Array, Op, Saved
from fastcls.ops.rows import RowGradient

# No public call tells a backward function whether its graph is retained.
_keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph


def apply(op: Op, inputs: Sequence[Tensor | None], *options: Any) -> Any:
    """Return the output of `op`, or a tuple of them."""
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs):
        return Kernel.apply(*inputs, (op, options))  # type: ignore[no-untyped-call]
    output, _ = op.forward([False] * len(inputs), *_arrays(inputs), *options)
    return _tensors(output)


def _arrays(tensors: Sequence[Tensor | None]) -> list[Any]:
    return [None if tensor is None else tensor.numpy() for tensor in tensors]


def _tensors(output: Array | tuple[Array, ...]) -> Any:
    return tuple(map(from_numpy, output)) if isinstance(output, tuple) else from_numpy(output)


def _replace(saved: Saved, kind: type, function: Callable[[Any], Any]) -> Saved:
    """Return nested tuples with `function(item)` for each item of type `kind`."""
    return tuple(
        [
            function(item)
            if type(item) is kind
            else _replace(item, kind, function)
            if type(item) is tuple
            else item
            for item in saved
        ]
    )


class _Slot(int):
    """Stands for an array by its position in `ctx.saved_tensors`."""


class Kernel(torch.autograd.Function):
    """`apply(*inputs, (op, options))`.

    Every array that the operation saves goes through `save_for_backward`. So PyTorch sees an edit
    in place, frees the memory after the backward pass, and can checkpoint it.
    """

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *inputs, (op, options) = arguments
        arrays = _arrays(inputs)
        output, saved = op.forward(ctx.needs_input_grad[:-1], *arrays, *options)
        result = _tensors(output)

        known = dict(zip(map(id, arrays), inputs, strict=True))
        several = isinstance(output, tuple)
        known.update(
            zip(map(id, output), result, strict=True) if several else [(id(output), result)]
        )
        kept: list[Tensor] = []

        def keep(array: Array) -> _Slot:
            tensor = known.get(id(array))
            if tensor is None:
                tensor = from_numpy(array)
                if (viewed := known.get(id(memory.owner(array)))) is not None:
                    kept.append(viewed)  # PyTorch sees edits in place only on the original tensor
            kept.append(tensor)
            return _Slot(len(kept) - 1)

        ctx.call = op, _replace(saved, np.ndarray, keep)
        ctx.save_for_backward(*kept)
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(ctx: Any, *by_outputs: Tensor | None) -> Any:
        op, slots = ctx.call
        if torch.is_grad_enabled():
            raise RuntimeError(
                f"fastcls has no second derivative of {op.name}, which create_graph=True asks "
                "for; use PyTorch's own function, or fastcls.interop.torch.restore(model)"
            )
        needs = ctx.needs_input_grad
        if all(grad is None for grad in by_outputs):
            return (None,) * len(needs)
        kept = ctx.saved_tensors
        arrays = _arrays(kept)
        grads = [None if grad is None else _gradient_array(op, grad) for grad in by_outputs]
        saved = _replace(slots, _Slot, arrays.__getitem__)
        results = op.backward(grads if len(grads) > 1 else grads[0], saved, needs[:-1])

        # A loss returns the gradient that it saved, which a retained graph will need again.
        retained = set(map(id, arrays)) if _keeps_graph() else ()
        by_inputs: list[Tensor | None] = [None] * len(needs)
        for i, grad in enumerate(results):
            if grad is not None and needs[i]:
                by_inputs[i] = _dense(memory.copy(grad) if id(grad) in retained else grad)
        return tuple(by_inputs)


def _gradient_array(op: Op, grad: Tensor) -> Array:
    try:
        return grad.to_dense().numpy(force=True)
    except RuntimeError as error:  # a batched gradient has no memory of its own
        raise RuntimeError(
            f"fastcls has no batched gradient of {op.name}, which vectorize=True, "
            "is_grads_batched=True and vmap ask for; use PyTorch's own function, or "
            "fastcls.interop.torch.restore(model)"
        ) from error


def _dense(grad: Array | RowGradient) -> Tensor:
    return from_numpy(grad.dense() if isinstance(grad, RowGradient) else grad)
