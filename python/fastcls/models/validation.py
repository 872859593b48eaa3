"""Scoring an ensemble on its held-out rows while it trains, and keeping its best weights."""

import numpy as np

from fastcls.data.targets import Targets
from fastcls.models.module import NetworkModule
from fastcls.ops.op import Array
from fastcls.predictor.features import Features
from fastcls.predictor.network import Network
from fastcls.training import History
from fastcls.training.calibration import TemperatureScaling
from fastcls.training.early_stopping import EarlyStopping
from fastcls.training.metrics import accuracy, log_loss

_MOST_HELD_OUT = 10_000
_OVERFITTED = 0.02  # Training stops when three log losses in a row are this far above the best.


class OutOfFoldValidation:
    """A callback for `fit` that scores each held-out row by the member that never trains on it.

    `kept` is the part of the `ensemble` whose best weights are wanted, and `checks` is the number
    of calls in a whole run.

    Attributes:
        temperature: The one that calibrates the best weights.
    """

    def __init__(
        self,
        ensemble: Network,
        kept: Network,
        features: Features,
        targets: Targets,
        folds: Array,
        checks: int,
        rng: np.random.Generator,
    ) -> None:
        rows = np.flatnonzero(folds >= 0)
        if len(rows) > _MOST_HELD_OUT:
            rows = np.sort(rng.choice(rows, _MOST_HELD_OUT, replace=False))
        rows_of_member = [rows[folds[rows] == i] for i in range(ensemble.members)]
        self._parts = [
            (ensemble.member(i), own) for i, own in enumerate(rows_of_member) if len(own)
        ]
        rows = np.concatenate(rows_of_member)
        self._features, self._labels = features, targets.labels[rows]
        self._weights = None if targets.weights is None else targets.weights[rows]
        self._checks_left = checks
        self._scaling = TemperatureScaling()
        self._early_stopping = EarlyStopping(NetworkModule(kept))
        self._ended_best = False
        self.temperature = 1.0
        baseline = self._score(np.tile(targets.prior().astype(np.float32), (len(rows), 1)))
        self.figures = {"rows": len(rows)} | {f"baseline_{k}": v for k, v in baseline.items()}

    def _score(self, logits: Array) -> dict[str, float]:
        return {
            "log_loss": log_loss(logits, self._labels, self._weights),
            "accuracy": accuracy(logits, self._labels, weights=self._weights),
        }

    def __call__(self, history: History) -> bool:
        """Score the ensemble, and return whether it has overfitted past recovery."""
        logits = np.concatenate(
            [member(batch) for member, rows in self._parts for batch in self._features.chunks(rows)]
        )
        temperature = self._scaling.fit(logits, self._labels, self._weights)
        scores = self._score(logits / temperature)
        loss, stopping = scores["log_loss"], self._early_stopping
        history.record(val_loss=loss, val_accuracy=scores["accuracy"])
        self._checks_left -= 1
        # The weights of the last check stay in place, so they need no copy.
        self._ended_best = not self._checks_left and loss < stopping.best_loss
        if self._ended_best or stopping.update(loss):
            self.figures |= scores
            self.temperature = temperature
        recent = history["val_loss"][-3:]
        return min(recent) > stopping.best_loss + _OVERFITTED and recent[-1] > recent[0]

    def restore_best(self) -> None:
        if not self._ended_best:
            self._early_stopping.restore()
