"""Scaled dot-product attention."""

import math

import numpy as np

from fastcls.nn.functional.activation import check_dropout
from fastcls.ops.attention import attention as attention_op
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.generator import default_generator
from fastcls.tensors.record import apply, to_tensor
from fastcls.tensors.shapes import cast

_NAME = "scaled_dot_product_attention"


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`dropout(softmax(query @ key.mT * scale + attn_mask, -1)) @ value`, of shape (..., L, V).

    The (L, S) scores are never held all at once, except as the gradient of a mask that needs one.
    A query that may see no key gives zeros.

    Args:
        query: (..., L, D). The leading dimensions of the three tensors broadcast.
        key: (..., S, D)
        value: (..., S, V)
        attn_mask: Broadcasts to (..., L, S). A float mask is added to the scores, and a boolean
            one is true where a query may see a key.
        dropout_p: The probability of dropping a weight. It applies in evaluation too.
        is_causal: Query i sees only the keys up to i.
        scale: `1 / sqrt(D)` by default.
        enable_gqa: Dimension -3 of the key and the value may have fewer heads than the query's.
            Each then serves a group of adjacent heads.
    """
    query = to_tensor(query)
    if query.dtype.kind != "f":
        raise TypeError(f"{_NAME}: query has dtype {query.dtype}, but must be float32 or float64")
    key, value = cast(to_tensor(key), query.dtype), cast(to_tensor(value), query.dtype)
    leading = _leading_shape(query._array.shape, key._array.shape, value._array.shape, enable_gqa)
    mask = None if attn_mask is None else cast_mask(_NAME, "attn_mask", attn_mask, query)
    if mask is not None:
        scores = (*leading, query._array.shape[-2], key._array.shape[-2])
        sizes = zip(mask._array.shape[::-1], scores[::-1], strict=False)
        if mask.ndim > len(scores) or any(own not in (1, size) for own, size in sizes):
            raise ValueError(
                f"{_NAME}: attn_mask has shape {mask._array.shape}, which does not broadcast to "
                f"the scores' {scores}"
            )
        mask = _as_heads(mask, leading, shared_axes=2)
    heads = _as_heads(query, leading, 0), _as_heads(key, leading, 1), _as_heads(value, leading, 1)
    output = attend(*heads, mask, None, is_causal, scale, dropout_p)
    return output if len(leading) == 2 else output.reshape(leading + output._array.shape[2:])


def attend(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    mask: Tensor | None,
    lengths: Array | None,
    causal: bool,
    scale: float | None,
    dropout: float,
    key_mask: Array | None = None,
) -> Tensor:
    """Apply `ops.attention`, which describes the arguments, with a new dropout mask."""
    if scale is None:
        scale = 1 / math.sqrt(query._array.shape[-1] or 1)
    seed = default_generator.mask_seed() if check_dropout(dropout) else 0
    options = lengths, bool(causal), scale, dropout, seed, key_mask
    return apply(attention_op, (query, key, value, mask), *options)


def cast_mask(operation: str, name: str, mask: Tensor, query: Tensor) -> Tensor:
    """Return a boolean mask as it is, and a float one in the dtype of `query`."""
    mask = to_tensor(mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(f"{operation}: {name} has dtype {mask.dtype}, but must be bool or float")
    return mask if mask.dtype.kind == "b" else cast(mask, query.dtype)


def _leading_shape(
    query: tuple[int, ...], key: tuple[int, ...], value: tuple[int, ...], grouped: bool
) -> tuple[int, ...]:
    """Check the three shapes, and return the output's without its last two dimensions."""
    shapes = [query, key, value]
    if min(map(len, shapes)) < 2 + grouped:
        problem = f"each must have at least {2 + grouped} dimensions"
    elif query[-1] != key[-1]:
        problem = "query and key must have the same width"
    elif key[-2] != value[-2]:
        problem = "key and value must have the same length"
    elif query[:-2] == key[:-2] == value[:-2]:
        return query[:-2]
    elif grouped and any(shape[-3] == 0 or query[-3] % shape[-3] for shape in (key, value)):
        problem = "the heads of key and of value must divide those of query"
    else:
        try:
            return np.broadcast_shapes(
                *((*shape[:-3], query[-3]) if grouped else shape[:-2] for shape in shapes)
            )
        except ValueError:
            problem = "their leading dimensions must broadcast"
    raise ValueError(
        f"{_NAME}: query, key and value have shapes {query}, {key} and {value}, but {problem}"
    )


def _as_heads(x: Tensor, leading: tuple[int, ...], shared_axes: int) -> Tensor:
    """View `x`, which broadcasts to (*leading, rows, cols), as (sequences, heads, rows, cols).

    The kernel can share out the heads (`shared_axes` is 1), or the sequences too (2), by itself.
    """
    shape = x._array.shape
    if len(shape) == 4 and shape[:2] == leading:
        return x
    *outer, heads = (1, 1, *leading)[-max(2, len(leading)) :]
    *own_outer, own_heads, rows, cols = (1,) * (len(outer) + 3 - len(shape)) + shape
    if shared_axes == 2 and math.prod(own_outer) == 1:
        outer = own_outer
    inner = (own_heads if shared_axes else heads, rows, cols)
    return x.expand(*outer, *inner).reshape(math.prod(outer), *inner)
