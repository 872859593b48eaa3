"""Modules that hold other modules, or parameters."""

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from itertools import count, groupby
from typing import Any, Self

from fastcls.nn import members
from fastcls.nn.functional.linear import activated_linear
from fastcls.nn.fusion import Plan, make_plan
from fastcls.nn.hooks import CALL
from fastcls.nn.members import PARAMETER, SUBMODULE
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor


class _Container(Module):
    """A module whose items are attributes, as in any module, but can also be indexed."""

    _item_type: type = Module
    _names: list[str]  # of the items, in order

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        container = super().__new__(cls)
        container.__dict__["_names"] = []
        return container

    def _copy_registries(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {**super()._copy_registries(attributes), "_names": list(attributes["_names"])}

    def _set_member(self, name: str, value: Any, kind: str) -> None:
        # Every submodule of a container of modules is an item, however it was assigned.
        was_submodule = self._member_kinds.get(name) == SUBMODULE
        was_item = was_submodule or (name in self.__dict__ and name in self._names)
        super()._set_member(name, value, kind)
        if self._item_type is Module and was_item != (kind == SUBMODULE):
            (self._names.remove if was_item else self._names.append)(name)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name in self._names:
            self._names.remove(name)

    def _checked(self, item: Any) -> Any:
        if self._item_type is Parameter and isinstance(item, Tensor):
            return item if isinstance(item, Parameter) else Parameter(item)
        if item is None or isinstance(item, self._item_type):
            return item
        kind = type(item)
        raise TypeError(
            f"{type(self).__name__} holds fastcls.nn.{self._item_type.__name__}, "
            f"not {kind.__module__}.{kind.__name__}"
        )

    def _put(self, name: str, item: Any) -> None:
        item = self._checked(item)
        if name in self.__dict__ and name in self._names:
            setattr(self, name, item)
        elif self._item_type is Module:
            self.add_module(name, item)
        else:
            # As in PyTorch, a None reserves no place in the order of `parameters`.
            self._check_name(name, PARAMETER)
            setattr(self, name, item)
            self._names.append(name)

    def __len__(self) -> int:
        return len(self._names)


class _List(_Container, MutableSequence[Any]):
    """Items in order. Those that have no name of their own are numbered."""

    def _renumber(self, items: list[Any]) -> None:
        names, self._names = self._names, []
        for name in names:
            delattr(self, name)
        self.extend(items)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__dict__.__getitem__, self._names)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return self.__dict__[self._names[index]]

    def __setitem__(self, index: Any, item: Any) -> None:
        self._put(self._names[operator.index(index)], item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def insert(self, index: int, item: Any) -> Self:  # type: ignore[override]
        """Put an item before position `index`. Unless it is the last, all are numbered again."""
        if index >= len(self):
            return self.append(item)
        items = list(self)
        items.insert(index, self._checked(item))
        self._renumber(items)
        return self

    def append(self, item: Any) -> Self:  # type: ignore[override]
        """Add an item at the end."""
        numbers = map(str, count(len(self)))  # a slice of a Sequential keeps its old numbers
        self._put(next(name for name in numbers if name not in self.__dict__), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:  # type: ignore[override]
        """Add items at the end."""
        for item in list(items):
            self.append(item)
        return self


class _Dict(_Container, MutableMapping[str, Any]):
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, key: str) -> Any:
        item = self.__dict__.get(key)
        if not (isinstance(item, self._item_type) or key in self._names):
            raise KeyError(key)
        return item

    def __contains__(self, key: Any) -> bool:
        return key in self.__dict__ and super().__contains__(key)

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self[key]
        delattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)


class ModuleList(_List):
    """A list whose modules count as submodules."""

    def __init__(self, modules: Iterable[Module | None] | None = None) -> None:
        self.extend(modules or ())

    def __add__(self, other: Iterable[Module]) -> "ModuleList":
        return ModuleList([*self, *other])

    def _child_lines(self) -> list[str]:
        """Print a run of like modules once, as "(0-5): 6 x Linear(...)"."""
        lines, start = [], 0
        for text, run in groupby(map(repr, self)):
            end = start + len(list(run))
            label = f"({start}):" if end == start + 1 else f"({start}-{end - 1}): {end - start} x"
            lines.append(f"{label} {text}")
            start = end
        return lines


class ParameterList(_List):
    """A list whose tensors count as parameters."""

    _item_type = Parameter

    def __init__(self, values: Iterable[Tensor | None] | None = None) -> None:
        self.extend(() if values is None else values)


class ModuleDict(_Dict):
    """A dictionary whose modules count as submodules."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        self.update(modules or {})


class ParameterDict(_Dict):
    """A dictionary whose tensors count as parameters."""

    _item_type = Parameter

    def __init__(
        self, parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None
    ) -> None:
        self.update(parameters or {})

    def update(self, parameters: Any = (), /, **named: Any) -> None:
        """Add parameters. Those of a plain `dict` are added in the order of their names."""
        # That is PyTorch's order, and an optimizer's saved state depends on it.
        ordered = isinstance(parameters, OrderedDict | ParameterDict)
        if isinstance(parameters, Mapping) and not ordered:
            parameters = sorted(parameters.items())
        super().update(parameters, **named)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """Return the parameter `key`, made from `default` if there is none yet."""
        super().setdefault(key, default)
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove the last parameter, and return it with its name."""
        if not self._names:
            raise KeyError("popitem: the ParameterDict is empty")
        return self._names[-1], self.pop(self._names[-1])


class Sequential(_List):
    """Calls its modules in order. Takes them one by one, or as a mapping from names to modules.

    A `Linear` or a convolution followed by `ReLU`, `Sigmoid` or `Tanh` runs as one operation, as
    does a batch norm followed by `ReLU`. In evaluation under `no_grad`, a batch norm is folded into
    the convolution before it where that is faster, which changes only the rounding. A module that
    is of a subclass, has a hook, or has a patched `forward` or `__call__` always runs by itself.
    """

    _cached_plan: Plan | None = None

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], dict):
            for name, module in modules[0].items():
                self._put(name, module)
        else:
            self.extend(modules)

    def _set_member(self, name: str, value: Any, kind: str) -> None:
        self.__dict__.pop("_cached_plan", None)
        super()._set_member(name, value, kind)

    def __delattr__(self, name: str) -> None:
        self.__dict__.pop("_cached_plan", None)
        super().__delattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cached_plan"}

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return type(self)(OrderedDict((name, vars(self)[name]) for name in self._names[index]))
        return self.__dict__[self._names[index]]

    def __add__(self, other: "Sequential") -> "Sequential":
        return Sequential(*self, *other)

    def _new_plan(self) -> Plan:
        # Another `__iter__` may choose other modules each time, and a hook may watch the last one.
        if type(self).__iter__ is not _List.__iter__ or self._hooks:
            return members.replacements, [], (([module], None, None, None) for module in self)
        plan = self._cached_plan = make_plan(self)
        return plan

    def forward(self, input: Any) -> Any:
        replacements, classes, steps = self._cached_plan or self._new_plan()
        if replacements != members.replacements:
            _, classes, steps = self._new_plan()
        for kind, forward in classes:
            if kind.forward is not forward or kind.__call__ is not CALL:
                steps = self._new_plan()[2]
                break
        for modules, linear, activation, name in steps:
            if name is None or "forward" in linear or "forward" in activation:
                for module in modules:
                    input = module.__call__(input)  # module(input) would take a detour through C
            else:
                input = activated_linear(input, linear["weight"], linear["bias"], name)
        return input
