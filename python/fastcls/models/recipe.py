"""What a kind of classifier defines: its encoding, its network, and how long and how to train."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fastcls.data.reading import Reading
from fastcls.data.targets import Targets
from fastcls.models.settings import Settings
from fastcls.nn.parameter import Parameter
from fastcls.optim import Optimizer
from fastcls.predictor.features import Features
from fastcls.predictor.graph import Node
from fastcls.predictor.model import Model
from fastcls.predictor.network import Network

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class TrainingConfig:
    """How to train an ensemble.

    Attributes:
        folds: The number of parts into which the rows are split.
        held_out: Member i does not train on fold i, for i below this count.
        batch_size: Rows in a step.
        steps: The length of the run.
        checks: How often the held-out rows are evaluated on the way.
        rate: The learning rate at its peak.
        schedule: The factor of the learning rates, from the share of the run that is done.
        clip_norm: The limit of the gradients' joint norm.
        lasso: From the number of rows, the strength of a group lasso on the first linear layer.
        kept_member: The one member that the model keeps, or None for all.
    """

    folds: int
    held_out: int
    batch_size: int
    steps: int
    checks: int
    rate: float
    schedule: Callable[[float], float]
    clip_norm: float | None = None
    lasso: Callable[[int], float] | None = None
    kept_member: int | None = None


class LossScale(NamedTuple):
    """What the learning rate of plain gradient descent depends on.

    Attributes:
        terms: The number of losses that a batch's loss is the mean of.
        passes: How often training sees each row, or 0 if that is not known.
    """

    terms: float
    passes: float


class Untrained(NamedTuple):
    """The parts of a new model, and its training rows as the network reads them."""

    encoding: Any
    steps: list[Node]
    network: Network
    features: Features


class Recipe(ABC, Generic[S]):
    """The rules of one kind of classifier, under the user's `settings`."""

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @abstractmethod
    def read(self, X: Any, reading: Reading) -> Sized:
        """Return the training input, checked, in the form that `create` takes."""

    @abstractmethod
    def create(self, data: Any, targets: Targets, rng: np.random.Generator) -> Untrained:
        """Learn the encoding, and make a network whose logits start near the classes' shares."""

    @abstractmethod
    def config(self, model: Model, features: Features) -> TrainingConfig: ...

    @abstractmethod
    def optimizers(
        self, model: Model, parameters: Mapping[str, Parameter], rate: float, scale: LossScale
    ) -> list[Optimizer]: ...

    def read_more(self, model: Model, X: Any, reading: Reading) -> Sized:
        """Return later rows, checked, in a form that the encoding of `model` takes."""
        return model.encoding.read(X, reading)

    def grow(self, model: Model, data: Any) -> None:
        """Make room in `model` for what is new in later rows, where that is possible."""

    def unlearnable(self, model: Model, data: Any, codes: Any) -> str:
        """Name what later rows have that `model` has no place for, if that is much."""
        return ""

    def length(self, rows: int, batch_size: int, steps: float) -> tuple[int, int]:
        """Return the batch size and the steps: these defaults, unless the user has set others."""
        size = min(rows, self.settings.batch_size or batch_size)
        if self.settings.epochs:
            return size, math.ceil(self.settings.epochs * rows / size)
        return size, math.ceil(steps * min(rows, batch_size) / size)


def warm_cosine(done: float) -> float:
    """Rise for a tenth of the run, then fall along a cosine."""
    return done / 0.1 if done < 0.1 else (1 + math.cos(math.pi * (done - 0.1) / 0.9)) / 2
