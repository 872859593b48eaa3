"""The decision rule: from logits to probabilities and labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.predictor.graph import require


class Decision(NamedTuple):
    """Logits are divided by `temperature`, and then choose one class or, if `multilabel`, any."""

    classes: Array
    multilabel: bool = False
    temperature: float = 1.0

    def calibrate(self, logits: Array) -> Array:
        """Apply the temperature, in place."""
        logits *= 1 / self.temperature
        return logits

    def probabilities(self, calibrated: Array) -> Array:
        if self.multilabel:
            return _core.activate(calibrated, "sigmoid", 0.0, 0.0, (None,))[0]
        return _core.softmax(calibrated, 1, False)

    def log_probabilities(self, calibrated: Array) -> Array:
        if self.multilabel:
            return -np.logaddexp(0, -calibrated)
        return _core.softmax(calibrated, 1, True)

    def scores(self, calibrated: Array) -> Array:
        """Return what scikit-learn's `decision_function` does: one column for two classes."""
        is_binary = len(self.classes) == 2 and not self.multilabel
        return calibrated[:, 1] - calibrated[:, 0] if is_binary else calibrated

    def labels(self, logits: Array) -> Array:
        return (logits > 0).astype(np.int64) if self.multilabel else self.classes[logits.argmax(1)]

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Decision":
        decision = cls(**state)
        require(decision.classes.ndim == 1 and len(decision.classes) >= 1, "classes")
        require(isinstance(decision.multilabel, bool), "kind of target")
        require(1e-6 < float(decision.temperature) < 1e6, "temperature")
        return decision
