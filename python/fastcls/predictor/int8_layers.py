"""The layers of a quantized network, which only predict. docs/model-format.md describes each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.graph import Node, require
from fastcls.predictor.layers import Pass


def int8_linear(
    run: Pass,
    x: Array,
    packed: Array,
    scales: Array,
    bias: Array,
    residual: Array | None = None,
    *,
    activation: str,
    smoothing: Array | None = None,
    norm: Array | None = None,
    eps: float = 0,
) -> Array:
    """Like `linear` and `dense`, with the weight (G, O, I) as `prepare` packed it.

    `norm` and `eps` are those of a `layer_norm` that `prepare` joined to this layer.
    """
    return _core.int8_linear(x, packed, scales, bias, smoothing, activation, residual, norm, eps)


def int8_recurrent(run: Pass, x: Array, sequences: Any, *weights: Array, cell: str) -> Array:
    """Like `recurrent`. `weights` are those of two `int8_linear`: for inputs, and for states."""
    return _core.int8_recurrent(cell, x, sequences.batch_sizes, *weights)


def int8_sparse_linear(
    run: Pass, rows: SparseRows, table: Array, scales: Array, bias: Array
) -> Array:
    """Like `sparse_linear`, with a scale for each column."""
    return _core.int8_sparse_linear(table, scales, bias, rows.ids, rows.values, rows.spans)


def int8_embedding_bag(run: Pass, ids: Array, table: Array, scales: Array, *, width: int) -> Array:
    """Sum the rows of `table` that each row of `ids` names, each times its scale."""
    return _core.int8_lookup(table, scales, ids, width)


def int8_embedding(run: Pass, sequences: Any, table: Array, scales: Array, *, width: int) -> Array:
    return _core.int8_lookup(table, scales, sequences.ids[:, None], width)


INT8_LAYERS: dict[str, Callable[..., Any]] = {
    layer.__name__: layer
    for layer in (
        int8_linear,
        int8_recurrent,
        int8_sparse_linear,
        int8_embedding_bag,
        int8_embedding,
    )
}


_PACKED = {"int8_linear": slice(1, 2), "int8_recurrent": slice(2, None, 3)}  # among the inputs


def int8_inputs(layer: Node) -> Sequence[str]:
    """Return the names of the weights that must be int8 for this layer."""
    if layer.type == "dequantize":
        return layer.inputs[:1]
    return layer.inputs[_PACKED.get(layer.type, slice(1, 2))] if layer.type in INT8_LAYERS else ()


def prepare(
    layers: Sequence[Node], weights: Mapping[str, Array]
) -> tuple[list[Node], dict[str, Array]]:
    """Do, once, the work that depends on the weights alone. Return what is left of both."""
    remaining: list[Node] = []
    operands, readers = dict(weights), Counter(name for layer in layers for name in layer.inputs)
    for layer in layers:
        if layer.type == "dequantize":
            values, scales = (weights[name] for name in layer.inputs)
            fits = np.broadcast_shapes(values.shape, scales.shape) == values.shape
            require(fits and layer.name not in operands, f"weight {layer.name!r:.40}")
            operands[layer.name] = values * scales
            continue
        if layer.type in _PACKED:
            operands |= {name: _core.pack_int8(weights[name]) for name in int8_inputs(layer)}
        if layer.type == "layer_norm" and remaining and remaining[-1].type == "int8_linear":
            product, (x, *names) = remaining[-1], layer.inputs
            if x == product.name and readers[x] == 1 and "norm" not in product.options:
                norm = {"norm": np.stack([weights[name] for name in names]), **layer.options}
                remaining[-1] = product._replace(
                    name=layer.name, options={**product.options, **norm}
                )
                continue
        remaining.append(layer)
    return remaining, operands
