"""The score that is explained, and what makes contributions add up to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcls.ops.op import Array
from fastcls.predictor.decision import Decision

Explained: TypeAlias = tuple[list[tuple[Array, ...]], Sequence[Any], Any]
"""The `Scores.summary` of each block of rows, and an `Explanation`'s names and contributions."""


class Scores(NamedTuple):
    """For each row, the position of a class and its score, which is `logits @ directions`."""

    classes: Array
    directions: Array
    values: Array
    baseline: Array

    @classmethod
    def of(cls, decision: Decision, logits: Array, baseline: Array, label: int | None) -> "Scores":
        """Score the class at the position `label`, or else the one that each row is given.

        `baseline` has the logits to compare with. Neither has been calibrated.
        """
        count, width = logits.shape
        if label is not None:
            classes = np.full(count, label)
        else:
            classes = decision.choose(decision.calibrate(logits.copy()))
        if classes.ndim == 2:  # The most probable of the labels that apply, or else of all.
            may_be = classes | ~classes.any(1, keepdims=True)
            classes = np.where(may_be, logits, -np.inf).argmax(1)
        # Softmax ignores what is added to all logits, so the score must ignore it too.
        others = 0 if decision.multilabel else -1 / max(1, width - 1)
        directions = np.full((count, width), others, np.float32)
        directions[np.arange(count), classes] = 1
        directions = decision.calibrate(directions)
        values, base = (scored(own, directions) for own in (logits, baseline[None]))
        return cls(classes, directions, values, base)

    @property
    def summary(self) -> tuple[Array, ...]:
        return self.classes, self.values, self.baseline

    @property
    def changes(self) -> Array:
        return self.values - self.baseline


def scored(logits: Array, directions: Array) -> Array:
    return (logits * directions).sum(1, np.float64)


def settled(parts: Array, owners: Array, totals: Array) -> Array:
    """Return `parts` that add up to the `totals` of their `owners`.

    What is lacking is shared in proportion to their sizes, so a part of 0 stays 0.
    """
    sizes = abs(parts)
    sums, weights = (np.bincount(owners, own, len(totals)) for own in (parts, sizes))
    return parts + sizes * ((totals - sums) / np.where(weights > 0, weights, 1))[owners]
