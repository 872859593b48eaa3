"""The linear probe that fine-tuning's head starts from: logistic regression on a sample of rows."""

import math

import numpy as np

from fastcls import _core
from fastcls.data.targets import Targets
from fastcls.ops.op import Array
from fastcls.training.calibration import probabilities
from fastcls.training.convex import BlockGram, lbfgs

_LEAST_PROBE_ROWS, _PROBE_ROWS_PER_CLASS, _MOST_PROBE_ROWS = 1000, 50, 20_000
_PROBE_STEPS = 30  # of L-BFGS


def probe_rows(targets: Targets, is_held_out: Array, rng: np.random.Generator) -> Array:
    rows = np.flatnonzero(~is_held_out)
    wanted = _PROBE_ROWS_PER_CLASS * len(targets.classes)
    size = min(max(_LEAST_PROBE_ROWS, wanted), _MOST_PROBE_ROWS)
    return np.sort(rng.permutation(rows)[:size])


def logistic_regression(x: Array, targets: Targets, prior: Array) -> tuple[Array, Array]:
    """Return the weight (classes, inputs) and the bias for `x`, whose deviation is about 1."""
    x = np.hstack((x, np.ones((len(x), 1), np.float32)))
    # The prior variance of a logit. A head that starts less sure fine-tunes better, but a logit
    # needs more range the more classes it has to beat.
    variance = 2 * math.log1p(len(prior))
    labels, ridge = targets.labels, (x.shape[1] - 1) / variance
    truth = labels if targets.multilabel else labels[:, None] == np.arange(len(prior))
    weights = 1 if targets.weights is None else targets.weights[:, None] / targets.weights.mean()
    start = np.zeros((x.shape[1], len(prior)), np.float32)
    start[-1] = prior
    # The loss's second derivative by a logit, at the start.
    shares = probabilities(start[-1:], targets.multilabel)
    curvature = float((shares * (1 - shares)).max())

    def gradient(point: Array) -> Array:
        errors = (probabilities(_core.matmul(x, point), targets.multilabel) - truth) * weights
        return (_core.matmul(x.T, errors.astype(np.float32)) + ridge * (point - start)) / curvature

    solve = BlockGram(x).solver(ridge / curvature)
    best = lbfgs(gradient, start, solve, _PROBE_STEPS, 1e-4 * labels.size / curvature)
    return best[:-1].T, best[-1]
