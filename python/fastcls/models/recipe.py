"""What a kind of classifier defines: its encoding, its network, and how long and how to train."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from fastcls.data.reading import Reading
from fastcls.models.settings import Settings
from fastcls.models.training_set import Inputs, TrainingSet
from fastcls.nn.parameter import Parameter
from fastcls.ops.op import Array
from fastcls.optim import Optimizer
from fastcls.predictor.features import Features
from fastcls.predictor.graph import Node
from fastcls.predictor.network import Network

if TYPE_CHECKING:
    from fastcls.models.group import MemberGroup

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class TrainingConfig:
    """How to train a group of members by gradient descent.

    Attributes:
        batch_size: Rows in a step.
        steps: The length of the run.
        checks: How often the held-out rows are evaluated on the way.
        rate: The learning rate at its peak.
        schedule: The factor of the learning rates, from the share of the run that is done.
        clip_norm: The limit of the gradients' joint norm.
        lasso: The strength of a group lasso on the first linear layer.
        margin: What the loss takes from each row's logit of its own class.
        kept_member: The one member that the model keeps, or None for all.
        averaging: The share of the run over which the weights are averaged, or 0 for the latest.
    """

    batch_size: int
    steps: int
    checks: int
    rate: float
    schedule: Callable[[float], float]
    clip_norm: float | None = None
    lasso: float = 0
    margin: float = 0
    kept_member: int | None = None
    averaging: float = 0


class LossScale(NamedTuple):
    """What the learning rate of plain gradient descent depends on.

    Attributes:
        terms: The number of losses that a batch's loss is the mean of.
        passes: How often training sees each row, or 0 if that is not known.
    """

    terms: float
    passes: float


class Untrained(NamedTuple):
    """The parts of a new model, and its training rows as the networks read them.

    Attributes:
        folds: For each row, the member that does not train on it, or -1.
        groups: By name. Each has the same number of members, and their logits are mixed.
    """

    encoding: Any
    steps: list[Node]
    features: Features
    folds: Array
    groups: dict[str, "MemberGroup"]


class Recipe(ABC, Generic[S]):
    """The rules of one kind of classifier, under the user's `settings`."""

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @abstractmethod
    def read(self, X: Any, reading: Reading) -> Inputs:
        """Return the training input, checked."""

    @abstractmethod
    def create(self, training: TrainingSet, rng: np.random.Generator) -> Untrained:
        """Learn the features, and make networks whose logits start near the classes' shares."""

    @abstractmethod
    def config(self, network: Network, steps: list[Node], features: Features) -> TrainingConfig:
        """Return how `partial_fit` trains on these rows: only the batch size, rate and clipping."""

    @abstractmethod
    def optimizers(
        self,
        encoding: Any,
        network: Network,
        parameters: Mapping[str, Parameter],
        rate: float,
        scale: LossScale,
    ) -> list[Optimizer]: ...

    def read_first_part(self, X: Any, reading: Reading) -> Inputs:
        """Like `read`, for the first rows of a stream."""
        return self.read(X, reading)

    def length(self, rows: int, batch_size: int, steps: float) -> tuple[int, int]:
        """Return the batch size and the steps: these defaults, unless the user has set others."""
        size = min(rows, self.settings.batch_size or batch_size)
        if self.settings.epochs:
            return size, math.ceil(self.settings.epochs * rows / size)
        return size, math.ceil(steps * min(rows, batch_size) / size)


def warm_cosine(done: float) -> float:
    """Rise for a tenth of the run, then fall along a cosine."""
    return done / 0.1 if done < 0.1 else (1 + math.cos(math.pi * (done - 0.1) / 0.9)) / 2
