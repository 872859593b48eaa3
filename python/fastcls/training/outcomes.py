"""A classifier's decisions on labelled rows, and the figures that follow from them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcls.ops.op import Array
from fastcls.training.metrics import accuracy, log_loss

_MOST_GROUPS, _LEAST_GROUP = 10, 30  # of a calibration curve


class Outcomes(NamedTuple):
    """Each array has an entry for each row (N) or, if multi-label, for each decision (N, labels).

    Attributes:
        truth, predicted: Positions among the classes, or whether each label applies. The truth may
            go on past the model's classes. Those are mistakes, and are not in the log loss.
        confidence: The probability of what was predicted.
        margin: For a model of two classes, the second logit less the first.
    """

    truth: Array
    predicted: Array
    confidence: Array
    margin: Array | None
    accuracy: float
    log_loss: float

    @classmethod
    def of(cls, blocks: Iterable[Array], truth: Array) -> "Outcomes":
        """Decide from calibrated logits, which come in blocks of rows so that few are held."""
        predicted, confidence, margins = [], [], []
        start, right, loss, known_rows = 0, 0.0, 0.0, 0
        for logits in blocks:
            own, classes = truth[start : (start := start + len(logits))], logits.shape[1]
            if truth.ndim == 2:
                own, known = own[:, :classes].astype(np.float32), np.ones(len(own), bool)
                predicted.append(logits > 0)
                confidence.append(1 / (1 + np.exp(-abs(logits))))
            else:
                known = own < classes
                predicted.append(logits.argmax(1))
                confidence.append(1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1))
                margins += [logits[:, 1] - logits[:, 0]] if classes == 2 else []
            right += round(accuracy(logits, own) * own.size)
            if count := int(known.sum()):
                loss += log_loss(logits[known], own[known]) * count
                known_rows += count
        decisions = np.concatenate(predicted)
        margin = np.concatenate(margins) if margins else None
        scores = right / decisions.size, loss / known_rows
        return cls(truth, decisions, np.concatenate(confidence), margin, *scores)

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
        size = len(self.truth)
        actual, chosen, found = self._counts(len(names))
        with np.errstate(invalid="ignore"):
            precision, recall, f1 = found / chosen, found / actual, 2 * found / (actual + chosen)
            specificity = 1 - (chosen - found) / (size - actual)
        if self.multilabel:
            counts = np.stack((actual, size - actual), 1)[:known]
            recalls = np.nanmean((recall, specificity), 0)
            baseline = counts.max(1).mean() / size, _entropy(counts).mean()
        else:
            recalls, baseline = recall, (actual.max() / size, _entropy(actual[:known]))
        scores: dict[str, Any] = {
            "accuracy": self.accuracy,
            "log_loss": self.log_loss,
            "baseline_accuracy": baseline[0],
            "baseline_log_loss": baseline[1],
            "balanced_accuracy": np.nanmean(recalls),
            "macro_f1": np.nanmean(f1) if (actual + chosen).any() else np.nan,
        }
        if self.multilabel:
            total = (actual + chosen).sum()
            scores["micro_f1"] = 2 * found.sum() / total if total else np.nan
            scores["subset_accuracy"] = np.mean(self.right.all(1) & ~self.truth[:, known:].any(1))
        elif self.margin is not None and len(names) == 2 and actual.all():
            scores["roc_auc"] = roc_auc(self.margin, self.truth == 1)
        shares = zip(names, precision, recall, f1, actual.tolist(), strict=True)
        classes = {
            name: {"precision": _plain(p), "recall": _plain(r), "f1": _plain(f), "rows": rows}
            for name, p, r, f, rows in shares
        }
        return {"rows": size, **{k: _plain(v) for k, v in scores.items()}, "classes": classes}

    def _counts(self, classes: int) -> list[Array]:
        """Count each class's rows: those that have it, those given it, and those with both."""
        if not self.multilabel:
            parts = self.truth, self.predicted, self.truth[self.right]
            return [np.bincount(part, minlength=classes) for part in parts]
        parts = self.truth, self.predicted, self.predicted & self.right
        return [np.pad(part.sum(0), (0, classes - part.shape[1])) for part in parts]


def roc_auc(scores: Array, positive: Array) -> float:
    """Return the chance that a positive row scores above a negative one. A tie counts half."""
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    below = sum(negatives.searchsorted(positives, side).sum() for side in ("left", "right"))
    return float(below / 2 / len(negatives) / len(positives))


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
