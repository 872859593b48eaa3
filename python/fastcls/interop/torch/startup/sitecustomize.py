"""Enables the routes as soon as the program has imported torch.

The launcher puts this folder on PYTHONPATH, and Python imports a module of this name at its start.
Nothing is loaded before the program asks for torch, so it can still set variables such as
OMP_NUM_THREADS first.

The program may also start another installation's Python, which may be older. There this module only
steps aside.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any


class _TorchFinder:
    """Finds torch as Python would, and has `_start` run once it has loaded."""

    def __init__(self) -> None:
        self.searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> "ModuleSpec | None":
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_start(module: object) -> None:
                del loader.exec_module
                load(module)
                sys.meta_path.remove(self)
                _start()

            loader.exec_module = load_and_start
        return spec


def _start() -> None:
    if find_spec("fastcls") is None:  # the program took it off the path
        return
    if os.environ.get("FASTCLS_TORCH_REPORT") == str(os.getpid()):
        import_module("fastcls.interop.torch.report").enable_with_report()
    else:
        import_module("fastcls.interop.torch.dispatch").enable()


def _step_aside() -> None:
    """Leave `sys.path` as it would be, and run the `sitecustomize` that this one hides, if any."""
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    own = sys.modules.pop(__name__)
    try:
        if find_spec(__name__) is not None:
            import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)


if os.environ.get("FASTCLS_TORCH_PREFIX") == sys.prefix:
    sys.meta_path.insert(0, _TorchFinder())
_step_aside()
