"""Target statistics: how often each class occurs in the cells of some feature crosses.

The model keeps each cell's counts. A training row gets statistics from the other folds only, since
its own label among the counts would give the answer away.
"""

from typing import NamedTuple

import numpy as np

from fastcls import _core
from fastcls.models.crosses import Candidates, as_matrix, screen_crosses
from fastcls.models.training_set import TrainingSet
from fastcls.ops.op import Array
from fastcls.predictor.graph import Node, node

_MOST_CLASSES = 10
_SCREENED_CLASSES = 4  # The commonest ones.
_SCREENED_ROWS = 20_000
_MOST_NUMBERS = 128  # Each of more numbers is a small part of one signal, such as an image.
_MOST_NARROW = 64  # Levels.
_COARSE_BINS, _FINE_BINS = 16, 64
_FOLDS = 5  # The smaller a fold, the more a cell's counts without it tell of its own labels.
_LEAST_CELL = 2  # Rows. A smaller cell counts as empty, or the model would show that one row.
_MOST_STATISTICS = 96  # For each row. This bounds the memory that they take.


class TargetStatistics(NamedTuple):
    """The `steps` that give "statistics" for new rows, and those `of_training_rows`."""

    steps: list[Node]
    of_training_rows: Array


def learn_statistics(
    training: TrainingSet, numbers: Array, rng: np.random.Generator
) -> TargetStatistics | None:
    """Return None if no cross says anything. `numbers` is the result of the step "ordered"."""
    targets, ids = training.targets, training.inputs.codes.ids
    if targets.multilabel or not 2 <= len(targets.classes) <= _MOST_CLASSES:
        return None
    # Of two classes, the counts of one say it all.
    classes = (-np.bincount(targets.labels)).argsort(kind="stable")[len(targets.classes) == 2 :]
    sample = rng.permutation(len(ids))[:_SCREENED_ROWS]
    if training.groups is not None:  # Rows of one group would agree in any cell that they share.
        sample = sample[np.unique(training.groups[sample], return_index=True)[1]]
    coding, candidates = _candidates(training, numbers[sample], ids[sample])
    outcomes = targets.labels[sample, None] == classes[:_SCREENED_CLASSES]
    chosen = screen_crosses(candidates, outcomes.astype(np.float32)) if len(classes) else []
    if not chosen:
        return None
    crosses = as_matrix(chosen[: _MOST_STATISTICS // (1 + len(classes))])
    used = np.unique(crosses[crosses >= 0])
    crosses = np.where(crosses < 0, -1, used.searchsorted(crosses))
    coding["columns"] = coding["columns"][used]
    coding["edges"] = coding["edges"][used[used < len(coding["edges"])]]

    keys, cells = _number_cells(_core.cross_codes(numbers, ids, **coding), crosses)
    bounds = np.cumsum([0, *map(len, keys)])
    counts, sizes, shares, statistics = _out_of_fold(training, classes, cells, bounds, rng)
    if not len(kept := np.flatnonzero(sizes >= _LEAST_CELL)):
        return None
    table = {
        "keys": np.concatenate(keys)[kept],
        "bounds": kept.searchsorted(bounds),
        "counts": counts[kept],
        "shares": shares,
    }
    steps = [
        node("cross_codes", "cross_codes", "ordered", "ids", **coding),
        node("target_statistics", "statistics", "cross_codes", crosses=crosses, **table),
    ]
    return TargetStatistics(steps, statistics)


def _candidates(
    training: TrainingSet, numbers: Array, ids: Array
) -> tuple[dict[str, Array], Candidates]:
    """Return the options of a step "cross_codes" of all columns, and its result for these rows."""
    encoding = training.inputs.encoding
    count = numbers.shape[1] if numbers.shape[1] <= _MOST_NUMBERS else 0
    edges, finer = np.full((2 * count, _FINE_BINS - 1), np.finfo(np.float32).max), {}
    for j in range(count):
        values, counts = np.unique(numbers[:, j], return_counts=True)
        for row, bins in ((j, _COARSE_BINS), (count + j, _FINE_BINS)):
            own = _bin_edges(values, counts, bins)
            edges[row, : len(own)] = own
        if len(values) > _COARSE_BINS:
            finer[j] = count + j
    widths = np.array([column.width for column in encoding.categorical], np.int64)
    levels = np.concatenate([*map(np.arange, widths), [-1]])
    columns = np.concatenate([np.arange(count), np.arange(count), np.arange(len(widths))])
    coding = {"columns": columns, "edges": edges, "levels": levels}
    codes = np.ascontiguousarray(_core.cross_codes(numbers, ids, **coding).T)
    narrow, wide = (
        (2 * count + np.flatnonzero(is_kind)).tolist()
        for is_kind in (widths <= _MOST_NARROW, widths > _MOST_NARROW)
    )
    return coding, Candidates(codes, list(range(count)), finer, narrow, wide)


def _bin_edges(values: Array, counts: Array, bins: int) -> Array:
    """Return the largest value of each bin but the last. No value counts for more than one bin."""
    if len(values) <= bins:
        return values[:-1]
    reached = np.minimum(counts, counts.sum() / bins).cumsum()
    return values[np.unique(reached.searchsorted(np.arange(1, bins) * reached[-1] / bins))]


def _number_cells(codes: Array, crosses: Array) -> tuple[list[Array], Array]:
    """Return the sorted keys of each cross, and (crosses, rows) with each row's place in those."""
    keys, cells = [], np.empty((len(crosses), len(codes)), np.int32)
    for cross, out in zip(crosses[:, None], cells, strict=True):
        every = np.sort(_core.cross_cells(codes, cross), None)
        keys.append(own := every[np.append(True, every[1:] != every[:-1])])
        out[:] = _core.cross_cells(codes, cross, own, np.array([0, len(own)]))[:, 0]
    return keys, cells


def _out_of_fold(
    training: TrainingSet, classes: Array, cells: Array, bounds: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """Return the cells' counts and sizes, the shares of `classes`, and each row's statistics."""
    labels, weights, groups = training.targets.labels, training.targets.weights, training.groups
    # Stratified folds would make a fold's counts depend on its own labels.
    folds = rng.permutation(len(labels)) % _FOLDS
    folds = folds if groups is None else folds[groups]
    totals = np.bincount(labels, weights, len(training.targets.classes)) + 0.5
    shares = (totals[classes] / totals.sum()).astype(np.float32)
    columns = np.zeros(len(totals), np.int64)
    columns[classes] = np.arange(1, 1 + len(classes))
    counts, sizes, statistics = _core.out_of_fold_statistics(
        cells, bounds, folds, _FOLDS, _LEAST_CELL, columns[labels], weights, shares
    )
    return counts, sizes, shares, statistics
