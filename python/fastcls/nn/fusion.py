"""Plans which modules of a `Sequential` run as one kernel call: a `Linear` and its activation.

A fused module's `forward` is not called, so a plan must notice every way of patching it. Looking
up each module's method on every call would slow a small network by a sixth. Instead a plan holds
three cheaper things for `Sequential.forward` to check: `members.replacements`, the methods of the
fused classes, and the `__dict__` of each fused module.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

from fastcls.nn import members
from fastcls.nn.activation import ReLU, Sigmoid, Tanh
from fastcls.nn.linear import Linear
from fastcls.nn.module import Module, is_plain

Step: TypeAlias = tuple[list[Any], Any, Any, str | None]
"""The modules, the `__dict__` of the `Linear` and of its activation, and the activation's name.

The name is None for modules that are simply called, and "identity" for a `Linear` by itself.
"""

Plan: TypeAlias = tuple[int, list[tuple[type[Module], Any]], Iterable[Step]]
"""`members.replacements` at the time, each fused class with its `forward`, and the steps."""

_ACTIVATIONS: dict[type, str] = {ReLU: "relu", Sigmoid: "sigmoid", Tanh: "tanh"}


def make_plan(modules: Iterable[Module]) -> Plan:
    """Group modules into steps. One that is of a subclass, patched or hooked is never fused."""
    steps: list[Step] = []
    for module in modules:
        kind = type(module)
        if is_plain(module, Linear):
            steps.append(([module], vars(module), (), "identity"))
        elif (
            kind in _ACTIVATIONS and is_plain(module, kind) and steps and steps[-1][3] == "identity"
        ):
            linear = steps[-1][0][0]
            steps[-1] = ([linear, module], vars(linear), vars(module), _ACTIVATIONS[kind])
        else:
            steps.append(([module], None, None, None))
    fused = {type(module) for group, *_, name in steps if name for module in group}
    return members.replacements, [(kind, kind.forward) for kind in fused], steps
