"""From integers to vectors: one-hot rows, embeddings and bags of them."""

from typing import Any

from fastcls.ops import embedding as embedding_ops
from fastcls.ops import memory
from fastcls.ops import one_hot as one_hot_ops
from fastcls.tensors import Tensor, dtypes
from fastcls.tensors.device import refuse_options
from fastcls.tensors.record import apply, to_array, wrap


def one_hot(tensor: Tensor, num_classes: int = -1, *, dtype: Any = dtypes.int64) -> Tensor:
    """Return (..., num_classes) zeros with a one at each label. -1 means the greatest plus one."""
    labels = tensor._array if type(tensor) is Tensor else to_array(tensor)
    dtype = dtype if dtype in memory.ONE else dtypes.resolve(dtype)
    return wrap(one_hot_ops.one_hot(labels, num_classes, dtype))


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Return the rows of `weight` (V, D) at the ids in `input`. Row `padding_idx` gets no gradient.

    The gradient is kept as rows whether or not it is `sparse`.
    """
    if max_norm is not None or scale_grad_by_freq:
        refuse_options("embedding", max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
    padding = -1 if padding_idx is None else embedding_ops.padding_row(padding_idx, len(weight))
    return apply(embedding_ops.embedding, (weight, input), padding)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Return the "sum", "mean" or "max" of the rows of `weight` in each bag of ids.

    Bags are the rows of a 2-D `input`, or the parts of a 1-D one that start at `offsets`.
    """
    if max_norm is not None or scale_grad_by_freq:
        refuse_options("embedding_bag", max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
    padding = -1 if padding_idx is None else embedding_ops.padding_row(padding_idx, len(weight))
    inputs = (weight, input, offsets, per_sample_weights)
    return apply(embedding_ops.embedding_bag, inputs, padding, mode, include_last_offset)
