"""The state that training changes outside the optimizer: weights, generators and samplers."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fastcls.nn.module import Module
from fastcls.tensors import Tensor
from fastcls.tensors.generator import Generator, default_generator
from fastcls.training.batches import ArrayBatches
from fastcls.training.discovery import reachable
from fastcls.training.fingerprint import checksum
from fastcls.utils.data import DataLoader, Dataset, IterableDataset, Sampler


@runtime_checkable
class Stateful(Protocol):
    """Anything whose state can be saved and loaded, such as a module or an optimizer."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state_dict: Any, /) -> Any: ...


class Weights:
    """All that a run learns: the model, the modules in its loss, and any other parameter.

    Attributes:
        loss_modules: The loss, if it is a module, or else the modules that it refers to. A module
            in evaluation mode that the optimizer does not train, such as a teacher, is left out.
    """

    def __init__(self, model: Module, loss: Any, optimizer: Any) -> None:
        self.model, self._optimizer = model, optimizer
        trained, known = set(self._optimized()), set(map(id, model.modules()))
        self.loss_modules: list[Module] = []
        for _, held in reachable({"loss": loss}, lambda value: not isinstance(value, Module)):
            if not isinstance(held, Module) or id(held) in known:
                continue
            if held is loss or held.training or not trained.isdisjoint(held.parameters()):
                self.loss_modules.append(held)
                known.update(map(id, held.modules()))
        self.modules = [model, *self.loss_modules]
        self._own_state = [loss] if isinstance(loss, Stateful) else self.loss_modules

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


class RandomState:
    """The global generators of fastcls, NumPy and Python, and every generator that `roots` hold."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self._roots = {"fastcls": default_generator, "numpy": np.random, "python": random, **roots}

    def _generators(self) -> Iterator[tuple[str, Callable[[], Any], Callable[[Any], Any]]]:
        """Yield the path of each generator, and its functions that get and set its state."""
        for path, held in reachable(self._roots):
            if held is np.random or isinstance(held, Generator | np.random.RandomState):
                yield path, held.get_state, held.set_state
            elif isinstance(held, np.random.Generator):
                bits = held.bit_generator
                yield path, partial(getattr, bits, "state"), partial(setattr, bits, "state")
            elif held is random or type(held) is random.Random:
                yield path, held.getstate, held.setstate

    def state_dict(self) -> dict[str, Any]:
        """Return each generator's state by its path."""
        return {path: get_state() for path, get_state, _ in self._generators()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Set each generator whose path is in `state_dict`."""
        for path, _, set_state in self._generators():
            if path in state_dict:
                set_state(state_dict[path])


class LoaderState:
    """The state of loaders, their samplers and data sets, and callbacks, generators apart.

    An object with `state_dict` is asked for it. Of any other loader or sampler, the attributes
    are kept that hold plain data and that the run has changed, such as a count of epochs.
    """

    def __init__(self, loaders: Mapping[str, Any], callbacks: Sequence[Any]) -> None:
        self._loaders = loaders
        self._stateful: dict[str, Stateful] = {
            f"callback {i}": callback
            for i, callback in enumerate(c for c in callbacks if isinstance(c, Stateful))
        }
        self._plain: dict[str, Any] = {}
        for path, held in reachable(loaders, _may_hold_samplers):
            if isinstance(held, Module | ArrayBatches):
                continue
            if isinstance(held, Iterable | Dataset) and isinstance(held, Stateful):
                self._stateful[path] = held
            elif hasattr(held, "__dict__") and (
                isinstance(held, Sampler | IterableDataset | DataLoader)
                or path in loaders
                or path.endswith("sampler")
            ):
                self._plain[path] = held
        self._at_start = {path: _checksums(held) for path, held in self._plain.items()}

    def state_dict(self) -> dict[str, Any]:
        """Return each object's state by its path."""
        states = {path: held.state_dict() for path, held in self._stateful.items()}
        for path, held in self._plain.items():
            changed = _checksums(held).items() - self._at_start[path].items()
            states[path] = {name: getattr(held, name) for name, _ in sorted(changed)}
        return states

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore each object whose path is in `state_dict`."""
        for path, state in state_dict.items():
            if path in self._stateful:
                self._stateful[path].load_state_dict(state)
            elif path in self._plain:
                vars(self._plain[path]).update(state)
                for name in state:  # so that later checkpoints have it too, changed again or not
                    self._at_start[path].pop(name, None)


def _may_hold_samplers(value: Any) -> bool:
    return not isinstance(value, Module | FunctionType)


def _checksums(owner: Any) -> dict[str, int]:
    """Return a checksum of each attribute that holds plain data, the data set itself apart."""
    return {
        name: own
        for name, value in vars(owner).items()
        if name not in ("dataset", "data_source") and (own := checksum(value)) is not None
    }
