"""Rows that a model did not train on: tuning its rule on them, and scoring it.

Predicting never imports this module, which needs the metrics of `fastcls.training`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastcls.data.targets import Targets, read_part, read_sample_weight
from fastcls.ops.op import Array
from fastcls.predictor.decision import Decision
from fastcls.predictor.tuning import Tuning, quantiles_of
from fastcls.training.metrics import log_loss
from fastcls.training.scores import OF_DECISIONS, SCORES, decisions, rule_scores
from fastcls.training.thresholds import Histogram

LEAST_ROWS = 20  # The figures of fewer held-out rows are mostly chance, so none are given.
_FOLDS = 5
_LABELS_AT_ONCE = 128


class HeldOut(NamedTuple):
    """Calibrated `logits`, with the `labels` and `weights` of their rows as `Targets` has them.

    `is_single` marks the rows that occur only once, if figures of those alone are wanted too.
    """

    logits: Array
    labels: Array
    weights: Array | None = None
    is_single: Array | None = None

    @classmethod
    def of(
        cls, logits: Array, y: Any, sample_weight: Any, decision: Decision, names: Sequence[str]
    ) -> "HeldOut":
        """Read the user's labels and weights. `names` are those of the training targets."""
        _check_count(len(logits))
        classes = decision.classes
        known = Targets(classes, np.empty((0, len(classes)) if decision.multilabel else 0), names)
        # A command names the labels of a multi-label model, but the columns of `y` are numbered.
        if decision.multilabel and classes.dtype.kind not in "iu":
            known = Targets(np.arange(len(classes)), known.labels, classes.tolist())
        targets = read_part(y, len(logits), None, known, is_fixed=True)[0]
        if (weights := read_sample_weight(sample_weight, targets)) is None:
            return cls(logits, targets.labels)
        targets = targets.take(used := weights > 0).weighted(weights[used])
        return cls(logits[used], targets.labels, targets.weights)

    def check(self) -> None:
        """Refuse rows that are too few for a rule or for figures to rest on."""
        _check_count(len(self.labels))
        if self.labels.ndim == 1 and np.ptp(self.labels) == 0:
            raise ValueError("tuning a rule needs rows of several classes, but all have one")

    def take(self, rows: Array) -> "HeldOut":
        weights = None if self.weights is None else self.weights[rows]
        return HeldOut(self.logits[rows], self.labels[rows], weights)

    def tuning(self, decision: Decision) -> Tuning:
        """Return all that `decision` needs to tune any rule on these rows."""
        if decision.multilabel:
            return Tuning(self._thresholds(decision))
        weights = np.ones(len(self.labels)) if self.weights is None else self.weights
        quantiles = quantiles_of(decision.statistic(self.logits), weights)
        return Tuning(self._thresholds(decision) if decision.is_binary else {}, quantiles)

    def _thresholds(self, decision: Decision) -> dict[str, Array]:
        probabilities, applies = decision.probabilities(self.logits), self.labels > 0
        if decision.is_binary:
            probabilities, applies = probabilities[:, 1:], applies[:, None]
        starts = range(0, applies.shape[1], _LABELS_AT_ONCE)
        parts = [
            Histogram.of(probabilities[:, own], applies[:, own], self.weights).best_thresholds()
            for own in (slice(start, start + _LABELS_AT_ONCE) for start in starts)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def figures(self, decision: Decision, metric: str | None) -> dict[str, float]:
        """Return `validation_` under the rule of `decision`, with `metric` if it is a score."""
        names = [name for name in ("accuracy", metric, decision.rule.metric) if name in SCORES]
        decided = self._decided(decision)
        shares = Targets(decision.classes, self.labels, (), self.weights).prior()
        majority = self._replace(logits=np.tile(shares.astype(np.float32), (len(decided), 1)))
        usual = decisions(majority.logits, self.labels)
        figures = {"rows": len(decided)} | self._scores(decided, names, decision)
        figures |= _prefixed("baseline_", majority._scores(usual, names, decision))
        if (single := self.is_single) is not None and single.sum() >= LEAST_ROWS:
            own = self.take(single)._scores(decided[single], names, decision)
            figures |= _prefixed("unrepeated_", {"rows": int(single.sum())} | own)
        return figures

    def _decided(self, decision: Decision) -> Array:
        """Decide each row by a threshold that was tuned on the others, which cannot flatter it."""
        decided = decision.decide(self.logits)
        if decision.rule.metric:
            strata = self.labels.sum(1) if decision.multilabel else self.labels
            folds = strata.argsort(kind="stable").argsort() % _FOLDS
            for own in (folds == fold for fold in range(_FOLDS)):
                others = replace(decision, tuning=self.take(~own).tuning(decision))
                decided[own] = others.decide(self.logits[own])
        return decided

    def _scores(self, decided: Array, names: list[str], decision: Decision) -> dict[str, float]:
        logits, labels, weights, _ = self
        scores = {"log_loss": log_loss(logits, labels, weights)}
        for name in names:
            if name in OF_DECISIONS:
                scores[name] = OF_DECISIONS[name](decided, labels, logits.shape[1], weights)
            else:
                scores[name] = SCORES[name](logits, labels, weights)
        return scores | rule_scores(decided, labels, weights, decision.costs, decision.abstains)


def _check_count(count: int) -> None:
    if count < LEAST_ROWS:
        raise ValueError(f"tuning a rule needs {LEAST_ROWS} rows, but there are {count}")


def _prefixed(prefix: str, figures: dict[str, float]) -> dict[str, float]:
    return {prefix + name: value for name, value in figures.items()}
