"""The kinds of attribute that a module registers, and settings that cannot change."""

from typing import Any

PARAMETER = "parameter"
SUBMODULE = "submodule"
BUFFER = "buffer"
UNSAVED_BUFFER = "non-persistent buffer"
BUFFERS = (BUFFER, UNSAVED_BUFFER)

replacements = 0
"""How often any module has been given another `__class__`, `__dict__` or set of hooks.

Caches watch this.
"""


class FixedSetting:
    """An attribute that the constructor sets, and that refuses any other value afterwards.

    It is for a setting that `forward` does not read, so that a change is not silently ignored.
    There is no `__get__`: Python then reads the value straight from the module's `__dict__`.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, module: object, value: Any) -> None:
        if (held := module.__dict__.setdefault(self.name, value)) != value:
            raise ValueError(
                f"{type(module).__name__}: {self.name} is {held!r}, and fastcls does not support "
                f"changing it to {value!r}"
            )
