"""Modules that hold other modules."""

import operator
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, Self

from fastcls.nn.activation import ReLU, Sigmoid, Tanh
from fastcls.nn.functional.linear import activated_linear
from fastcls.nn.linear import Linear
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor


class _Ordered(Module, MutableSequence[Module]):
    """Children in order. Those that have no name of their own are numbered."""

    def _members(self) -> list[Module]:
        return [value for value in self.__dict__.values() if isinstance(value, Module)]

    def _renumber(self, members: list[Module]) -> None:
        for name, _ in self._attributes(Module):
            delattr(self, name)
        for i, module in enumerate(members):
            self.add_module(str(i), module)

    def __len__(self) -> int:
        return len(self._members())

    def __iter__(self) -> Iterator[Module]:
        return iter(self._members())

    def __getitem__(self, index: Any) -> Any:
        members = self._members()[index]
        return ModuleList(members) if isinstance(index, slice) else members

    def __setitem__(self, index: Any, module: Any) -> None:
        self.add_module(self._attributes(Module)[operator.index(index)][0], module)

    def __delitem__(self, index: int | slice) -> None:
        members = self._members()
        del members[index]
        self._renumber(members)

    def insert(self, index: int, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds modules, not {type(module).__name__}")
        members = self._members()
        members.insert(index, module)
        self._renumber(members)

    def append(self, module: Module) -> Self:  # type: ignore[override]
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:  # type: ignore[override]
        for i, module in enumerate(list(modules), len(self)):
            self.add_module(str(i), module)
        return self


class ModuleList(_Ordered):
    """A list whose modules count as submodules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())


class ParameterList(Module, Sequence[Parameter]):
    """A list whose tensors count as parameters."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        self.extend(values or ())

    def append(self, value: Tensor) -> Self:
        parameter = value if isinstance(value, Parameter) else Parameter(value)
        self.register_parameter(str(len(self)), parameter)
        return self

    def extend(self, values: Iterable[Tensor]) -> Self:
        for value in list(values):
            self.append(value)
        return self

    def __len__(self) -> int:
        return len(self._attributes(Parameter))

    def __getitem__(self, index: Any) -> Any:
        return [parameter for _, parameter in self._attributes(Parameter)][index]


_FUSED = {ReLU: "relu", Sigmoid: "sigmoid", Tanh: "tanh"}


class Sequential(_Ordered):
    """Calls its modules in order. Takes them one by one, or as a mapping from names to modules.

    A `Linear` followed by `ReLU`, `Sigmoid` or `Tanh` runs as one operation.
    """

    _steps: list[tuple[Any, str | None]] | None = None  # a module, and the activation fused into it

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], dict):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__.pop("_steps", None)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self.__dict__.pop("_steps", None)
        super().__delattr__(name)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(self._attributes(Module)[index]))
        return super().__getitem__(index)

    def _plan(self) -> list[tuple[Any, str | None]]:
        steps: list[tuple[Any, str | None]] = []
        for module in self:
            if type(module) in _FUSED and steps and steps[-1][1] == "identity":
                steps[-1] = (steps[-1][0], _FUSED[type(module)])
            else:
                plain = type(module) is Linear and "forward" not in module.__dict__
                steps.append((module, "identity" if plain else None))
        self._steps = steps
        return steps

    def forward(self, input: Any) -> Any:
        for module, activation in self._steps or self._plan():
            if activation is None:
                input = module(input)
            else:
                input = activated_linear(input, module.weight, module.bias, activation)
        return input


class ModuleDict(Module, MutableMapping[str, Module]):
    """A dictionary whose modules count as submodules."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        self.update(modules or {})

    def __getitem__(self, key: str) -> Module:
        module = self.__dict__.get(key)
        if not isinstance(module, Module):
            raise KeyError(key)
        return module

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self[key]
        delattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._attributes(Module))

    def __len__(self) -> int:
        return len(self._attributes(Module))
