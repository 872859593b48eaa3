"""Workloads in plain NumPy, with gradients written out."""

from collections.abc import Callable, Sequence
from functools import singledispatch

import numpy as np

from bench.peers.weights import weights_of
from bench.workloads.base import Trial, Workload
from bench.workloads.data import Array
from bench.workloads.embedding import Lookup, MeanBags
from bench.workloads.loss import CrossEntropy, LinearCrossEntropy, PointwiseLoss
from bench.workloads.models import Prediction
from bench.workloads.one_hot import OneHot
from bench.workloads.recurrent import Cell


@singledispatch
def build(workload: Workload) -> Trial | None:
    """The trial of a core workload, or None where NumPy is not a tool that anyone would use."""
    return None


def _trial(step: Callable[[], Sequence[Array]]) -> Trial:
    return Trial(step, results=step)


def _cross_entropy(logits: Array, labels: Array, out: Array | None = None) -> tuple[Array, Array]:
    """The mean loss and its gradient."""
    rows = np.arange(len(labels))
    gradient = np.subtract(logits, logits.max(axis=1, keepdims=True), out=out)
    chosen = gradient[rows, labels]
    total = np.exp(gradient, out=gradient).sum(axis=1, keepdims=True)
    gradient *= 1 / (total * len(labels))
    gradient[rows, labels] -= 1 / len(labels)
    return (np.log(total[:, 0]) - chosen).mean(), gradient


@build.register
def _(workload: OneHot) -> Trial:
    rows, labels = np.arange(workload.rows), workload.labels()

    def step() -> list[Array]:
        encoded = np.zeros((workload.rows, workload.classes), workload.dtype)
        encoded[rows, labels] = 1
        return [encoded]

    return _trial(step)


@build.register
def _(workload: CrossEntropy) -> Trial:
    logits, labels = workload.inputs()
    return _trial(lambda: _cross_entropy(logits, labels))


@build.register
def _(workload: PointwiseLoss) -> Trial:
    x, target = workload.inputs()

    def mse() -> list[Array]:
        difference = x - target
        loss = difference @ difference / x.size
        difference *= 2 / x.size
        return [loss, difference]

    def bce_with_logits() -> list[Array]:
        softplus = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
        return [(softplus - x * target).mean(), (np.exp(x - softplus) - target) / x.size]

    steps = {"mse_loss": mse, "binary_cross_entropy_with_logits": bce_with_logits}
    return _trial(steps[workload.function])


@build.register
def _(workload: LinearCrossEntropy) -> Trial:
    x, weight, bias, labels = workload.inputs()

    def step() -> list[Array]:
        logits = x @ weight.T
        logits += bias
        loss, gradient = _cross_entropy(logits, labels, out=logits)
        return [loss, gradient @ weight, gradient.T @ x, gradient.sum(axis=0)]

    return _trial(step)


@build.register
def _(workload: Lookup) -> Trial:
    table, ids = workload.table(), workload.ids()
    return _trial(lambda: [table.take(ids, axis=0)])


@build.register
def _(workload: MeanBags) -> Trial:
    table, bags = workload.table(), workload.bags()
    return _trial(lambda: [table.take(bags, axis=0).mean(axis=1)])


@build.register
def _(workload: Cell) -> Trial:
    x, state = workload.inputs()
    w_ih, w_hh, b_ih, b_hh = (w.T.copy() for w in weights_of(workload.model))
    return _trial(lambda: [np.tanh(x @ w_ih + b_ih + state @ w_hh + b_hh)])


@build.register
def _(workload: Prediction) -> Trial:
    row, weights = workload.input(), weights_of(workload.model)
    *hidden, (last_weight, last_bias) = zip(weights[::2], weights[1::2], strict=True)

    def step() -> list[Array]:
        x = row
        for weight, bias in hidden:
            x = np.maximum(x @ weight.T + bias, 0)
        logits = x @ last_weight.T + last_bias
        scores = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [scores / scores.sum(axis=1, keepdims=True)]

    return _trial(step)
