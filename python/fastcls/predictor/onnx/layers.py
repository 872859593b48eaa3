"""Each layer of `fastcls.predictor.layers`, as nodes. Weights come as arrays.

Where those layers have the steps of all sequences end to end, these have (N, T, D) with padding.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from fastcls.ops.op import Array
from fastcls.predictor.onnx.builder import FLOAT, Builder, join, size_of, split, take_columns
from fastcls.predictor.onnx.steps import Indicators
from fastcls.predictor.onnx.tokens import Padded
from fastcls.predictor.onnx.trees import trees

# For each cell, its operator and the order in which that wants PyTorch's gates.
_CELLS = {"RNN_TANH": ("RNN", [0]), "GRU": ("GRU", [1, 0, 2]), "LSTM": ("LSTM", [0, 3, 1, 2])}
_LOWEST = np.finfo(np.float32).min
_FEW_NUMBERS = 64  # A product with zeros and ones repeats so few columns sooner than Gather does.


def expand(
    g: Builder,
    numbers: str,
    ids: str,
    *,
    places: Array,
    hot: int,
    ramps: Array,
    bounds: Array,
    curved: Array | None = None,
    knots: Array | None = None,
    heights: Array | None = None,
    limit: float = 3,
) -> str:
    count, parts = g.widths[numbers], []
    if count:
        lengths = g.Sqrt(g.Add(g.Mul(g.Mul(numbers, numbers), 1 / limit**2), 1.0))
        parts.append(g.Div(numbers, lengths))
    if ramps.shape[1]:
        start, slope, mean = ramps
        columns = np.arange(count).repeat(np.diff(bounds))
        if count <= _FEW_NUMBERS:
            x = g.MatMul(numbers, np.eye(count, dtype=np.float32)[:, columns])
        else:
            x = take_columns(g, numbers, columns)
        parts.append(g.Sub(g.Clip(g.Mul(g.Sub(x, start), slope), 0.0, 0.5), mean))
    if curved is not None and knots is not None and heights is not None and len(curved):
        x = g.Unsqueeze(take_columns(g, numbers, curved), [2])
        spans = np.maximum(np.diff(knots.T), np.float32(1e-30))
        shares = g.Clip(g.Div(g.Sub(x, knots.T[:, :-1]), spans), 0.0, 1.0)
        rises = g.ReduceSum(g.Mul(shares, np.diff(heights.T)), [2], keepdims=0)
        parts.append(g.Add(rises, heights[0]))
    if hot or not parts:
        rows = g.Shape(ids, end=1)
        parts.append(g.ConstantOfShape(g.Concat(rows, [hot], axis=0)))
    if hot and g.widths[ids]:  # An id with no place offers a 0 to the first column.
        ones = g.Gather((places >= 0).astype(np.float32), ids)
        columns_of_ids = g.Gather(np.maximum(places, 0), ids)
        parts[-1] = g.ScatterElements(parts[-1], columns_of_ids, ones, axis=1, reduction="max")
    return join(g, parts, 1)


def concatenate(g: Builder, x: str, extra: str, *, p: float) -> str:
    return g.Concat(x, extra, axis=1)


def linear(
    g: Builder, x: str, weight: Array, bias: Array, *, relu: bool = False, **training: Any
) -> str:
    members, inputs, outputs = weight.shape
    if g.widths[x] == inputs:  # All members read the same x.
        y = g.Gemm(x, weight.transpose(1, 0, 2).reshape(inputs, members * outputs), bias.ravel())
        return g.Relu(y) if relu else y
    products = g.MatMul(g.Transpose(g.Reshape(x, [0, members, inputs]), perm=[1, 0, 2]), weight)
    y = g.Add(g.Flatten(g.Transpose(products, perm=[1, 0, 2])), bias.ravel())
    return g.Relu(y) if relu else y


def sparse_linear(g: Builder, rows: Indicators | str, table: Array, bias: Array) -> str:
    table = table[:, : len(bias)]
    if isinstance(rows, str):  # a sparse matrix, which the graph takes as a dense one
        return g.Gemm(rows, table, bias)
    return g.Add(_sum_of_rows(g, table * rows.scales[:, None], rows.features), bias)


def embedding_bag(g: Builder, ids: str, table: Array) -> str:
    return _sum_of_rows(g, np.pad(table[:-1], ((0, 1), (0, 0))), ids)


def _sum_of_rows(g: Builder, table: Array, ids: str) -> str:
    return g.ReduceSum(g.Gather(table, g.Transpose(ids)), [0], keepdims=0)


def embedding(g: Builder, sequences: Padded, table: Array) -> str:
    return g.Gather(table, sequences.ids)


def recurrent(g: Builder, x: str, sequences: Padded, *weights: Array, cell: str) -> str:
    operator, gates = _CELLS[cell]
    hidden, directions = weights[1].shape[1], len(weights) // 4
    rows = np.arange(len(gates) * hidden).reshape(-1, hidden)[gates].ravel()
    w_input, w_hidden, *biases = (np.stack(weights[i::4])[:, rows] for i in range(4))
    lengths = g.Cast(g.Squeeze(sequences.lengths, [1]), to=TensorProto.INT32)
    states = getattr(g, operator)(
        *(g.Transpose(x, perm=[1, 0, 2]), w_input, w_hidden, np.hstack(biases), lengths),
        hidden_size=hidden,
        direction="bidirectional" if directions == 2 else "forward",
        **({"linear_before_reset": 1} if operator == "GRU" else {}),
    )
    return g.Reshape(g.Transpose(states, perm=[2, 0, 1, 3]), [0, 0, directions * hidden])


def _without_padding(g: Builder, sequences: Padded, axes: list[int]) -> str:
    """Return what to add to scores so that those of the padding are the lowest."""
    return g.Unsqueeze(g.Where(sequences.mask, 0.0, _LOWEST), axes)


def max_over_time(g: Builder, x: str, sequences: Padded) -> str:
    return g.ReduceMax(g.Add(x, _without_padding(g, sequences, [2])), [1], keepdims=0)


def position_embedding(g: Builder, tokens: Padded, table: Array) -> str:
    return g.Gather(table, g.Range(0, size_of(g, tokens.ids, 1), 1))


def _gelu(g: Builder, x: str) -> str:
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)), 0.5)


def _gelu_tanh(g: Builder, x: str) -> str:
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi))
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))


_ACTIVATIONS: dict[str, Callable[[Builder, str], str]] = {
    "identity": lambda g, x: x,
    "relu": lambda g, x: g.Relu(x),
    "tanh": lambda g, x: g.Tanh(x),
    "silu": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
}


def dense(
    g: Builder,
    x: str,
    weight: Array,
    bias: Array,
    residual: str | None = None,
    *,
    activation: str = "identity",
    p: float = 0,
) -> str:
    y = _ACTIVATIONS[activation](g, g.Add(g.MatMul(x, weight.T), bias))
    return y if residual is None else g.Add(y, residual)


def self_attention(g: Builder, x: str, tokens: Padded, *, heads: int, p: float = 0) -> str:
    size = g.widths[x] // (3 * heads)
    by_head = g.Transpose(g.Reshape(x, [0, 0, 3 * heads, size]), perm=[0, 2, 1, 3])
    query, key, value = split(g, by_head, 3, 1)
    scores = g.Mul(g.MatMul(query, g.Transpose(key, perm=[0, 1, 3, 2])), 1 / math.sqrt(size))
    shares = g.Softmax(g.Add(scores, _without_padding(g, tokens, [1, 2])), axis=3)
    return g.Reshape(g.Transpose(g.MatMul(shares, value), perm=[0, 2, 1, 3]), [0, 0, heads * size])


def layer_norm(g: Builder, x: str, weight: Array, bias: Array, *, eps: float) -> str:
    return g.LayerNormalization(x, weight, bias, epsilon=float(eps))


def pool_tokens(g: Builder, x: str, tokens: Padded, *, mode: str) -> str:
    if mode == "cls":
        return g.Gather(x, 0, axis=1)
    if mode == "max":
        return max_over_time(g, x, tokens)
    shares = g.Div(g.Cast(tokens.mask, to=FLOAT), g.Cast(tokens.lengths, to=FLOAT))
    return g.Squeeze(g.MatMul(g.Unsqueeze(shares, [1]), x), [1])


def add(g: Builder, a: str | Array, b: str | Array) -> str:
    return g.Add(a, b)


def relu(g: Builder, x: str) -> str:
    return g.Relu(x)


def dropout(g: Builder, x: str, *, p: float) -> str:
    return x


def mean(g: Builder, x: str, *, members: int) -> str:
    return g.ReduceMean(g.Reshape(x, [0, members, g.widths[x] // members]), [1], keepdims=0)


LAYERS: dict[str, Callable[..., Any]] = {
    layer.__name__: layer
    for layer in (
        *(expand, linear, sparse_linear, embedding_bag, embedding, recurrent, max_over_time),
        *(position_embedding, dense, self_attention, layer_norm, pool_tokens),
        *(concatenate, trees, add, relu, dropout, mean),
    )
}
