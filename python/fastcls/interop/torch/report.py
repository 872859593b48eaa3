"""The launcher's `--report`: which operations took the time, and which ran on the kernels."""

import atexit
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch.autograd import profiler

from fastcls.interop.torch.dispatch import install
from fastcls.interop.torch.routes import ROUTES
from fastcls.interop.torch.routing import Level, Route

_OURS = "fastcls::"
_GRADIENTS = "gradients of recurrent layers, dropout and losses"
_ROWS = 20
# PyTorch's profiler keeps every event, so it watches only a part of a long program.
_MOST_CALLS, _MOST_SECONDS = 5000, 20


class Report:
    """Profiles the main thread, from its first call of an operation that has a route."""

    def __init__(self) -> None:
        self._profile = profiler.profile(use_device=None)
        self._process = os.getpid()
        self._calls = 0
        self._started = self._seconds = 0.0

    def watch(self, route: Route) -> Route:
        """Return `route`, changed so that the profile shows the calls that it takes."""

        def large(*arguments: Any) -> bool:
            self._count_call()
            return route.large(*arguments)

        def run(*arguments: Any, **options: Any) -> Any:
            with torch._C._profiler._RecordFunctionFast(_OURS + route.name):
                return route.run(*arguments, **options)

        return replace(route, large=large, run=run)

    def _count_call(self) -> None:
        # The profiler belongs to one thread, and a backward pass would undo starting or ending it.
        if (
            self._seconds
            or threading.current_thread() is not threading.main_thread()
            or torch._C._current_graph_task_id() != -1
            or os.getpid() != self._process
        ):
            return
        self._calls += 1
        if not self._started:
            if not torch._C._autograd._profiler_enabled():
                self._profile.__enter__()  # type: ignore[no-untyped-call]
                self._started = time.perf_counter()
        elif self._calls > _MOST_CALLS or time.perf_counter() > self._started + _MOST_SECONDS:
            self._stop()

    def _stop(self) -> None:
        self._seconds = time.perf_counter() - self._started
        self._profile.__exit__(None, None, None)  # type: ignore[no-untyped-call]

    def print(self) -> None:
        """Print the table to stderr."""
        if os.getpid() != self._process:
            return
        if not self._started:
            print("fastcls: the program called no operation that has a route", file=sys.stderr)
            return
        if not self._seconds:
            self._stop()
        print(_table(self._profile.function_events, self._seconds), file=sys.stderr)


def _is_ours(event: Any) -> bool:
    return event.name.startswith(_OURS) or event.name == "KernelBackward"


def _rows(event: Any) -> Iterator[tuple[str, str, float]]:
    """Yield the name, the runner and the microseconds of each operation within an event."""
    children = event.cpu_children
    if _is_ours(event):
        name = event.name.removeprefix(_OURS)
        yield name.replace("KernelBackward", _GRADIENTS), "fastcls", event.cpu_time_total
        return
    if event.name.startswith("aten::") and not any(map(_is_ours, children)):
        yield event.name.removeprefix("aten::"), "PyTorch", event.self_cpu_time_total
    for child in children:
        yield from _rows(child)


def _table(events: Any, total: float) -> str:
    seconds: Counter[tuple[str, str]] = Counter()
    calls: Counter[tuple[str, str]] = Counter()
    outermost = (event for event in events if event.cpu_parent is None)
    for name, runner, microseconds in chain.from_iterable(map(_rows, outermost)):
        seconds[name, runner] += microseconds / 1e6  # type: ignore[assignment]
        calls[name, runner] += 1
    lines = [
        f"fastcls: {total:.2f} s of the program, from its first operation that has a route",
        f"{'operation':<54} {'run by':<8} {'calls':>8} {'seconds':>8} {'share':>6}",
    ]

    def add(name: str, runner: str, count: object, spent: float) -> None:
        lines.append(f"{name:<54} {runner:<8} {count:>8} {spent:8.3f} {spent / total:6.1%}")

    for row, spent in seconds.most_common(_ROWS):
        add(*row, calls[row], spent)
    for runner in ("fastcls", "PyTorch"):
        rows = [row for row in seconds if row[1] == runner]
        add("all operations", runner, *(sum(map(own.get, rows)) for own in (calls, seconds)))  # type: ignore[arg-type]
    add("everything else", "Python", "", max(0.0, total - seconds.total()))
    return "\n".join(lines)


def enable_with_report() -> None:
    """Enable the routes, and print a report when the program ends."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs its start and its end
    report = Report()
    install(report.watch(route) for route in ROUTES.values() if route.level is not Level.MODULE)
    atexit.register(report.print)
