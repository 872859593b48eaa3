"""From the rows as given to the rows to train on: without copies, and with their groups."""

from collections import Counter
from collections.abc import Sized
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from fastcls.data.targets import Targets
from fastcls.data.texts import OneColumn
from fastcls.ops.op import Array
from fastcls.training.folds import stratified_folds
from fastcls.training.near_texts import near_texts
from fastcls.training.repeats import design_effect, join_hashes, resolve_repeats

_WORD_BYTES = 12  # Strings of this mean size in UTF-8, or less, are taken for single words.
_MOST_DISCOUNT = 16  # A large group has much to teach even if it has a single label.


class Inputs(Sized, Protocol):
    """The training input of one kind of model, before any feature is learned from its labels."""

    def take(self, rows: Array) -> Self: ...

    def keys(self) -> Array:
        """Return uint64 values that are equal for equal rows."""

    def chance(self) -> float:
        """Estimate the probability that two independent rows are equal."""

    def near_copies(self, labels: Array) -> Array | None:
        """Return each row's cluster, if the rows are slightly different records of fewer cases."""

    def encoded(self, encoding: Any) -> Any:
        """Return what `encoding.encode` gives for these rows."""


class ColumnInputs:
    """The `Inputs` of a model of texts or sequences."""

    def __init__(self, column: OneColumn) -> None:
        self.column = column

    def __len__(self) -> int:
        return len(self.column)

    def take(self, rows: Array) -> Self:
        values = self.column.values
        return type(self)(OneColumn(self.column.schema, [values[row] for row in rows.tolist()]))

    def keys(self) -> Array:
        places: dict[Any, int] = {}
        try:
            hashable = (v if isinstance(v, str) else tuple(v) for v in self.column.values)
            return np.fromiter((places.setdefault(v, len(places)) for v in hashable), np.uint64)
        except TypeError as error:
            raise TypeError(
                f"a token must be a string or an integer, but X has an {error}"
            ) from None

    def chance(self) -> float:
        """Single words, such as names, recur by chance. Longer texts that recur are copies.

        Recurring words are copies too, unless most of the distinct words occur only once.
        """
        counts = Counter(value for value in self.column.values if isinstance(value, str))
        repeated = {value: count for value, count in counts.items() if count > 1}
        size = sum(len(value.encode(errors="replace")) for value in repeated)
        if size > _WORD_BYTES * len(repeated) or 2 * len(repeated) >= len(counts):
            return 0.0
        return sum(count * (count - 1) for count in repeated.values()) / len(self) ** 2

    def near_copies(self, labels: Array) -> Array | None:
        return near_texts(self.column.values, labels)

    def encoded(self, encoding: Any) -> Any:
        return encoding.encode(self.column)


class Labelled(NamedTuple):
    """Rows as the user gave them. `weights` are in the user's own scale."""

    inputs: Inputs
    targets: Targets
    weights: Array | None
    groups: Array | None

    def take(self, rows: Array) -> "Labelled":
        weights, groups = (None if own is None else own[rows] for own in self[2:])
        return Labelled(self.inputs.take(rows), self.targets.take(rows), weights, groups)


class TrainingSet(NamedTuple):
    """What a recipe trains on.

    Attributes:
        groups: For each row, a number from 0 that it shares with rows that must share its fold.
        size: The number of independent rows that these are worth. Rules of size go by this.
        validation: Whether "folds" of these rows are held out, or other rows are "given", or these
            are the first of a "stream" for `partial_fit`.
        class_logits: The logarithm of each class's mean weight, which `targets` leaves out. That
            part of the weights only shifts the logits, so adding it after training is exact.
        is_single: Where equal rows were kept although they may be copies, marks all other rows.
    """

    inputs: Any
    targets: Targets
    groups: Array | None
    size: int
    validation: Literal["folds", "given", "stream"]
    class_logits: Array
    is_single: Array | None = None

    def take(self, rows: Array) -> "TrainingSet":
        groups = self.groups
        return self._replace(
            inputs=self.inputs.take(rows),
            targets=(own := self.targets.take(rows)).weighted(own.weights),
            groups=None if groups is None else np.unique(groups[rows], return_inverse=True)[1],
            size=max(1, round(self.size * len(rows) / len(self.inputs))),
            is_single=None,
        )

    def without_class_means(self, others: Targets, weights: Array | None) -> Targets:
        """Return the targets of other rows, with `class_logits` left out of their weights too."""
        if others.multilabel:
            return others.weighted(weights)
        own = 1 if weights is None else weights / weights.max()
        return others.weighted(
            own * np.exp(self.class_logits.min() - self.class_logits)[others.labels]
        )

    def folds(self, count: int, held_out: int, rng: np.random.Generator) -> Array:
        """Return for each row the member, below `held_out`, that does not train on it, or -1."""
        if self.validation != "folds":
            return np.full(len(self.inputs), -1, np.int8)
        return stratified_folds(self.targets.labels, self.groups, count, held_out, rng)


def training_set(rows: Labelled, validation: Literal["folds", "given"]) -> TrainingSet:
    """Return the rows to train on, in their given order."""
    if rows.weights is not None and not rows.weights.all():
        rows = rows.take(np.flatnonzero(rows.weights))
    inputs, targets, weights, groups = rows
    keys = inputs.keys()
    if groups is not None:  # The user has said which rows belong together.
        keys = join_hashes(groups.astype(np.uint64), keys)
    chance = inputs.chance if groups is None else lambda: 0.0
    repeats = resolve_repeats(keys, targets.labels, weights, chance)
    if repeats.positions is not None:
        inputs, targets, _, groups = rows.take(repeats.positions)
        weights = repeats.weights
    if groups is None:
        groups = inputs.near_copies(targets.labels)
        groups = repeats.groups if groups is None else groups
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]

    class_logits = np.zeros(len(targets.classes))
    if weights is not None and not targets.multilabel:
        weights, count = weights / weights.max(), len(targets.classes)
        totals = np.bincount(targets.labels, weights, count)
        means = totals / np.maximum(1, np.bincount(targets.labels, minlength=count))
        weights = weights / means[targets.labels]
        class_logits = np.log(np.where(means > 0, means, means[means > 0].min()))
    size = max(1, round(len(inputs) / min(_MOST_DISCOUNT, design_effect(targets.labels, groups))))
    is_single = repeats.is_single if groups is None else None
    return TrainingSet(
        inputs, targets.weighted(weights), groups, size, validation, class_logits, is_single
    )
