"""Metrics for `fit`: functions of the model's output and the target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fastcls.nn import functional as F
from fastcls.ops.op import Array
from fastcls.tensors.record import to_array, wrap

Metric: TypeAlias = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class RowMean:
    """Marks `function(output, target)` as a plain mean over rows.

    `fit` then evaluates it one batch at a time, and not on all validation rows at once.
    """

    function: Metric

    def __call__(self, output: Any, target: Any) -> Any:
        return self.function(output, target)


def accuracy(
    output: Any, target: Any, ignore_index: int = -100, *, weights: Array | None = None
) -> float:
    """Return the share of right decisions, from logits.

    Logits (N, C) go with labels (N). Labels that are negative or equal `ignore_index` do not
    count; in `fit`, that is the loss's `ignore_index`. With a target of the logits' own shape,
    each logit is one decision between 0 and 1. `weights` has one weight for each row.
    """
    correct, decisions = count_correct(output, target, ignore_index, weights)
    return correct / decisions if decisions else math.nan


def count_correct(
    output: Any, target: Any, ignore_index: int, weights: Array | None = None
) -> tuple[float, float]:
    """Return the numerator and the denominator of `accuracy`."""
    logits, labels = to_array(output), to_array(target)
    if logits.shape == labels.shape:
        correct, counted = (logits > 0) == (labels > 0.5), np.ones(labels.shape, bool)
    elif logits.ndim >= 2 and labels.shape == logits.shape[:1] + logits.shape[2:]:
        counted = (labels >= 0) & (labels != ignore_index)
        correct = (logits.argmax(1) == labels) & counted
    else:
        raise ValueError(f"accuracy: a target of shape {labels.shape} does not fit {logits.shape}")
    if weights is None:
        return int(np.count_nonzero(correct)), int(np.count_nonzero(counted))
    return float((correct.T * weights).sum()), float((counted.T * weights).sum())


def log_loss(
    logits: Array, labels: Array, weights: Array | None = None, label_smoothing: float = 0
) -> float:
    """Return the mean cross-entropy over rows that have these `weights`.

    `labels` is positions among the logits' classes (N), or 0 and 1 for each logit (N, C).
    """
    if labels.ndim == 2:
        smooth = labels * np.float32(1 - label_smoothing) + np.float32(label_smoothing / 2)
        losses = F.binary_cross_entropy_with_logits(wrap(logits), wrap(smooth), reduction="none")
        return float(np.average(losses._array.mean(1), weights=weights))
    options: dict[str, Any] = {"label_smoothing": label_smoothing}
    if weights is None:
        return F.cross_entropy(wrap(logits), wrap(labels), **options).item()
    losses = F.cross_entropy(wrap(logits), wrap(labels), reduction="none", **options)
    return float(np.average(losses._array, weights=weights))
