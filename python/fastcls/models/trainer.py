"""`Trainer`: a model that can learn more, and that hands out predictors while it does."""

import copy
import math
import threading
import warnings
import weakref
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastcls.data.reading import Reading
from fastcls.data.targets import (
    Targets,
    read_class_weight,
    read_groups,
    read_sample_weight,
    read_targets,
)
from fastcls.models.ensemble import Ensemble, Fitted
from fastcls.models.group import GradientGroup
from fastcls.models.module import EnsembleLoader, NetworkModule
from fastcls.models.recipe import Recipe
from fastcls.models.sequence import SequenceRecipe
from fastcls.models.settings import Settings, cell_options, check_settings, settings_state
from fastcls.models.tabular import TabularRecipe
from fastcls.models.text import TextRecipe
from fastcls.models.training_set import Inputs, Labelled, TrainingSet
from fastcls.ops.op import Array
from fastcls.optim.multi import MultiOptimizer
from fastcls.predictor import Predictor
from fastcls.predictor.decision import Decision
from fastcls.predictor.features import Features, named_codes
from fastcls.predictor.model import Model, Record, Source
from fastcls.serialization import File
from fastcls.tensors import Tensor
from fastcls.tensors.record import wrap
from fastcls.training import History, fit

_RECIPES: dict[str, Any] = {
    "TabularClassifier": TabularRecipe,
    "TextClassifier": TextRecipe,
    "SequenceClassifier": SequenceRecipe,
}
_PARTIAL_RATE = 0.3  # Relative to the peak rate. A schedule does most of its work near this.


class Trainer:
    """Holds a `model`, with the random stream and the optimizer with which it goes on learning."""

    def __init__(self, model: Model, random_state: Any = None) -> None:
        self._adopt(model)
        self._rng, self._mask_seeds = _random_stream(random_state)
        self._module: NetworkModule | None = None
        self._optimizer: MultiOptimizer | None = None
        self._moments: dict[str, Any] = {}  # From a pickle, until there is an optimizer for them.
        self._lock = threading.RLock()
        self._predictor: Predictor | None = None

    def _adopt(self, model: Model) -> None:
        self.model, self.history = model, History(model.record.history)
        model.record = model.record._replace(history=self.history)

    @classmethod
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
        val_reading: Reading | None = None,
    ) -> Self:
        """Train a new model. Without a `reading`, doubts about the input become warnings."""
        recipe = _recipe(settings)
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        if X_val is not None and settings.holdout == "last":
            raise ValueError("holdout='last' holds out rows of X, so it does not go with X_val")
        inputs = _read(recipe, X, reading)
        targets = _read_targets(y, len(inputs), None)
        weights = read_sample_weight(sample_weight, targets)
        class_weight = read_class_weight(settings.class_weight, targets, weights)
        rng, mask_seeds = _random_stream(settings.random_state)
        rows = Labelled(inputs, targets, weights, read_groups(groups, len(inputs)))
        ensemble = Ensemble(recipe, class_weight, rng, mask_seeds)
        if X_val is not None:
            fitted = ensemble.fit(
                rows, lambda e: _validation(e, X_val, y_val, targets, val_reading)
            )
        else:
            fitted = (
                ensemble.fit_in_order(rows) if settings.holdout == "last" else ensemble.fit(rows)
            )
        self = cls._of(settings, targets, fitted, rng, mask_seeds)
        self._count_rows(len(inputs), _row_weights(settings, targets, weights, class_weight))
        return self

    @classmethod
    def start(cls, settings: Settings, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        """Make a new model from the first part of the rows, and pass over them once."""
        recipe = _recipe(settings)
        inputs = _read(recipe, X, None)
        targets = _read_targets(y, len(inputs), classes)
        weights, pos_weight = _stream_weights(settings, targets, sample_weight)
        rng, mask_seeds = _random_stream(settings.random_state)
        training = TrainingSet(inputs, targets.weighted(weights), None, len(inputs), "stream")
        encoding, steps, features, _, groups = recipe.create(training, rng)
        (group,) = groups.values()
        assert isinstance(group, GradientGroup)
        fitted = Fitted(encoding, steps, group.network, 1.0, History(), None)
        self = cls._of(settings, targets, fitted, rng, mask_seeds)
        self._one_pass(recipe, features, targets, weights, pos_weight)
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
        encoding, steps, network, temperature, history, figures = fitted
        source = Source(targets=targets.names)
        record = Record(settings_state(settings), history, figures, 0.0, source, {})
        decision = Decision(targets.classes, targets.multilabel, temperature)
        self = cls(Model(settings.kind, encoding, steps, network, decision, record), 0)
        self._rng, self._mask_seeds = rng, mask_seeds
        return self

    def partial_fit(
        self, settings: Settings, X: Any, y: Any, classes: Any, sample_weight: Any
    ) -> None:
        """Pass once over more rows. Predictors that are in use keep the weights that they have."""
        recipe, decision = _recipe(settings), self.model.decision
        if classes is not None and set(classes) != set(decision.classes):
            raise ValueError(f"classes is {classes}, but was {decision.classes} at first")
        reading = Reading(cell_options(settings))
        data = recipe.read_more(self.model, X, reading)
        targets = _read_targets(y, len(data), decision.classes)
        weights, pos_weight = _stream_weights(settings, targets, sample_weight)
        if targets.multilabel != decision.multilabel:
            raise ValueError("y must be multi-label in every call or in none")
        with self._lock:
            self._stop_sharing()
            model = self.model
            recipe.grow(model, data)
            codes = model.encoding.encode(data, reading)
            if lost := recipe.unlearnable(model, data, codes):
                warnings.warn(
                    f"partial_fit cannot learn from {lost}, which its first call did not have; "
                    "start with a larger part that is drawn from all of the rows",
                    stacklevel=3,
                )
            else:
                reading.warn()
            self._one_pass(recipe, model.features(codes), targets, weights, pos_weight)

    def _one_pass(
        self,
        recipe: Recipe[Any],
        features: Features,
        targets: Targets,
        weights: Array | None,
        pos_weight: Array | None,
    ) -> None:
        model = self.model
        config = recipe.config(model.network, model.steps.nodes, features)
        steps = math.ceil(len(features) / config.batch_size)
        # Within a call, rows are drawn by their weight. Between calls, the steps follow it.
        if (weight := self._count_rows(len(features), weights)) != 1:
            steps = math.floor(steps * weight + self._rng.random())
        if not steps:
            return
        no_folds, members = np.full(len(features), -1), model.network.members
        loader = EnsembleLoader(
            features,
            targets.weighted(weights),
            no_folds,
            members,
            config.batch_size,
            steps,
            self._rng,
            pos_weight,
        )
        module = self._module = self._module or NetworkModule(model.network, self._mask_seeds)
        module.use(model.network)
        fresh = MultiOptimizer(
            recipe.optimizers(
                model.encoding, model.network, module.by_name, config.rate, loader.loss_scale(0)
            )
        )
        rates = [_PARTIAL_RATE * group["lr"] for group in fresh.param_groups]
        optimizer = self._optimizer = self._optimizer or fresh  # It has the earlier calls' moments.
        if self._moments:
            for name, states, parameter in self._optimizer_slots():
                if name in self._moments:
                    states[parameter] = copy.deepcopy(self._moments[name])
            self._moments = {}
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        latest = fit(
            module,
            loader,
            loss=loader.loss,
            optimizer=optimizer,
            epochs=1,
            clip_norm=config.clip_norm,
            progress=recipe.settings.progress,
        )
        module.zero_grad()
        history = self.history
        entry = dict.fromkeys(history, math.nan) | {k: v[0] for k, v in latest.items()}
        for name in ("step", "seconds"):
            entry[name] += history.get(name, [0])[-1]
        history.record(**entry)
        model.record = model.record._replace(validation=None)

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
            self._adopt(Model.from_state(copy.deepcopy(self.model.state())))

    # Saving

    def save(self, path: File, settings: Settings, metadata: Mapping[str, Any]) -> None:
        """Write the model, with these settings and metadata."""
        with self._lock:
            model = copy.copy(self.model)
            changes = {"settings": settings_state(settings), "metadata": dict(metadata)}
            model.record = model.record._replace(**changes)
            model.save(path)

    def state(self) -> dict[str, Any]:
        """Return, for a pickle, the model's saved form and all else that training goes on from."""
        moments = {name: states[p] for name, states, p in self._optimizer_slots() if p in states}
        moments = _map_moments(self._moments | moments, Tensor, Tensor.numpy)
        random = self._rng, self._mask_seeds
        return {"model": self.model.state(), "random": random, "moments": moments}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        self = cls(Model.from_state(state["model"], "the pickle"), 0)
        self._rng, self._mask_seeds = state["random"]
        self._moments = _map_moments(state["moments"], np.ndarray, wrap)
        return self

    def _optimizer_slots(self) -> Iterator[tuple[str, dict[Any, Any], Any]]:
        """Yield each weight's name, the `state` of the optimizer that trains it, and its key there.

        A pickle holds those states by name, so it does not depend on how optimizers are grouped.
        """
        if self._module and self._optimizer:
            names = {parameter: name for name, parameter in self._module.by_name.items()}
            for each in self._optimizer.optimizers:
                for group in each.param_groups:
                    yield from ((names[p], each.state, p) for p in group["params"])


def _map_moments(moments: Any, kind: type, convert: Any) -> dict[str, dict[str, Any]]:
    """Convert the optimizers' tensors to arrays or back, so that a pickle holds only arrays."""
    return {
        name: {key: convert(v) if isinstance(v, kind) else v for key, v in state.items()}
        for name, state in moments.items()
    }


def _recipe(settings: Settings) -> Recipe[Any]:
    check_settings(settings)
    return _RECIPES[settings.kind](settings)


def _read(recipe: Recipe[Any], X: Any, reading: Reading | None) -> Inputs:
    own = reading or Reading(cell_options(recipe.settings))
    inputs = recipe.read(X, own)
    if reading is None:
        own.warn()
    return inputs


def _read_targets(y: Any, rows: int, classes: Any) -> Targets:
    if not rows:
        raise ValueError("X has no rows")
    return read_targets(y, rows, classes)


def _validation(
    encoding: Any, X: Any, y: Any, training: Targets, reading: Reading | None
) -> tuple[Any, Targets]:
    """Return the codes and the targets of the user's own validation rows."""
    codes = encoding.encode(X, reading)
    try:
        targets = _read_targets(y, len(named_codes(codes).popitem()[1]), training.classes)
        if targets.multilabel != training.multilabel:
            raise ValueError("y must be multi-label in both or in neither")
    except ValueError as error:
        raise ValueError(f"in X_val and y_val, {error}") from None
    return codes, targets


def _row_weights(
    settings: Settings, targets: Targets, weights: Array | None, class_weight: Array | None
) -> Array | None:
    """Return each row's weight times its class's. Balancing leaves the mean weight as it is."""
    if class_weight is None or targets.multilabel or settings.class_weight == "balanced":
        return weights
    return class_weight[targets.labels] * (1 if weights is None else weights)


def _stream_weights(
    settings: Settings, targets: Targets, sample_weight: Any
) -> tuple[Array | None, Array | None]:
    """Return, for `partial_fit`, the rows' weights and those of a multi-label target's labels."""
    weights = read_sample_weight(sample_weight, targets)
    class_weight = read_class_weight(settings.class_weight, targets, weights)
    pos_weight = class_weight if targets.multilabel else None
    return _row_weights(settings, targets, weights, class_weight), pos_weight


def _random_stream(random_state: Any) -> tuple[np.random.Generator, Iterator[int]]:
    """Return a generator of a model's own, and the seeds of its dropout masks."""
    if isinstance(random_state, Integral):
        random_state = np.random.RandomState(int(random_state))
    rng = np.random.default_rng((random_state or np.random).randint(2**31))
    return rng, iter(range(rng.integers(2**61), 2**62))
