"""Moving rows between a padded batch and a packed one.

`positions` gives, for each packed row, its row among the padded batch's first two axes.
"""

import math
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Needs, Op, Saved


def packed_positions(
    batch_sizes: Array, order: Array | None, steps: int, batch_first: bool
) -> Array:
    """Return `positions` for a batch padded to `steps`. Sequence `order[i]` is the i-th longest."""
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
    rows = memory.full((leading[0] * leading[1], width), np.array(value).astype(packed.dtype))
    _core.put_rows(rows, positions, packed.reshape(len(packed), width))
    return rows.reshape(leading + features)


def _stack_padded(needs: Needs, *arguments: Any) -> tuple[Array, Saved]:
    *parts, value, batch_first, left = arguments
    steps, features = max(map(len, parts)), max(parts, key=len).shape[1:]
    leading = (len(parts), steps) if batch_first else (steps, len(parts))
    padded, keys = memory.full(leading + features, value), []
    for i, part in enumerate(parts):
        own = slice(steps - len(part), None) if left else slice(len(part))
        keys.append(key := (i, own) if batch_first else (own, i))
        if len(part) and part.shape[1:] != features:
            raise ValueError(
                f"pad_sequence: sequence {i} has shape {part.shape}, but the longest has "
                f"{(steps, *features)}; only their lengths may differ"
            )
        if len(part):
            _core.assign(padded[key], part)
    return padded, (keys, [part.shape for part in parts])


pack = Op(
    "pack_padded_sequence",
    lambda needs, padded, positions: (_pack(padded, positions), (positions, padded.shape[:2])),
    lambda grad, saved, needs: (_pad(grad, saved[0], saved[1], 0),),
    owns_grads=True,
    saves_no_values=True,
)
"""`forward(needs, padded, positions)`"""
pad = Op(
    "pad_packed_sequence",
    lambda needs, packed, positions, *rest: (_pad(packed, positions, *rest), (positions,)),
    lambda grad, saved, needs: (_pack(grad, saved[0]),),
    owns_grads=True,
    saves_no_values=True,
)
"""`forward(needs, packed, positions, leading, value)`"""
stack_padded = Op(
    "pad_sequence",
    _stack_padded,
    lambda grad, saved, needs: [grad[key].reshape(s) for key, s in zip(*saved, strict=True)],
    saves_no_values=True,
)
"""`forward(needs, *sequences, value, batch_first, left)`, in the dtype of `value`."""
