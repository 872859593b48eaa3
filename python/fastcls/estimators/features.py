"""From a table's codes to what `TabularClassifier`'s network reads."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastcls import _core
from fastcls.estimators.targets import Targets
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.preprocessing import Codes, TableEncoder
from fastcls.preprocessing.scaling import sample_rows

K = {
    "intervals": 16,
    "most_ramped": 64,
    "exact_rows": 5000,
    "exact_least": 5,
    "z": 5,
    "wide_gain": 1.0,
    "hot": 64,
    "damp": 1.0,
}


class Batch(NamedTuple):
    dense: Array
    embedded: Array | None  # (N, K) ids of the columns with too many levels to be one-hot
    sparse: list[SparseRows]  # what goes straight to the logits


@dataclass
class Features:
    """All that is learned on top of the encoder.

    Attributes:
        ramps, bounds: The piecewise-linear code of the numbers, as `expand_table` takes it.
        places: For each id, its one-hot column or -1.
        large: The columns of ids that are embedded.
        exact: For some columns of numbers, the frequent values that each have an effect of their own.
        strengths: The value of each id, and then of each exact number, as a sparse feature.
    """

    ramps: Array
    bounds: Array
    places: Array
    large: Array
    exact: dict[int, Array]
    strengths: Array
    gains: Array | None = None

    @classmethod
    def learn(cls, encoder: TableEncoder, codes: Codes, targets: Targets) -> Self:
        count = codes.numbers.shape[1]
        shapes, exact, exact_counts = [np.empty((3, 0))] * count, {}, []
        gains = None
        if count <= K["most_ramped"]:
            for j, numbers in enumerate(codes.numbers.T):
                values, counts = np.unique(sample_rows(numbers), return_counts=True)
                knots = _knots(values, counts)
                shapes[j] = _ramps(knots, values, counts)
                frequent = counts >= K["exact_least"]
                if len(numbers) >= K["exact_rows"] and frequent.sum() > len(knots):
                    if _values_matter(numbers, values[frequent], targets):
                        exact[j] = values[frequent]
                        exact_counts.append(counts[frequent] / counts.sum())
        else:
            gains = (K["wide_gain"] / np.maximum(np.ptp(codes.numbers, axis=0), 1e-6)).astype(
                np.float32
            )
        widths = np.array([c.width for c in encoder.columns_ if c.kind == "categorical"], np.int64)
        is_large = widths > K["hot"]
        hot = np.append((~is_large).repeat(widths), False)
        shares = np.bincount(sample_rows(codes.ids).ravel(), minlength=len(hot)) / len(
            sample_rows(codes.ids)
        )
        strengths = 1 / np.sqrt(1 + K["damp"] * 256 * np.concatenate([shares, *exact_counts]))
        strengths[len(hot) - 1] = 0
        return cls(
            np.hstack([np.empty((3, 0)), *shapes]).astype(np.float32),
            np.cumsum([0, *(shape.shape[1] for shape in shapes)]),
            np.where(hot, hot.cumsum() - 1, -1),
            np.flatnonzero(is_large),
            exact,
            strengths.astype(np.float32),
            gains,
        )

    def __post_init__(self) -> None:
        self.hot = int(self.places.max()) + 1

    @property
    def width(self) -> int:
        """The number of dense features."""
        return len(self.bounds) - 1 + self.ramps.shape[1] + self.hot

    def direct_ids(self, codes: Codes) -> Array | None:
        """Return (N, K) positions in `strengths`."""
        if not (len(self.large) or self.exact):
            return None
        ids = np.empty((len(codes.ids), len(self.large) + len(self.exact)), np.int32)
        ids[:, : len(self.large)] = codes.ids[:, self.large]
        first, nothing = len(self.places), len(self.places) - 1
        for out, (j, values) in zip(ids.T[len(self.large) :], self.exact.items(), strict=True):
            found = values[:-1].searchsorted(numbers := codes.numbers[:, j])
            out[:] = np.where(values[found] == numbers, first + found, nothing)
            first += len(values)
        return ids


class Rows:
    """An encoded table, which is expanded a batch at a time."""

    chunk = 1024

    def __init__(self, features: Features, codes: Codes) -> None:
        self.features, self.codes, self.direct = features, codes, features.direct_ids(codes)
        if features.gains is not None:
            np.multiply(codes.numbers, features.gains, out=codes.numbers)

    def __len__(self) -> int:
        return len(self.codes.numbers)

    def __getitem__(self, rows: Array | slice) -> Batch:
        features, (numbers, ids, texts) = self.features, self.codes
        if isinstance(rows, slice):
            numbers, ids = numbers[rows], ids[rows]
        else:
            numbers, ids = numbers.take(rows, 0), ids.take(rows, 0)
        dense = _core.expand_table(
            numbers,
            ids,
            features.places,
            max(features.hot, not features.width),
            features.ramps,
            features.bounds,
        )
        sparse = [text[rows] for text in texts]
        if self.direct is not None:
            direct = self.direct[rows]
            starts = np.arange(0, direct.size, direct.shape[1])
            spans = starts[:, None] + np.array([0, direct.shape[1]])
            sparse.append(
                SparseRows(direct.ravel(), features.strengths.take(direct.ravel()), spans)
            )
        return Batch(dense, ids[:, features.large] if len(features.large) else None, sparse)


def _knots(values: Array, counts: Array) -> Array:
    """Return quantiles, for which no value counts for more than one interval."""
    reached = np.minimum(counts, counts.sum() / K["intervals"]).cumsum()
    inner = reached.searchsorted(np.arange(1, K["intervals"]) * reached[-1] / K["intervals"])
    return values[np.unique([0, *inner, len(values) - 1])]


def _ramps(knots: Array, values: Array, counts: Array) -> Array:
    if len(knots) <= 2:  # one ramp would only repeat the number
        return np.empty((3, 0))
    starts, slopes = knots[:-1], 0.5 / np.maximum(np.diff(knots.astype(float)), 1e-15)
    heights = np.clip((values - starts[:, None]) * slopes[:, None], 0, 0.5)
    return np.array([starts, slopes, (heights * counts).sum(1) / counts.sum()])


def _values_matter(numbers: Array, values: Array, targets: Targets) -> bool:
    """Test whether the classes' shares jump between neighbouring values by more than chance."""
    numbers, labels = sample_rows(numbers), sample_rows(targets.labels)
    found = values[:-1].searchsorted(numbers)
    known = values[found] == numbers
    found, labels = found[known], labels[known]
    classes = len(targets.classes)
    if targets.multilabel:
        counts = np.array([np.bincount(found, column, len(values)) for column in labels.T]).T
    else:
        counts = np.bincount(found * classes + labels, minlength=len(values) * classes)
    pairs = counts.reshape(-1, classes)[: len(values) // 2 * 2].reshape(-1, 2, classes)
    rows = np.bincount(found, minlength=len(values))[: len(values) // 2 * 2].reshape(-1, 2)
    share, both = rows[:, :1] / rows.sum(1, keepdims=True), pairs.sum(1)
    variance = both * share * (1 - share)
    chi_square = ((pairs[:, 0] - both * share) ** 2 / np.maximum(variance, 1e-9)).sum()
    freedom = max(1, (both > 0).sum() - (0 if targets.multilabel else len(pairs)))
    return bool(chi_square > freedom + K["z"] * np.sqrt(2 * freedom))
