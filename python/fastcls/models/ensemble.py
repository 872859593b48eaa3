"""Training each group of members, and mixing their calibrated logits into one network."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastcls.data.targets import Targets
from fastcls.models.builder import mixed
from fastcls.models.encoder_head import encoder_of
from fastcls.models.group import Session, Trained
from fastcls.models.recipe import Recipe
from fastcls.models.training_set import Labelled, TrainingSet, training_set
from fastcls.models.validation import Validation
from fastcls.ops.op import Array
from fastcls.predictor.encoder import Encoder
from fastcls.predictor.features import run_steps
from fastcls.predictor.graph import Graph, Node
from fastcls.predictor.held_out import LEAST_ROWS, HeldOut
from fastcls.predictor.network import Network
from fastcls.predictor.steps import STEPS
from fastcls.training import History
from fastcls.training.calibration import calibrate
from fastcls.training.progress import Setting

Given: TypeAlias = Callable[[Any], tuple[Any, Targets, Array | None]]
"""Takes the encoding, and gives the codes, targets and weights of the user's validation rows."""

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
    encoder: Encoder | None = None
    rows: HeldOut | None = None  # on which a decision rule is tuned and scored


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
        training, facts = self._training_set(rows, "given" if given else "folds")
        if given:
            # What was done to the training rows does not bear on the figures of other rows.
            facts = ["validation", *["class_weight"] * ("class_weight" in facts)]

        def held_out(encoding: Any) -> tuple[Any, Targets]:
            assert given
            codes, targets, weights = given(encoding)
            if weights is not None:
                facts.append("weight")
            elif rows.weights is not None and not targets.multilabel:
                # Calibrating on unweighted rows would undo what the weights do to the classes.
                facts.append("class_weight")
                return codes, _with_shares_of(training.targets, targets)
            return codes, training.without_class_means(targets, weights)

        fitted = self._fit(training, given and held_out, None, self.recipe.settings.progress)[0]
        return fitted._replace(held_out=facts)

    def fit_in_order(self, rows: Labelled) -> Fitted:
        """Validate on the last rows, and then train again on all rows in the same way."""
        training, facts = self._training_set(rows, "given")
        count, progress = len(training.inputs), self.recipe.settings.progress
        cut = count - min(math.ceil(_LAST_SHARE * count), _MOST_LAST)
        if count - cut < LEAST_ROWS:
            least = int(LEAST_ROWS / _LAST_SHARE)
            raise ValueError(
                f"holding out the last rows needs {least} rows, but there are {count}"
                + " without the copies" * ("merged" in facts)
            )
        earlier, last = training.take(np.arange(cut)), training.take(np.arange(cut, count))

        def held_out(encoding: Any) -> tuple[Any, Targets]:
            targets = last.targets
            if (
                "merged" in facts
            ):  # A row stands where it first occurs, so copied classes end early.
                targets = _with_shares_of(earlier.targets, targets)
            return last.inputs.encoded(encoding), targets

        trial, choices = self._fit(earlier, held_out, None, _part(progress, 0, 2))
        final = self._fit(training, None, choices, _part(progress, 1, 2))[0]
        facts = ["time", *(fact for fact in facts if fact not in ("folds", "group", "alike"))]
        return final._replace(
            history=trial.history, figures=trial.figures, held_out=facts, rows=trial.rows
        )

    def _training_set(
        self, rows: Labelled, validation: Literal["folds", "given"]
    ) -> tuple[TrainingSet, list[str]]:
        """Return the rows to train on, and the facts of `Record.held_out` for folds of them."""
        weights, class_weight = rows.weights, self.class_weight
        if class_weight is not None and not (class_weight.all() or rows.targets.multilabel):
            is_used = class_weight[rows.targets.labels] > 0
            weights = is_used * (1.0 if weights is None else weights)
        training = training_set(rows._replace(weights=weights), validation)
        used = len(rows.inputs) if weights is None else np.count_nonzero(weights)
        facts = {
            "folds": True,
            "merged": len(training.inputs) < used,
            "written_out": len(training.inputs) > used,
            "group": rows.groups is not None,
            "alike": rows.groups is None and training.groups is not None,
            "weight": rows.weights is not None,
            "class_weight": class_weight is not None,
        }
        return training, [fact for fact, holds in facts.items() if holds]

    def _fit(
        self,
        training: TrainingSet,
        held_out: Callable[[Any], tuple[Any, Targets]] | None,
        choices: _Choices | None,
        progress: Setting,
    ) -> tuple[Fitted, _Choices]:
        rng, shift = self.rng, training.class_logits
        if (class_weight := self.class_weight) is not None:
            shift = shift + np.log(class_weight.clip(_LEAST_CLASS_WEIGHT * class_weight.max()))
        encoding, steps, features, folds, groups = self.recipe.create(training, rng)
        features, prior = features.cached(), training.targets.prior()

        validation, options = None, (prior, shift, self.recipe.settings.metric, rng)
        if held_out:
            codes, targets = held_out(encoding)
            wanted, encoder = list(features.values), encoder_of(features)
            own = run_steps(Graph(steps, STEPS), codes, wanted, encoder).cached()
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

        figures, rows = None, None
        if validation:
            choices, logits = _choose(validation, trained)
            is_single = None if held_out else training.is_single
            is_single = None if is_single is None else is_single[validation.rows]
            figures = _figures(validation, logits, is_single)
            rows = validation.as_given(logits, training.class_logits)._replace(is_single=is_single)
        elif not choices:  # Too few rows to hold any out.
            choices = _even_choices(Validation(features, training.targets, None, *options), trained)
        elif not any(choices.factors.get(name) for name in trained):
            even = sum(choices.factors.values()) / len(trained)
            choices = choices._replace(factors=dict.fromkeys(trained, even))
        network, temperature = _mix(trained, choices, prior + shift)
        steps = _needed(steps, network)
        history = next(iter(trained.values())).history
        fitted = Fitted(encoding, steps, network, temperature, history, figures, rows=rows)
        return fitted._replace(encoder=encoder_of(features.select(network.features))), choices


def _with_shares_of(training: Targets, targets: Targets) -> Targets:
    """Return `targets`, weighted so that each class has the share that it has in `training`."""
    if targets.multilabel:
        return targets
    labels, own = targets.labels, 1 if targets.weights is None else targets.weights
    totals = np.bincount(labels, targets.weights)
    return targets.weighted(own * np.exp(training.prior())[labels] / totals[labels])


def _choose(validation: Validation, trained: Mapping[str, Trained]) -> tuple[_Choices, Array]:
    """Return the choices, and the held-out rows' calibrated logits."""
    evidence = [group.evidence for group in trained.values() if group.evidence is not None]
    calibration = validation.calibrate_fully(evidence)
    choices = _Choices(
        dict(zip(trained, calibration.factors.tolist(), strict=True)),
        {name: group.length for name, group in trained.items()},
        calibration.bias - validation.prior,
    )
    return choices, calibration.apply(evidence)


def _even_choices(own_rows: Validation, trained: Mapping[str, Trained]) -> _Choices:
    """Cap each group's confidence on the rows that it trained on, and give all the same say.

    Those rows cannot tell which group is best: a mix fitted to them drops the most confident one.
    """
    labels, factors = own_rows.targets.labels, {}
    for name, group in trained.items():
        evidence = own_rows.logits(group.network) - np.float32(group.prior)
        alone = calibrate([evidence], labels, None, own_rows.prior, None, _UNVALIDATED_SMOOTHING)
        factors[name] = min(1, alone.factors[0]) / len(trained)
    return _Choices(factors, {}, 0)


def _figures(
    validation: Validation, logits: Array, single: Array | None
) -> dict[str, float] | None:
    if len(logits) < LEAST_ROWS:
        return None
    figures = {"rows": len(logits)} | validation.figures(logits) | validation.baseline()
    if single is not None and single.sum() >= LEAST_ROWS:
        own = {"rows": int(single.sum())} | validation.figures(logits, single)
        figures |= {f"unrepeated_{name}": value for name, value in own.items()}
    return figures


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
