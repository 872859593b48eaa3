"""Moving rows between a padded batch and a packed one.

`positions` gives, for each packed row, its row among the padded batch's first two axes.
"""

import math

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Op


def packed_positions(
    batch_sizes: Array, order: Array | None, steps: int, batch_first: bool
) -> Array:
    """Return `positions` for a batch padded to `steps`, whose i-th longest is `order[i]`."""
    batch = batch_sizes[0]
    times = np.repeat(np.arange(len(batch_sizes)), batch_sizes)
    ranks = np.arange(len(times)) - (np.cumsum(batch_sizes) - batch_sizes)[times]
    sequences = ranks if order is None else order[ranks]
    return sequences * steps + times if batch_first else times * batch + sequences


def _pack(padded: Array, positions: Array) -> Array:
    features = padded.shape[2:]
    rows = padded.reshape(padded.shape[0] * padded.shape[1], math.prod(features))
    return _core.take_rows("pack_padded_sequence", rows, positions).reshape(-1, *features)


def _pad(packed: Array, positions: Array, leading: tuple[int, int], value: float) -> Array:
    features = packed.shape[1:]
    width = math.prod(features)
    rows = memory.zeros((leading[0] * leading[1], width), packed.dtype)
    if value != 0:
        rows[...] = value
    _core.put_rows(rows, positions, packed.reshape(len(packed), width))
    return rows.reshape(leading + features)


pack = Op(
    "pack_padded_sequence",
    lambda needs, padded, positions: (_pack(padded, positions), (positions, padded.shape[:2])),
    lambda grad, saved, needs: (_pad(grad, saved[0], saved[1], 0),),
    fresh=True,
    light=True,
)
"""`forward(needs, padded, positions)`"""
pad = Op(
    "pad_packed_sequence",
    lambda needs, packed, positions, *rest: (_pad(packed, positions, *rest), (positions,)),
    lambda grad, saved, needs: (_pack(grad, saved[0]),),
    fresh=True,
    light=True,
)
"""`forward(needs, packed, positions, leading, value)`"""
