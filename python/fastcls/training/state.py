"""All that a run needs in order to go on: kept in memory, and in a checkpoint."""

import math
import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from numbers import Real
from operator import index
from typing import Any, Protocol, runtime_checkable

import fastcls
from fastcls.nn.module import Module
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.generator import Generator, default_generator
from fastcls.training.history import History
from fastcls.training.ranks import Distributed

_FORMAT = "fastcls.fit 1"
_RECORDED = ("step", "lr", "loss", "val_loss", "seconds")  # a callback may add anything else


@runtime_checkable
class Stateful(Protocol):
    """Anything whose state can be saved and loaded, such as a module or an optimizer."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state_dict: Any, /) -> Any: ...


def copy_weights(model: Module) -> dict[str, Array]:
    """Return a `state_dict` that later steps do not change."""
    return {key: memory.copy(tensor._array) for key, tensor in model.state_dict().items()}


def generators_of(loader: Any) -> list[Generator]:
    """Return the streams of random numbers that an epoch over `loader` may draw from."""
    owners = (loader, getattr(loader, "sampler", None))
    own = [getattr(owner, "generator", None) for owner in owners]
    return [default_generator, *(g for g in own if isinstance(g, Generator))]


@dataclass
class State:
    model: Module
    optimizer: Any
    scheduler: Any
    generators: list[Generator]
    early_stopping: Stateful
    history: History = field(default_factory=History)
    # Chooses the held-out rows, and leaves the main stream of random numbers where it is.
    split_seed: int = field(default_factory=lambda: default_generator.initial_seed() % 2**32 + 1)

    @property
    def epochs_done(self) -> int:
        return len(self.history.get("step", ()))

    def last(self, name: str) -> float:
        return self.history.get(name, [0])[-1]

    def save(self, path: str | os.PathLike[str] | None, ranks: Distributed) -> None:
        """Have rank 0 write a checkpoint, if it has a path, with every rank's random state."""
        if path is None and ranks.world_size == 1:
            return
        positions = [generator.get_state()._array for generator in self.generators]
        first, *others = ranks.gather({"split_seed": self.split_seed, "random": positions})
        if path is None or ranks.rank:
            return
        loss, epochs, states = self.early_stopping.state_dict().values()
        checkpoint = {
            "format": _FORMAT,
            "classes": self._classes(),
            **{name: part.state_dict() for name, part in self._parts().items()},
            "history": dict(self.history),
            "best": (states and states[0], loss, epochs),
            **first,
            "other_ranks": others,
        }
        fastcls.save(checkpoint, path)

    def load(self, path: str | os.PathLike[str], ranks: Distributed) -> None:
        """Take over a checkpoint. If it does not suit this run, nothing is changed."""
        saved = fastcls.load(path)
        if not isinstance(saved, dict) or str(saved.get("format")) != _FORMAT:
            raise ValueError(f"fit: {path} exists, but is not a checkpoint that fit wrote")
        with ExitStack() as undo:
            try:
                self._restore(saved, ranks, undo)
            except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
                raise ValueError(
                    f"fit: the checkpoint {path} does not suit this run ({error}); delete it to "
                    "start again"
                ) from None
            undo.pop_all()

    def _parts(self) -> dict[str, Any]:
        scheduler = {} if self.scheduler is None else {"scheduler": self.scheduler}
        return {"optimizer": self.optimizer, **scheduler, "model": self.model}

    def _classes(self) -> str:
        optimizer = getattr(self.optimizer, "optimizer", self.optimizer)  # within a Distributed
        scheduler = "no scheduler" if self.scheduler is None else type(self.scheduler).__name__
        return f"{type(optimizer).__name__} and {scheduler}"

    def _restore(self, saved: dict[str, Any], ranks: Distributed, undo: ExitStack) -> None:
        if saved["classes"] != self._classes():
            raise ValueError(f"it has {saved['classes']}, not {self._classes()}")
        each = [saved, *saved["other_ranks"]]
        own = each[ranks.rank % len(each)]  # the run may go on with more ranks
        if len(own["random"]) != len(self.generators):
            raise ValueError("its loader had other generators")
        self.history, self.split_seed = History(saved["history"]), index(own["split_seed"])
        History.restored({name: self.history[name] for name in _RECORDED if name in self.history})
        best, loss, epochs = saved["best"]
        self.early_stopping.load_state_dict(
            {"best_loss": loss, "epochs_since_best": epochs, "best_states": best and [best]}
        )
        if not 0 < self.last("step") < math.inf or not math.isfinite(self.last("seconds")):
            raise ValueError("its history has no steps")
        if best is not None and _shapes(best) != _shapes(saved["model"]):
            raise ValueError("its best weights are not its model's")
        for generator, position in zip(self.generators, own["random"], strict=True):
            undo.callback(generator.set_state, generator.get_state())
            generator.set_state(position)
        for name, part in self._parts().items():
            if not _is_like(saved[name], before := part.state_dict()):
                raise ValueError(f"the state of its {name} has another form")
            if part is not self.model:  # which is last, and checks before it copies
                undo.callback(part.load_state_dict, before)
            part.load_state_dict(saved[name])


def _shapes(weights: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(array.shape) for name, array in weights.items()}


def _is_like(saved: Any, own: Any) -> bool:
    """Whether two states have numbers, lists and dicts in the same places, where both have any."""
    if isinstance(own, dict):
        return isinstance(saved, dict) and all(
            _is_like(saved[k], own[k]) for k in own if k in saved
        )
    if isinstance(own, list | tuple):
        return isinstance(saved, list | tuple) and all(map(_is_like, saved, own))
    # A scheduler keeps what it was given, which may be a tensor or None in place of a number.
    return isinstance(saved, Real | Tensor | None) or not isinstance(own, Real)
