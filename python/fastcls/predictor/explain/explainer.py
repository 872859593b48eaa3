"""`Explainer`: from any model and its input to an `Explanation`."""

from importlib import import_module
from typing import Any

import numpy as np

from fastcls.data.reading import Reading
from fastcls.ops.op import Array
from fastcls.ops.precision import full_precision
from fastcls.predictor.explanation import Explanation
from fastcls.predictor.model import Model

# For each estimator, a module of this package and its class. A model loads only its own.
_EXPLAINERS = {
    "TabularClassifier": (".tables", "TableExplainer"),
    "TextClassifier": (".texts", "TextExplainer"),
    "SequenceClassifier": (".texts", "SequenceExplainer"),
}


class Explainer:
    """Does once what depends on the model alone. It never changes, so threads can share it."""

    @full_precision
    def __init__(self, model: Model) -> None:
        module, name = _EXPLAINERS[model.kind]
        self._model, self._own = model, getattr(import_module(module, __package__), name)(model)

    @full_precision
    def __call__(self, X: Any, label: int | None, reading: Reading | None) -> Explanation:
        """Explain the class at the position `label`, or else each row's predicted one."""
        scores, names, contributions = self._own.explain(X, label, reading)
        no_rows = np.empty(0, np.int64), np.empty(0), np.empty(0)
        indices, values, baseline = map(np.concatenate, zip(no_rows, *scores, strict=True))
        classes = self._model.decision.classes
        return Explanation(classes, indices, values, baseline, names, contributions)

    @full_precision
    def importances(self) -> Array:
        """Return the share of each of a table's columns."""
        return self._own.importances.copy()
