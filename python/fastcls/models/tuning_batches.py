"""The batches of fine-tuning. All follow from a seed, so a run can resume at any step."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcls.data.tokens import Tokens
from fastcls.ops.op import Array
from fastcls.training.ranks import Distributed
from fastcls.training.sampling import weighted_batches

# These two bound the memory of a step. A batch of long texts has fewer of them, and of a very long
# text each step reads some windows, drawn at random.
_MEAN_TOKENS, _MOST_TEXT_TOKENS = 128, 1024
_LAST_SHARE = 0.25  # The part of a run in which the held-out rows are trained on too.
_STAGE_STEPS = 100


class Plan(NamedTuple):
    """Which rows each step trains on.

    Attributes:
        rows: All steps' rows, end to end.
        bounds: Where each step's rows start, and where the last one's end.
        stages: The steps at which a checkpoint is made, after a first 0.
        held_out_until: The number of steps before any held-out row is trained on.
        seed: Of the choice of windows.
    """

    rows: Array
    bounds: Array
    stages: list[int]
    held_out_until: int
    seed: int


def step_tokens(tokens: Tokens) -> Array:
    """Return the most tokens that a step reads of each text. That is at least one window."""
    return np.minimum(tokens.text_lengths, max(_MOST_TEXT_TOKENS, tokens.lengths.max()))


def plan_batches(
    costs: Array,
    weights: Array | None,
    is_held_out: Array,
    batch_size: int,
    steps: int,
    rng: np.random.Generator,
) -> Plan:
    """Plan shuffled passes of `steps` full batches, or of more batches if the texts are long.

    `costs` are the `step_tokens`. The held-out rows wait for the end of the run, where they are
    mixed with other rows.
    """
    drawn = next(weighted_batches(np.arange(len(costs)), weights, batch_size * steps, rng))
    held, others = drawn[is_held_out[drawn]], drawn[~is_held_out[drawn]]
    phases = [drawn]
    if len(held):
        joining = max(len(held), round(_LAST_SHARE * len(drawn)) - len(held))
        cut = len(others) - min(joining, len(others) // 2)
        phases = [others[:cut], rng.permutation(np.append(others[cut:], held))]
    sizes = [_batch_sizes(costs[rows], batch_size) for rows in phases]
    stages = [0]
    for own in sizes:
        count = math.ceil(len(own) / _STAGE_STEPS)
        stages += [stages[-1] + len(own) * (i + 1) // count for i in range(count)]
    bounds = np.cumsum([0, *(size for own in sizes for size in own)])
    return Plan(np.concatenate(phases), bounds, stages, len(sizes[0]), int(rng.integers(2**62)))


def _batch_sizes(costs: Array, batch_size: int) -> list[int]:
    """Cut rows of so many tokens into even batches, and cut again those with too many tokens."""
    most, sizes = max(_MOST_TEXT_TOKENS, batch_size * _MEAN_TOKENS), []
    for batch in np.array_split(costs, math.ceil(len(costs) / batch_size)) if len(costs) else ():
        while len(batch):
            parts = math.ceil(batch.sum() / most)
            fitting = max(1, int(batch.cumsum().searchsorted(most, "right")))
            sizes.append(min(fitting, math.ceil(len(batch) / parts)))
            batch = batch[sizes[-1] :]
    return sizes


class Share(NamedTuple):
    """A batch's target: this rank's `rows`, and the `weight` of their mean loss among the ranks."""

    rows: Array
    weight: float


class TuningLoader:
    """Each pass yields this rank's share of one stage, which starts at the step `position()`."""

    def __init__(
        self, tokens: Tokens, plan: Plan, position: Callable[[], int], ranks: Distributed
    ) -> None:
        self._tokens, self._plan, self._position = tokens, plan, position
        self._rank, self._world_size = ranks.rank, ranks.world_size

    def _stage(self) -> range:
        first = self._position()
        return next(
            (range(*own) for own in pairwise(self._plan.stages) if own[0] == first), range(0)
        )

    def __len__(self) -> int:
        return len(self._stage())

    def __iter__(self) -> Iterator[tuple[Tokens, Share]]:
        plan = self._plan
        for step in self._stage():
            rows = plan.rows[plan.bounds[step] : plan.bounds[step + 1]]
            rng = np.random.default_rng((plan.seed, step))
            tokens = self._tokens[rows].sample_windows(_MOST_TEXT_TOKENS, rng)
            # Dealing the texts by length gives each rank about the same work.
            own = tokens.text_lengths.argsort(kind="stable")[self._rank :: self._world_size]
            weight = len(own) * self._world_size / len(rows)
            if not len(own):  # A rank without a text must still take part in the step.
                own = np.zeros(1, np.int64)
            yield tokens[own], Share(rows[own], weight)
