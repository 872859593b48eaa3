"""Settings of glibc's malloc, from which PyTorch allocates its tensors.

By default it hands large freed blocks back to the system. Touching their pages again in the next
step then costs more than most operations do.
"""

import ctypes
import os
import platform
from functools import cache

from fastcls.machine import memory_limit

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
# Left alone, malloc raises the size from which it maps a block as far as this, and trims the heap
# from twice that size. Larger blocks on the heap would leave holes that grow without bound.
_MAPPED_BYTES = 2**25
_KEPT_BYTES = 2**29
_VARIABLES = [f"MALLOC_{name}_" for name in ("TRIM_THRESHOLD", "MMAP_THRESHOLD", "MMAP_MAX")]


def _tuned_by_user() -> bool:
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    return "glibc.malloc." in tunables or any(name in os.environ for name in _VARIABLES)


@cache
def keep_freed_memory() -> ctypes.CDLL | None:
    """Make malloc keep freed memory for reuse. Returns the C library if its settings changed."""
    if platform.libc_ver()[0] != "glibc" or _tuned_by_user():
        return None
    libc = ctypes.CDLL(None)
    # Setting either threshold stops malloc from raising both, so both are set.
    if not libc.mallopt(_M_MMAP_THRESHOLD, _MAPPED_BYTES):
        return None
    libc.mallopt(_M_TRIM_THRESHOLD, int(min(_KEPT_BYTES, memory_limit() / 8)))
    return libc


def release_freed_memory() -> None:
    """Undo `keep_freed_memory`, and give what it kept to the system.

    glibc cannot go back to adjusting its thresholds, so they stay where that adjustment ends.
    """
    if keep_freed_memory.cache_info().currsize and (libc := keep_freed_memory()):
        libc.mallopt(_M_TRIM_THRESHOLD, int(min(2 * _MAPPED_BYTES, memory_limit() / 8)))
        libc.malloc_trim(ctypes.c_size_t(0))
    keep_freed_memory.cache_clear()
