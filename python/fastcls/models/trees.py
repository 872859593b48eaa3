"""A group of members that are gradient-boosted trees.

Trees find what networks blur: sharp thresholds, exact rules, codes among numbers and rare classes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcls import _core
from fastcls.data.scaling import sample_rows
from fastcls.data.targets import Targets
from fastcls.models.binning import BINS, bin_table
from fastcls.models.builder import NetworkBuilder
from fastcls.models.group import Session, Trained
from fastcls.models.table_features import order_by_values
from fastcls.models.training_set import TrainingSet
from fastcls.models.validation import Validation
from fastcls.ops.op import Array
from fastcls.predictor.network import Network
from fastcls.training import History
from fastcls.training.progress import Setting


class _Preset(NamedTuple):
    """How much a preset spends on trees.

    Attributes:
        time: In units of `_usual_nanoseconds`.
        trees: The most for all members together, which bounds the file and the time to predict.
        total_rate: The sum of the learning rates of one member's trees.
    """

    time: float
    trees: int
    total_rate: float


_PRESETS = {
    "fast": _Preset(0.3, 160, 12),
    "default": _Preset(1.3, 640, 24),
    "best": _Preset(12, 4800, 40),
}
_LEAST_ROWS = 200
_LEAST_TREES = 25  # for each member. Fewer add too little to the networks.
_LEAF_VALUES_PER_TREE = 400  # With many classes, this bounds the file.
_MOST_LOGITS = 1 << 25  # Boosting keeps each member's logits of all rows.
_MOST_WIDTH, _MOST_IDS = 1 << 16, 1 << 24  # Trees hold columns as uint16, and ids as float32.
_GROWTH = 1.5  # From one check to the next, the number of trees grows by this factor.
_CHECKS = 7


class TreeConfig(NamedTuple):
    """The arguments of `_core.boost_trees`, which cpp/kernels/trees.h explains."""

    trees: int
    splits: int
    rate: float
    l2: float
    sample: float
    columns: int
    coarsening: int
    noise: float


def tree_group(training: TrainingSet, members: int, preset: str) -> "TreeGroup | None":
    """Return a group that reads "ordered" and "ids", or None where trees cost too much."""
    codes, targets = training.inputs.codes, training.targets
    rows, width = len(codes.ids), codes.numbers.shape[1] + codes.ids.shape[1]
    outputs = 1 if _is_binary(targets) else len(targets.classes)
    if (
        training.validation == "stream"
        or training.size < _LEAST_ROWS
        or not 0 < width <= _MOST_WIDTH
        or training.inputs.encoding.id_count > _MOST_IDS
        or members * outputs * rows > _MOST_LOGITS
    ):
        return None
    own = _PRESETS[preset]
    splits = min(47, training.size // 32)
    sample, columns = min(0.3 * rows, 60 * math.sqrt(rows)), min(48, math.ceil(0.75 * width))
    # Rough nanoseconds on one core. No clock is read, so that a seed always gives the same model.
    binning = width * (60e3 + 4 * rows)
    histograms = columns * (3 * sample + 90 * splits) * (1 if outputs == 1 else 1.5)
    each = rows * (2 + 3 * outputs) + histograms + 500 * splits
    affordable = (own.time * _usual_nanoseconds(rows, width, outputs) - binning) / each
    room = own.trees * min(1, _LEAF_VALUES_PER_TREE / ((splits + 1) * outputs))
    if (trees := int(min(affordable, room) / members)) < _LEAST_TREES:
        return None
    # Weak shrinkage, with much chance in the splits, added most to the networks in validation.
    config = TreeConfig(
        trees=trees,
        splits=splits,
        rate=min(0.3, own.total_rate / trees * min(1, math.sqrt(training.size / 3000))),
        l2=0.2,
        sample=sample,
        columns=columns,
        coarsening=3,
        noise=1,
    )
    return TreeGroup(targets, members, config)


def _usual_nanoseconds(rows: int, width: int, outputs: int) -> float:
    """Estimate the time that one group of networks takes to train on such a table."""
    narrow = max(1.3e6 * rows**0.5, 20e3 * rows**0.9)
    return narrow * (1 + width / 500) * (2 if outputs > 4 else 1)


def _is_binary(targets: Targets) -> bool:
    return len(targets.classes) == 2 and not targets.multilabel


class TreeGroup(NamedTuple):
    """Adds trees to all members until the held-out loss stops falling."""

    targets: Targets
    members: int
    config: TreeConfig

    def train(self, session: Session) -> Trained:
        booster, most, evidence = _Booster(self, session), self.config.trees, None
        if session.validation:
            count, evidence = self._stop_early(booster, session.validation, session.progress)
        else:
            booster.grow(count := max(1, round(most * session.length)))
        # The trees start from the classes' shares, but hold only what they add to those.
        prior = np.zeros(len(self.targets.classes))
        network = booster.network(booster.parts, count)
        return Trained(network, prior, History(), evidence, count / most)

    def _stop_early(
        self, booster: "_Booster", validation: Validation, progress: Setting
    ) -> tuple[int, Array | None]:
        """Return the best number of trees, and their evidence on the held-out rows."""
        most = self.config.trees
        best, evidence, least, total, factors = 0, None, math.inf, None, None
        for count in sorted({math.ceil(most / _GROWTH**i) for i in range(_CHECKS)}):
            added = validation.logits(booster.network([booster.grow(count)]))
            total = added if total is None else total + added
            calibration = validation.calibrate([total], factors)
            factors = calibration.factors
            loss = validation.loss(validation.figures(calibration.apply([total])))
            if evidence is None or loss < least:
                best, evidence, least = count, total, loss
            is_overfitted = count > best * _GROWTH**1.5  # two checks without a gain
            if callable(progress):
                progress(1.0 if is_overfitted else count / most)
            if is_overfitted:
                break
        return best, evidence


class _Trees(NamedTuple):
    """Trees whose arrays start with the axes (members, trees). Their thresholds are bins."""

    features: Array
    thresholds: Array
    children: Array
    leaves: Array


class _Booster:
    """The binned training rows, and the `parts` of each member's trees with their logits so far."""

    def __init__(self, group: TreeGroup, session: Session) -> None:
        self.group, self.rng, self.parts = group, session.rng, list[_Trees]()
        values, targets, prior = session.features.values, group.targets, group.targets.prior()
        ids, levels = values["ids"], (BINS >> group.config.coarsening) - 1
        order = order_by_values(sample_rows(ids) - ids.min(0))
        self.binned = bin_table(values["ordered"], ids, order, levels)

        self.binary = _is_binary(targets)
        if targets.multilabel:
            wanted = targets.labels.T
        else:
            wanted = targets.labels == np.arange(self.binary, len(prior))[:, None]
        self.targets = np.ascontiguousarray(wanted, np.float32)
        self.weights = (session.folds != np.arange(group.members)[:, None]).astype(np.float32)
        if targets.weights is not None:
            self.weights *= targets.weights
        self.logits = np.empty((group.members, *self.targets.shape), np.float32)
        self.logits[:] = (np.diff(prior) if self.binary else prior)[:, None]

    def grow(self, count: int) -> _Trees:
        """Add trees until each member has `count`, and return the new ones."""
        binned, config = self.binned, self.group.config
        config = config._replace(
            trees=count - sum(part.leaves.shape[1] for part in self.parts),
            columns=min(config.columns, len(binned.bins)),
        )
        softmax = not (self.binary or self.group.targets.multilabel)
        rows = binned.bins, binned.numbers, self.targets, softmax, self.weights, self.logits
        self.logits, *arrays = _core.boost_trees(*rows, *config, int(self.rng.integers(2**63)))
        self.parts.append(_Trees(*arrays))
        return self.parts[-1]

    def network(self, parts: Sequence[_Trees], count: int | None = None) -> Network:
        """Return the first `count` trees of `parts`, with thresholds in place of bins."""
        trees = _Trees(*(np.hstack(own)[:, :count] for own in zip(*parts, strict=True)))
        builder = NetworkBuilder(self.group.members, self.rng)
        leaves = builder.weight("trees.leaves", *trees.leaves.shape)
        builder.weights[leaves][:] = trees.leaves
        builder.add(
            "trees",
            "trees",
            leaves,
            "ordered",
            "ids",
            features=self.binned.sources[trees.features],
            thresholds=self.binned.thresholds[trees.features, trees.thresholds],
            children=trees.children.copy(),
            binary=self.binary,
        )
        return builder.network()
