"""Screening feature crosses: pairs and triples of columns that say more together than apart.

A cross is scored by how far the rows in each of its cells agree in what an additive model gets
wrong about them.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array

_BEST_COLUMNS = 12  # Only these are crossed with each other.
_MOST_FITTED = 24  # The columns of the additive model, which are those that say most alone.
_MOST_PAIRS, _EXTENDED_PAIRS, _MOST_EXTENSIONS = 8, 4, 8
_MOST_WIDE_PAIRS = 36
_MOST_WIDE_COLUMNS = 16
_LEAST_SCORE = 4  # In standard deviations of chance.
_RIDGE = 2
_BACKFITTING_PASSES = 2


class Candidates(NamedTuple):
    """Columns that may be crossed. The lists name rows of `codes`.

    Attributes:
        codes: (columns, rows): levels, and bins of numbers.
        coarse: Numbers in few bins.
        finer: For some of those, the same number in more bins.
        narrow: Categories with few levels.
        wide: Categories with so many levels that they are not one-hot.
    """

    codes: Array
    coarse: list[int]
    finer: dict[int, int]
    narrow: list[int]
    wide: list[int]


Cross = tuple[int, ...]


def screen_crosses(candidates: Candidates, outcomes: Array) -> list[Cross]:
    """Return the crosses worth keeping. `outcomes` (rows, classes) has a 1 for each row's class."""
    residuals = outcomes - outcomes.mean(0)
    return _wide_crosses(candidates, residuals) + _interactions(candidates, outcomes, residuals)


def as_matrix(crosses: list[Cross]) -> Array:
    """Return one row of three columns for each cross, filled up with -1."""
    return np.array([(*cross, -1, -1)[:3] for cross in crosses], np.int64).reshape(-1, 3)


def _ranked(codes: Array, crosses: Iterable[Cross], residuals: Array) -> dict[Cross, float]:
    """Return the score of each cross, the best first."""
    listed = list(crosses)
    scores = _core.cross_scores(codes, as_matrix(listed), residuals)
    return {listed[i]: float(scores[i]) for i in (-scores).argsort(kind="stable").tolist()}


def _best(scores: dict[Cross, float], count: int) -> list[Cross]:
    return [cross for cross, score in scores.items() if score > _LEAST_SCORE][:count]


def _best_columns(codes: Array, columns: list[int], residuals: Array, count: int) -> list[int]:
    return [j for (j,) in _ranked(codes, ((j,) for j in columns), residuals)][:count]


def _wide_crosses(candidates: Candidates, residuals: Array) -> list[Cross]:
    """Return each column of many levels alone, and its best pairs with other categories."""
    codes = candidates.codes
    if not (wide := _best_columns(codes, candidates.wide, residuals, _MOST_WIDE_COLUMNS)):
        return []
    narrow = _best_columns(codes, candidates.narrow, residuals, _BEST_COLUMNS)
    pairs = [(a, b) for a, b in combinations(wide + narrow, 2) if a in wide]
    return [(j,) for j in wide] + _best(_ranked(codes, pairs, residuals), _MOST_WIDE_PAIRS)


def _interactions(candidates: Candidates, outcomes: Array, residuals: Array) -> list[Cross]:
    codes, finer = candidates.codes, candidates.finer
    columns = _best_columns(codes, candidates.coarse + candidates.narrow, residuals, _MOST_FITTED)
    if len(columns) < 2:
        return []
    residuals, strengths = _backfit(codes[columns], outcomes)
    columns = [columns[i] for i in (-strengths).argsort(kind="stable")[:_BEST_COLUMNS]]
    pairs = _best(_ranked(codes, combinations(columns, 2), residuals), _MOST_PAIRS)
    extensions: dict[Cross, None] = {}
    for a, b in pairs[:_EXTENDED_PAIRS]:
        if a in finer or b in finer:
            extensions[finer.get(a, a), finer.get(b, b)] = None
        extensions |= {tuple(sorted((a, b, c))): None for c in columns if c not in (a, b)}
    return pairs + _best(_ranked(codes, extensions, residuals), _MOST_EXTENSIONS)


def _backfit(codes: Array, outcomes: Array) -> tuple[Array, Array]:
    """Fit an additive logistic model of each class, with a Newton step for one column at a time.

    Returns its residuals, and for each column the sum of the squares that it adds to the logits.
    """
    residuals, strengths = np.empty_like(outcomes), np.zeros(len(codes))
    counts = [np.bincount(column) for column in codes]
    for c, outcome in enumerate(outcomes.T.astype(float, order="C")):
        share = (outcome.sum() + 0.5) / (len(outcome) + 1)
        odds = np.full(len(outcome), share / (1 - share))
        effects = [np.zeros(len(own)) for own in counts]
        for column, effect in list(zip(codes, effects, strict=True)) * _BACKFITTING_PASSES:
            p = odds / (1 + odds)
            gradient = np.bincount(column, outcome - p) - _RIDGE * effect
            step = (gradient / (np.bincount(column, p - p * p) + _RIDGE)).clip(-2, 2)
            effect += step
            odds *= np.exp(step).take(column)
        residuals[:, c] = outcome - odds / (1 + odds)
        strengths += [(n * effect**2).sum() for n, effect in zip(counts, effects, strict=True)]
    return residuals, strengths
