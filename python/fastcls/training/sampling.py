"""Drawing batches of rows in proportion to their weights."""

from collections.abc import Iterator

import numpy as np

from fastcls.ops.op import Array


def weighted_batches(
    rows: Array, weights: Array | None, batch_size: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield full batches of `rows` without end, in shuffled passes.

    A heavy row is drawn more often, where a weighted loss would make one large step of it.
    """
    waiting = rows[:0]
    while True:
        while len(waiting) < batch_size:
            waiting = np.concatenate((waiting, rng.permutation(_one_pass(rows, weights, rng))))
        batch, waiting = waiting[:batch_size], waiting[batch_size:]
        yield batch


def _one_pass(rows: Array, weights: Array | None, rng: np.random.Generator) -> Array:
    """Systematic sampling: each row appears its expected number of times, rounded up or down."""
    if weights is None:
        return rows
    reached = np.floor(weights.cumsum() / weights.mean() + rng.random())
    return rows.repeat(np.diff(reached, prepend=0).astype(np.int64))
