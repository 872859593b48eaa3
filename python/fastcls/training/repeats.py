"""Telling copies of a row from rows that are equal by chance.

A copy on each side of a fold makes memorising look like learning. But where inputs have few
possible values, equal rows are separate observations, and each belongs in any fold.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastcls.ops.op import Array

_NEGLIGIBLE = 0.02  # If no class has a larger share of repeated rows, they are left alone.
_FEW_DISTINCT = 50  # So few distinct rows, each several times, are all the cases that there are.
_MANY_REPEATS = 25  # Nobody copies a whole table so many times.
_MANY_DISTINCT = 500  # But so many distinct rows that are never equal by chance must be copies.
EXPECTED_BY_CHANCE = 0.05  # Equal rows are natural if each distinct one expects so many.
_MOSTLY_SINGLE = 2 / 3  # With a smaller share of unrepeated rows, a table counts as resampled.
_LEAST_COPIED_CASES = 20  # The counts of fewer cases may share a factor by chance.
_WRITTEN_OUT = 20_000  # Rows that a table of counts becomes, unless it has more itself.


class Repeats(NamedTuple):
    """What to do about the equal rows of a table.

    Attributes:
        positions: The rows to train on, of which some may recur. None keeps the rows as given.
        weights: The weights of those `positions`.
        groups: For each, a number that it shares with rows that must share its fold.
        is_single: If equal rows are kept only because they recur as draws do, marks the others.
    """

    positions: Array | None = None
    weights: Array | None = None
    groups: Array | None = None
    is_single: Array | None = None


def join_hashes(first: Array, second: Array) -> Array:
    """Return a hash of each pair of uint64 values."""
    return first * np.uint64(0x9E3779B97F4A7C15) + second


def hash_rows(matrix: Array) -> Array:
    """Return a 64-bit hash of each row of a C-contiguous matrix of 4-byte values."""
    factors = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    return np.einsum("ij,j", matrix.view(np.uint32), factors | np.uint64(1))


def chance_of_equal(matrices: Sequence[Array], rows: Array) -> float:
    """Multiply each column's chance of equal values in two of `rows`, as if independent."""
    chance = 1.0
    for matrix in matrices:
        for column in matrix.T:
            counts = np.unique(column[rows], return_counts=True)[1]
            if (chance := chance * float(((counts / len(rows)) ** 2).sum())) < 1e-12:
                return 0.0
    return chance


def resolve_repeats(
    keys: Array, labels: Array, weights: Array | None, chance: Callable[[], float]
) -> Repeats:
    """Merge copies into weights, or write counts out as rows, if either is needed.

    Args:
        keys: Equal for rows whose inputs are equal.
        weights: In the user's own scale, and above 0.
        chance: Gives the probability that two independent rows have equal inputs.
    """
    ordered = np.sort(keys)
    if weights is None and (ordered[1:] != ordered[:-1]).all():
        return Repeats()
    inputs = np.unique(keys, return_inverse=True)[1]
    classes = labels if labels.ndim == 1 else np.unique(hash_rows(labels), return_inverse=True)[1]
    # A case is an input with a label.
    _, firsts, cases = np.unique(
        inputs * (classes.max() + 1) + classes, return_index=True, return_inverse=True
    )
    distinct, rows = int(inputs.max()) + 1, len(keys)
    sizes, labels_of_input = np.bincount(inputs), np.bincount(inputs[firsts])
    strata = labels if labels.ndim == 1 else np.zeros(rows, np.int64)

    def is_natural() -> bool:
        disagree = (labels_of_input[inputs] > 1).sum() > (sizes[inputs] > 1).sum() / 2
        return (disagree and rows > 1.5 * distinct) or distinct * chance() >= EXPECTED_BY_CHANCE

    if weights is not None and len(firsts) == rows and rows < _WRITTEN_OUT and is_natural():
        return _written_out(weights, strata, has_disagreement=distinct < rows)
    repeated = np.bincount(strata, 1 - 1 / sizes[inputs]) / np.maximum(1, np.bincount(strata))
    if repeated.max() <= _NEGLIGIBLE:
        return Repeats()
    if _recur_as_if_drawn(sizes, is_single := sizes[inputs] == 1, strata):
        return Repeats(is_single=None if is_natural() else is_single)
    if distinct < _FEW_DISTINCT and rows >= 2 * distinct:
        return Repeats()
    if is_natural() or (
        rows >= _MANY_REPEATS * distinct and (distinct < _MANY_DISTINCT or chance() > 0)
    ):
        return _without_whole_copies(cases, strata[firsts], weights)
    order = firsts.argsort()
    groups = inputs[firsts[order]] if distinct < len(firsts) else None
    return Repeats(firsts[order], np.bincount(cases, weights)[order], groups)


def _without_whole_copies(cases: Array, strata: Array, weights: Array | None) -> Repeats:
    """Undo the copying of a whole table or class in which rows also repeat by chance.

    Its cases then occur a varying multiple of k times. `strata` has the class of each case.
    """
    counts = np.bincount(cases)
    factors, most = np.zeros((2, strata.max() + 1), np.int64)
    np.gcd.at(factors, strata, counts)
    np.maximum.at(most, strata, counts)
    factors[np.bincount(strata) < _LEAST_COPIED_CASES] = np.gcd.reduce(counts)
    if factors.max() == 1 or (most <= factors).all():
        return Repeats()
    by_case = cases.argsort(kind="stable")
    ranks = np.arange(len(cases)) - (counts.cumsum() - counts).repeat(counts)
    kept = counts // factors[strata]
    positions = np.sort(by_case[ranks < kept.repeat(counts)])
    return Repeats(positions, (np.bincount(cases, weights) / kept)[cases[positions]])


def _recur_as_if_drawn(sizes: Array, is_single: Array, strata: Array) -> bool:
    """Whether inputs that occur `sizes` times look like independent draws, of which a few recur.

    New rows will then recur as often. Most draws occur once, fewer twice, and fewer still more
    often. But for any population, n3 is at least about 2/3 * n2**2 / n1, where nk inputs occur k
    times. Copying a part of a table leaves no such tail, or else more tail than pairs.
    """
    once, twice, more = np.bincount(np.minimum(sizes, 3), minlength=4)[1:]
    rows, singles = np.bincount(strata), np.bincount(strata, is_single)
    is_oversampled = (singles < rows / 2) & (rows >= _FEW_DISTINCT)
    mostly_single = once >= _MOSTLY_SINGLE * len(strata) and not is_oversampled.any()
    return bool(mostly_single and twice**2 / once / 3 <= more < twice)


def _written_out(weights: Array, strata: Array, has_disagreement: bool) -> Repeats:
    """Repeat each row of a table of counts, or of shares, about as often as it was observed.

    Weights that follow from the class alone are no counts. Any weights can be scaled to a sum of 1,
    so those are shares only if the table has an input with two labels.
    """
    total, of_class = weights.sum(), np.zeros(strata.max() + 1)
    of_class[strata] = weights
    are_counts = bool((weights == np.floor(weights)).all())
    are_shares = has_disagreement and abs(total - 1) < 1e-3
    if not (total > 2 * len(weights) if are_counts else are_shares):
        return Repeats()
    if (weights == of_class[strata]).all() and len(weights) >= _FEW_DISTINCT:
        return Repeats()
    size = min(total, _WRITTEN_OUT) if are_counts else _WRITTEN_OUT
    times = np.maximum(1, np.rint(weights * (size / total))).astype(np.int64)
    return Repeats(np.arange(len(weights)).repeat(times), (weights / times).repeat(times))


def label_agreement(labels: Array, groups: Array, weights: Array) -> float:
    """Return how far two rows of a group agree in their label, from 0 (by chance) to 1 (always).

    `weights` has the weight of a pair of rows in each group.
    """
    classes = labels if labels.ndim == 1 else labels[:, labels.sum(0).argmax()].astype(np.int64)
    sizes, count = np.bincount(groups).astype(float), classes.max() + 1
    cells, rows = np.unique(groups * count + classes, return_counts=True)
    pairs = (weights * sizes * (sizes - 1)).sum()
    agree = (weights[cells // count] * rows * (rows - 1)).sum() / pairs if pairs else 0
    by_chance = ((np.bincount(classes) / len(classes)) ** 2).sum()
    return float(max(0, agree - by_chance) / max(1e-9, 1 - by_chance))


def design_effect(labels: Array, groups: Array | None) -> float:
    """Return Kish's design effect: how many rows tell as much as one independent row."""
    if groups is None:
        return 1.0
    sizes = np.bincount(groups).astype(float)
    others = (sizes * (sizes - 1)).sum() / len(labels)  # in a row's group
    return float(1 + others * label_agreement(labels, groups, np.ones(len(sizes))))
