"""The launcher's `--report`: which operations took the time, and which ran on the kernels."""

import atexit
import os
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from typing import Any

import torch
from torch.autograd import profiler

from fastcls.interop.torch.dispatch import install
from fastcls.interop.torch.routes import ROUTES
from fastcls.interop.torch.routing import Level, Route

_OURS = "fastcls::"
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
            if not torch.autograd._profiler_enabled():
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


def _row(name: str) -> tuple[str, str] | None:
    """Return the operation that a profiler's event stands for and who ran it, or None."""
    if name.startswith(_OURS):
        return name.removeprefix(_OURS), "fastcls"
    if name == "KernelBackward":
        return "gradients of whole layers and losses", "fastcls"
    return (name.removeprefix("aten::"), "PyTorch") if name.startswith("aten::") else None


def _table(events: Any, total: float) -> str:
    seconds: Counter[tuple[str, str]] = Counter()
    calls: Counter[tuple[str, str]] = Counter()
    for event in events:
        if (row := _row(event.name)) is not None and event.self_cpu_time_total > 0:
            seconds[row] += event.self_cpu_time_total / 1e6  # type: ignore[assignment]
            calls[row] += 1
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
    report = Report()
    install(report.watch(route) for route in ROUTES.values() if route.level is not Level.MODULE)
    atexit.register(report.print)
