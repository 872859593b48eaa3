"""Subclasses of PyTorch's modules that run PyTorch's own `forward`, but on the routes."""

from collections.abc import Callable
from functools import wraps
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import nn


def subclass(kind: type[nn.Module], home: str, **functions: Callable[..., Any]) -> type[nn.Module]:
    """Return a subclass of `kind`, which pickles find in the module `home`.

    Its `forward` has the code of PyTorch's, so the checks and the errors are the same. That code
    reaches operations through the names `F` and `_VF`, where it now finds `functions`.
    """
    original = routed = kind.forward
    # A wrapper can copy the name and the module of a function, but not its globals.
    if isinstance(original, FunctionType) and original.__globals__["__name__"] == kind.__module__:
        space = SimpleNamespace(**vars(nn.functional) | functions)
        names = original.__globals__ | {"F": space, "_VF": space}
        routed = FunctionType(
            original.__code__, names, None, original.__defaults__, original.__closure__
        )

    @wraps(original, assigned=("__name__", "__doc__"))
    def forward(self: nn.Module, *arguments: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling() or kind.forward is not original:  # or a patch replaced it
            return kind.forward(self, *arguments, **options)
        return routed(self, *arguments, **options)

    members = {"forward": forward, "__module__": home, "__doc__": kind.__doc__}
    return type(kind.__name__, (kind,), members)
