"""Puts a module's backward hooks on the tape, for one call of the module."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from fastcls.autograd.function import Function, FunctionCtx
from fastcls.ops.op import Grads
from fastcls.tensors import Tensor, tape
from fastcls.tensors.grad_mode import mode, no_grad
from fastcls.tensors.hooks import NodeHooks, function_name, show_gradient, take_gradient

Gradients: TypeAlias = tuple[Tensor | None, ...]


class _Watch(Function):
    """Passes values on, and their gradients back through `callback`."""

    @staticmethod
    def forward(ctx: FunctionCtx, callback: Any, fill: bool, *values: Any) -> Any:
        ctx.callback = callback
        ctx.set_materialize_grads(fill)
        ctx.mark_non_differentiable(
            *(x for x in values if isinstance(x, Tensor) and not x.requires_grad)
        )
        return values

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: Tensor | None) -> Any:
        return None, None, *ctx.callback(grads)


def _is_recorded(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and bool(mode.recording)


def _watched(values: Sequence[Any], callback: Any, fill: bool) -> list[Any]:
    """Return `values`, with a watched copy of each tensor that requires a gradient."""
    copies = _Watch.apply(callback, fill, *values)
    return [copy if _is_recorded(x) else x for x, copy in zip(values, copies, strict=True)]


def _run(hook: Callable[..., Any], module: Any, grads: Gradients, *others: Gradients) -> Gradients:
    """Return the gradients that `hook` makes of `grads`."""
    with no_grad():
        new = hook(module, grads, *others)
    if new is None:
        return grads
    source = f"the backward hook {function_name(hook)} of {type(module).__name__}"
    if not isinstance(new, tuple | list) or len(new) != len(grads):
        given = f"{len(new)}" if isinstance(new, tuple | list) else f"a {type(new).__name__}"
        raise RuntimeError(
            f"{source} must return None or a tuple of {len(grads)} gradients, not {given}"
        )
    for returned, shown in zip(new, grads, strict=True):
        if returned is not None and shown is not None:
            take_gradient(source, returned, shown)
    return tuple(new)


class FullHooks:
    """Runs the full backward hooks and pre-hooks of one call."""

    def __init__(self, module: Any, before: Sequence[Any], after: Sequence[Any]) -> None:
        self._module, self._before, self._after = module, before, after
        self._grad_output: Gradients | None = None
        self._argument_count = 0
        self._has_watched_inputs = False
        self._copies: list[tuple[Tensor, Tensor, Any]] = []  # (input, its copy, the copy's node)

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the arguments to give to `forward`."""
        self._argument_count = len(args)
        self._has_watched_inputs = any(map(_is_recorded, args))
        if not self._has_watched_inputs:
            return args
        copies = _watched(args, self._reach_inputs, fill=True)
        self._copies = [(x, c, c._node) for x, c in zip(args, copies, strict=True) if x is not c]
        return tuple(copies)

    def watch_output(self, output: Any) -> Any:
        """Return the output to give to the caller."""
        copies, self._copies = self._copies, []
        for original, copy, node in copies:
            if copy._node is not node:  # the module wrote to its input
                original.copy_(copy)
        if isinstance(output, Tensor):
            return _watched((output,), self._reach_outputs, fill=False)[0]
        if isinstance(output, tuple):
            values = _watched(output, self._reach_outputs, fill=False)
            return tuple(values) if type(output) is tuple else type(output)(*values)
        warnings.warn(
            f"the backward hooks of {type(self._module).__name__} will not run: it returned a "
            f"{type(output).__name__}, not a tensor or a tuple",
            stacklevel=3,
        )
        return output

    def _reach_outputs(self, grads: Gradients) -> Gradients:
        for hook in self._before:
            grads = _run(hook, self._module, grads)
        self._grad_output = grads
        if not self._has_watched_inputs:
            self._reach_inputs((None,) * self._argument_count)
        return grads

    def _reach_inputs(self, grads: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is not None:  # or else the gradient came by another way than the output
            for hook in self._after:
                grads = _run(hook, self._module, grads, grad_output)
        return grads


def watch_last_operation(module: Any, hook: Callable[..., Any], output: Any) -> None:
    """Run `hook` on the gradients of the operation that made the first tensor of `output`."""
    while isinstance(output, tuple | list | Mapping) and output:
        output = next(iter(output.values() if isinstance(output, Mapping) else output))
    if not isinstance(output, Tensor) or (node := output.grad_fn) is None:
        return
    if node.op.name == tape.OUTPUT.name:
        node = node.parents[0]  # type: ignore[assignment]
    needs = [parent is not None for parent in node.parents]

    def after(grads: Grads, grad: Any) -> Grads:
        grad_input = tuple(show_gradient(grads[i]) if n else None for i, n in enumerate(needs))
        grad_output = tuple(map(show_gradient, grad if type(grad) is list else [grad]))
        new = _run(hook, module, grad_input, grad_output)
        return [None if tensor is None else tensor._array for tensor in new]

    NodeHooks.of(node).after.append(after)
