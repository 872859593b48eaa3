"""Calling a module, and the hooks that run around the call."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastcls.nn import backward_hooks, members
from fastcls.tensors.hooks import RemovableHandle, function_name

_FORWARD_PRE, _FORWARD = "forward pre-hook", "forward hook"
_BACKWARD_PRE, _BACKWARD, _LAST_OPERATION = "backward pre-hook", "full backward hook", "old hook"


class _Call(property):
    """The property behind `module(x)`. `Module.__call__(module, x)` calls the property itself."""

    def __call__(self, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.__get__(module)(*args, **kwargs)


CALL = _Call(operator.attrgetter("forward"))
"""`Module.__call__`. Python resolves it to `forward` in C, which saves a call for every layer."""


def _look_for_hooks() -> None:
    """Make `CALL` check each module for hooks. A process that has none never pays for that."""
    property.__init__(CALL, _function_to_call)


def _function_to_call(module: Any) -> Callable[..., Any]:
    return partial(_call_with_hooks, module) if module._hooks else module.forward


@dataclass(eq=False)
class _Hook:
    kind: str
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        _look_for_hooks()  # it may have been registered in another process


class Hookable:
    """The methods of `Module` that register hooks. `prepend` puts a hook before the others."""

    _hooks: tuple[_Hook, ...] = ()

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return new arguments.

        `with_kwargs` makes that `hook(module, args, kwargs)`, which may return both anew.
        """
        return _add(self, _Hook(_FORWARD_PRE, hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. It may return a new output.

        `with_kwargs` makes that `hook(module, args, kwargs, output)`. With `always_call` it is
        called even if the module raises an error.
        """
        return _add(self, _Hook(_FORWARD, hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_output)` on the outputs' gradients. It may return new ones."""
        return _add(self, _Hook(_BACKWARD_PRE, hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once the inputs' gradients are known.

        `grad_input` has an entry for each positional argument. The hook may return a new one.
        """
        return _add(self, _Hook(_BACKWARD, hook), prepend)

    def register_backward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Like `register_full_backward_hook`, but for the module's last operation alone.

        So a `Conv2d`'s `grad_input` holds the gradients of its input, weight and bias.
        """
        return _add(self, _Hook(_LAST_OPERATION, hook), prepend=False)


def _add(module: Hookable, hook: _Hook, prepend: bool) -> RemovableHandle:
    if not callable(hook.function):
        raise TypeError(f"a hook must be callable, not {type(hook.function).__name__}")
    _look_for_hooks()
    _set_hooks(module, (hook, *module._hooks) if prepend else (*module._hooks, hook))
    return RemovableHandle(partial(_remove, module, hook))


def _remove(module: Hookable, hook: _Hook) -> None:
    _set_hooks(module, tuple(other for other in module._hooks if other is not hook))


def _set_hooks(module: Hookable, hooks: tuple[_Hook, ...]) -> None:
    vars(module)["_hooks"] = hooks
    members.replacements += 1


def _of_kind(module: Hookable, kind: str) -> list[_Hook]:
    return [hook for hook in module._hooks if hook.kind == kind]


def _call_with_hooks(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    before, after, last = (
        [hook.function for hook in _of_kind(module, kind)]
        for kind in (_BACKWARD_PRE, _BACKWARD, _LAST_OPERATION)
    )
    full = backward_hooks.FullHooks(module, before, after) if before or after else None
    output, called = None, []
    try:
        for hook in _of_kind(module, _FORWARD_PRE):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        if full:
            args = full.watch_inputs(args)
        output = module.forward(*args, **kwargs)
        for hook in _of_kind(module, _FORWARD):
            called.append(hook)
            output = _run_hook(hook, module, args, kwargs, output)
    except Exception:
        for hook in _of_kind(module, _FORWARD):
            if hook.always_call and hook not in called:
                _run_hook(hook, module, args, kwargs, output)
        raise
    if full:
        output = full.watch_output(output)
    for function in last:
        backward_hooks.watch_last_operation(module, function, output)
    return output


def _run_pre_hook(hook: _Hook, module: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Return the positional and the keyword arguments to go on with."""
    new = hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    if new is None:
        return args, kwargs
    if not hook.with_kwargs:
        return new if isinstance(new, tuple) else (new,), kwargs
    if not (isinstance(new, tuple) and len(new) == 2):
        raise RuntimeError(
            f"the forward pre-hook {function_name(hook.function)} was registered with_kwargs, so "
            f"it must return None or (args, kwargs), not this {type(new).__name__}"
        )
    return new


def _run_hook(hook: _Hook, module: Any, args: Any, kwargs: Any, output: Any) -> Any:
    """Return the output to go on with."""
    new = hook.function(module, args, *([kwargs] if hook.with_kwargs else []), output)
    return output if new is None else new
