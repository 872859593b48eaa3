"""The batches and the loss with which an ensemble learns, and the choice of its best state."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fastcls.estimators.layers import Network, Run
from fastcls.estimators.targets import Targets
from fastcls.nn import functional as F
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.grad_mode import no_grad
from fastcls.tensors.record import wrap
from fastcls.training import History, accuracy

_IGNORED = -100
_LEAST_HELD_OUT = 20  # fewer rows say too little to choose by
_MOST_HELD_OUT = 10_000
_OVERFITTED = 0.02  # of log loss above the best, at three checks in a row
_TEMPERATURE_STEP = 1.07  # a finer search gains under 0.0005 of log loss
_TEMPERATURE_STEPS = 35  # either way from 1, which is a factor of 10


class Inputs(Protocol):
    """Encoded rows. Indexing gives the batch that the network takes."""

    @property
    def chunk(self) -> int:
        """How many rows to evaluate at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Array) -> Any: ...


@dataclass(frozen=True)
class Plan:
    """How to train.

    Attributes:
        members: The size of the ensemble.
        folds: The number of parts into which the rows are dealt.
        blind: Each of the first so many members never sees the fold with its own number.
        batch_size: Rows in a step.
        steps: The length of the run.
        checks: How often the held-out rows are evaluated on the way.
        rate: The learning rate at its peak.
        schedule: The factor of the learning rates, from the share of the run that is done.
    """

    members: int
    folds: int
    blind: int
    batch_size: int
    steps: int
    checks: int
    rate: float
    schedule: Callable[[float], float]


def warm_cosine(done: float) -> float:
    """Rise for a tenth of the run, then fall along a cosine."""
    return done / 0.1 if done < 0.1 else (1 + math.cos(math.pi * (done - 0.1) / 0.9)) / 2


def folds_for(rows: int) -> int:
    """Return the number of folds at which one is a tenth of the rows, or less of many."""
    return min(max(10, rows // 1500), 100)


def deal_folds(targets: Targets, plan: Plan, rng: np.random.Generator) -> Array:
    """Return for each row the member that never sees it, or -1. Folds are stratified."""
    order = rng.permutation(len(targets.labels))
    if targets.weights is not None:
        order = order[targets.weights[order] > 0]
    if not targets.multilabel:
        labels = targets.labels[order].astype(np.min_scalar_type(len(targets.classes)))
        shared = np.bincount(labels)[labels] > 1  # the only row of a class must be learned
        order = order[shared][labels[shared].argsort(kind="stable")]
    dealt = np.arange(len(order)) % plan.folds
    folds = np.full(len(targets.labels), -1, np.int8)
    if (held := dealt < plan.blind).sum() >= _LEAST_HELD_OUT:
        folds[order[held]] = dealt[held]
    return folds


class Lessons:
    """A loader for `fit`, whose epoch is the steps between two checks, and the loss to go with it.

    Rows are drawn in proportion to their weight, so no heavy row makes a large step. A batch's
    target is the numbers of its rows.
    """

    def __init__(
        self, inputs: Inputs, targets: Targets, folds: Array, plan: Plan, rng: np.random.Generator
    ) -> None:
        self.inputs, self.plan, self.rng = inputs, plan, rng
        seen = folds[:, None] != np.arange(plan.members)
        self.rows = np.flatnonzero(seen.any(1))
        self.weights = None if targets.weights is None else targets.weights[self.rows]
        self.classes, self.labels = len(targets.classes), targets.labels
        share = seen[self.rows].mean()
        if targets.multilabel:
            self.masks: Array | None = (seen / share).astype(np.float32)
        else:
            self.masks, self.labels = None, np.where(seen, targets.labels[:, None], _IGNORED)
        terms = plan.batch_size * plan.members * share * (self.classes if targets.multilabel else 1)
        self.run = Run(float(terms), len(self.rows), plan.batch_size * plan.steps / len(self.rows))
        self.waiting = self.rows[:0]

    def __len__(self) -> int:
        return math.ceil(self.plan.steps / self.plan.checks)

    def _one_pass(self) -> Array:
        rows = self.rows
        if self.weights is not None:  # systematic sampling: each count is its expectation, rounded
            reached = np.floor(self.weights.cumsum() / self.weights.mean() + self.rng.random())
            rows = rows.repeat(np.diff(reached, prepend=0).astype(np.int64))
        return self.rng.permutation(rows)

    def __iter__(self) -> Iterator[tuple[Any, Array]]:
        size = self.plan.batch_size
        for _ in range(len(self)):
            while len(self.waiting) < size:
                self.waiting = np.concatenate((self.waiting, self._one_pass()))
            rows, self.waiting = self.waiting[:size], self.waiting[size:]
            yield self.inputs[rows], rows

    def loss(self, logits: Tensor, rows: Array) -> Tensor:
        logits, labels = logits.view(-1, self.classes), self.labels.take(rows, 0)
        if self.masks is None:
            return F.cross_entropy(logits, wrap(labels.ravel()))
        labels, masks = labels.repeat(self.plan.members, 0), self.masks[rows].reshape(-1, 1)
        return F.binary_cross_entropy_with_logits(logits, wrap(labels), wrap(masks))


class Judge:
    """A callback that scores each held-out row by the member that never saw it.

    It keeps the weights and the temperature with the least log loss so far.
    """

    def __init__(
        self,
        network: Network,
        inputs: Inputs,
        targets: Targets,
        folds: Array,
        checks: int,
        rng: np.random.Generator,
    ) -> None:
        rows = np.flatnonzero(folds >= 0)
        if len(rows) > _MOST_HELD_OUT:
            rows = np.sort(rng.choice(rows, _MOST_HELD_OUT, replace=False))
        self.network, self.prior = network, targets.prior().astype(np.float32)
        own = [rows[folds[rows] == member] for member in range(network.members)]
        self.parts = [
            (member, part[start : start + inputs.chunk])
            for member, part in enumerate(own)
            for start in range(0, len(part), inputs.chunk)
        ]
        rows = np.concatenate(own)
        self.inputs, self.labels = inputs, wrap(targets.labels[rows])
        self.weights = None if targets.weights is None else targets.weights[rows]
        self.notch = 0
        self.checks, self.best = checks, None
        self.temperature = 1.0
        self.figures = {"rows": len(rows), "log_loss": math.inf}

    def _held_out_logits(self) -> Array:
        logits_of = self.network.eval().member_logits
        with no_grad():
            return np.concatenate([logits_of(self.inputs[rows], m) for m, rows in self.parts])

    def _log_loss(self, logits: Array, doubt: float = 0) -> float:
        """`doubt` is the share of each label that is spread over all classes."""
        if self.labels.ndim == 2:
            labels = wrap(self.labels._array * np.float32(1 - doubt) + np.float32(doubt / 2))
            losses = F.binary_cross_entropy_with_logits(wrap(logits), labels, reduction="none")
            return float(np.average(losses._array.mean(1), weights=self.weights))
        if self.weights is None:
            return F.cross_entropy(wrap(logits), self.labels, label_smoothing=doubt).item()
        losses = F.cross_entropy(wrap(logits), self.labels, reduction="none", label_smoothing=doubt)
        return float(np.average(losses._array, weights=self.weights))

    def _accuracy(self, logits: Array) -> float:
        if self.weights is None:
            return accuracy(wrap(logits), self.labels)
        decided = logits > 0 if self.labels.ndim == 2 else logits.argmax(1)
        right = (decided == self.labels._array).reshape(len(logits), -1).mean(1)
        return float(np.average(right, weights=self.weights))

    def _calibrate(self, logits: Array) -> float:
        """Walk downhill from the last temperature: the loss has one minimum."""

        def loss_at(notch: int) -> float:
            # As in Platt's method, n right answers promise no better than one error in n + 2.
            return self._log_loss(logits / _TEMPERATURE_STEP**notch, 1 / (len(logits) + 2))

        least, start = loss_at(self.notch), self.notch
        for direction in (1, -1):
            while abs(notch := self.notch + direction) <= _TEMPERATURE_STEPS:
                if not (loss := loss_at(notch)) < least:
                    break
                least, self.notch = loss, notch
            if self.notch != start:
                break
        return _TEMPERATURE_STEP**self.notch

    def __call__(self, history: History) -> bool:
        """Score the network, and return whether it has overfitted past recovery."""
        logits = self._held_out_logits()
        temperature = self._calibrate(logits)
        loss, right = self._log_loss(logits / temperature), self._accuracy(logits)
        history.record(val_loss=loss, val_accuracy=right)
        if loss < self.figures["log_loss"]:
            self.figures |= {"log_loss": loss, "accuracy": right}
            self.best, self.temperature = None, temperature
            if len(history["val_loss"]) < self.checks:  # after the last, the network stays as it is
                self.best = self.network.snapshot()
        recent = history["val_loss"][-3:]
        return min(recent) > self.figures["log_loss"] + _OVERFITTED and recent[-1] > recent[0]

    def verdict(self) -> tuple[Network, dict[str, float]]:
        """Return the network with its best weights, and their figures beside the prior's."""
        best = self.network if self.best is None else self.network.from_snapshot(self.best)
        prior = np.tile(self.prior, (len(self.labels), 1))
        baseline = {"accuracy": self._accuracy(prior), "log_loss": self._log_loss(prior)}
        return best, self.figures | {f"baseline_{name}": value for name, value in baseline.items()}
