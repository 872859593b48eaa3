"""Finding the objects that a loss or a loader holds, however deeply."""

import dis
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fastcls.tensors import Tensor

SCALARS = (type(None), bool, int, float, str, bytes, np.generic)
# A data set may hold millions of objects, so the search is bounded.
_MAX_DEPTH = 10
_MAX_ITEMS = 1024
_MAX_OBJECTS = 20_000


def reachable(
    roots: Mapping[str, Any], enter: Callable[[Any], bool] = lambda _: True
) -> Iterator[tuple[str, Any]]:
    """Yield the roots and each object that they hold, nearest first, scalars apart.

    Each comes with a path that is the same in every run of a program, such as
    "data.batch_sampler.generator". The search goes only into objects for which `enter` is true.
    """
    queue = deque((path, root, 0) for path, root in roots.items())
    seen: dict[int, Any] = {}  # holds the objects, so that no id is used twice
    while queue and len(seen) < _MAX_OBJECTS:
        path, value, depth = queue.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield path, value
        if depth < _MAX_DEPTH and len(queue) < _MAX_OBJECTS and enter(value):
            for name, held in _members(value):
                if not isinstance(held, SCALARS):
                    queue.append((f"{path}.{name}", held, depth + 1))


def has_method(value: Any, name: str) -> bool:
    """Ask the class, since an object's `__getattr__` may raise anything or invent a value."""
    return callable(getattr(type(value), name, None))


def _members(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Tensor | type | ModuleType):
        return
    if isinstance(value, FunctionType):
        yield from _variables(value)
    elif isinstance(value, MethodType):
        yield "self", value.__self__
    elif isinstance(value, partial):
        yield from [("func", value.func), *enumerate(value.args), *value.keywords.items()]
    elif isinstance(value, list | tuple):
        yield from enumerate(value[:_MAX_ITEMS])
    elif isinstance(value, dict):
        for i, (key, item) in enumerate(islice(value.items(), _MAX_ITEMS)):
            yield key if isinstance(key, str) else i, item
    else:
        yield from getattr(value, "__dict__", {}).items()


def _variables(function: FunctionType) -> Iterator[tuple[Any, Any]]:
    """Yield a function's defaults, and the outer and global variables that it names."""
    code, namespace = function.__code__, function.__globals__
    if namespace.get("__name__", "").startswith("fastcls."):  # whose functions have no state
        return
    yield from enumerate(function.__defaults__ or ())
    yield from (function.__kwdefaults__ or {}).items()
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            yield name, cell.cell_contents
    for name in _global_names(code):
        value = namespace.get(name)
        if not isinstance(value, FunctionType) or value.__globals__ is namespace:  # not imported
            yield name, value


@lru_cache(256)
def _global_names(code: CodeType) -> list[str]:
    """Return the globals that `code` reads, also in its comprehensions and inner functions."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _global_names(constant)
    return names
