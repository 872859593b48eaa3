"""From a table's codes to what `TabularClassifier`'s network reads."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastcls import _core
from fastcls.estimators import effects
from fastcls.estimators.files import require
from fastcls.estimators.targets import Targets
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.preprocessing.encoding import Codes, TableEncoding
from fastcls.preprocessing.scaling import sample_rows

_MOST_RAMPED = 64  # with more numbers than this, each is only scaled to its range
_ROWS_PER_NUMBER = 50  # with fewer, coarse ramps validate better on most tables, and are quicker
_WIDEST_RANGE = 6  # in interquartile ranges; outliers past it must not flatten the other values
_MOST_ONE_HOT = 64  # a column with more levels is embedded
_LEAST_EXACT_ROWS, _LEAST_EXACT_COUNT = 5000, 5
_RATE_PER_VARIANCE = 3  # from 2 to 8 validate alike
_SORTED_CELLS = 1 << 16  # at a time
_OVERSHOOT = 128  # half of a large table's batch


class Batch(NamedTuple):
    dense: Array
    embedded: Array | None  # (N, K) ids of the columns with too many levels to be one-hot
    sparse: list[SparseRows]  # what goes straight to the logits


@dataclass
class Features:
    """All that is learned on top of the encoder.

    Columns are put in an order that follows from their values. So neither their places in the
    table nor their names change the model.

    Attributes:
        number_order, text_order: That order, as positions in the codes. The rest follows it.
        gains: Factors for the numbers, if they are too many to have ramps.
        ramps, bounds: The piecewise-linear code of the numbers, as `expand_table` takes it.
        places: For each id, its one-hot column or -1.
        large: The columns of ids that are embedded. Their levels also have effects on the logits.
        exact: For some columns of numbers, the frequent values that have such effects.
        strengths: The value, as a sparse feature, of each id and then of each exact number. Its
            square sets how fast the effect is learned, and so acts as its prior variance.
    """

    number_order: Array
    text_order: Array
    gains: Array | None
    ramps: Array
    bounds: Array
    places: Array
    large: Array
    exact: dict[int, Array]
    strengths: Array

    def __post_init__(self) -> None:
        # A layer needs an input, so a table of texts alone gets a column of zeros.
        self.hot = max(int(self.places.max()) + 1, int(len(self.bounds) == 1))
        self.width = len(self.bounds) - 1 + self.ramps.shape[1] + self.hot

    @classmethod
    def learn(cls, encoder: TableEncoding, codes: Codes, targets: Targets) -> Self:
        widths = np.array([c.width for c in encoder.columns_ if c.kind == "categorical"], np.int64)
        firsts = widths.cumsum() - widths
        order = _order_by_values(sample_rows(codes.ids) - firsts.astype(np.int32))
        large, places, hot = order[widths[order] > _MOST_ONE_HOT], np.full(encoder.id_count_, -1), 0
        for j in order[widths[order] <= _MOST_ONE_HOT].tolist():
            places[firsts[j] : firsts[j] + widths[j]] = np.arange(hot, hot := hot + widths[j])
        strengths = [np.zeros(len(places))]
        for j in large.tolist():
            levels = sample_rows(codes.ids[:, j]) - firsts[j]
            variance = effects.variance_of_levels(levels, widths[j], targets)
            shares = np.bincount(levels, minlength=widths[j]) / len(levels)
            strengths[0][firsts[j] : firsts[j] + widths[j]] = _strengths(variance, shares)

        rows, count = codes.numbers.shape
        sample = sample_rows(codes.numbers)
        order = _order_by_values(sample)
        gains, shapes, exact = None, [np.empty((3, 0))] * count, {}
        if count > _MOST_RAMPED:
            gains = 1 / np.ptp(codes.numbers, axis=0).clip(1e-6, _WIDEST_RANGE)[order]
        intervals = 8 if rows < max(1000, _ROWS_PER_NUMBER * count) else 16 if count > 16 else 32
        for j, numbers in enumerate(sample.T[order] if gains is None else ()):
            values, counts = np.unique(numbers, return_counts=True)
            shapes[j] = _ramps(values, counts, intervals)
            frequent = counts >= _LEAST_EXACT_COUNT
            if rows < _LEAST_EXACT_ROWS or frequent.sum() <= intervals:
                continue
            positions = _find(numbers, values[frequent])
            if variance := effects.variance_of_jumps(positions, frequent.sum(), targets):
                exact[j] = values[frequent]
                strengths.append(_strengths(variance, counts[frequent] / len(numbers)))
        return cls(
            order,
            np.argsort([vocabulary.keys.sum() for vocabulary in encoder.vocabularies_]),
            gains,
            np.hstack([np.empty((3, 0)), *shapes]).astype(np.float32),
            np.cumsum([0, *(shape.shape[1] for shape in shapes)]),
            places,
            large,
            exact,
            np.concatenate(strengths).astype(np.float32),
        )

    def check(self, encoder: TableEncoding) -> None:
        """Refuse features from a file that are not of `encoder`'s codes."""
        places, count = self.places, encoder.number_count_
        require(places.shape == (encoder.id_count_,) and self.hot <= len(places), "levels")
        for order, size in (
            (self.number_order, count),
            (self.text_order, len(encoder.vocabularies_)),
        ):
            require(order.dtype == np.int64 and sorted(order.tolist()) == [*range(size)], "order")
        require(self.gains is None or self.gains.shape == (count,), "gains")
        require(self.large.ndim == 1 and all(v.ndim == 1 for v in self.exact.values()), "effects")
        effects = len(places) + sum(map(len, self.exact.values()))
        require(self.strengths.shape == (effects,), "effects")
        for array in (self.ramps, self.strengths, *([] if self.gains is None else [self.gains])):
            require(np.isfinite(array).all(), "features")

    def effect_ids(self, codes: Codes) -> Array | None:
        """Return (N, K) positions in `strengths`."""
        if not (len(self.large) or self.exact):
            return None
        ids = np.empty((len(codes.ids), len(self.large) + len(self.exact)), np.int32)
        ids[:, : len(self.large)] = codes.ids[:, self.large]
        first, nothing = len(self.places), len(self.places) - 1
        for out, (j, values) in zip(ids.T[len(self.large) :], self.exact.items(), strict=True):
            found = _find(codes.numbers[:, j], values)
            out[:] = np.where(found < 0, nothing, first + found)
            first += len(values)
        return ids


class Rows:
    """An encoded table, which is expanded a batch at a time."""

    chunk = 512

    def __init__(self, features: Features, codes: Codes) -> None:
        numbers, ids, texts = codes
        step = 1 + _SORTED_CELLS // max(1, numbers.shape[1])
        for start in range(0, len(numbers), step):  # in place, as they may fill much of the memory
            part = numbers[start : start + step]
            ordered = part.take(features.number_order, 1)
            part[:] = ordered if features.gains is None else ordered * features.gains
        self.codes = Codes(numbers, ids, [texts[i] for i in features.text_order] if texts else [])
        self.features, self.effects = features, features.effect_ids(self.codes)

    def __len__(self) -> int:
        return len(self.codes.numbers)

    def __getitem__(self, rows: Array) -> Batch:
        own, (numbers, ids, texts) = self.features, self.codes
        numbers, ids = numbers.take(rows, 0), ids.take(rows, 0)
        dense = _core.expand_table(numbers, ids, own.places, own.hot, own.ramps, own.bounds)
        sparse = [text[rows] for text in texts]
        if self.effects is not None:
            chosen, each = self.effects.take(rows, 0).ravel(), self.effects.shape[1]
            spans = np.arange(0, len(chosen) + 1, each).repeat(2)[1:-1].reshape(-1, 2)
            sparse.append(SparseRows(chosen, own.strengths.take(chosen), spans))
        return Batch(dense, ids[:, own.large] if len(own.large) else None, sparse)


def _order_by_values(matrix: Array) -> Array:
    """Sort columns of 4-byte values by a hash of their bits."""
    factors = np.random.default_rng(0).integers(2**64, size=len(matrix), dtype=np.uint64)
    return np.einsum("i,ij", factors, matrix.view(np.uint32)).argsort(kind="stable")


def _find(numbers: Array, values: Array) -> Array:
    """Return the position of each number among the sorted `values`, or -1."""
    found = values[:-1].searchsorted(numbers)
    return np.where(values[found] == numbers, found, -1)


def _strengths(variance: float, shares: Array) -> Array:
    """A value that a batch has many times over is held back, or its summed step would overshoot."""
    rate = _RATE_PER_VARIANCE * min(max(variance, 0.003), 10)
    return np.sqrt(rate / (1 + rate * _OVERSHOOT * shares))


def _ramps(values: Array, counts: Array, intervals: int) -> Array:
    """Return ramps between quantiles, for which no value counts for more than one interval."""
    reached = np.minimum(counts, counts.sum() / intervals).cumsum()
    inner = reached.searchsorted(np.arange(1, intervals) * reached[-1] / intervals)
    knots = values[np.unique([0, *inner, len(values) - 1])]
    if len(knots) <= 2:  # one ramp would only repeat the number
        return np.empty((3, 0))
    starts, slopes = knots[:-1], 0.5 / np.maximum(np.diff(knots.astype(float)), 1e-15)
    # A ramp's mean: 1/2 for each value past its end, and a part of that for those on it.
    own = np.minimum(knots.searchsorted(values, "right"), len(starts)) - 1
    on = np.bincount(own, counts * (values - starts[own]) * slopes[own])
    past = counts.sum() - np.bincount(own, counts).cumsum()
    return np.array([starts, slopes, (on + past / 2) / counts.sum()])
