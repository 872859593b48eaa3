"""Embedding lookups and bags. The table's gradient is `RowGradient`; `padding` is a row or -1.

`embedding.forward(needs, table, ids, padding)`
`embedding_bag.forward(needs, table, ids, offsets, weights, padding, mode, include_last_offset)`
"""

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.rows import RowGradient


def padding_row(padding_idx: int | None, rows: int) -> int:
    """Turn PyTorch's `padding_idx`, which may count from the end, into `padding`."""
    if padding_idx is None:
        return -1
    if not -rows <= padding_idx < rows:
        raise IndexError(f"padding_idx is {padding_idx}, but the table has {rows} rows")
    return padding_idx % rows


def _forward(needs: Needs, table: Array, ids: Array, padding: int) -> tuple[Array, Saved]:
    return _core.take_rows("embedding", table, ids), (ids, len(table), padding)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    ids, height, padding = saved
    return RowGradient.merge(ids, grad, height, padding), None


def _bag_starts(ids: Array, offsets: Array | None, include_last_offset: bool) -> Array:
    if ids.ndim == 2 and offsets is None:
        bags, size = ids.shape
        return np.arange(0, bags * size, size) if size else np.zeros(bags, np.int64)
    if ids.ndim != 1 or offsets is None:
        raise ValueError(
            f"embedding_bag: input has shape {ids.shape} and offsets is "
            f"{'None' if offsets is None else 'given'}, but bags are the rows of a 2-D input "
            "without offsets, or parts of a 1-D input with them"
        )
    if not include_last_offset or offsets.ndim != 1:
        return offsets
    if len(offsets) == 0 or offsets[-1] != len(ids):
        raise ValueError(
            f"embedding_bag: offsets ends in {offsets[-1:].tolist()}, but with "
            f"include_last_offset it must end in {len(ids)}, the number of ids"
        )
    return offsets[:-1]


def _bag_forward(
    needs: Needs,
    table: Array,
    ids: Array,
    offsets: Array | None,
    weights: Array | None,
    padding: int,
    mode: str,
    include_last_offset: bool,
) -> tuple[Array, Saved]:
    starts = _bag_starts(ids, offsets, include_last_offset)
    out = _core.pool(table, ids, starts, weights, padding, mode)
    read_again = mode == "max" or needs[3]
    return out, (table if read_again else None, len(table), ids, starts, weights, padding, mode)


def _bag_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    table, height, ids, starts, weights, padding, mode = saved
    rows, by_weights = _core.pool_backward(
        grad, table, height, ids, starts, weights, padding, mode, bool(needs[0]), bool(needs[3])
    )
    return None if rows is None else RowGradient(*rows, height), None, None, by_weights


embedding = Op("embedding", _forward, _backward, owns_grads=True)
embedding_bag = Op("embedding_bag", _bag_forward, _bag_backward, owns_grads=True)
