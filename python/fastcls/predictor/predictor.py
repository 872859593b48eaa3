"""`Predictor`: a saved classifier, ready to predict."""

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastcls.data.messages import listed, quoted
from fastcls.data.options import CellOptions
from fastcls.data.reading import Reading
from fastcls.ops.op import Array
from fastcls.predictor.explanation import Explanation
from fastcls.predictor.model import Model
from fastcls.serialization import File

if TYPE_CHECKING:
    from fastcls.predictor.explain.explainer import Explainer


class Predictor:
    """Predicts with any classifier that was saved from Python or by `fastcls train`.

    It needs only the base install. It never changes, so threads can share it, and it pickles.

    `X` is whatever the classifier took: for a table a dict (one row), a list of dicts or of rows,
    an array, a sparse matrix or a data frame; otherwise a string, or a list or column of them.
    Values are read as they were in training. If these rows write them differently, pass `decimal`,
    `dates`, `first_year` or `missing`, as for `TableEncoder`.
    """

    __slots__ = ("__weakref__", "_explainer", "_model", "_origin")

    def __init__(self, model: Model) -> None:
        self._model = model
        self._origin: Predictor | None = None
        self._explainer: Explainer | None = None

    @classmethod
    def load(cls, path: File) -> Self:
        """Open a model file of any version. A damaged or foreign file raises ValueError."""
        return cls(Model.load(path))

    def save(self, path: File, *, quantize: bool = False) -> None:
        """Write the model as one file of data. With `quantize`, write what `quantized` returns."""
        self._model.save(path, quantize=quantize)

    def quantized(self) -> Self:
        """Return a predictor with int8 weights and products, which cannot be trained further."""
        return type(self)(self._model.quantized().detached())

    def with_rule(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, **changes: Any
    ) -> Self:
        """Return a predictor with another decision rule, which shares this one's weights.

        Args:
            X, y, sample_weight: Rows that the model was not trained on, to tune and score the rule.
                Without them it is tuned by the model's summary of the rows that training held out.
            changes: Any of `threshold`, `costs`, `min_confidence` and `coverage`, as the estimators
                take them. None removes that part of the rule, and parts that are not named stay.
        """
        model = self._model
        rule = model.decision.rule.changed(changes)
        new = type(self)(model.with_rule(rule, model.held_out(X, y, sample_weight)))
        # `partial_fit` leaves the weights alone only while the predictor that it gave out lives.
        new._origin = self._origin or self
        return new

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX file that gives `predict_proba`. This needs the extra "onnx".

        A model that ONNX cannot express whole, such as one of n-grams, raises ValueError. A
        decision rule is not in the graph: it goes into the file's metadata, with a warning.
        """
        from fastcls.predictor.onnx import export

        export(self._model, path, self.label_names_)

    def __getstate__(self) -> dict[str, Any]:
        return self._model.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._model = Model.from_state(state, "the pickle")
        self._origin = self._explainer = None

    def __repr__(self) -> str:
        return f"<Predictor: a {self._model.kind} of {len(self.classes_):,} classes>"

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the columns of `predict_proba`."""
        classes = self._model.decision.classes.view()
        classes.flags.writeable = False
        return classes

    @property
    def label_names_(self) -> list[str] | None:
        """For a multi-label model whose labels had names, those names."""
        names = self._model.record.source.targets
        is_named = self._model.decision.multilabel and len(names) == len(self.classes_)
        return list(names) if is_named else None

    @property
    def rule_(self) -> dict[str, Any]:
        """The rule's "threshold", "costs", "min_confidence", and "min_margin" or "max_entropy"."""
        return self._model.decision.numbers()

    @property
    def metadata_(self) -> dict[str, Any]:
        """What was given to `save`."""
        return dict(self._model.record.metadata)

    def predict(self, X: Any, **options: Any) -> Array:
        """Return each row's label, or for a multi-label model a matrix of 0 and 1.

        It is the most probable one, unless the model has a decision rule. If that rule can abstain,
        the array holds objects, with None for each row that gets no answer.
        """
        decision = self._model.decision
        return decision.labels(decision.calibrate(self._logits(X, options)))

    def predict_top_k(self, X: Any, k: int, **options: Any) -> tuple[Array, Array]:
        """Return the `k` most probable labels of each row, best first, and their probabilities.

        Both arrays are (rows, k), or narrower if there are fewer classes. No rule applies to them.
        """
        decision = self._model.decision
        positions, probabilities = decision.top(decision.calibrate(self._logits(X, options)), k)
        return decision.classes[positions], probabilities

    def predict_proba(self, X: Any, **options: Any) -> Array:
        """Return calibrated float32 probabilities, with a column for each of `classes_`."""
        decision = self._model.decision
        return decision.probabilities(decision.calibrate(self._logits(X, options)))

    def _calibrated_logits(self, codes: Any) -> Array:
        """For the commands, which encode a file in blocks and score it from its logits."""
        return self._model.decision.calibrate(self._model.logits_of(codes))

    def predict_log_proba(self, X: Any, **options: Any) -> Array:
        """Return the logarithms of the probabilities, which are finite where those round to 0."""
        decision = self._model.decision
        return decision.log_probabilities(decision.calibrate(self._logits(X, options)))

    def decision_function(self, X: Any, **options: Any) -> Array:
        """Return calibrated logits or, for two classes, the second's log-odds."""
        decision = self._model.decision
        return decision.scores(decision.calibrate(self._logits(X, options)))

    def explain(self, X: Any, label: Any = None, **options: Any) -> Explanation:
        """Return each column's or word's contribution to the score of each row's predicted class.

        A row on which the rule abstains is explained by the class that it would have had. With
        `label`, that class is explained in every row.
        """
        reading = Reading(CellOptions(**options))
        explanation = self._explaining()(X, self._position(label), reading)
        reading.warn()
        return explanation

    @property
    def feature_importances_(self) -> Array:
        """For a table, each column's share of the mean absolute contribution of `explain`."""
        if self._model.kind != "TabularClassifier":
            raise AttributeError(f"a {self._model.kind} has no feature_importances_; use explain")
        return self._explaining().importances()

    def _explaining(self) -> "Explainer":
        if self._explainer is None:
            from fastcls.predictor.explain.explainer import Explainer

            self._explainer = Explainer(self._model)
        return self._explainer

    def _position(self, label: Any) -> int | None:
        if label is None:
            return None
        names = self.label_names_
        known = names if names and isinstance(label, str) else list(self.classes_)
        if np.ndim(label) or label not in known:
            raise ValueError(f"label is {quoted(label)}, but must be one of {listed(known, 5)}")
        return known.index(label)

    def _logits(self, X: Any, options: dict[str, Any]) -> Array:
        if not options:
            return self._model.logits(X)
        reading = Reading(CellOptions(**options))
        logits = self._model.logits(X, reading)
        reading.warn()
        return logits
