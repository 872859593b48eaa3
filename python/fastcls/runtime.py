"""Threads, the buffer cache and the instruction set. Importing this module sets up all three."""

import os
from typing import Any

from fastcls import _core
from fastcls.machine import memory_limit, usable_cores
from fastcls.threadpools import MAX_THREADS, register_with_threadpoolctl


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
    """Return the version, compiler, instruction sets, thread count, and whether bfloat16 gains."""
    return {
        "version": _core.version,
        "compiler": _core.compiler,
        "isa": _core.isa(),
        "available_isas": _core.available_isas(),
        "bfloat16": _core.has_fast_bfloat16(),
        "threads": get_num_threads(),
    }


def show_config() -> None:
    """Print `config()`."""
    for name, value in config().items():
        print(f"{name}: {', '.join(value) if isinstance(value, list) else value}")


def _count_in(variable: str) -> int:
    """Return the first number in an OpenMP variable, or 0 if it holds none."""
    first = os.environ.get(variable, "").split(",")[0].strip()
    return int(first) if first.isdecimal() else 0


def _default_threads() -> int:
    wanted = _count_in("OMP_NUM_THREADS") or usable_cores()
    return min(wanted, _count_in("OMP_THREAD_LIMIT") or wanted, MAX_THREADS)


def _select_isa() -> None:
    try:
        _core.select_isa(os.environ.get("FASTCLS_ISA") or _core.available_isas()[-1])
    except ValueError as error:
        raise ValueError(f"FASTCLS_ISA: {error}") from None


_select_isa()
set_num_threads(_default_threads())
_core._set_memory_limit(memory_limit())
register_with_threadpoolctl()
