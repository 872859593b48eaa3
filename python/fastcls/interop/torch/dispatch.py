"""Puts the table of routes in front of PyTorch's own operations, and takes it away again."""

import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet

from fastcls.interop.torch.host import hide_from_compiler
from fastcls.interop.torch.malloc import keep_freed_memory, release_freed_memory
from fastcls.interop.torch.routes import ROUTES
from fastcls.interop.torch.routing import Level, Route

_undo = ExitStack()
_libraries: list[Any] = []  # the one that holds the registrations, while the routes are in use


def enable() -> None:
    """Run PyTorch's operations on the kernels from now on, in every thread of this process.

    Call it, and `disable`, while no other thread is using PyTorch. A second call changes nothing.
    """
    if not _libraries:
        install(ROUTES.values())


def disable() -> None:
    """Undo `enable`, and give back the freed memory that malloc has kept for the kernels."""
    _undo.close()
    release_freed_memory()


def install(routes: Iterable[Route]) -> None:
    """Make `routes` the ones that are in use."""
    if not hasattr(torch.library, "get_kernel"):
        raise RuntimeError(f"enable needs PyTorch 2.9 or later, but this is {torch.__version__}")
    _undo.close()
    keep_freed_memory()
    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    _libraries.append(library)
    _undo.callback(lambda: _libraries.pop()._destroy())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for route in routes:
            if route.level is Level.OPTIMIZER:
                _replace_update(route)
            elif route.level is not Level.MODULE:
                _register(library, route)


def _register(library: Any, route: Route) -> None:
    name, _, overload = route.name.partition(".")
    operator = getattr(getattr(torch.ops.aten, name), overload or "default")
    keys = [DispatchKey.CPU if route.level is Level.KERNEL else DispatchKey.AutogradCPU]
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    if route.level is Level.AUTOGRAD and has_kernel("CompositeImplicitAutograd"):
        keys.append(DispatchKey.CPU)  # where inference mode, which skips autograd, finds it
    # An operator's own autograd kernel needs the call's dispatch keys. Passing them takes time.
    with_keys = route.level is Level.AUTOGRAD and has_kernel("Autograd")
    # Registering for one key can change what another resolves to, so all are looked up first.
    originals = [torch.library.get_kernel(operator, key) for key in keys]
    for key in keys:
        _keep_decomposition(operator, key)
    for key, original in zip(keys, originals, strict=True):
        boxed = original.call_boxed
        fallback = boxed if with_keys else partial(boxed, DispatchKeySet(key))
        if route.level is Level.KERNEL:
            kernel = route.in_front_of(fallback)
        else:
            kernel = _autograd_kernel(route, fallback, with_keys)
        library.impl(route.name, kernel, key.name, with_keyset=with_keys, allow_override=True)


def _keep_decomposition(operator: Any, key: DispatchKey) -> None:
    """Keep the Python form of an operator that torch.compile traces, which a kernel would hide."""
    resolved = torch._ops.resolve_key(operator, key)
    if resolved != key and resolved in operator.py_kernels:
        operator.py_kernels[key] = operator.py_kernels[resolved]
        _undo.callback(operator._dispatch_cache.clear)
        _undo.callback(operator.py_kernels.pop, key, None)


def _autograd_kernel(
    route: Route, original: Callable[..., Any], with_keys: bool
) -> Callable[..., Any]:
    attempt = route.attempt

    def kernel(*arguments: Any, **options: Any) -> Any:
        result = attempt(arguments[1:] if with_keys else arguments, options)
        if result is not None:
            return result
        try:
            return original(*arguments, **options)
        except Exception as error:
            # PyTorch's own error has no line for this function in its traceback.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    hide_from_compiler(kernel)
    return kernel


def _replace_update(route: Route) -> None:
    """Replace the function with which an optimizer's `step` updates a group of parameters."""
    module, name = sys.modules[f"torch.optim.{route.name}"], route.name
    original = getattr(module, name)

    @wraps(original)
    def update(*arguments: Any, **options: Any) -> None:
        if torch.compiler.is_compiling() or route.attempt(arguments, options) is None:
            original(*arguments, **options)

    update.__prepare_scriptable__ = lambda: original  # type: ignore[attr-defined]
    setattr(module, name, update)
    _undo.callback(setattr, module, name, original)
