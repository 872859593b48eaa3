"""Each module of this package adds one family of operations to the table in `cases.table`."""

from importlib import import_module
from pkgutil import iter_modules

from cases.table import CASES

for module in iter_modules(__path__):
    import_module(f"cases.{module.name}")

__all__ = ["CASES"]
