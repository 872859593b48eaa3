"""Whether products of float32 arrays may round their operands to bfloat16.

An operation reads `setting.bfloat16` in its forward pass, and saves it for its backward pass. The
kernels then use bfloat16 only if the processor and the shapes gain from it.
"""

import threading
from contextlib import ContextDecorator


class Setting(threading.local):
    """`bfloat16` is the thread's own value if it has one, and otherwise that of the class."""

    bfloat16 = False

    def __init__(self) -> None:
        self.outer: list[bool | None] = []


setting = Setting()


def set_for_thread(bfloat16: bool | None) -> bool | None:
    """Give this thread a value of its own, or none, and return the one that it had."""
    own = setting.__dict__
    before: bool | None = own.pop("bfloat16", None)
    if bfloat16 is not None:
        own["bfloat16"] = bfloat16
    return before


class thread_setting(ContextDecorator):
    """`set_for_thread` as a context or a decorator. One object can serve many threads."""

    def __init__(self, bfloat16: bool | None) -> None:
        self._bfloat16 = bfloat16

    def __enter__(self) -> None:
        setting.outer.append(set_for_thread(self._bfloat16))

    def __exit__(self, *exception: object) -> None:
        set_for_thread(setting.outer.pop())


full_precision = thread_setting(False)
"""For code whose result must not depend on what its caller has switched on."""
