"""Runs any operation of `fastcls.ops` on torch tensors, and records it in PyTorch's graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fastcls.interop.torch.host import HOST, allows_bfloat16, hide_from_compiler
from fastcls.interop.torch.malloc import keep_freed_memory
from fastcls.interop.torch.routing import bypass, eager, readable
from fastcls.ops.op import Grads, Needs, Op, Saved
from fastcls.ops.precision import set_for_thread
from fastcls.ops.rows import RowGradient

# No public calls tell whether the graph is retained, or whether hooks take the saved tensors.
_keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph
_saving_hooks = torch._C._autograd._top_saved_tensors_default_hooks
_NO_OPTIONS: dict[str, Any] = {}


def apply(
    op: Op, inputs: Sequence[Tensor | None], options: tuple[Any, ...], reference: Callable[..., Any]
) -> Any:
    """Return the output of `op`, or a tuple of them, or None if a kernel cannot read the inputs.

    `reference(*inputs)` computes the same with PyTorch's operations. It is called only for
    gradients that the kernels lack: differentiable ones, and batches of them.
    """
    if not all(map(readable, inputs)):
        return None
    keep_freed_memory()
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs):
        return Kernel.apply(*inputs, (op, options, reference))  # type: ignore[no-untyped-call]
    arguments = (op, (False,) * len(inputs), *inputs, *options)
    return HOST.call(_output, arguments, _NO_OPTIONS, "floats", False)


def _forward(op: Op, *arguments: Any) -> tuple[Any, Saved]:
    """Run `op` at PyTorch's precision, whatever fastcls's own is."""
    outer = set_for_thread(allows_bfloat16())
    try:
        return op.forward(*arguments)
    finally:
        set_for_thread(outer)


def _output(op: Op, *arguments: Any) -> Any:
    return _forward(op, *arguments)[0]


def _gradients(op: Op, grad: Any, saved: Saved, needs: Needs) -> Grads:
    grads = zip(op.backward(grad, saved, needs), needs, strict=False)
    return [
        None if not needed else own.dense() if type(own) is RowGradient else own
        for own, needed in grads
    ]


def _replace(saved: Saved, kind: type, function: Callable[[Any], Any]) -> Saved:
    """Return nested tuples with `function(item)` for each item that is a `kind`."""
    return tuple(
        [
            _replace(item, kind, function)
            if type(item) is tuple
            else function(item)
            if isinstance(item, kind)
            else item
            for item in saved
        ]
    )


class _Slot(int):
    """Stands for a tensor by its position in `ctx.saved_tensors`."""


def _versions(tensors: Sequence[Tensor | None]) -> list[int]:
    return [0 if x is None or x.is_inference() else x._version for x in tensors]


class Kernel(torch.autograd.Function):
    """`apply(*inputs, (op, options, reference))`.

    Every array that the operation saves goes through `save_for_backward`. So PyTorch sees an edit
    in place, frees the memory after the backward pass, and can checkpoint it.
    """

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *inputs, (op, options, reference) = arguments
        arguments = (op, ctx.needs_input_grad[:-1], *inputs, *options)
        output, saved = HOST.call(_forward, arguments, _NO_OPTIONS, "floats", False)
        kept: list[Tensor | None] = []

        def keep(tensor: Tensor) -> _Slot:
            kept.append(tensor)
            return _Slot(len(kept) - 1)

        ctx.call = op, _replace(saved, Tensor, keep), reference
        # The reference needs the inputs. Saving them would forbid edits in place that PyTorch
        # allows, as of the logits after the loss. But hooks must get them, and forbid nothing.
        if _saving_hooks(False):
            ctx.held = None
            kept += inputs
        else:
            ctx.held = inputs, _versions(inputs)
        ctx.save_for_backward(*kept)
        ctx.set_materialize_grads(False)
        return output

    @staticmethod
    def backward(ctx: Any, *by_outputs: Tensor | None) -> Any:
        op, slots, _ = ctx.call
        needs, kept, retained = ctx.needs_input_grad, ctx.saved_tensors, _keeps_graph()
        grads: list[Tensor | None]
        if all(grad is None for grad in by_outputs):
            grads = []
        elif torch.is_grad_enabled() or not (eager() and all(map(readable, by_outputs + kept))):
            grads = _reference_gradients(ctx, kept, by_outputs)
        else:
            grad = list(by_outputs) if len(by_outputs) > 1 else by_outputs[0]
            arguments = (op, grad, _replace(slots, _Slot, kept.__getitem__), needs[:-1])
            grads = HOST.call(_gradients, arguments, _NO_OPTIONS, "none", False)
            if retained:  # a loss returns the gradient that it saved, which will be needed again
                saved = set(map(id, kept)) - {id(None)}
                grads = [own.clone() if id(own) in saved else own for own in grads]
        if not retained:
            ctx.held = None
        return *grads, *[None] * (len(needs) - len(grads))


hide_from_compiler(Kernel.backward)


def _reference_gradients(
    ctx: Any, kept: Sequence[Any], by_outputs: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """Run the operation again as PyTorch's own, and return that one's gradients."""
    op, _, reference = ctx.call
    needs = ctx.needs_input_grad[:-1]
    inputs, versions = ctx.held or (kept[-len(needs) :], None)
    # If the gradient needs no values, as dropout's does not, then an edit does no harm.
    if versions is not None and not op.saves_no_values and versions != _versions(inputs):
        raise RuntimeError(
            f"an input of {op.name} has been modified by an inplace operation, but is needed for a "
            "second derivative or a batch of gradients; edit a clone of it"
        )
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False), bypass():
        # Differentiating by views leaves out the inputs' hooks, and other paths between inputs.
        inputs = [x.view_as(x) if needed else x for x, needed in zip(inputs, needs, strict=True)]
        outputs = reference(*inputs)
    pairs = zip(outputs if len(by_outputs) > 1 else [outputs], by_outputs, strict=True)
    used, grads = zip(*[(y, grad) for y, grad in pairs if grad is not None], strict=True)
    wanted = [x for x, needed in zip(inputs, needs, strict=True) if needed]
    found = iter(
        torch.autograd.grad(used, wanted, grads, create_graph=differentiable, allow_unused=True)
    )
    return [next(found) if needed else None for needed in needs]
