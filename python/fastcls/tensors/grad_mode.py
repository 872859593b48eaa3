"""Whether operations are recorded. The setting belongs to each thread."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

TRACING = 2
"""A value of `mode.recording` for a tape that is only read: losses compute no gradients for it."""


class _Mode(threading.local):
    def __init__(self) -> None:
        self.recording: int = True  # or False, or TRACING
        self.outer: list[int] = []


mode = _Mode()


def is_grad_enabled() -> bool:
    """Return whether this thread records operations for `backward`."""
    return bool(mode.recording)


def _exchange(recording: int) -> int:
    before, mode.recording = mode.recording, recording
    return before


class _Switch:
    recording: int

    def __enter__(self) -> None:
        mode.outer.append(_exchange(self.recording))

    def __exit__(self, *exception: object) -> None:
        mode.recording = mode.outer.pop()

    def __call__(self, function: _Function) -> _Function:
        import inspect

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        @functools.wraps(function)
        def iterate(*args: Any, **kwargs: Any) -> Any:
            generator, sent = function(*args, **kwargs), None
            while True:
                try:
                    with self:
                        value = generator.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield value

        return cast(_Function, iterate if inspect.isgeneratorfunction(function) else call)


class no_grad(_Switch):
    """A context, or a decorator, in which nothing is recorded."""

    recording = False

    def __new__(cls, function: Any = None, **options: Any) -> Any:
        """Given a function, act as a decorator without parentheses."""
        return cls()(function) if callable(function) else super().__new__(cls)


class enable_grad(no_grad):
    """A context, or a decorator, in which operations are recorded again."""

    recording = True


class inference_mode(no_grad):
    """`no_grad` if `mode` is true."""

    def __init__(self, mode: bool = True) -> None:
        self.recording = not mode


class set_grad_enabled(_Switch):
    """Turn recording on or off: from now on, or as a context or a decorator."""

    def __init__(self, mode: bool) -> None:
        self.recording = bool(mode)
        self._before: int | None = _exchange(self.recording)

    def _undo(self) -> None:
        if self._before is not None:
            mode.recording, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: _Function) -> _Function:
        self._undo()
        return super().__call__(function)
