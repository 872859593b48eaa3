"""Modules that hold other modules, or parameters."""

import operator
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from itertools import count
from typing import Any, Self

from fastcls.nn.activation import ReLU, Sigmoid, Tanh
from fastcls.nn.functional.linear import activated_linear
from fastcls.nn.linear import Linear
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor


class _Container(Module):
    """Its members are attributes, as in any module. `_names` has their order, for indexing."""

    _kind: type = Module  # an attribute of this type is a member; `_put` can also make None one
    _names: list[str]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        container = super().__new__(cls)
        container.__dict__["_names"] = []
        return container

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_names": list(self._names)}  # a shallow copy needs its own

    def _enrol(self, name: str, value: Any) -> None:
        is_new = not (name in self.__dict__ and name in self._names)
        super().__setattr__(name, value)
        if is_new:
            self._names.append(name)

    def __setattr__(self, name: str, value: Any) -> None:
        (self._enrol if isinstance(value, self._kind) else super().__setattr__)(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name in self._names:
            self._names.remove(name)

    def _checked(self, member: Any) -> Any:
        if self._kind is Parameter and isinstance(member, Tensor):
            return member if isinstance(member, Parameter) else Parameter(member)
        if member is None or isinstance(member, self._kind):
            return member
        kind = type(member)
        raise TypeError(
            f"{type(self).__name__} holds fastcls.nn.{self._kind.__name__}, "
            f"not {kind.__module__}.{kind.__name__}"
        )

    def _put(self, name: str, member: Any) -> None:
        if name == "_names":
            raise ValueError(f"the name {name!r} is taken by the class")
        self._register(name, self._checked(member))
        if member is None:
            self._enrol(name, None)

    def __len__(self) -> int:
        return len(self._names)


class _List(_Container, MutableSequence[Any]):
    """Members in order. Those that have no name of their own are numbered."""

    def _renumber(self, members: list[Any]) -> None:
        for name in self._names:
            del self.__dict__[name]
        self._names = []
        self.extend(members)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__dict__.__getitem__, self._names)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return (ModuleList if self._kind is Module else ParameterList)(list(self)[index])
        return self.__dict__[self._names[index]]

    def __setitem__(self, index: Any, member: Any) -> None:
        self._put(self._names[operator.index(index)], member)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self)
        del members[index]
        self._renumber(members)

    def insert(self, index: int, member: Any) -> None:
        """Put a member before position `index`. All members are then numbered again."""
        members = list(self)
        members.insert(index, self._checked(member))
        self._renumber(members)

    def append(self, member: Any) -> Self:  # type: ignore[override]
        """Add a member at the end."""
        numbers = map(str, count(len(self)))  # a slice of a Sequential may have the first ones
        self._put(next(name for name in numbers if name not in self.__dict__), member)
        return self

    def extend(self, members: Iterable[Any]) -> Self:  # type: ignore[override]
        """Add members at the end."""
        for member in list(members):
            self.append(member)
        return self


class _Dict(_Container, MutableMapping[str, Any]):
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, key: str) -> Any:
        member = self.__dict__.get(key)
        if not (isinstance(member, self._kind) or key in self._names):
            raise KeyError(key)
        return member

    def __contains__(self, key: Any) -> bool:
        return key in self.__dict__ and super().__contains__(key)

    def __setitem__(self, key: str, member: Any) -> None:
        self._put(key, member)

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


class ParameterList(_List):
    """A list whose tensors count as parameters."""

    _kind = Parameter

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

    _kind = Parameter

    def __init__(
        self, parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None
    ) -> None:
        # PyTorch sorts a plain dict, and an optimizer's saved state follows that order.
        self.update(sorted(parameters.items()) if type(parameters) is dict else parameters or {})


_FUSED = {ReLU: "relu", Sigmoid: "sigmoid", Tanh: "tanh"}


class Sequential(_List):
    """Calls its modules in order. Takes them one by one, or as a mapping from names to modules.

    A `Linear` followed by `ReLU`, `Sigmoid` or `Tanh` runs as one operation.
    """

    _steps: list[tuple[Any, str | None]] | None = None  # a module, and the activation fused into it

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], dict):
            for name, module in modules[0].items():
                self._put(name, module)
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
            return Sequential({name: self.__dict__[name] for name in self._names[index]})
        return super().__getitem__(index)

    def __add__(self, other: "Sequential") -> "Sequential":
        return Sequential(*self, *other)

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
