"""A classifier's decisions on labelled rows, and the figures that follow from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastcls.ops.op import Array
from fastcls.training.metrics import log_loss
from fastcls.training.scores import mean_recall, precision_recall_f1, roc_auc, rule_scores
from fastcls.training.thresholds import Histogram

_MOST_GROUPS, _LEAST_GROUP = 10, 30  # of a calibration curve
_COVERAGES = np.linspace(0.05, 1, 191)


class Decider(Protocol):
    """What `fastcls.predictor.decision.Decision` makes of calibrated logits."""

    @property
    def abstains(self) -> bool: ...
    @property
    def costs(self) -> Array | None: ...
    def probabilities(self, calibrated: Array) -> Array: ...
    def clarity(self, calibrated: Array) -> Array: ...
    def choose(self, calibrated: Array) -> Array: ...
    def decide(self, calibrated: Array) -> Array: ...
    def top(self, calibrated: Array, k: int) -> tuple[Array, Array]: ...


class Outcomes(NamedTuple):
    """Each array has an entry for each row (N) or, if multi-label, for each decision (N, labels).

    Attributes:
        truth, predicted: Positions among the classes, or whether each label applies. The truth may
            go on past the model's classes. Those are mistakes, and are not in the log loss.
        decided: `predicted`, with -1 for each row on which the rule abstains.
        confidence: The probability of what was predicted.
        pairs: For a model of two classes, its logits.
        in_top: Whether the true class is among the top k, if those were asked for.
        clarity: For curves, the scores by which a rule can abstain.
        histogram: For curves, that of the second of two classes, or else of all as one.
    """

    decider: Decider
    truth: Array
    predicted: Array
    decided: Array
    confidence: Array
    log_loss: float
    pairs: Array | None = None
    in_top: Array | None = None
    clarity: dict[str, Array] = {}  # noqa: RUF012
    histogram: Histogram | None = None

    @classmethod
    def of(
        cls,
        decider: Decider,
        blocks: Iterable[Array],
        truth: Array,
        top_k: int | None = None,
        curves: bool = False,
    ) -> "Outcomes":
        """Decide from calibrated logits, which come in blocks of rows so that few are held."""
        parts: defaultdict[str, list[Array]] = defaultdict(list)
        clarity: defaultdict[str, list[Array]] = defaultdict(list)
        start, loss, known_rows, histograms = 0, 0.0, 0, []
        for logits in blocks:
            own, classes = truth[start : (start := start + len(logits))], logits.shape[1]
            probabilities, predicted = decider.probabilities(logits), decider.choose(logits)
            parts["predicted"].append(predicted)
            parts["decided"].append(decider.decide(logits) if decider.abstains else predicted)
            if truth.ndim == 2:
                own, known = own[:, :classes].astype(np.float32), np.ones(len(own), bool)
                parts["confidence"].append(np.where(predicted, probabilities, 1 - probabilities))
            else:
                known = own < classes
                parts["confidence"].append(probabilities[np.arange(len(own)), predicted])
                if classes == 2:
                    parts["pairs"].append(logits)
                if top_k:
                    parts["in_top"].append((own == decider.top(logits, top_k)[0].T).any(0))
                if curves:
                    clarity["top probability"].append(probabilities.max(1))
                    name = "margin" if classes == 2 else "entropy"
                    clarity[name].append(decider.clarity(logits))
            if curves:
                histograms.append(_pooled_histogram(probabilities, own))
            if count := int(known.sum()):
                loss += log_loss(logits[known], own[known]) * count
                known_rows += count
        return cls(
            decider,
            truth,
            log_loss=loss / known_rows,
            clarity={name: np.concatenate(own) for name, own in clarity.items()},
            histogram=Histogram(*np.sum(histograms, 0)) if curves else None,
            **{name: np.concatenate(own) for name, own in parts.items()},
        )

    @property
    def multilabel(self) -> bool:
        return self.truth.ndim == 2

    @property
    def right(self) -> Array:
        """Whether each of the `predicted` decisions is right."""
        own = self.truth[:, : self.predicted.shape[1]] if self.multilabel else self.truth
        return own == self.predicted

    @property
    def answered(self) -> Array:
        return self.decided >= 0

    def confusions(self) -> Counter[tuple[int, int]]:
        """Count the answered rows of each pair of a true and a predicted class."""
        pairs = (own[self.answered].tolist() for own in (self.truth, self.predicted))
        return Counter(zip(*pairs, strict=True))

    def precision_recall(self) -> tuple[float, float]:
        """Return those of the decisions that the `histogram` is about."""
        assert self.histogram is not None
        said = self.answered if self.pairs is None and not self.multilabel else self.decided == 1
        true = (said & self.right).sum()
        precision = true / said.sum() if said.any() else np.nan
        return precision, true / max(1, self.histogram.positive.sum())

    def scores(self, names: Sequence[str], known: int) -> dict[str, Any]:
        """Return the overall scores and each class's. The model has the first `known` classes."""
        truth, predicted, size = self.truth, self.decided, len(self.truth)
        if self.multilabel:
            predicted = np.pad(predicted, ((0, 0), (0, len(names) - known)))
            actual, right = truth.sum(0), (truth == predicted).all(1)
            counts = np.stack((actual, size - actual), 1)[:known]
            usual = (2 * actual > size) & (np.arange(len(names)) < known)
            baseline = (truth == usual).all(1).mean(), _entropy(counts).mean()
        else:
            actual, right = np.bincount(truth, minlength=len(names)), truth == predicted
            baseline = actual.max() / size, _entropy(actual[:known])
        precision, recall, f1 = precision_recall_f1(predicted, truth, len(names))
        scores: dict[str, Any] = {
            "accuracy": right.mean(),
            "log_loss": self.log_loss,
            "baseline_accuracy": baseline[0],
            "baseline_log_loss": baseline[1],
            "balanced_accuracy": mean_recall(predicted, truth, len(names)),
            "macro_f1": np.nan if np.isnan(f1).all() else np.nanmean(f1),
        }
        if self.multilabel:  # All decisions, as those of a single label.
            scores["micro_f1"] = precision_recall_f1(
                predicted.reshape(-1, 1), truth.reshape(-1, 1), 1
            )[2][0]
        elif self.pairs is not None and len(names) == 2 and actual.all():
            scores["roc_auc"] = roc_auc(self.pairs, truth)
        if not self.multilabel:
            scores |= self._rule_scores(known)
        shares = zip(names, precision, recall, f1, actual.tolist(), strict=True)
        classes = {
            name: {"precision": _plain(p), "recall": _plain(r), "f1": _plain(f), "rows": rows}
            for name, p, r, f, rows in shares
        }
        return {"rows": size, **{k: _plain(v) for k, v in scores.items()}, "classes": classes}

    def _rule_scores(self, known: int) -> dict[str, float]:
        truth, rule = self.truth, (None, self.decider.costs, self.decider.abstains)
        usual = np.full(len(truth), np.bincount(truth)[:known].argmax())
        scores = rule_scores(self.decided, truth, *rule)
        scores |= {f"baseline_{n}": own for n, own in rule_scores(usual, truth, *rule).items()}
        if self.decider.abstains and (is_new := truth >= known).any():
            scores["known_coverage"] = self.answered[~is_new].mean()
            scores["unknown_rejected"] = 1 - self.answered[is_new].mean()
        if self.in_top is not None:
            scores["top_k_accuracy"] = self.in_top.mean()
        return scores


def _pooled_histogram(probabilities: Array, truth: Array) -> Histogram:
    classes = probabilities.shape[1]
    applies = truth > 0 if truth.ndim == 2 else truth[:, None] == np.arange(classes)
    first = int(truth.ndim == 1 and classes == 2)
    return Histogram.of(probabilities[:, first:].reshape(-1, 1), applies[:, first:].reshape(-1, 1))


def accuracy_by_coverage(scores: Array, right: Array) -> tuple[Array, Array]:
    """Return shares of the rows, and the accuracy of so many rows with the highest `scores`."""
    _, codes, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    rows, rights = (np.append(0, own.cumsum()) for own in (counts, np.bincount(codes, right)))
    answered = _COVERAGES * len(scores)
    return _COVERAGES, np.interp(answered, rows, rights) / answered


def calibration_curve(confidence: Array, right: Array) -> tuple[Array, Array]:
    """Return the mean confidence and the accuracy of groups of equal size, least sure first."""
    levels, codes, counts = np.unique(confidence.ravel(), return_inverse=True, return_counts=True)
    # Equally sure rows share their accuracy, or a file sorted by label would part right from wrong.
    shares = np.bincount(codes, right.ravel()) / counts
    groups = min(_MOST_GROUPS, max(1, len(codes) // _LEAST_GROUP))
    stated, actual = (
        np.array([group.mean(dtype=float) for group in np.array_split(own.repeat(counts), groups)])
        for own in (levels, shares)
    )
    return stated, actual


def _entropy(counts: Array) -> Array:
    """Return the log loss of predicting the shares of these counts, along their last axis."""
    shares = counts / counts.sum(-1, keepdims=True)
    return abs((shares * np.log(np.where(shares > 0, shares, 1))).sum(-1))


def _plain(share: Any) -> float | None:
    """Return a number as JSON can hold it. A share of no rows is None."""
    return float(share) if share == share else None
