"""For each native function, `Arguments` has a method of its name that returns valid arguments.

Each module of this package adds the methods of one family, in a class of its own.
"""

from importlib import import_module
from pkgutil import iter_modules

_FAMILIES = [import_module(f"arguments.{module.name}") for module in iter_modules(__path__)]
Arguments = type("Arguments", tuple(family.Arguments for family in _FAMILIES), {})
