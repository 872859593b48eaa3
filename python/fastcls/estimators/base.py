"""scikit-learn's protocol over a `Trainer`, for all three classifiers."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_consistent_length, column_or_1d

from fastcls.models.settings import Settings, check_settings
from fastcls.models.trainer import Trainer
from fastcls.ops.op import Array
from fastcls.predictor import Predictor
from fastcls.predictor.explanation import Explanation
from fastcls.predictor.model import Model
from fastcls.predictor.rule import Rule
from fastcls.serialization import File
from fastcls.training import History

_SAVED = "fastcls_saved"  # In a pickle, the key of the saved form.


class Classifier(Settings, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What the three classifiers share.

    Attributes:
        metadata_: What was given to `save`, if the model was loaded.
    """

    _trainer: Trainer
    metadata_: dict[str, Any]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train from the start. If that fails or is interrupted, an earlier model stays whole.

        Args:
            y: Labels of any type, or a matrix of 0 and 1 with a column for each label.
            sample_weight: A weight or a count for each row.
            groups: For each row, its customer, patient or the like. A group is held out whole.
            X_val, y_val: Rows to stop and calibrate on, so that none of `X` is held out.
            sample_weight_val: Their weights. If only `X` has weights, each class of these rows is
                weighted to the share that it has in `X`.
            checkpoint: With `fine_tune=True`, a file to write as training goes. If it exists, the
                run resumes from it. One made with other data or settings raises ValueError.
        """
        given = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        self._trainer = Trainer.fit(
            self, X, y, sample_weight, groups=groups, checkpoint=checkpoint, **given
        )
        self.metadata_ = {}
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, going on from any earlier training.

        The model grows with the rows: new classes, labels, levels, tokens and n-grams get places,
        and so do columns that were constant or empty, and numbers on another scale than before. So
        the first part may be as narrow as one row. `classes` fixes the classes from that call on,
        and others are then refused.

        No rows are held out, so the temperature and a tuned rule stay as they are. Rows that weigh
        more or less than those so far get that much more or less than one pass.
        """
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all rows at once; pass a dict")
        if self.__sklearn_is_fitted__():
            self._trainer.partial_fit(self, X, y, classes, sample_weight)
        else:
            self._trainer, self.metadata_ = Trainer.start(self, X, y, classes, sample_weight), {}
        return self

    def set_rule(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, **changes: Any
    ) -> Self:
        """Change the decision rule of the fitted model, and its arguments, without training again.

        This takes what `Predictor.with_rule` does. `validation_` is then of the rows `X` and `y`.
        Without those it is None under a new rule, since the model holds no rows to score.
        """
        rule = Rule.of(self).changed(changes)
        self._fitted().set_rule(rule, X, y, sample_weight)
        return self.set_params(**rule._asdict())

    def predict(self, X: Any, **options: Any) -> Array:
        """Return each row's label, or for a multi-label target a matrix of 0 and 1.

        It is the most probable one, unless there is a decision rule. If that rule can abstain, the
        array holds objects, with None for each row that gets no answer. `options` are as for
        `Predictor`.
        """
        return self._fitted().predictor().predict(X, **options)

    def predict_top_k(self, X: Any, k: int, **options: Any) -> tuple[Array, Array]:
        """Return the `k` most probable labels of each row, best first, and their probabilities."""
        return self._fitted().predictor().predict_top_k(X, k, **options)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of all rows that `predict` gets right. An abstained row is not right."""
        if not self._fitted().model.decision.abstains:
            return float(super().score(X, y, sample_weight))
        predicted, truth = self.predict(X), column_or_1d(np.asarray(y))
        check_consistent_length(predicted, truth, sample_weight)
        right = [
            own is not None and own == true for own, true in zip(predicted, truth, strict=True)
        ]
        return float(np.average(right, weights=sample_weight))

    def predict_proba(self, X: Any, **options: Any) -> Array:
        """Return calibrated float32 probabilities, with a column for each of `classes_`."""
        return self._fitted().predictor().predict_proba(X, **options)

    def predict_log_proba(self, X: Any, **options: Any) -> Array:
        """Return the logarithms of the probabilities, which are finite where those round to 0."""
        return self._fitted().predictor().predict_log_proba(X, **options)

    def decision_function(self, X: Any, **options: Any) -> Array:
        """Return calibrated logits or, for two classes, the second's log-odds."""
        return self._fitted().predictor().decision_function(X, **options)

    def explain(self, X: Any, label: Any = None, **options: Any) -> Explanation:
        """Return each column's or word's contribution to the score of each row's predicted class.

        With `label`, that class is explained in every row.
        """
        return self._fitted().predictor().explain(X, label, **options)

    def predictor(self) -> Predictor:
        """Return the model as it is now, which later training does not change."""
        return self._fitted().predictor()

    # Fitted attributes

    def __sklearn_is_fitted__(self) -> bool:
        return "_trainer" in self.__dict__

    def _fitted(self) -> Trainer:
        try:
            return self._trainer
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"this {name} is not fitted yet; call fit first") from None

    @property
    def classes_(self) -> Array:
        """The sorted labels; for a multi-label target, the numbers of its columns."""
        return self._fitted().model.decision.classes

    @property
    def label_names_(self) -> list[str] | None:
        """For a multi-label target whose columns had names, those names."""
        return self._fitted().predictor().label_names_

    @property
    def temperature_(self) -> float:
        """What the logits are divided by."""
        return self._fitted().model.decision.temperature

    @property
    def rule_(self) -> dict[str, Any]:
        """The rule's "threshold", "costs", "min_confidence", and "min_margin" or "max_entropy"."""
        return self._fitted().predictor().rule_

    @property
    def history_(self) -> History:
        """The history of training."""
        return self._fitted().history

    @property
    def validation_(self) -> dict[str, float] | None:
        """The figures of the rule in force on held-out rows, or None if no rows have scored it.

        They are the "accuracy" and the "log_loss" on so many "rows", and the "baseline_accuracy"
        and "baseline_log_loss" of the classes' shares alone. Where rows repeat, those named
        "unrepeated_" are of the rows that occur once. A decision rule adds its metric, its "cost",
        or its "coverage" and "answered_accuracy".
        """
        return self._fitted().model.validation

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.classifier_tags.multi_class = self.threshold is None
        of_one_class = self.costs, self.min_confidence, self.coverage
        tags.classifier_tags.multi_label = all(part is None for part in of_one_class)
        return tags

    # Saving

    def save(
        self, path: File, metadata: Mapping[str, Any] | None = None, *, quantize: bool = False
    ) -> None:
        """Write the model as one file of data, for `fastcls.estimators.load` or `Predictor.load`.

        `metadata` is the caller's own data, in the types that `fastcls.save` takes. `quantize`
        stores the weights as int8, for a smaller file that predicts but cannot be trained further.
        """
        self._fitted().save(path, self, self.metadata_ if metadata is None else metadata, quantize)

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX file that gives `predict_proba`, as `Predictor.export_onnx` does."""
        self._fitted().predictor().export_onnx(path)

    @classmethod
    def load(cls, path: File) -> Self:
        """Return what `save` wrote, which must be a classifier of this kind."""
        return load_as(path, [cls])

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if trainer := state.pop("_trainer", None):
            state[_SAVED] = trainer.state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if saved := state.pop(_SAVED, None):
            state["_trainer"] = Trainer.from_state(saved)
        super().__setstate__(state)


def load_as(path: File, types: Sequence[type[Classifier]]) -> Any:
    """Return a saved classifier as the one among `types` that is of its kind."""
    import pandas  # noqa: F401  (labels that were pandas' values then come back as such)

    model = Model.load(path)
    kinds = {own.kind: own for own in types}
    if model.kind not in kinds:
        raise ValueError(f"{str(path)!r} holds a {model.kind!r}, not a {' or '.join(kinds)}")
    try:
        settings = model.record.settings
        if model.encoder and not (settings.get("fine_tune") or model.encoder.network.is_quantized):
            # It is the very one that was given. Its name lacks the prefix, and needs the files.
            settings = settings | {"encoder": model.encoder}
        classifier = kinds[model.kind](**settings)
        check_settings(classifier)
        classifier._trainer = Trainer.of(model, classifier.random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{str(path)!r} is not a whole classifier ({error!r})") from None
    classifier.metadata_ = model.record.metadata
    return classifier
