"""Shapley values as a linear map of the worths of some coalitions: KernelSHAP with paired sampling.

See Lundberg and Lee (2017), and Covert and Lee (2021). The values always add up. They are exact if
all coalitions are used, or if the players act only alone and in pairs.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fastcls.ops.op import Array


class Design(NamedTuple):
    """`worths @ weights` are the players' values.

    Attributes:
        coalitions: bool (C, players). The first is empty, and the last is everyone.
        weights: (C, players).
    """

    coalitions: Array
    weights: Array


@cache
def design(players: int, pairs: int) -> Design:
    """Choose up to so many coalitions, but at least each player alone, and their complements."""
    # One of each pair: those without the last player.
    halves = np.arange(1, 1 << players - 1)[:, None] >> np.arange(players) & 1
    sizes = np.minimum(halves.sum(1), players - halves.sum(1))
    # The Shapley kernel's weight of all pairs whose smaller coalition has this size.
    masses = np.where(2 * sizes == players, 1, 2) / (sizes * (players - sizes))
    # Sampling without replacement takes those whose exponential clocks ring first.
    clocks = np.random.default_rng(0).exponential(np.bincount(sizes)[sizes] / masses) * (sizes > 1)
    chosen = clocks.argsort(kind="stable")[: max(pairs, players)]
    halves, sizes = halves[chosen], sizes[chosen]
    roots = np.sqrt(masses[chosen] / np.bincount(sizes)[sizes])

    # The regression is of half of each pair's difference, on its coalition less its mean.
    centred = halves - halves.mean(1, keepdims=True)
    fitted = np.linalg.pinv(centred * roots[:, None], 1e-9).T * roots[:, None]
    whole = 1 / players + np.einsum("c,cp->p", 0.5 - halves.mean(1), fitted)
    first, weights = np.vstack([np.zeros(players), halves]) > 0, np.vstack([-whole, fitted / 2])
    return Design(np.vstack([first, ~first[::-1]]), np.vstack([weights, -weights[::-1]]))
