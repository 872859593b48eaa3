"""Training each group of members, and mixing their calibrated logits into one network."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcls.data.targets import Targets
from fastcls.models.builder import mixed
from fastcls.models.group import Session, Trained
from fastcls.models.recipe import Recipe
from fastcls.models.training_set import Labelled, TrainingSet, training_set
from fastcls.models.validation import Validation
from fastcls.ops.op import Array
from fastcls.predictor.features import run_steps
from fastcls.predictor.graph import Graph, Node
from fastcls.predictor.network import Network
from fastcls.predictor.steps import STEPS
from fastcls.training import History
from fastcls.training.calibration import calibrate
from fastcls.training.progress import Setting

Given: TypeAlias = Callable[[Any], tuple[Any, Targets]]
"""From the encoding, the codes and the targets of validation rows that are not training rows."""

_LEAST_REPORTED = 20  # The figures of fewer held-out rows are mostly chance, so none are given.
_LAST_SHARE, _MOST_LAST = 0.2, 10_000  # The rows that holdout="last" holds out.
_UNVALIDATED_SMOOTHING = 0.6  # The label smoothing of rows that are too few to hold any out.
_LEAST_CLASS_WEIGHT = 1e-12


class Fitted(NamedTuple):
    encoding: Any
    steps: list[Node]
    network: Network
    temperature: float
    history: History
    figures: dict[str, float] | None
    held_out: Sequence[str] = ()  # The facts of `Record.held_out`.


class _Choices(NamedTuple):
    """What held-out rows decided: each group's factor and length of run, and the classes' bias."""

    factors: Mapping[str, float]
    lengths: Mapping[str, float]
    bias: Array | float


class Ensemble:
    """Fits the model of a `recipe`. `class_weight` is as `read_class_weight` gives it."""

    def __init__(
        self,
        recipe: Recipe[Any],
        class_weight: Array | None,
        rng: np.random.Generator,
        mask_seeds: Iterator[int],
    ) -> None:
        self.recipe, self.class_weight = recipe, class_weight
        self.rng, self.mask_seeds = rng, mask_seeds

    def fit(self, rows: Labelled, given: Given | None = None) -> Fitted:
        """Validate on the `given` rows, or else on folds."""
        return self._fit(rows, given, None, self.recipe.settings.progress)[0]

    def fit_in_order(self, rows: Labelled) -> Fitted:
        """Validate on the last rows, and then train again on all rows in the same way."""
        count, progress = len(rows.inputs), self.recipe.settings.progress
        cut = count - min(math.ceil(_LAST_SHARE * count), _MOST_LAST)
        if count - cut < _LEAST_REPORTED:
            least = int(_LEAST_REPORTED / _LAST_SHARE)
            raise ValueError(f"holding out the last rows needs {least} rows, but there are {count}")
        last = rows.take(np.arange(cut, count))

        def given(encoding: Any) -> tuple[Any, Targets]:
            return last.inputs.encoded(encoding), last.targets.weighted(last.weights)

        trial, choices = self._fit(rows.take(np.arange(cut)), given, None, _part(progress, 0, 2))
        final = self._fit(rows, None, choices, _part(progress, 1, 2))[0]
        facts = ["time", *trial.held_out[1:], *["weight"] * (rows.weights is not None)]
        return final._replace(history=trial.history, figures=trial.figures, held_out=facts)

    def _fit(
        self, rows: Labelled, given: Given | None, choices: _Choices | None, progress: Setting
    ) -> tuple[Fitted, _Choices]:
        rng, class_weight, original = self.rng, self.class_weight, rows
        if class_weight is not None and not (class_weight.all() or rows.targets.multilabel):
            used = class_weight[rows.targets.labels] > 0
            rows = rows._replace(weights=used * (1.0 if rows.weights is None else rows.weights))
        training, shift = training_set(rows, "given" if given or choices else "folds", rng)
        if class_weight is not None:
            shift = shift + np.log(
                np.maximum(class_weight, _LEAST_CLASS_WEIGHT * class_weight.max())
            )
        encoding, steps, features, folds, groups = self.recipe.create(training, rng)
        features, prior = features.cached(), training.targets.prior()

        validation, options = None, (prior, shift, self.recipe.settings.metric, rng)
        if given:
            codes, targets = given(encoding)
            own = run_steps(Graph(steps, STEPS), codes, list(features.values)).cached()
            validation = Validation(own, targets, None, *options)
        elif folds.max() >= 0:
            validation = Validation(features, training.targets, folds, *options, training.groups)

        trained: dict[str, Trained] = {}
        for i, (name, group) in enumerate(groups.items()):
            length = choices.lengths.get(name, 1.0) if choices else 1.0
            own_progress = _part(progress, i, len(groups))
            trained[name] = group.train(
                Session(features, folds, validation, length, rng, self.mask_seeds, own_progress)
            )

        figures = None
        if validation:
            choices, figures = _choose(validation, trained)
        elif not choices:  # Too few rows to hold any out. Calibration at least caps the confidence.
            own_rows = Validation(features, training.targets, None, *options)
            evidence = [own_rows.logits(g.network) - np.float32(g.prior) for g in trained.values()]
            factors = calibrate(
                evidence, own_rows.targets.labels, None, prior, None, _UNVALIDATED_SMOOTHING
            ).factors
            choices = _Choices(
                dict(zip(trained, factors / max(1, factors.sum()), strict=True)), {}, 0
            )
        elif not any(choices.factors.get(name) for name in trained):
            even = sum(choices.factors.values()) / len(trained)
            choices = choices._replace(factors=dict.fromkeys(trained, even))
        network, temperature = _mix(trained, choices, prior + shift)
        steps = _needed(steps, network)
        history = next(iter(trained.values())).history
        facts = (
            ["validation"]
            if given
            else _facts_of_folds(rows, training, original.weights is not None)
        )
        facts += ["class_weight"] * (class_weight is not None)
        return Fitted(encoding, steps, network, temperature, history, figures, facts), choices


def _facts_of_folds(rows: Labelled, training: TrainingSet, is_weighted: bool) -> list[str]:
    used = len(rows.inputs) if rows.weights is None else np.count_nonzero(rows.weights)
    facts = {
        "folds": True,
        "merged": len(training.inputs) < used,
        "written_out": len(training.inputs) > used,
        "group": rows.groups is not None,
        "alike": rows.groups is None and training.groups is not None,
        "weight": is_weighted,
    }
    return [fact for fact, holds in facts.items() if holds]


def _choose(
    validation: Validation, trained: Mapping[str, Trained]
) -> tuple[_Choices, dict[str, float] | None]:
    evidence = [group.evidence for group in trained.values() if group.evidence is not None]
    calibration = validation.calibrate_fully(evidence)
    choices = _Choices(
        dict(zip(trained, calibration.factors.tolist(), strict=True)),
        {name: group.length for name, group in trained.items()},
        calibration.bias - validation.prior,
    )
    if (rows := len(evidence[0])) < _LEAST_REPORTED:
        return choices, None
    figures = validation.figures(calibration.apply(evidence))
    return choices, {"rows": rows} | figures | validation.baseline()


def _mix(trained: Mapping[str, Trained], choices: _Choices, prior: Array) -> tuple[Network, float]:
    """Return one network and a temperature. A group with no say is left out, except the first."""
    first, factors = next(iter(trained)), {name: choices.factors.get(name, 0) for name in trained}
    names = [name for name in trained if factors[name] or name == first]
    temperature = 1 / sum(factors.values())
    bias = prior + choices.bias - sum(factors[name] * trained[name].prior for name in names)
    networks = [trained[name].network for name in names]
    shares = [factors[name] / sum(factors.values()) for name in names]
    return mixed(networks, shares, bias * temperature), temperature


def _needed(steps: list[Node], network: Network) -> list[Node]:
    """Return the steps without those that only a group that was left out has read."""
    wanted, needed = set(network.features), []
    for step in reversed(steps):
        if step.name in wanted:
            needed.append(step)
            wanted.update(step.inputs)
    return needed[::-1]


def _part(progress: Setting, index: int, count: int) -> Setting:
    """Return the setting for one of `count` runs that report to one function."""
    if not callable(progress) or count == 1:
        return progress
    return lambda done: progress((index + done) / count)
