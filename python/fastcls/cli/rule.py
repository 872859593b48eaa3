"""The flags of a decision rule, and the rule in words."""

import csv
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcls.cli.model import SavedModel
from fastcls.cli.options import RuleFlags
from fastcls.cli.terminal import percent
from fastcls.data.messages import InputError, quoted
from fastcls.predictor.model import Model
from fastcls.predictor.rule import METRICS, Rule

_MOST_LISTED = 12  # thresholds or costs


def read_rule(flags: RuleFlags) -> dict[str, Any]:
    """Return the parts of a rule that the flags give, by the estimators' names for them."""
    parts = {
        "threshold": None if flags.threshold is None else _threshold(flags.threshold),
        "costs": _costs(flags),
        "min_confidence": flags.min_confidence,
        "coverage": flags.coverage,
    }
    return {name: value for name, value in parts.items() if value is not None}


def asked_rule(model: Model, flags: RuleFlags) -> Rule:
    """Return the model's rule as the flags change it."""
    return (Rule() if flags.no_rule else model.decision.rule).changed(read_rule(flags))


def with_flags(model: SavedModel, flags: RuleFlags) -> SavedModel:
    return SavedModel(model.model.with_rule(asked_rule(model.model, flags)))


def _threshold(text: str) -> str | float | list[float]:
    if text in METRICS:
        return text
    try:
        numbers = list(map(float, text.split(",")))
    except ValueError:
        raise InputError(
            "--threshold takes a probability, one for each label with commas, or one of "
            f"{', '.join(METRICS)}; not {quoted(text)}"
        ) from None
    return numbers if len(numbers) > 1 else numbers[0]


def _costs(flags: RuleFlags) -> dict[str, dict[str, float]] | None:
    costs: dict[str, dict[str, float]] = {}
    for flag in flags.cost:
        pair, _, number = flag.rpartition("=")
        try:
            (true, predicted), cost = next(csv.reader([pair], skipinitialspace=True)), float(number)
        except (ValueError, csv.Error):
            raise InputError(
                f"--cost takes TRUE,PREDICTED=COST, as in fraud,honest=20; not {quoted(flag)}"
            ) from None
        if predicted in costs.setdefault(true, {}):
            raise InputError(f"--cost: {quoted(pair)} is given twice")
        costs[true][predicted] = cost
    return costs or None


def describe_rule(model: SavedModel) -> Iterator[str]:
    """Yield a sentence for each part of the model's rule."""
    decision, rule, names = model.decision, model.decision.rule, list(map(quoted, model.names))
    if (thresholds := decision.thresholds) is not None:
        tuned = f", tuned for {rule.metric}" if rule.metric else ""
        if not model.multilabel or np.ptp(thresholds) == 0:
            what = "a label" if model.multilabel else names[1]
            yield f"It predicts {what} from a probability of {thresholds[0]:.4g}{tuned}."
        else:
            each = [f"{name} {own:.4g}" for name, own in zip(names, thresholds, strict=True)]
            yield f"It predicts each label from its own probability{tuned}: {_some(each)}."
    if (costs := decision.costs) is not None:
        unusual = np.argwhere(costs != 1 - np.eye(len(costs))).tolist()
        each = [f"{names[true]} as {names[said]} {costs[true, said]:g}" for true, said in unusual]
        listed = f"{_some(each)}, any other" if each else "each"
        yield f"It predicts the class of least expected cost: {listed} mistake 1."
    if rule.min_confidence is not None:
        yield f"It abstains where the top probability is below {rule.min_confidence:.4g}."
    if decision.cutoff is not None:
        where = f"the margin is below {decision.cutoff:.3g}"
        if (most := decision.numbers().get("max_entropy")) is not None:
            where = f"the entropy is above {most:.3g}"
        yield f"It abstains where {where}, tuned to answer {percent(rule.coverage)} of known rows."
    if decision.lacks_tuning:
        yield "Its rule is not tuned yet; `fastcls set-rule` with labelled rows tunes it."
    elif rule.is_tuned and decision.tuning.outdated:
        yield "It has learned more since that was tuned."


def _some(texts: list[str]) -> str:
    rest = len(texts) - _MOST_LISTED
    return ", ".join(texts[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
