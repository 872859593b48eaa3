"""The background of a table's explanations: how each column's values were distributed in training.

Each column is sorted on its own, so no row of the training data is kept. A quantile is some row's
value, and in a small table every value is one, so those that few rows share are rounded.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fastcls.ops.op import Array
from fastcls.predictor.graph import require

if TYPE_CHECKING:
    from fastcls.data.encoding import Codes, TableEncoding

QUANTILES = 40
FINE_QUANTILES = QUANTILES**2  # The tails are the outermost of so many.
_CELLS_AT_ONCE = 1 << 16
_LEAST_SHARED = 5  # A value that so many rows have is kept exactly, as codes and counts must be.
_STEP = 1 / 16  # Others are rounded to about this share of the spread, or far out of their size.


class Background(NamedTuple):
    """Evenly spaced quantiles of a table's codes.

    Attributes:
        numbers: float32 (QUANTILES, D): the scaled numbers, with NaN in place of the flag of a gap.
        ids: int32 (QUANTILES, K).
        importances: Those that were measured on training rows, if any were.
        tails: The same for the rarest 2.5% of each column: its numbers at both ends, or its rarest
            ids. Without them, a flag that is set in 1% of the rows would seem not to matter.
    """

    numbers: Array
    ids: Array
    importances: Array | None = None
    tails: "Background | None" = None

    @classmethod
    def of(cls, encoding: "TableEncoding", codes: "Codes", rows: Array) -> Self:
        """Return the quantiles of these `rows` of the codes, among which one may be repeated."""
        rows, counts = np.unique(rows, return_counts=True)
        numbers, flags = np.hsplit(codes.numbers[rows], [len(encoding.has_gaps)])
        numbers[:, encoding.has_gaps] = np.where(flags, np.nan, numbers[:, encoding.has_gaps])
        ordered = np.sort(numbers.repeat(counts, 0), 0)
        ids = _rarest_first(codes.ids[rows].repeat(counts, 0))
        ranks, fine = (_middles(count, len(ids)) for count in (QUANTILES, FINE_QUANTILES))
        ends = np.append(fine[: QUANTILES // 2], fine[-QUANTILES // 2 :])
        middle, outer = (_masked(ordered[own], numbers) for own in (ranks, ends))
        tails = cls(outer, np.sort(ids[fine[:QUANTILES]], 0))
        return cls(middle, np.sort(ids[ranks], 0), tails=tails)

    @classmethod
    def assumed(cls, encoding: "TableEncoding") -> Self:
        """For a file with none: normal numbers of the known median and spread, and even levels."""
        from statistics import NormalDist

        normal = np.array(NormalDist().quantiles(2 * QUANTILES))[::2]
        normal /= 2 * NormalDist().inv_cdf(0.75)  # Scaled numbers have an interquartile range of 1.
        numbers = (normal[:, None] + _medians(encoding)).astype(np.float32)
        firsts = np.array(encoding.first_ids)
        ids = firsts[:-1] + _middles(QUANTILES, np.diff(firsts)[:, None]).T
        return cls(numbers, ids.astype(np.int32))

    def rows(self, encoding: "TableEncoding", count: int) -> tuple[Array, Array]:
        """Return the numbers and the ids of made-up rows, whose columns are independent."""
        rng, rare = np.random.default_rng(0), count // QUANTILES
        ranks, rare_ranks = _middles(count - rare, QUANTILES), _middles(rare, QUANTILES)
        numbers, ids = (
            rng.permuted(np.vstack([own[ranks], tails[rare_ranks]]), axis=0)
            for own, tails in zip(self[:2], (self.tails or self)[:2], strict=True)
        )
        gaps = np.isnan(numbers)
        filled = np.where(gaps, _medians(encoding), numbers)
        return np.hstack([filled, gaps[:, encoding.has_gaps]], dtype=np.float32), ids

    def state(self) -> dict[str, Any]:
        return self._asdict() | {"tails": self.tails and self.tails.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], encoding: "TableEncoding") -> Self:
        numbers, ids, importances, tails = background = cls(**state)
        shapes = [(QUANTILES, len(own)) for own in (encoding.has_gaps, encoding.categorical)]
        require([numbers.shape, ids.shape] == shapes, "background")
        require(numbers.dtype == np.float32 and not np.isinf(numbers).any(), "background")
        require(
            ids.dtype == np.int32 and ((ids >= 0) & (ids < encoding.id_count)).all(), "background"
        )
        if importances is not None:
            is_sound = np.isfinite(importances).all() and importances.min() >= 0
            require(importances.shape == (encoding.schema.width,) and is_sound, "importances")
        return background._replace(tails=tails and cls.from_state(state["tails"], encoding))

    # For `partial_fit`

    def carried(self, old: "TableEncoding", new: "TableEncoding") -> Self:
        """Return the background for an encoding that has grown. A new column is missing in it."""
        from fastcls.data.table_growth import id_origins, number_keys

        before, after = (number_keys(own)[: len(own.has_gaps)] for own in (old, new))
        numbers = _moved(self.numbers, before, after, np.nan)
        origins, is_new = id_origins(old, new)
        renumbered = np.full(old.id_count, new.id_count - 1, np.int32)
        renumbered[origins[~is_new]] = np.flatnonzero(~is_new)
        was, now = ([column.name for column in own.categorical] for own in (old, new))
        ids = _moved(renumbered[self.ids], was, now, new.id_count - 1)
        tails = self.tails and self.tails.carried(old, new)
        return self._replace(numbers=numbers, ids=ids, tails=tails)

    def mixed(self, later: "Background", count: int, rng: np.random.Generator) -> Self:
        """Exchange so many of each column's values for those of `later` rows."""
        numbers, ids = (
            np.vstack([rng.permuted(old, axis=0)[count:], rng.permuted(new, axis=0)[:count]])
            for old, new in ((self.numbers, later.numbers), (self.ids, later.ids))
        )
        tails = self.tails and later.tails and self.tails.mixed(later.tails, count, rng)
        return self._replace(numbers=np.sort(numbers, 0), ids=np.sort(ids, 0), tails=tails)


def _middles(count: int, total: Any) -> Array:
    """Cut `range(total)` into `count` equal parts, and return the middle of each."""
    return (2 * np.arange(count) + 1) * total // (2 * count)


def _masked(quantiles: Array, rows: Array) -> Array:
    """Round those of the `quantiles` that few `rows` have."""
    parts = np.array_split(quantiles, min(QUANTILES, 1 + rows.size // _CELLS_AT_ONCE))
    counts = np.vstack([(own[:, None] == rows).sum(1, np.int16) for own in parts])
    steps = np.arcsinh(quantiles).clip(-80, 80) / _STEP  # Further out, rounding could overflow.
    return np.sort(np.where(counts < _LEAST_SHARED, np.sinh(steps.round() * _STEP), quantiles), 0)


def _rarest_first(ids: Array) -> Array:
    """Sort each column by how often its ids occur."""
    keys = np.bincount(ids.ravel())[ids] << 32 | ids
    return np.sort(keys, 0).astype(np.int32)  # This keeps the low 32 bits.


def _medians(encoding: "TableEncoding") -> Array:
    """Return the scaled value that each number has where it is missing."""
    fill, shift, spread = encoding.scaling
    return (fill - shift) / spread


def _moved(matrix: Array, before: list[Any], after: list[Any], blank: float) -> Array:
    """Return the columns that `after` names, of a matrix whose own columns `before` names."""
    places = {key: place for place, key in enumerate(before)}
    padded = np.pad(matrix, ((0, 0), (0, 1)), constant_values=blank)
    return padded.take(np.array([places.get(key, -1) for key in after], np.intp), 1)
