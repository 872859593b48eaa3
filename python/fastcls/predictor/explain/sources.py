"""How each source of a table's network shares its part of the score among the columns.

Each returns a function from a batch's values and multipliers to a column for each of its owners.
The result is the mean over the reference rows.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.predictor.explain.deep_lift import DeepLift
from fastcls.predictor.explain.shapley import design
from fastcls.predictor.graph import Node
from fastcls.predictor.steps import target_statistics

Values: TypeAlias = Mapping[str, Any]
Rule: TypeAlias = Callable[[Values, Array], Array]

_SLOTS = 3  # The most codes in a cross.


def dense(lift: DeepLift, name: str) -> Rule:
    """Each element of the value has one owner."""
    references = lift.references[name]
    mean = references.mean(0, np.float64).astype(np.float32)

    def rule(values: Values, multipliers: Array) -> Array:
        if multipliers.shape[1] == 1:
            return multipliers[:, 0] * (values[name] - mean)
        changes = values[name][:, None] - references
        return np.einsum("nrw,nrw->nw", multipliers, changes) / len(references)

    return rule


def whole(lift: DeepLift, name: str) -> Rule:
    """All of the value has one owner, such as a column of texts."""
    elements = dense(lift, name)
    return lambda values, multipliers: elements(values, multipliers).sum(1, keepdims=True)


def lookups(lift: DeepLift, layer: Node) -> Rule:
    """The layer sums one row of a table for each owner."""

    def vectors(values: Values) -> Array:
        rows = values[layer.inputs[0]]
        heights, ids = (
            (None, rows.ravel()) if isinstance(rows, np.ndarray) else rows.compressed()[:2]
        )
        found = lift.entry_vectors(layer, ids, heights)
        return found.reshape(len(rows), -1, found.shape[1])

    references = vectors(lift.references)
    mean = references.mean(0, np.float64).astype(np.float32)
    side_by_side = np.hstack(list(references)).T / len(references)

    def rule(values: Values, multipliers: Array) -> Array:
        if multipliers.shape[1] == 1:
            return np.einsum("nw,nkw->nk", multipliers[:, 0], vectors(values) - mean)
        own = np.einsum("nw,nkw->nk", multipliers.mean(1), vectors(values))
        return own - _core.matmul(multipliers.reshape(len(own), -1), side_by_side)

    return rule


def trees(lift: DeepLift, layer: Node) -> Rule:
    """Exact Shapley values of each tree, against one reference that is taken in turn.

    The references' own contributions would have a mean of 0 if each tree met all of them. So their
    mean is taken off, which makes the sum exact, and each column's part too where no tree joins it
    with another.
    """
    leaves, numbers, ids = lift.weights[layer.inputs[0]], *layer.inputs[1:]
    nodes = layer.options["features"], layer.options["thresholds"], layer.options["children"]
    outputs, count = leaves.shape[3], lift.references[numbers].shape[1]

    def columns(values: Values) -> Array:
        return np.concatenate((values[numbers], values[ids]), 1, dtype=np.float32)

    references = columns(lift.references)

    def shapley(x: Array, directions: Array) -> Array:
        return _core.tree_shapley(x, references, count, *nodes, leaves, directions)

    each = np.eye(outputs, dtype=np.float32).repeat(len(references), 0)
    offsets = shapley(np.tile(references, (outputs, 1)), each).reshape(outputs, *references.shape)
    offsets = offsets.mean(1)

    def rule(values: Values, multipliers: Array) -> Array:
        directions = multipliers[:, 0, -outputs:]  # Every member has those of the last.
        return shapley(columns(values), directions) - _core.matmul(directions, offsets)

    return rule


def crosses(lift: DeepLift, step: Node) -> Rule:
    """Exact Shapley values of the three slots of each cross, from each mix of row and reference."""
    name, slots = step.inputs[0], step.options["crosses"]
    references = lift.references[name]
    count, width = references.shape
    # The row's codes will stand before the reference's, so a slot can name either.
    coalitions, weights = design(_SLOTS, _SLOTS)
    mixes = [np.where(slots < 0, -1, slots + width * ~is_row) for is_row in coalitions[1:-1]]
    weights = (weights / count).astype(np.float32)

    def rule(values: Values, multipliers: Array) -> Array:
        rows, before = len(values[name]), lift.references[step.name]
        pairs = np.hstack([values[name].repeat(count, 0), np.tile(references, (rows, 1))])

        def gain(statistics: Array) -> Array:
            changes = statistics.reshape(rows, -1, before.shape[1]) - before
            return np.einsum("nrs,nrs->ns", multipliers, changes)

        gains = [gain(target_statistics(pairs, **{**step.options, "crosses": m})) for m in mixes]
        gains.append(gain(values[step.name]))
        by_cross = np.einsum("mnck->mnc", np.reshape(gains, (len(gains), rows, len(slots), -1)))
        return np.einsum("mnc,ms->ncs", by_cross, weights[1:])[:, slots >= 0]

    return rule
