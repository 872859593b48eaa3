"""Calibration: the factors and the bias that make held-out logits into honest probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.training.metrics import log_loss

_PENALTY = 2  # Of the factors' squared distance from an even mix, against the summed loss.
_LEAST_TOTAL, _MOST_TOTAL = 0.02, 10  # The factors' sum, which is one over the temperature.
_LUCKY_GAIN = 3.5  # The summed log loss by which the best of ten useless models beats the shares.
_NEWTON_STEPS = 12
_TOLERANCE = 1e-4  # Newton's method stops when it expects to gain less log loss than this.


class Calibration(NamedTuple):
    """The calibrated logits are `bias` plus the sum of each model's logits times its factor."""

    factors: Array
    bias: Array

    def apply(self, logits: Sequence[Array]) -> Array:
        total = self.bias.astype(np.float32) + logits[0] * np.float32(self.factors[0])
        for factor, own in zip(self.factors[1:], logits[1:], strict=True):
            total += own * np.float32(factor)
        return total


def calibrate(
    logits: Sequence[Array],
    labels: Array,
    weights: Array | None,
    prior: Array,
    start: Array | None = None,
    smoothing: float = 0,
) -> Calibration:
    """Mix several models, or scale one, with factors that are not negative.

    Each of `logits` (N, C) is a model's evidence on held-out rows: its logits less those of the
    classes' shares that it was trained on. So factors of 0 give the shares `prior`, which is the
    bias. `start` is a first guess at the factors, and `smoothing` is label smoothing.
    """
    rows, count = len(labels), len(logits)
    # As in Platt's method, n right answers promise no better than one error in n + 2.
    smoothing = max(smoothing, 1 / (rows + 2))
    targets = _smoothed(labels, len(prior), smoothing)
    terms = labels.size
    scaled = (np.ones(rows) if weights is None else weights / weights.mean()).astype(np.float32)

    def objective(factors: Array) -> tuple[float, Array]:
        mixed = Calibration(factors, prior).apply(logits)
        penalty = _PENALTY * ((factors - 1 / count) ** 2).sum() * (count > 1)
        return log_loss(mixed, labels, weights, smoothing) * terms + penalty, mixed

    factors = np.full(count, 1 / count) if start is None else start
    loss, mixed = objective(factors)
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = _derivatives(logits, mixed, targets, scaled, labels.ndim == 2)
        gradient += 2 * _PENALTY * (factors - 1 / count) * (count > 1)
        hessian += np.eye(count) * (2 * _PENALTY if count > 1 else 1e-6)
        free, step = (factors > 0) | (gradient < 0), np.zeros(count)
        step[free] = np.linalg.solve(hessian[free][:, free], -gradient[free])
        if not -(gradient * step).sum() > 2 * _TOLERANCE * terms:
            break
        step /= max(1, abs(step).max() / max(1, factors.sum()))
        for length in (1, 1 / 2, 1 / 4, 1 / 16):
            trial = _within_limits(factors + length * step)
            if (tried := objective(trial))[0] < loss:
                factors, (loss, mixed) = trial, tried
                break
        else:
            break
    return Calibration(factors, prior)


def without_luck(
    calibration: Calibration,
    logits: Sequence[Array],
    labels: Array,
    weights: Array | None,
    design_effect: float = 1,
) -> Calibration:
    """Shrink the factors if what they gain over the bias alone may be luck, as on few rows.

    `design_effect` is the number of rows that tell as much as one independent row.
    """
    shares = np.tile(calibration.bias.astype(np.float32), (len(labels), 1))
    gain = log_loss(shares, labels, weights) - log_loss(calibration.apply(logits), labels, weights)
    kept = 1 - (_LUCKY_GAIN / max(_LUCKY_GAIN, gain * labels.size / design_effect)) ** 2
    return calibration._replace(factors=_within_limits(calibration.factors * kept))


def with_class_bias(
    calibration: Calibration,
    logits: Sequence[Array],
    labels: Array,
    weights: Array | None,
    design_effect: float = 1,
) -> Calibration:
    """Also move each class's logit, as far as its errors are beyond chance (empirical Bayes).

    Regularising leaves a rare class too rare or too common, which no temperature can mend.
    """
    targets = _smoothed(labels, len(calibration.bias), 0)
    scaled = np.ones(len(labels)) if weights is None else weights / weights.mean()
    mixed, bias, variance = calibration.apply(logits), np.zeros(targets.shape[1]), None
    for _ in range(4):
        p = probabilities(mixed + bias.astype(np.float32), labels.ndim == 2)
        gradient = np.einsum("n,nc->c", scaled, p - targets)
        curvature = np.einsum("n,nc->c", scaled, p * (1 - p)) + 0.25
        if variance is None:
            noise = np.einsum("n,nc->c", scaled**2, (p - targets) ** 2) + 1
            variance = (gradient**2 - 2 * design_effect * noise).sum() / (curvature**2).sum()
            if variance <= 0:
                return calibration
        # With a softmax, a class gains also by the others' loss, so half a step is enough.
        damping = 1 if labels.ndim == 2 else 2
        bias -= ((gradient + bias / variance) / (damping * curvature + 1 / variance)).clip(-1, 1)
    return calibrate(logits, labels, weights, calibration.bias + bias, calibration.factors)


def _smoothed(labels: Array, classes: int, smoothing: float) -> Array:
    if labels.ndim == 2:
        return labels * np.float32(1 - smoothing) + np.float32(smoothing / 2)
    targets = np.full((len(labels), classes), smoothing / classes, np.float32)
    targets[np.arange(len(labels)), labels] += 1 - smoothing
    return targets


def probabilities(logits: Array, multilabel: bool) -> Array:
    if multilabel:
        return _core.activate(logits, "sigmoid", 0.0, 0.0, (None,))[0]
    return _core.softmax(logits, 1, False)


def _derivatives(
    logits: Sequence[Array], mixed: Array, targets: Array, weights: Array, multilabel: bool
) -> tuple[Array, Array]:
    """Return the gradient and the Hessian of the summed loss by the factors."""
    p = probabilities(mixed, multilabel)
    errors = (p - targets) * weights[:, None]
    if not multilabel:  # The Hessian is a covariance under p.
        logits = [own - np.einsum("nc,nc->n", p, own)[:, None] for own in logits]
    spread = (p * (1 - p) if multilabel else p) * weights[:, None]
    gradient = np.array([(errors * own).sum() for own in logits], float)
    return gradient, np.array([[(spread * a * b).sum() for a in logits] for b in logits], float)


def _within_limits(factors: Array) -> Array:
    factors = np.maximum(factors, 0)
    if (total := factors.sum()) < _LEAST_TOTAL:
        return factors + (_LEAST_TOTAL - total) / len(factors)
    return factors * min(1, _MOST_TOTAL / total)
