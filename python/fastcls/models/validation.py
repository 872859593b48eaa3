"""Held-out rows, and the figures of a model on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcls.data.targets import Targets
from fastcls.ops.op import Array
from fastcls.predictor.features import Features
from fastcls.predictor.held_out import HeldOut
from fastcls.predictor.network import Network
from fastcls.training.calibration import Calibration, calibrate, with_class_bias, without_luck
from fastcls.training.folds import stratified_sample
from fastcls.training.metrics import log_loss
from fastcls.training.repeats import design_effect
from fastcls.training.scores import SCORES

_MOST_HELD_OUT = 10_000
_ALL = slice(None)


class Part(NamedTuple):
    """The held-out `rows` that one `member` scores, or with None the whole ensemble."""

    member: int | None
    rows: Array


class Validation:
    """Held-out rows, each of which is scored by members that did not train on it.

    Attributes:
        rows: Their numbers among `features`, in the order of `targets` and of all logits.
        parts: The same rows, by the member that scores them.
        prior: The logits of the classes' shares in training.
        shift: What the weights of the classes add to calibrated logits.
        metric: The name of the figure by which the best weights are chosen.
    """

    def __init__(
        self,
        features: Features,
        targets: Targets,
        folds: Array | None,
        prior: Array,
        shift: Array,
        metric: str,
        rng: np.random.Generator,
        groups: Array | None = None,
    ) -> None:
        """With `folds`, row r is held out by member `folds[r]`. Without, all are by all members."""
        rows = np.arange(len(features)) if folds is None else np.flatnonzero(folds >= 0)
        chosen, stands_for = stratified_sample(targets.labels[rows], _MOST_HELD_OUT, rng)
        if folds is not None:
            by_member = folds[rows[chosen]].argsort(kind="stable")
            chosen, stands_for = chosen[by_member], stands_for[by_member]
        self.rows = rows = rows[chosen]
        self.parts = [Part(None, rows)]
        if folds is not None:
            self.parts = [Part(m, rows[folds[rows] == m]) for m in np.unique(folds[rows]).tolist()]
        own = targets.take(rows)
        self._design_effect = design_effect(own.labels, None if groups is None else groups[rows])
        self.targets = own.weighted(stands_for * (1 if own.weights is None else own.weights))
        self.features, self.prior, self.shift, self.metric = features, prior, shift, metric
        self._shifted_weights = self._weights_with(shift)

    def _weights_with(self, class_logits: Array) -> Array | None:
        """Return the rows' weights, times those of their classes, whose logarithms are given."""
        own = self.targets
        weights = np.ones(len(own.labels)) if own.weights is None else own.weights
        if not own.multilabel:
            weights = weights * np.exp(class_logits - class_logits.max())[own.labels]
        return own.weighted(weights).weights

    def as_given(self, calibrated: Array, class_logits: Array) -> HeldOut:
        """Return the rows with the model's final logits, and the weights that the user gave them.

        `class_logits` is that of `TrainingSet`. `class_weight` is left out, since a rule will meet
        the classes in their real shares.
        """
        logits = calibrated + self.shift.astype(np.float32)
        return HeldOut(logits, self.targets.labels, self._weights_with(class_logits))

    def logits(self, network: Network) -> Array:
        """Return the held-out rows' logits."""
        members = [network if m is None else network.member(m) for m, _ in self.parts]
        features = self.features.select(network.features)  # Each one in a batch is computed.
        return np.concatenate(
            [
                member(batch)
                for member, part in zip(members, self.parts, strict=True)
                for batch in features.chunks(part.rows)
            ]
        )

    def calibrate(self, evidence: Sequence[Array], start: Array | None = None) -> Calibration:
        """`evidence` is each group's logits, less those of the shares that it trained on."""
        return calibrate(evidence, self.targets.labels, self.targets.weights, self.prior, start)

    def calibrate_fully(self, evidence: Sequence[Array]) -> Calibration:
        """`calibrate`, with a bias for each class and without what may be luck."""
        rows = evidence, self.targets.labels, self.targets.weights, self._design_effect
        return without_luck(with_class_bias(self.calibrate(evidence), *rows), *rows)

    def figures(self, calibrated: Array, chosen: Array | slice = _ALL) -> dict[str, float]:
        """Return the log loss, accuracy and metric of the `chosen` rows, with classes weighted."""
        weights = self._shifted_weights
        scored = (
            calibrated[chosen] + self.shift.astype(np.float32),
            self.targets.labels[chosen],
            None if weights is None else weights[chosen],
        )
        names = dict.fromkeys(name for name in ("accuracy", self.metric) if name in SCORES)
        return {"log_loss": log_loss(*scored)} | {name: SCORES[name](*scored) for name in names}

    def loss(self, figures: dict[str, float]) -> float:
        """Return what stopping lowers. The log loss breaks ties of another metric."""
        if self.metric == "log_loss" or np.isnan(figures[self.metric]):
            return figures["log_loss"]
        return 1e-6 * figures["log_loss"] - figures[self.metric]

    def baseline(self) -> dict[str, float]:
        """Return the figures of the classes' shares alone."""
        shares = np.tile(self.prior.astype(np.float32), (len(self.targets.labels), 1))
        return {f"baseline_{name}": value for name, value in self.figures(shares).items()}
