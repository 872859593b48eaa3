"""A group of linear members: logistic regression or, for many classes, discriminant analysis.

Networks learn a plain linear rule poorly if it has many weights for its rows, as with many columns,
labels or classes. With this group in the mix, the model is never far behind a linear one.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastcls.data.targets import Targets
from fastcls.models.builder import NetworkBuilder
from fastcls.models.design_matrix import DenseDesign, Design, SparseDesign
from fastcls.models.group import Session, Trained
from fastcls.models.table_features import TableFeatures
from fastcls.models.table_network import sparse_columns
from fastcls.models.training_set import TrainingSet
from fastcls.ops.op import Array
from fastcls.predictor.features import Features
from fastcls.predictor.network import Network
from fastcls.training import History
from fastcls.training.calibration import probabilities
from fastcls.training.convex import BlockGram, lbfgs
from fastcls.training.folds import stratified_sample

# With more rows than this for each weight, networks come close, so "fast" saves the time.
_FAST_ROWS_PER_WEIGHT = 50
_LEAST_ROWS = 12
_MOST_ROWS, _MOST_CELLS = 50_000, 1 << 23  # of the sample; a larger table may have its own cells
_LIMIT = 12  # Numbers are squashed only far out, so that a linear rule stays linear.
_MOST_SPARSE_WEIGHTS = 1 << 23  # L-BFGS keeps about twenty copies of them.
_VARIANCES = (1, 8, 64, 512)  # The prior variances of a logit that are tried in turn.
_WORK = 1e10  # Multiplications in the forward passes of logistic regression,
_SOFTMAX_WORK = 100  # among which a logit's probability counts as so many.
_LEAST_STEPS, _MOST_STEPS = 3, 8  # of L-BFGS, for each variance
_TOLERANCE = 2e-4  # in the mean log loss
_FEW_CLASSES = 10  # With more, discriminant analysis is tried first.


def linear_groups(
    training: TrainingSet, members: int, preset: str, learned: TableFeatures
) -> dict[str, "LinearGroup"]:
    """Return a group for the numbers and one-hot columns, and one for each sparse matrix.

    Those that cannot help, or would cost too much, are left out.
    """
    if training.validation == "stream" or training.size < _LEAST_ROWS:
        return {}
    targets, codes, groups = training.targets, training.inputs.codes, {}
    count = codes.numbers.shape[1]
    width = learned.width - learned.expansion["ramps"].shape[1]
    classes = len(targets.classes)
    # It is the rows outside the commonest class that teach.
    share = 0.5 if targets.multilabel else 1 - np.bincount(targets.labels).max() / len(codes.ids)
    rows_per_weight = 2 * share * training.size / (width * (classes - 1))
    has_inputs = count or learned.expansion["places"].max() >= 0
    if has_inputs and not (preset == "fast" and rows_per_weight > _FAST_ROWS_PER_WEIGHT):
        no_ramps = {"ramps": np.empty((3, 0), np.float32), "bounds": np.zeros(count + 1, np.int64)}
        cells = max(_MOST_CELLS, codes.numbers.size + 4 * codes.ids.size)
        design = partial(DenseDesign, learned.expansion | no_ramps | {"limit": _LIMIT})
        groups["linear"] = LinearGroup(
            design, targets, members, min(_MOST_ROWS, 1 + cells // width)
        )
    for name, size in sparse_columns(training.inputs.encoding):
        if size * members * classes <= _MOST_SPARSE_WEIGHTS:
            matrix = partial(SparseDesign, name, size)
            groups[f"linear.{name}"] = LinearGroup(matrix, targets, members, _MOST_ROWS)
    return groups


class LinearGroup(NamedTuple):
    """Tries ever less regularised weights, until the held-out loss stops falling.

    Attributes:
        design: Makes the design matrix of some rows of the features.
    """

    design: Callable[[Features, Array], Design]
    targets: Targets
    members: int
    most_rows: int

    def train(self, session: Session) -> Trained:
        problem, validation = _Problem(self, session), session.validation
        prior, history = self.targets.prior(), History()
        first = [problem.discriminant(prior)] if problem.has_discriminant else []
        count = len(first) + len(_VARIANCES)
        best, least, previous = None, math.inf, math.inf
        for i, weights in enumerate(chain(first, problem.logistic_path(prior)), 1):
            network = problem.network(weights)
            if not validation:
                best = Trained(network, prior, history, None, i / count)
                if i >= session.length * count - 0.5:
                    break
                continue
            evidence = validation.logits(network) - prior.astype(np.float32)
            calibration = validation.calibrate([evidence])
            loss = validation.loss(validation.figures(calibration.apply([evidence])))
            if best is None or loss < least:
                best, least = Trained(network, prior, history, evidence, i / count), loss
            # Discriminant analysis is no step of the path, so a rise after it ends nothing.
            if i > len(first) + 1 and loss > previous - _TOLERANCE:
                break
            previous = loss
        if callable(session.progress):
            session.progress(1.0)
        assert best is not None
        return best


class _Problem:
    """The rows that a group learns from.

    Weights are (inputs + 1, members * outputs), with the bias last. Two classes share one output.
    """

    def __init__(self, group: LinearGroup, session: Session) -> None:
        rows, stands_for = stratified_sample(group.targets.labels, group.most_rows, session.rng)
        self.targets = targets = group.targets.take(rows)
        self.design = group.design(session.features, rows)
        self.members, classes = group.members, len(targets.classes)
        self.is_binary = classes == 2 and not targets.multilabel
        has_many_classes = classes > _FEW_CLASSES and not targets.multilabel
        self.has_discriminant = has_many_classes and isinstance(self.design, DenseDesign)
        self.outputs = 1 if self.is_binary else classes
        weights = stands_for * (1 if targets.weights is None else targets.weights)
        trains_on = session.folds[rows, None] != np.arange(group.members)
        self.row_weights = (trains_on * (weights / weights.mean())[:, None]).astype(np.float32)

    def network(self, weights: Array) -> Network:
        own = weights.reshape(len(weights), self.members, self.outputs).transpose(1, 0, 2)
        if self.is_binary:
            own = own * np.array([-0.5, 0.5], np.float32)
        builder = NetworkBuilder(self.members, np.random.default_rng(0))
        self.design.add_layers(builder, own[:, :-1], own[:, -1])
        return builder.network()

    def logistic_path(self, prior: Array) -> Iterator[Array]:
        """Yield the weights for each of `_VARIANCES`, or none if that is too much work."""
        design, labels, columns = self.design, self.targets.labels, self.members * self.outputs
        work = columns * (design.entries + len(labels) * _SOFTMAX_WORK) * len(_VARIANCES)
        steps = min(_MOST_STEPS, int(_WORK / work))
        if steps < _LEAST_STEPS and self.has_discriminant:
            return
        weights = np.zeros((len(design.means), columns), np.float32)
        weights[-1] = np.tile(np.diff(prior) if self.is_binary else prior, self.members)
        steps = max(steps, _LEAST_STEPS)
        # The loss's second derivative by a logit, at the start.
        shares = probabilities(weights[-1:, : self.outputs], self._has_sigmoids)
        curvature = float((shares * (1 - shares)).max())
        tolerance = _TOLERANCE * labels.size * self.members
        for variance in _VARIANCES:
            ridge = design.total_variance / variance
            solve = design.solver(ridge / curvature)
            gradient = partial(self._gradient, ridge=ridge, scale=1 / curvature)
            weights = lbfgs(gradient, weights, solve, steps, tolerance / curvature)
            yield weights

    @property
    def _has_sigmoids(self) -> bool:
        return self.is_binary or self.targets.multilabel

    def _gradient(self, weights: Array, ridge: float, scale: float) -> Array:
        """Return `scale` times the gradient of the members' summed losses and penalties."""
        labels, rows = self.targets.labels, len(self.targets.labels)
        logits = self.design.times(weights).reshape(-1, self.outputs)
        errors = probabilities(logits, self._has_sigmoids).reshape(rows, self.members, -1)
        if self._has_sigmoids:
            errors -= labels.reshape(rows, 1, -1)
        else:
            errors[np.arange(rows), :, labels] -= 1
        errors *= self.row_weights[:, :, None]
        gradient = self.design.transposed_times(errors.reshape(rows, -1))
        gradient[:-1] += ridge * weights[:-1]
        return gradient * scale

    def discriminant(self, prior: Array) -> Array:
        """Return the weights of linear discriminant analysis, with a shrunken covariance."""
        assert isinstance(self.design, DenseDesign)
        order = self.targets.labels.argsort(kind="stable")
        x, labels, parts = self.design.x[order, :-1], self.targets.labels[order], []
        present, starts = np.unique(labels, return_index=True)
        for own in self.row_weights[order].T:
            means = np.zeros((self.outputs, x.shape[1]), np.float32)
            totals = np.maximum(np.add.reduceat(own, starts), 1e-20)
            means[present] = np.add.reduceat(x * own[:, None], starts) / totals[:, None]
            scatter = BlockGram((x - means[labels]) * np.sqrt(own)[:, None])
            freedom = max(1, int(np.count_nonzero(own)) - len(present))
            kept, ridge = _shrinkage(scatter, freedom)
            weight = scatter.solver(ridge / kept)(means.T) * (freedom / kept)
            parts.append(np.vstack((weight, prior - np.einsum("dc,cd->c", weight, means) / 2)))
        return np.hstack(parts).astype(np.float32)


def _shrinkage(scatter: BlockGram, rows: int) -> tuple[float, float]:
    """Return the share of a scatter matrix to keep, and what to add to its diagonal.

    This is the oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010).
    """
    width = sum(map(len, scatter.blocks))
    trace = max(sum(block.trace() for block in scatter.blocks), 1e-3 * rows * width)
    squares = sum((block * block).sum() for block in scatter.blocks)
    noise = squares + trace**2 / len(scatter.blocks)
    share = min(0.99, noise / max((rows + 1) * (squares - trace**2 / width), 1e-9))
    return 1 - share, share * trace / width
