"""Threads and the instruction set. Importing this module chooses both."""

import math
import os
from contextlib import suppress
from typing import Any

from fastcls import _core

_MOST_THREADS = 1024


def set_num_threads(count: int) -> None:
    """Set how many threads kernels may use. Results are the same bits at any count."""
    _core.set_num_threads(count)


def get_num_threads() -> int:
    """Return how many threads kernels may use."""
    return _core.get_num_threads()


def empty_cache() -> None:
    """Return to the system the freed buffers that are kept for reuse (at most 512 MB)."""
    _core.empty_cache()


def config() -> dict[str, Any]:
    """Return the version, the compiler, the instruction sets and the thread count."""
    return {
        "version": _core.version,
        "compiler": _core.compiler,
        "isa": _core.isa(),
        "available_isas": _core.available_isas(),
        "threads": get_num_threads(),
    }


def show_config() -> None:
    """Print `config()`."""
    for name, value in config().items():
        print(f"{name}: {', '.join(value) if isinstance(value, list) else value}")


def usable_cores() -> int:
    """Return the cores that this process may run on, within its cgroup's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for files in (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")):
        with suppress(OSError, ValueError):  # no such cgroup version, or a quota of "max"
            quota, period = [int(word) for name in files for word in _read_cgroup(name)]
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _read_cgroup(name: str) -> list[str]:
    with open(f"/sys/fs/cgroup/{name}", encoding="ascii") as file:
        return file.read().split()


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(_MOST_THREADS, (int(asked) if asked.isdecimal() else 0) or usable_cores())


def _select_isa() -> None:
    try:
        _core.select_isa(os.environ.get("FASTCLS_ISA") or _core.available_isas()[-1])
    except ValueError as error:
        raise ValueError(f"FASTCLS_ISA: {error}") from None


_select_isa()
set_num_threads(_default_threads())
