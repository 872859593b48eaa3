"""A network as a `Module` that `fit` can train, with its loader and its loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcls import nn
from fastcls.data.targets import Targets
from fastcls.models.recipe import LossScale
from fastcls.nn import functional as F
from fastcls.ops.op import Array
from fastcls.predictor.features import Features
from fastcls.predictor.graph import Graph
from fastcls.predictor.layers import LAYERS, Pass
from fastcls.predictor.network import Network
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply, wrap
from fastcls.training.sampling import weighted_batches

_IGNORE_INDEX = -100


class NetworkModule(nn.Module):
    """Gives each member's logits, (N, members * classes). Its parameters share the weights."""

    def __init__(self, network: Network, mask_seeds: Iterator[int] | None = None) -> None:
        super().__init__()
        self.by_name = {name: nn.Parameter(wrap(array)) for name, array in network.weights.items()}
        for name, parameter in self.by_name.items():
            self.register_parameter(name.replace(".", "_"), parameter)
        self._pass = Pass(apply, mask_seeds)
        self.use(network)

    def use(self, network: Network, lasso: float = 0) -> None:
        """Take the present weights of `network`, and put a group lasso on its first linear map."""
        for name, parameter in self.by_name.items():
            parameter._array = network.weights[name]
        layers = list(network.member_layers)
        if lasso:
            first = next(i for i, layer in enumerate(layers) if layer.type == "linear")
            layers[first] = layers[first]._replace(
                options={**layers[first].options, "lasso": lasso}
            )
        self._graph = Graph(layers, LAYERS)

    def forward(self, batch: dict[str, Any]) -> Tensor:
        return self._graph.run(batch | self.by_name, self._pass)


class EnsembleLoader:
    """Batches on which all members train side by side. A batch's target is its rows' numbers.

    Member i does not learn from the rows whose entry in `folds` is i. One epoch is `steps` batches.
    `pos_weight` has the weight of each label's rows of 1, for a multi-label target. With one
    label a row, the loss first lowers the logit of a row's own class by `margin`.
    """

    def __init__(
        self,
        features: Features,
        targets: Targets,
        folds: Array,
        members: int,
        batch_size: int,
        steps: int,
        rng: np.random.Generator,
        pos_weight: Array | None = None,
        margin: float = 0,
    ) -> None:
        self.pos_weight = None if pos_weight is None else wrap(pos_weight.astype(np.float32))
        self.features, self.steps, self.members = features, steps, members
        self.batch_size, self.classes = batch_size, len(targets.classes)
        self.margins = _margins(targets, margin) if margin and not targets.multilabel else None
        if self.margins is not None:
            self.own_classes = targets.labels[:, None]
            # For each row of a batch and each member, the place of its first logit.
            self.starts = np.arange(batch_size * members).reshape(-1, members) * self.classes
        trains_on = folds[:, None] != np.arange(members)
        self.rows = np.flatnonzero(trains_on.any(1))
        weights = None if targets.weights is None else targets.weights[self.rows]
        self.batches = weighted_batches(self.rows, weights, batch_size, rng)
        self.share = float(trains_on[self.rows].mean())
        self.masks: Array | None = None
        if targets.multilabel:
            self.labels, self.masks = targets.labels, (trains_on / self.share).astype(np.float32)
        else:
            self.labels = np.where(trains_on, targets.labels[:, None], _IGNORE_INDEX)

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Array]]:
        for _, rows in zip(range(self.steps), self.batches, strict=False):
            yield self.features[rows], rows

    def loss(self, logits: Tensor, rows: Array) -> Tensor:
        if self.margins is not None:  # A constant has no gradient, so the tape is left out.
            array, places = logits._array, self.starts + self.own_classes.take(rows, 0)
            array.put(places, array.take(places) - self.margins.take(rows, 0))
        logits, labels = logits.view(-1, self.classes), self.labels.take(rows, 0)
        if self.masks is None:
            return F.cross_entropy(logits, wrap(labels.ravel()))
        labels, masks = labels.repeat(self.members, 0), self.masks[rows].reshape(-1, 1)
        return F.binary_cross_entropy_with_logits(
            logits, wrap(labels), wrap(masks), pos_weight=self.pos_weight
        )

    def loss_scale(self, total_steps: int) -> LossScale:
        """`total_steps` is the length of the whole run, or 0 if that is not known."""
        terms = self.batch_size * self.members * self.share
        terms *= 1 if self.masks is None else self.classes
        return LossScale(terms, self.batch_size * total_steps / len(self.rows))


def _margins(targets: Targets, margin: float) -> Array:
    """Return each row's margin, (N, 1).

    A class with most of the rows gets a smaller one. With the full margin, it would raise its own
    logit on all rows, which no temperature can undo.
    """
    counts = np.bincount(targets.labels, targets.weights)[targets.labels]
    total = len(counts) if targets.weights is None else targets.weights.sum()
    odds_against = (total - counts) / np.maximum(counts, total / 2)
    return (margin * np.minimum(1, odds_against) ** 2).astype(np.float32)[:, None]
