"""What a model keeps of its held-out rows, so that a rule can be tuned without them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastcls.ops.op import Array
from fastcls.predictor.graph import require
from fastcls.predictor.rule import METRICS

# The shares of rows below each kept quantile. They are closest at the ends, where rules cut.
_LEVELS = (1 - np.cos(np.pi * np.arange(129) / 128)) / 2
_ROUNDING = 1e-5  # Statistics within this share of each other are a tie.


class Tuning(NamedTuple):
    """A summary of held-out rows, which holds none of them.

    Attributes:
        thresholds: For each metric, the best threshold of each label or of the second of two
            classes. With more classes it is empty.
        quantiles: Those of `Decision.statistic`, or None for a multi-label model.
        outdated: The model has been trained further since.
    """

    thresholds: Mapping[str, Array] = {}
    quantiles: Array | None = None
    outdated: bool = False

    def cutoff(self, coverage: float, center: float) -> float:
        """Return the distance from `center` that the share `coverage` of the rows reaches."""
        assert self.quantiles is not None
        offsets = self.quantiles.astype(float) - center
        # The share within a distance jumps where rows tie, so each is taken from both sides.
        distances = np.unique(np.outer([0, 1 - _ROUNDING, 1 + _ROUNDING], abs(offsets)))
        # With more than two classes no statistic is negative, and nothing is below -distances.
        within = np.interp(distances, offsets, _LEVELS) - np.interp(-distances, offsets, _LEVELS)
        at = int(np.searchsorted(within, 1 - coverage))
        around = slice(max(at - 1, 0), at + 1)
        cutoff = np.interp(1 - coverage, within[around], distances[around])
        return float(cutoff * (1 - 2 * _ROUNDING))  # The rows that tie at the cutoff are kept.

    def share_above(self, statistic: float) -> float:
        """Return the share of rows whose statistic is greater, or 0 if none were held out."""
        if self.quantiles is None:
            return 0.0
        return 1 - float(np.interp(statistic, self.quantiles, _LEVELS))

    def with_labels(self, sources: Array) -> "Tuning":
        """Return the tuning of labels that were number `sources[i]`, or are new if that is -1."""
        moved = {name: np.append(own, 0.5)[sources] for name, own in self.thresholds.items()}
        return self._replace(thresholds=moved)

    @classmethod
    def from_state(cls, state: Mapping[str, Any], thresholds: int) -> "Tuning":
        """Return a saved tuning, which must have so many `thresholds` for each metric."""
        tuning = cls(**state)
        require(tuning.thresholds.keys() in (set(), set(METRICS)), "thresholds")
        for own in tuning.thresholds.values():
            require(own.shape == (thresholds,) and 0 < own.min() <= own.max() < 1, "thresholds")
        if (kept := tuning.quantiles) is not None:
            is_sorted = kept.shape == _LEVELS.shape and (kept[1:] >= kept[:-1]).all()
            require(is_sorted and np.isfinite(kept).all(), "quantiles")
        require(isinstance(tuning.outdated, bool), "tuning")
        return tuning


def quantiles_of(values: Array, weights: Array) -> Array:
    """Return `Tuning.quantiles`.

    As in conformal prediction, a new row falls below the i-th of n with probability i / (n + 1).
    """
    order = values.argsort()
    ordered = weights[order] / weights.mean()
    shares = (ordered.cumsum() + (1 - ordered) / 2) / (len(values) + 1)
    return np.interp(_LEVELS, shares, values[order]).astype(np.float32)
