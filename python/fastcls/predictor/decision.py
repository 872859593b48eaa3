"""From logits to probabilities and, by the rule in force, to labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.data.messages import quoted
from fastcls.data.reading import warn_user
from fastcls.ops.op import Array
from fastcls.predictor.graph import require
from fastcls.predictor.rule import Rule
from fastcls.predictor.tuning import Tuning

ABSTAINED = -1  # in place of a class's position
_LEAST_ENTROPY = 1e-30
_COMMON_SHARE = 0.75  # A class is common if it is the more probable one in this share of rows.
_FEW_PASSES = 8  # Up to so many top classes, a pass for each is faster than sorting.


@dataclass(frozen=True, eq=False)
class Decision:
    """Logits are divided by `temperature`, and then choose one class or, if `multilabel`, any.

    The `rule` says how, and `tuning` has the numbers for its tuned parts. A part whose numbers are
    not there is not in force.
    """

    classes: Array
    multilabel: bool = False
    temperature: float = 1.0
    rule: Rule = field(default_factory=Rule)
    tuning: Tuning = field(default_factory=Tuning)

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2 and not self.multilabel

    # Probabilities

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
        return calibrated[:, 1] - calibrated[:, 0] if self.is_binary else calibrated

    def top(self, calibrated: Array, k: int) -> tuple[Array, Array]:
        """Return the positions and the probabilities of up to `k` classes, most probable first."""
        if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
            raise ValueError(f"k is {k!r:.60}, but must be a positive integer")
        rows, k = np.arange(len(calibrated)), min(k, len(self.classes))
        if k > _FEW_PASSES:
            positions = (-calibrated).argsort(1, kind="stable")[:, :k]
        else:
            positions, left = np.empty((len(rows), k), np.intp), calibrated.copy()
            for column in positions.T:
                column[:] = left.argmax(1)
                left[rows, column] = -np.inf
        return positions, self.probabilities(calibrated)[rows[:, None], positions]

    # The numbers of the rule

    @cached_property
    def thresholds(self) -> Array | None:
        """The probability from which each label, or the second of two classes, is predicted."""
        if self.rule.metric:
            return self.tuning.thresholds.get(self.rule.metric)
        if self.rule.threshold is None or not (self.is_binary or self.multilabel):
            return None
        return np.full(len(self.classes) if self.multilabel else 1, self.rule.threshold)

    @cached_property
    def costs(self) -> Array | None:
        return self.rule.cost_matrix(self.classes)

    @cached_property
    def _regrets(self) -> Array:
        """The costs, less the least of each row and scaled to 1. They choose the same classes."""
        assert self.costs is not None
        regrets = self.costs - self.costs.min(1, keepdims=True)
        return (regrets / (regrets.max() or 1)).astype(np.float32)

    @cached_property
    def boundary(self) -> float:
        """The `statistic` at which the choice between two classes changes. With more it is 0."""
        if not self.is_binary or (self.thresholds is None and self.costs is None):
            return 0.0
        if self.thresholds is not None:
            odds = self.thresholds[0], 1 - self.thresholds[0]
        else:
            odds = self._regrets[0, 1], self._regrets[1, 0]
        return float(np.log(odds[0] / odds[1])) if min(odds) > 0 else 0.0

    @cached_property
    def cutoff(self) -> float | None:
        """The least `clarity` of a row that is answered, which keeps the rule's `coverage`."""
        if self.rule.coverage is None or self.tuning.quantiles is None:
            return None
        return self.tuning.cutoff(self.rule.coverage, self.boundary)

    @property
    def abstains(self) -> bool:
        return self.rule.min_confidence is not None or self.rule.coverage is not None

    @property
    def lacks_tuning(self) -> bool:
        """Whether a tuned part of the rule is not in force."""
        return (self.rule.metric is not None and self.thresholds is None) or (
            self.rule.coverage is not None and self.cutoff is None
        )

    def warn_if_misleading(self, class_weight: Any) -> None:
        """Warn of a threshold or costs that are unlikely to do what the user means."""
        if self.rule.costs is not None and class_weight is not None:
            warn_user(
                "class weights shift the probabilities, so the predictions will not be the "
                "cheapest by these costs; train without class weights"
            )
        is_second_common = self.is_binary and self.tuning.share_above(0) > _COMMON_SHARE
        if self.rule.metric == "f1" and is_second_common:
            warn_user(
                f"the threshold is tuned for the F1 of the second class, {quoted(self.classes[1])},"
                " which is the common one; to find more of the first, tune for balanced_accuracy "
                "or give costs"
            )

    def numbers(self) -> dict[str, Any]:
        """Return the parts of the rule that are in force, as plain numbers and lists."""
        thresholds = None if self.thresholds is None else self.thresholds.tolist()
        parts = {
            "threshold": thresholds[0] if thresholds and self.is_binary else thresholds,
            "costs": None if self.costs is None else self.costs.tolist(),
            "min_confidence": self.rule.min_confidence,
        }
        if self.cutoff is not None and not self.is_binary:
            parts["max_entropy"] = math.log(len(self.classes)) * math.exp(-self.cutoff)
        else:
            parts["min_margin"] = self.cutoff
        return {name: value for name, value in parts.items() if value is not None}

    # Deciding

    def statistic(self, calibrated: Array) -> Array:
        """Return the log-odds of two classes or, of more, log(greatest entropy / row's entropy).

        A row of an unknown kind spreads its doubt over many classes, and a known one over few. The
        entropy tells those apart where the top probability is the same.
        """
        if self.is_binary:
            return self.scores(calibrated)
        terms = self.probabilities(calibrated), self.log_probabilities(calibrated)
        entropy = -np.einsum("nc,nc->n", *terms)
        return np.log(math.log(len(self.classes)) / np.maximum(entropy, _LEAST_ENTROPY))

    def clarity(self, calibrated: Array) -> Array:
        """Return how clear each row is. The rule `coverage` abstains where this is least."""
        return abs(self.statistic(calibrated) - self.boundary)

    def choose(self, calibrated: Array) -> Array:
        """Return each row's class as a position, or which labels apply. This never abstains."""
        if (thresholds := self.thresholds) is not None:
            probabilities, limits = self.probabilities(calibrated), thresholds.astype(np.float32)
            if self.multilabel:
                return probabilities >= limits
            return (probabilities[:, 1] >= limits).astype(np.intp)
        if self.costs is not None:
            return _core.matmul(self.probabilities(calibrated), self._regrets).argmin(1)
        return calibrated > 0 if self.multilabel else calibrated.argmax(1)

    def decide(self, calibrated: Array) -> Array:
        """Return what `choose` does, with `ABSTAINED` for the rows that get no answer."""
        chosen = self.choose(calibrated)
        if (least := self.rule.min_confidence) is not None:
            chosen[_row_maxima(self.probabilities(calibrated)) < least] = ABSTAINED
        if (least := self.cutoff) is not None:
            chosen[self.clarity(calibrated) < least] = ABSTAINED
        return chosen

    def labels(self, calibrated: Array) -> Array:
        """Return what `predict` does."""
        decided = self.decide(calibrated)
        return decided.astype(np.int64) if self.multilabel else self._answers[decided]

    @cached_property
    def _answers(self) -> Array:
        """The classes and, if the rule can abstain, None after them."""
        if not self.abstains:
            return self.classes
        # Python has no type for NumPy's finest times, which `tolist` would turn into integers.
        labels = self.classes if self.classes.dtype.kind in "mM" else self.classes.tolist()
        return np.fromiter([*labels, None], object)

    # Changes

    def with_rule(self, rule: Rule) -> "Decision":
        """Return the decision by another rule, or raise ValueError if that cannot be in force."""
        rule.check(self.classes, self.multilabel, rule.costs != self.rule.costs)
        new = replace(self, rule=rule)
        asks_anew = rule.metric not in (None, self.rule.metric) or (
            rule.coverage is not None
            and (rule.coverage, new.boundary) != (self.rule.coverage, self.boundary)
        )
        if asks_anew and (new.lacks_tuning or self.tuning.outdated):
            raise ValueError(
                "the model has no summary of held-out rows, or has learned more since, so tuning "
                "this rule needs labelled rows that it was not trained on"
            )
        return new

    def with_classes(self, classes: Array, sources: Array) -> "Decision":
        """Return the decision among more classes. Class i was number `sources[i]`, or is new."""
        tuning = self.tuning
        if self.multilabel:
            tuning = tuning.with_labels(sources)
        elif self.is_binary:  # Log-odds tell nothing about three classes.
            tuning = Tuning()
        return replace(self, classes=classes, tuning=tuning)

    # The saved form

    def state(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "multilabel": self.multilabel,
            "temperature": self.temperature,
            "rule": self.rule._asdict(),
            "tuning": self.tuning._asdict(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Decision":
        plain = cls(**{**state, "rule": Rule().changed(state.get("rule", {}))})
        require(plain.classes.ndim == 1 and len(plain.classes) >= 1, "classes")
        require(isinstance(plain.multilabel, bool), "kind of target")
        require(1e-6 < float(plain.temperature) < 1e6, "temperature")
        plain.rule.check(plain.classes, plain.multilabel, is_complete=False)
        thresholds = len(plain.classes) if plain.multilabel else int(plain.is_binary)
        return replace(plain, tuning=Tuning.from_state(state.get("tuning", {}), thresholds))


def _row_maxima(values: Array) -> Array:
    """Return `values.max(1)`, which takes NumPy several times as long on short rows."""
    return values[np.arange(len(values)), values.argmax(1)]
