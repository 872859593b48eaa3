"""`Trainer`: a model that can learn more, and that hands out predictors while it does."""

import copy
import os
import threading
import weakref
from collections.abc import Iterator, Mapping, Sized
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastcls.data.reading import Reading, warn_user
from fastcls.data.targets import (
    Targets,
    read_class_weight,
    read_groups,
    read_part,
    read_sample_weight,
    read_targets,
)
from fastcls.models.background import (
    learn_background,
    sample_of,
    update_background,
    update_importances,
)
from fastcls.models.encoder_head import encoder_of
from fastcls.models.ensemble import Ensemble, Fitted
from fastcls.models.group import GradientGroup
from fastcls.models.recipe import Recipe
from fastcls.models.sequence import SequenceRecipe
from fastcls.models.settings import Settings, cell_options, check_settings, settings_state
from fastcls.models.stream import Stream, extend_history
from fastcls.models.tabular import TabularRecipe
from fastcls.models.text import TextRecipe
from fastcls.models.training_set import Inputs, Labelled, TrainingSet
from fastcls.ops.op import Array
from fastcls.ops.precision import full_precision
from fastcls.predictor import Predictor
from fastcls.predictor.decision import Decision
from fastcls.predictor.features import Features, named_codes
from fastcls.predictor.held_out import LEAST_ROWS
from fastcls.predictor.model import Model, Record, Source
from fastcls.predictor.rule import Rule
from fastcls.serialization import File
from fastcls.training import History
from fastcls.training.ranks import launched_rank

_RECIPES: dict[str, Any] = {
    "TabularClassifier": TabularRecipe,
    "TextClassifier": TextRecipe,
    "SequenceClassifier": SequenceRecipe,
}


class Trainer:
    """Holds a `model`, with the `Stream` with which it goes on learning."""

    def __init__(self, model: Model, stream: Stream) -> None:
        self._adopt(model)
        self._stream = stream
        self._lock = threading.RLock()
        self._predictor: Predictor | None = None

    @classmethod
    def of(cls, model: Model, random_state: Any) -> Self:
        """Return a trainer that goes on from a loaded model."""
        return cls(model, Stream(model.kind, *_random_stream(random_state)))

    def _adopt(self, model: Model) -> None:
        self.model, self.history = model, History(model.record.history)
        model.record = model.record._replace(history=self.history)

    @classmethod
    @full_precision
    def fit(
        cls,
        settings: Settings,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        reading: Reading | None = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        val_reading: Reading | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train a new model. Without a `reading`, doubts about the input become warnings."""
        recipe, seed = _recipe(settings, checkpoint=checkpoint), settings.random_state
        fine_tunes = getattr(settings, "fine_tune", False)
        if checkpoint is not None and not fine_tunes:
            raise ValueError("a checkpoint is for fine_tune=True; other training does not resume")
        if seed is None and fine_tunes and (checkpoint is not None or launched_rank()[1] > 1):
            seed = 0  # A resumed run, and each rank, must draw the same folds and batches.
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        if X_val is None and sample_weight_val is not None:
            raise ValueError("sample_weight_val weighs the rows of X_val, which is not given")
        if X_val is not None and settings.holdout == "last":
            raise ValueError("holdout='last' holds out rows of X, so it does not go with X_val")
        inputs = _read(recipe, X, reading)
        targets = read_targets(y, _row_count(inputs))
        Rule.of(settings).check(targets.classes, targets.multilabel)
        weights = read_sample_weight(sample_weight, targets)
        class_weight = read_class_weight(settings.class_weight, targets, weights)
        rng, mask_seeds = _random_stream(seed)
        rows = Labelled(inputs, targets, weights, read_groups(groups, len(inputs)))
        sample = sample_of(inputs, weights)
        ensemble = Ensemble(recipe, class_weight, rng, mask_seeds)
        if X_val is not None:
            fitted = ensemble.fit(
                rows,
                lambda e: _validation(e, X_val, y_val, sample_weight_val, targets, val_reading),
            )
        else:
            fitted = (
                ensemble.fit_in_order(rows) if settings.holdout == "last" else ensemble.fit(rows)
            )
        self = cls._of(settings, targets, fitted, rng, mask_seeds)
        self._count_rows(len(inputs), _row_weights(settings, targets, weights, class_weight))
        learn_background(self.model, sample)
        return self

    @classmethod
    @full_precision
    def start(cls, settings: Settings, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        """Make a new model from the first part of the rows, and pass over them once."""
        recipe, reading = _recipe(settings), Reading(cell_options(settings))
        inputs = recipe.read_first_part(X, reading)
        reading.warn()
        targets = read_part(y, _row_count(inputs), classes, None, False)[0]
        Rule.of(settings).check(targets.classes, targets.multilabel, classes is not None)
        weights, pos_weight = _stream_weights(settings, targets, sample_weight, classes is not None)
        rng, mask_seeds = _random_stream(settings.random_state)
        no_shift, sample = np.zeros(len(targets.classes)), sample_of(inputs, weights)
        training = TrainingSet(
            inputs, targets.weighted(weights), None, len(inputs), "stream", no_shift
        )
        encoding, steps, features, _, groups = recipe.create(training, rng)
        (group,) = groups.values()
        assert isinstance(group, GradientGroup)
        fitted = Fitted(
            encoding, steps, group.network, 1.0, History(), None, (), encoder_of(features)
        )
        self = cls._of(settings, targets, fitted, rng, mask_seeds)
        self.model.record = self.model.record._replace(fixed_classes=classes is not None)
        self._one_pass(recipe, features, targets, weights, pos_weight)
        learn_background(self.model, sample)
        return self

    @classmethod
    def _of(
        cls,
        settings: Settings,
        targets: Targets,
        fitted: Fitted,
        rng: np.random.Generator,
        mask_seeds: Iterator[int],
    ) -> Self:
        encoding, steps, network, temperature, history, figures, facts, encoder, rows = fitted
        source = Source(targets=targets.names)
        record = Record(settings_state(settings), history, figures, 0.0, source, {})
        record = record._replace(held_out=dict.fromkeys(facts, ""))
        decision = Decision(targets.classes, targets.multilabel, temperature, Rule.of(settings))
        if rows is not None and len(rows.labels) >= LEAST_ROWS:
            decision = replace(decision, tuning=rows.tuning(decision))
            if not decision.rule.is_plain:
                record = record._replace(rule_validation=rows.figures(decision, settings.metric))
        _warn_if_untuned(decision, "too few rows were held out")
        decision.warn_if_misleading(settings.class_weight)
        model = Model(settings.kind, encoding, steps, network, decision, record, encoder)
        return cls(model, Stream(settings.kind, rng, mask_seeds))

    @full_precision
    def partial_fit(
        self, settings: Settings, X: Any, y: Any, classes: Any, sample_weight: Any
    ) -> None:
        """Pass once over more rows. Predictors that are in use keep the model that they have."""
        if self.model.is_quantized:
            raise ValueError(
                "partial_fit: a quantized model cannot be trained further; go on from one that "
                "was saved without quantize=True"
            )
        recipe, reading = _recipe(settings, self.model), Reading(cell_options(settings))
        with self._lock:
            data = self._stream.growth.read(self.model, X, reading)
            decision, record = self.model.decision, self.model.record
            no_labels = np.empty((0, len(decision.classes)) if decision.multilabel else 0)
            earlier = Targets(decision.classes, no_labels, record.source.targets)
            targets, sources = read_part(
                y, _row_count(data), classes, earlier, record.fixed_classes
            )
            is_fixed = record.fixed_classes or classes is not None
            weights, pos_weight = _stream_weights(settings, targets, sample_weight, is_fixed)
            rule = Rule.of(settings)
            rule.check(targets.classes, targets.multilabel, is_complete=False)
            self._stop_sharing()
            codes = self._stream.grow(self.model, data, reading, targets, sources)
            measured = update_background(self.model, codes, weights)
            features = self.model.features(codes)
            self._keep_rule(rule, decision)
            self.model.record = self.model.record._replace(
                source=record.source._replace(targets=targets.names), fixed_classes=is_fixed
            )
            reading.warn()
            self._one_pass(recipe, features, targets, weights, pos_weight)
            update_importances(self.model, measured)

    def _keep_rule(self, rule: Rule, before: Decision) -> None:
        """Give a model that has just grown the `rule` of its settings, tuned as it was `before`."""
        model = self.model
        if rule != before.rule:
            model.decision = replace(model.decision, rule=rule)
            settings = model.record.settings | rule._asdict()
            model.record = model.record._replace(settings=settings, rule_validation=None)
        if rule != before.rule or not before.lacks_tuning:
            _warn_if_untuned(model.decision, "no rows of these classes were held out")

    def set_rule(self, rule: Rule, X: Any, y: Any, sample_weight: Any) -> None:
        """Decide by `rule` from now on. Predictors that are in use keep the rule that they have."""
        with self._lock:
            self._stop_sharing()
            self.model = self.model.with_rule(rule, self.model.held_out(X, y, sample_weight))

    def _one_pass(
        self,
        recipe: Recipe[Any],
        features: Features,
        targets: Targets,
        weights: Array | None,
        pos_weight: Array | None,
    ) -> None:
        # Within a call, rows are drawn by their weight. Between calls, the steps follow it.
        passes, model = self._count_rows(len(features), weights), self.model
        targets = targets.weighted(weights)
        if latest := self._stream.learn(model, recipe, features, targets, passes, pos_weight):
            extend_history(self.history, latest)
            model.record = model.record._replace(validation=None, rule_validation=None)
            if not (tuning := model.decision.tuning).outdated:
                model.decision = replace(model.decision, tuning=tuning._replace(outdated=True))

    def _count_rows(self, count: int, weights: Array | None) -> float:
        """Count these rows as seen, and return their mean weight over that of all rows so far."""
        record = self.model.record
        own = 1.0 if weights is None else float((weights / weights.max()).mean() * weights.max())
        rows, mean = record.source.rows + count, record.mean_weight
        mean += (own - mean) * (count / rows)
        source = record.source._replace(rows=rows)
        self.model.record = record._replace(source=source, mean_weight=mean)
        return own / mean

    # Predicting

    def predictor(self) -> Predictor:
        """Return a predictor of the model as it is now. It waits for a running `partial_fit`."""
        if (predictor := self._predictor) is not None:
            return predictor
        with self._lock:
            predictor = self._predictor = self._predictor or Predictor(self.model)
            return predictor

    def _stop_sharing(self) -> None:
        """Copy the model if a predictor that somebody still holds has it, before it is changed."""
        if self._predictor is None:
            return
        held, self._predictor = weakref.ref(self._predictor), None
        if held() is not None:
            self._adopt(self.model.detached())

    # Saving

    def save(
        self, path: File, settings: Settings, metadata: Mapping[str, Any], quantize: bool
    ) -> None:
        """Write the model, with these settings and metadata."""
        with self._lock:
            model = copy.copy(self.model)
            changes: dict[str, Any] = {
                "settings": settings_state(settings),
                "metadata": dict(metadata),
            }
            model.record = model.record._replace(**changes)
            model.save(path, quantize=quantize)

    def state(self) -> dict[str, Any]:
        """Return, for a pickle, the model's saved form and all else that training goes on from."""
        return {"model": self.model.state(), **self._stream.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        model = Model.from_state(state["model"], "the pickle")
        return cls(model, Stream.from_state(model, state))


def _recipe(
    settings: Any, model: Model | None = None, checkpoint: str | os.PathLike[str] | None = None
) -> Recipe[Any]:
    """Return the recipe of a new model, or the one with which `model` goes on."""
    check_settings(settings)
    if getattr(model or settings, "encoder", None) is None:
        return _RECIPES[settings.kind](settings)
    from fastcls.models.pretrained import EncoderRecipe

    return EncoderRecipe(settings, checkpoint)


def _warn_if_untuned(decision: Decision, cause: str) -> None:
    if decision.lacks_tuning:
        warn_user(
            f"{cause}, so the tuned parts of the decision rule are not in force; setting the rule "
            "with labelled rows tunes them"
        )


def _read(recipe: Recipe[Any], X: Any, reading: Reading | None) -> Inputs:
    own = reading or Reading(cell_options(recipe.settings))
    inputs = recipe.read(X, own)
    if reading is None:
        own.warn()
    return inputs


def _row_count(X: Sized) -> int:
    if not len(X):
        raise ValueError("X has no rows")
    return len(X)


def _validation(
    encoding: Any, X: Any, y: Any, sample_weight: Any, training: Targets, reading: Reading | None
) -> tuple[Any, Targets, Array | None]:
    """Return the codes, the targets and the weights of the user's own validation rows."""
    codes = encoding.encode(X, reading)
    try:
        targets = read_targets(y, _row_count(named_codes(codes).popitem()[1]), training.classes)
        if targets.multilabel != training.multilabel:
            raise ValueError("y must be multi-label in both or in neither")
        weights = read_sample_weight(sample_weight, targets)
    except ValueError as error:
        raise ValueError(f"in X_val and y_val, {error}") from None
    return codes, targets, weights


def _row_weights(
    settings: Settings, targets: Targets, weights: Array | None, class_weight: Array | None
) -> Array | None:
    """Return each row's weight times its class's. Balancing leaves the mean weight as it is."""
    if class_weight is None or targets.multilabel or settings.class_weight == "balanced":
        return weights
    return class_weight[targets.labels] * (1 if weights is None else weights)


def _stream_weights(
    settings: Settings, targets: Targets, sample_weight: Any, is_fixed: bool
) -> tuple[Array | None, Array | None]:
    """Return, for `partial_fit`, the rows' weights and those of a multi-label target's labels."""
    weights = read_sample_weight(sample_weight, targets)
    if isinstance(given := settings.class_weight, Mapping) and not is_fixed:
        known = {*targets.classes.tolist(), *(targets.names if targets.multilabel else ())}
        given = {label: weight for label, weight in given.items() if label in known}  # so far
    class_weight = read_class_weight(given, targets, weights)
    pos_weight = class_weight if targets.multilabel else None
    return _row_weights(settings, targets, weights, class_weight), pos_weight


def _random_stream(random_state: Any) -> tuple[np.random.Generator, Iterator[int]]:
    """Return a generator of a model's own, and the seeds of its dropout masks."""
    if isinstance(random_state, Integral):
        random_state = np.random.RandomState(int(random_state))
    rng = np.random.default_rng((random_state or np.random).randint(2**31))
    return rng, iter(range(rng.integers(2**61), 2**62))
