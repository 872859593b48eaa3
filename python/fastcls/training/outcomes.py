"""A classifier's decisions on labelled rows, and the figures that follow from them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcls.ops.op import Array
from fastcls.training.metrics import log_loss
from fastcls.training.scores import decisions, mean_recall, precision_recall_f1, roc_auc

_MOST_GROUPS, _LEAST_GROUP = 10, 30  # of a calibration curve


class Outcomes(NamedTuple):
    """Each array has an entry for each row (N) or, if multi-label, for each decision (N, labels).

    Attributes:
        truth, predicted: Positions among the classes, or whether each label applies. The truth may
            go on past the model's classes. Those are mistakes, and are not in the log loss.
        confidence: The probability of what was predicted.
        pairs: For a model of two classes, its logits.
    """

    truth: Array
    predicted: Array
    confidence: Array
    pairs: Array | None
    log_loss: float

    @classmethod
    def of(cls, blocks: Iterable[Array], truth: Array) -> "Outcomes":
        """Decide from calibrated logits, which come in blocks of rows so that few are held."""
        predicted, confidence, pairs = [], [], []
        start, loss, known_rows = 0, 0.0, 0
        for logits in blocks:
            own, classes = truth[start : (start := start + len(logits))], logits.shape[1]
            if truth.ndim == 2:
                own, known = own[:, :classes].astype(np.float32), np.ones(len(own), bool)
                confidence.append(1 / (1 + np.exp(-abs(logits))))
            else:
                known = own < classes
                confidence.append(1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1))
                pairs += [logits] if classes == 2 else []
            predicted.append(decisions(logits, own))
            if count := int(known.sum()):
                loss += log_loss(logits[known], own[known]) * count
                known_rows += count
        joined = np.concatenate(predicted), np.concatenate(confidence)
        return cls(truth, *joined, np.concatenate(pairs) if pairs else None, loss / known_rows)

    @property
    def multilabel(self) -> bool:
        return self.truth.ndim == 2

    @property
    def right(self) -> Array:
        """Whether each of the `predicted` decisions is right."""
        own = self.truth[:, : self.predicted.shape[1]] if self.multilabel else self.truth
        return own == self.predicted

    def confusions(self) -> Counter[tuple[int, int]]:
        """Count the rows of each pair of a true and a predicted class."""
        return Counter(zip(self.truth.tolist(), self.predicted.tolist(), strict=True))

    def scores(self, names: Sequence[str], known: int) -> dict[str, Any]:
        """Return the overall scores and each class's. The model has the first `known` classes."""
        truth, predicted, size = self.truth, self.predicted, len(self.truth)
        if self.multilabel:
            predicted = np.pad(predicted, ((0, 0), (0, len(names) - known)))
            actual, right = truth.sum(0), (truth == predicted).all(1)
            counts = np.stack((actual, size - actual), 1)[:known]
            usual = (2 * actual > size) & (np.arange(len(names)) < known)
            baseline = (truth == usual).all(1).mean(), _entropy(counts).mean()
        else:
            actual, right = np.bincount(truth, minlength=len(names)), self.right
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
        shares = zip(names, precision, recall, f1, actual.tolist(), strict=True)
        classes = {
            name: {"precision": _plain(p), "recall": _plain(r), "f1": _plain(f), "rows": rows}
            for name, p, r, f, rows in shares
        }
        return {"rows": size, **{k: _plain(v) for k, v in scores.items()}, "classes": classes}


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
