"""All that a run needs in order to go on: kept in memory, and in a checkpoint."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

import fastcls
from fastcls.nn.module import Module
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.tensors.generator import Generator, default_generator
from fastcls.training.history import History
from fastcls.training.ranks import Distributed

_FORMAT = "fastcls.fit 1"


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
    history: History = field(default_factory=History)
    best_weights: dict[str, Array] | None = None
    best_loss: float = math.inf
    epochs_since_best: int = 0
    # Chooses the held-out rows, and leaves the main stream of random numbers where it is.
    split_seed: int = field(default_factory=lambda: default_generator.initial_seed() % 2**32 + 1)

    @property
    def epochs_done(self) -> int:
        return len(self.history.get("step", ()))

    def last(self, name: str) -> float:
        return self.history.get(name, [0])[-1]

    def keep_if_best(self) -> None:
        """Judge the epoch that has just ended by its validation loss."""
        self.epochs_since_best += 1
        if (loss := self.last("val_loss")) < self.best_loss:
            self.best_weights = copy_weights(self.model)
            self.best_loss, self.epochs_since_best = loss, 0

    def save(self, path: str | os.PathLike[str] | None, ranks: Distributed) -> None:
        """Have rank 0 write a checkpoint, if it has a path, with every rank's random state."""
        if path is None and ranks.world_size == 1:
            return
        positions = [generator.get_state()._array for generator in self.generators]
        first, *others = ranks.gather({"split_seed": self.split_seed, "random": positions})
        if path is None or ranks.rank:
            return
        checkpoint = {
            "format": _FORMAT,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": None if self.scheduler is None else self.scheduler.state_dict(),
            "history": dict(self.history),
            "best": (self.best_weights, self.best_loss, self.epochs_since_best),
            **first,
            "other_ranks": others,
        }
        fastcls.save(checkpoint, path)

    def load(self, path: str | os.PathLike[str], ranks: Distributed) -> None:
        saved = fastcls.load(path)
        if not isinstance(saved, dict) or saved.get("format") != _FORMAT:
            raise ValueError(f"fit: {path} exists, but is not a checkpoint that fit wrote")
        if (saved["scheduler"] is None) != (self.scheduler is None):
            had = "without" if saved["scheduler"] is None else "with"
            raise ValueError(f"fit: {path} is from a run {had} a scheduler, unlike this one")
        each = [saved, *saved.get("other_ranks", ())]
        own = each[ranks.rank % len(each)]  # the run may go on with more ranks
        if len(own["random"]) != len(self.generators):
            raise ValueError(f"fit: {path} is from a run whose loader had other generators")
        self.model.load_state_dict(saved["model"])
        self.optimizer.load_state_dict(saved["optimizer"])
        if self.scheduler is not None:
            self.scheduler.load_state_dict(saved["scheduler"])
        self.history = History(saved["history"])
        self.best_weights, self.best_loss, self.epochs_since_best = saved["best"]
        self.split_seed = own["split_seed"]
        for generator, position in zip(self.generators, own["random"], strict=True):
            generator.set_state(position)
