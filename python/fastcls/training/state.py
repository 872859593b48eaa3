"""The state that training changes outside the optimizer: weights and generators."""

import random
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fastcls.nn.module import Module
from fastcls.tensors import Tensor
from fastcls.tensors.generator import Generator, default_generator
from fastcls.training.discovery import has_method, reachable


@runtime_checkable
class Stateful(Protocol):
    """Anything whose state can be saved and loaded, such as a module or an optimizer."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state_dict: Any, /) -> Any: ...


def is_stateful(value: Any) -> bool:
    """Like `isinstance(value, Stateful)`, but safe for objects that define `__getattr__`."""
    return has_method(value, "state_dict") and has_method(value, "load_state_dict")


class Weights:
    """All that a run learns: the model, the modules in its loss, and any other parameter.

    Attributes:
        loss_modules: The loss, if it is a module, or else the modules that it refers to. A module
            with parameters that the optimizer does not train, such as a teacher, is left out.
    """

    def __init__(self, model: Module, loss: Any, optimizer: Any) -> None:
        self.model, self._optimizer = model, optimizer
        trained, known = set(self._optimized()), set(map(id, model.modules()))
        self.loss_modules: list[Module] = []
        for _, held in reachable({"loss": loss}, lambda value: not isinstance(value, Module)):
            if not isinstance(held, Module) or id(held) in known:
                continue
            parameters = set(held.parameters())
            if held is loss or not parameters or parameters & trained:
                self.loss_modules.append(held)
                known.update(map(id, held.modules()))
        self.modules = [model, *self.loss_modules]
        self._own_state = [loss] if is_stateful(loss) else self.loss_modules

    @property
    def has_batch_norm(self) -> bool:
        """Whether some layer normalises by the statistics of its batch."""
        return any(hasattr(part, "running_mean") for m in self.modules for part in m.modules())

    def _optimized(self) -> list[Tensor]:
        return [p for group in self._optimizer.param_groups for p in group["params"]]

    def parameters(self) -> list[Tensor]:
        """Return the parameters of the modules."""
        return [parameter for module in self.modules for parameter in module.parameters()]

    def buffers(self) -> list[Tensor]:
        """Return the buffers of the modules."""
        return [buffer for module in self.modules for buffer in module.buffers()]

    def state_dict(self) -> dict[str, Any]:
        """Return the states. Parameters outside any module go by their number in the optimizer."""
        in_modules = set(self.parameters())
        return {
            "model": self.model.state_dict(),
            "loss": [state for part in self._own_state if (state := part.state_dict())],
            "parameters": {
                i: p.detach() for i, p in enumerate(self._optimized()) if p not in in_modules
            },
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in what `state_dict` returned. A "loss" of None leaves the loss as it is."""
        self.model.load_state_dict(state_dict["model"])
        if (states := state_dict["loss"]) is not None:
            parts = [part for part in self._own_state if part.state_dict()]
            if len(states) != len(parts):
                raise ValueError(f"its loss had {len(states)} parts with weights, not {len(parts)}")
            for part, state in zip(parts, states, strict=True):
                part.load_state_dict(state)
        optimized = self._optimized()
        for i, value in state_dict["parameters"].items():
            if value.shape != optimized[i].shape:
                raise ValueError(f"parameter {i} had shape {value.shape}, not {optimized[i].shape}")
            optimized[i].data.copy_(value)


def generator_access(value: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]] | None:
    """Return the functions that get and set a generator's state, or None for anything else."""
    if value is np.random or isinstance(value, Generator | np.random.RandomState):
        return value.get_state, value.set_state
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return partial(getattr, bits, "state"), partial(setattr, bits, "state")
    if value is random or type(value) is random.Random:
        return value.getstate, value.setstate
    return None


class RandomState:
    """The global generators of fastcls, NumPy and Python, and every generator that `roots` hold."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self._roots = {"fastcls": default_generator, "numpy": np.random, "python": random, **roots}

    def _generators(self) -> Iterator[tuple[str, Callable[[], Any], Callable[[Any], Any]]]:
        for path, held in reachable(self._roots):
            if access := generator_access(held):
                yield path, *access

    def state_dict(self) -> dict[str, Any]:
        """Return each generator's state by its path."""
        return {path: get_state() for path, get_state, _ in self._generators()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Set each generator whose path is in `state_dict`."""
        for path, _, set_state in self._generators():
            if path in state_dict:
                set_state(state_dict[path])
