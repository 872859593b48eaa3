"""Embeddings. The kernels are faster than PyTorch at the table's gradient, not at the lookup."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fastcls import _core
from fastcls.interop.torch.function import apply
from fastcls.interop.torch.routing import THRESHOLDS, Level, route
from fastcls.ops import embedding as embedding_ops
from fastcls.ops.op import Array
from fastcls.ops.rows import RowGradient

_MODES = ("sum", "mean")  # in the order of PyTorch's numbers for them


def _large(grad: Tensor, ids: Tensor, *rest: Any) -> bool:
    return ids.numel() * grad.shape[-1] >= THRESHOLDS["embedding_gradient"]


@route("embedding_dense_backward", large=_large, takes_indices=True)
def _embedding_backward(
    grad: Array, ids: Array, height: int, padding: int, by_frequency: bool
) -> Array | None:
    return None if by_frequency else RowGradient.merge(ids, grad, height, padding).dense()


@route("_embedding_bag_backward", large=_large, takes_indices=True)
def _bag_backward(
    grad: Array,
    ids: Array,
    offsets: Array,
    bag_of_each_id: Array,
    bag_sizes: Array,
    maxima: Array,
    height: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Array | None,
    padding: int = -1,
) -> Array | None:
    starts, last = offsets[: len(grad)], offsets[len(grad) :].tolist()
    if by_frequency or sparse or mode >= len(_MODES) or last not in ([], [len(ids)]):
        return None
    rows, _ = _core.pool_backward(
        grad, None, height, ids, starts, weights, padding, _MODES[mode], True, False
    )
    return None if rows is None else RowGradient(*rows, height).dense()


def _wants_gradient(table: Tensor) -> bool:
    return torch.is_grad_enabled() and table.requires_grad and table.dim() == 2


@route(
    "embedding",
    large=lambda table, ids, padding_idx: ids.numel() >= THRESHOLDS["embedding"],
    level=Level.MODULE,
)
def _embedding(table: Tensor, ids: Tensor, padding_idx: int | None) -> Any:
    if not _wants_gradient(table):
        return None
    padding = embedding_ops.padding_row(padding_idx, table.shape[0])

    def reference(table: Tensor, ids: Tensor) -> Tensor:
        return F.embedding(ids, table, padding_idx)

    return apply(embedding_ops.embedding, (table, ids), (padding,), reference)


@route(
    "embedding_bag",
    large=lambda table, ids, *rest: ids.numel() >= THRESHOLDS["embedding_bag"],
    level=Level.MODULE,
)
def _embedding_bag(
    table: Tensor,
    ids: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Any:
    if not _wants_gradient(table) or (weights is not None and weights.dtype is not table.dtype):
        return None
    own = partial(
        F.embedding_bag, mode=mode, include_last_offset=include_last_offset, padding_idx=padding_idx
    )
    return apply(
        embedding_ops.embedding_bag,
        (table, ids, offsets, weights),
        (embedding_ops.padding_row(padding_idx, table.shape[0]), mode, include_last_offset),
        lambda table, ids, offsets, weights: own(ids, table, offsets, per_sample_weights=weights),
    )
