"""Attention: `forward(needs, query, key, value, mask, lengths, causal, scale, dropout, seed)`.

Each array is (sequences, heads, length, width), with any strides. The output's axes lie in memory
in the order of the query's. The key and the value may have fewer heads, each of which then serves
a group of the query's. If both are None, the query has three times the heads: the queries, the
keys and the values, as one projection gives them.

The mask, if any, broadcasts to (sequences, heads, queries, keys). A float one is added to the
scores, and a boolean one is true where a query may see a key. With `lengths` there is no mask,
and one "sequence" holds several of these lengths, end to end.

One more argument may follow `seed`: a float key mask, which broadcasts to (sequences, heads, 1,
keys), is added to the scores too, and gets no gradient.
"""

from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.precision import setting
from fastcls.ops.reductions import reduce, sum_to_shape


def additive_mask(mask: Array, dtype: np.dtype[Any], hidden: bool = False) -> Array:
    """Return -inf where a boolean mask equals `hidden`, and 0 elsewhere. Repeats take no memory."""
    distinct = mask[(*(slice(None if stride else 1) for stride in mask.strides), ...)]
    values = np.array([0, -np.inf] if hidden else [-np.inf, 0], dtype)
    return _core.broadcast(np.where(distinct, values[1], values[0]), mask.shape)


def sum_over_groups(grad: Array, shape: tuple[int, ...]) -> Array:
    """Add up the gradients of the heads that shared each head of a key or value of `shape`."""
    if grad.shape == shape:
        return grad
    groups = grad.reshape(*shape[:2], grad.shape[1] // shape[1], *shape[2:])
    return reduce("sum", groups, [2], shape)


def _forward(
    needs: Needs,
    query: Array,
    key: Array | None,
    value: Array | None,
    mask: Array | None,
    *options: Any,
) -> tuple[Array, Saved]:
    if mask is not None and mask.dtype.kind == "b":
        mask = additive_mask(mask, query.dtype)
    options = (*(*options, None)[:6], setting.bfloat16)  # the key mask may have been left out
    results = _core.attention(query, key, value, mask, *options)
    return results[0], (results, query, key, value, mask, options)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    results, query, key, value, mask, options = saved
    output, log_sum, log_sum_error = results
    grad_query, grad_key, grad_value, grad_mask = _core.attention_backward(
        grad, output, log_sum, log_sum_error, bool(needs[3]), query, key, value, mask, *options
    )
    return (
        grad_query,
        None if grad_key is None else sum_over_groups(grad_key, key.shape),
        None if grad_value is None else sum_over_groups(grad_value, value.shape),
        None if grad_mask is None else sum_to_shape(grad_mask, mask.shape),
    )


attention = Op("attention", _forward, _backward, owns_grads=True)


def _split_heads(x: Array, heads: int) -> Array:
    """View (tokens, heads * width) as (1, heads, tokens, width)."""
    return x.reshape(1, len(x), heads, x.shape[1] // heads).swapaxes(1, 2)


def _join_heads(x: Array) -> Array:
    _, heads, tokens, width = x.shape
    return x.swapaxes(1, 2).reshape(tokens, heads * width)


def _self_forward(
    needs: Needs, x: Array, lengths: Array, heads: int, dropout: float, seed: int
) -> tuple[Array, Saved]:
    joint = _split_heads(x, 3 * heads)
    options = lengths, False, joint.shape[3] ** -0.5, dropout, seed
    output, saved = _forward(needs, joint, None, None, None, *options)
    return _join_heads(output), saved


def _self_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    heads = saved[1].shape[1] // 3
    grads = _backward(_split_heads(grad, heads), saved, (True, None, None, None))
    return (_join_heads(grads[0]),)


self_attention = Op("attention", _self_forward, _self_backward, owns_grads=True)
"""`forward(needs, x, lengths, heads, dropout, seed)`, for sequences that lie end to end.

A row of `x` (tokens, 3 * D) has a token's query, key and value. The output is (tokens, D).
"""
