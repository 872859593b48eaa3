"""Precision against recall, and the threshold at which a metric is best.

Both come from a histogram of probabilities, so neither needs to sort the rows or to keep them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, quietly

_STEP, _HALF = 0.05, 240  # The bins' edges are log-odds: so many steps to either side of 0.
_CENTERS = _STEP * (np.arange(-_HALF, _HALF + 2) - 0.5)
_BINS = len(_CENTERS)
# In log-odds, the reach of a row when it corrects the probabilities, and when it is only counted.
_CORRECTION_WIDTH, _COUNT_WIDTH = 1.0, 0.2
_RIDGE = 3  # Of a correction to the log-odds, against the summed log loss.
_NEWTON_STEPS = 10


def _sigmoid(log_odds: Array) -> Array:
    return 1 / (1 + np.exp(-log_odds))


THRESHOLDS = _sigmoid(_STEP * np.arange(-_HALF, _HALF + 1))
"""The probabilities between the bins."""


class Histogram(NamedTuple):
    """For each label and bin of its probability, the weight of rows with the label and without."""

    positive: Array
    negative: Array

    @classmethod
    @quietly
    def of(cls, probabilities: Array, applies: Array, weights: Array | None = None) -> "Histogram":
        """Count rows, from `probabilities` and whether each label `applies`, both (N, labels)."""
        labels = probabilities.shape[1]
        steps = np.log(probabilities / (1 - probabilities)) / _STEP + (_HALF + 1)
        bins = np.fmin(steps.clip(0), _BINS - 1).astype(np.intp)
        bins += _BINS * (np.arange(labels) + labels * ~applies)
        each = None if weights is None else weights.repeat(labels)
        counts = np.bincount(bins.ravel(), each, 2 * labels * _BINS)
        return cls(*counts.reshape(2, labels, _BINS).astype(float))

    def above(self) -> tuple[Array, Array]:
        """Return the true and the false positives at each of `THRESHOLDS`."""
        true, false = (own[:, :0:-1].cumsum(1)[:, ::-1] for own in self)
        return true, false

    @quietly
    def precision_recall(self) -> tuple[Array, Array]:
        """Return both at each of `THRESHOLDS`. A share of no rows is NaN."""
        true, false = self.above()
        return true / (true + false), true / self.positive.sum(1, keepdims=True)

    @quietly
    def best_thresholds(self) -> dict[str, Array]:
        """Return each label's threshold for each metric, or 0.5 where all rows are of one kind."""
        expected = self._expected()
        true, false = expected.above()
        positive, negative = (own.sum(1, keepdims=True) for own in expected)
        curves = {
            "accuracy": (true - false) / (positive + negative),
            "balanced_accuracy": true / positive - false / negative,
            "f1": 2 * true / (true + false + positive),
        }
        is_mixed = self.positive.any(1) & self.negative.any(1)
        return {
            name: np.where(is_mixed, THRESHOLDS[_middle_of_best(curve)], 0.5)
            for name, curve in curves.items()
        }

    def _expected(self) -> "Histogram":
        """Return the histogram that new rows are likely to have.

        A metric's maximum on the rows themselves follows their noise. So each bin gets the share of
        positives that its probability states, corrected as far as the labels show that to be wrong:
        first by one shift of all log-odds, and then by the errors in the nearby bins.
        """
        rows, shift = self.positive + self.negative, np.zeros((len(self.positive), 1))

        def derivatives(shift: Array) -> tuple[Array, Array]:
            stated = _sigmoid(_CENTERS + shift)
            return self.positive - rows * stated, rows * stated * (1 - stated)

        for _ in range(_NEWTON_STEPS):
            error, curvature = (own.sum(1, keepdims=True) for own in derivatives(shift))
            shift += ((error - _RIDGE * shift) / (curvature + _RIDGE)).clip(-1, 1)
        error, curvature = (_blurred(own, _CORRECTION_WIDTH) for own in derivatives(shift))
        shares = _sigmoid(_CENTERS + shift + (error / (curvature + _RIDGE)).clip(-3, 3))
        rows = _blurred(rows, _COUNT_WIDTH)
        return Histogram(rows * shares, rows * (1 - shares))


def _blurred(counts: Array, width: float) -> Array:
    return _core.matmul(counts, _gaussian(width))


@cache
def _gaussian(width: float) -> Array:
    """Return the weight of each bin for each other, which is 0 beyond five widths."""
    distances = abs(_CENTERS - _CENTERS[:, None]) / width
    return np.exp(-0.5 * distances.clip(max=5) ** 2) * (distances < 5)


def _middle_of_best(curves: Array) -> Array:
    """Return where each row is greatest. Between well separated classes, that is a long stretch."""
    best = (curves >= curves.max(1, keepdims=True) - 1e-9).cumsum(1)
    return (2 * best >= best[:, -1:]).argmax(1)
