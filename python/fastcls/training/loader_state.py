"""The state of loaders, samplers, data sets and callbacks. Generators are in `state.py`."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from fastcls.nn.module import Module
from fastcls.training.batches import ArrayBatches
from fastcls.training.discovery import reachable
from fastcls.training.fingerprint import SMALL_BYTES, checksum, saved_bytes
from fastcls.training.state import Stateful, generator_access, is_stateful
from fastcls.utils.data import DataLoader, Dataset, IterableDataset, Sampler, Subset


class LoaderState:
    """The state of all that `loaders` hold, and of the callbacks that have a `state_dict`."""

    def __init__(self, loaders: Mapping[str, Any], callbacks: Sequence[Any]) -> None:
        self._parts: dict[str, Stateful] = {
            f"callback {i}": callback for i, callback in enumerate(filter(is_stateful, callbacks))
        }
        for path, held in reachable(loaders, _may_hold_samplers):
            if isinstance(held, Module | ArrayBatches):
                continue
            if isinstance(held, Iterable | Dataset) and is_stateful(held):
                self._parts[path] = held  # type: ignore[assignment]
            elif (
                isinstance(held, Sampler | IterableDataset | DataLoader)
                or path in loaders
                or path.endswith("sampler")
            ) and hasattr(held, "__dict__"):
                self._parts[path] = _ChangedAttributes(held)

    def state_dict(self) -> dict[str, Any]:
        """Return each object's state by its path."""
        return {path: part.state_dict() for path, part in self._parts.items()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore each object whose path is in `state_dict`."""
        for path, state in state_dict.items():
            if path in self._parts:
                self._parts[path].load_state_dict(state)


class _ChangedAttributes:
    """The attributes of a loader or a sampler that the run has changed, such as an epoch count."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner
        self._at_start = self._fingerprints()
        self._changed: set[str] = set()  # at any time, so even if it has its first value again

    def _fingerprints(self) -> dict[str, int]:
        return {
            name: _identity(value) if (own := checksum(value)) is None else own
            for name, value in vars(self._owner).items()
            if name not in ("dataset", "data_source") and generator_access(value) is None
        }

    def state_dict(self) -> dict[str, Any]:
        self._changed.update(dict(self._fingerprints().items() - self._at_start.items()))
        changed = {name: v for name, v in vars(self._owner).items() if name in self._changed}
        if saved_bytes(changed) <= SMALL_BYTES:
            return changed
        # Restoring only some would do harm: shuffled labels without their rows, or a flag that says
        # "loaded" without the cache. Counters stand on their own.
        return {
            name: value
            for name, value in changed.items()
            if isinstance(value, Real) and not isinstance(value, bool)
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        vars(self._owner).update(state_dict)
        self._changed.update(state_dict)


def _identity(value: Any) -> int:
    """Return a number that changes when `value` is replaced, or an item of a list is."""
    return hash(tuple(map(id, value))) if isinstance(value, list | tuple) else id(value)


class RandomSplits:
    """The parts of each `random_split` without a seed, which a new process would draw differently.

    The parts that `fit` was not given are restored too, so a test set gets no training rows.
    """

    def __init__(self, loaders: Mapping[str, Any]) -> None:
        splits = {
            id(held._unseeded_split): (path, held._unseeded_split)
            for path, held in reachable(loaders, _may_hold_samplers)
            if isinstance(held, Subset) and held._unseeded_split
        }
        self._splits = dict(splits.values())

    def state_dict(self) -> dict[str, Any]:
        """Return the indices of each split's parts."""
        return {path: list(map(np.array, parts)) for path, parts in self._splits.items()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the splits whose parts have the same lengths. Any other is other data."""
        for path, parts in self._splits.items():
            saved = state_dict.get(path, ())
            if list(map(len, saved)) == list(map(len, parts)):
                for indices, before in zip(parts, saved, strict=True):
                    indices[:] = before.tolist()


def _may_hold_samplers(value: Any) -> bool:
    return not isinstance(value, Module | FunctionType)
