"""Lets threadpoolctl see and limit the kernels' threads, as it does those of BLAS and OpenMP.

threadpoolctl already finds the OpenMP runtime, but the kernels do not follow that runtime's thread
count, which belongs to PyTorch when both are loaded. So fastcls registers a controller of its own.
Importing threadpoolctl for that would double the time of `import fastcls` and set an environment
variable, so registering waits until something else imports it.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from fastcls import _core

MAX_THREADS = 1024
_MODULE = "threadpoolctl"


def register_with_threadpoolctl() -> None:
    """Register the controller now if threadpoolctl is loaded, or else as soon as it is."""
    if module := sys.modules.get(_MODULE):
        _register(module)
    else:
        sys.meta_path.insert(0, _Finder())


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "openmp"
        internal_api = "fastcls"
        filename_prefixes = ("_core.",)
        check_symbols = ("fastcls_get_num_threads",)  # other packages have a `_core` too

        def get_num_threads(self) -> int:
            return _core.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _core.set_num_threads(max(1, min(num_threads, MAX_THREADS)))

        def get_version(self) -> str:
            return _core.version

    threadpoolctl.register(Controller)


class _Finder:
    """Finds threadpoolctl through the other finders, and has `_Loader` load it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Loads threadpoolctl with its usual loader, then registers the controller."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _register(module)
