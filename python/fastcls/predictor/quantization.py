"""Quantizing: a pass over a network's layers that stores their weights as int8.

A layer with an int8 kernel is exchanged for that. Any other reads its weights from a layer
"dequantize", which makes floats of them when the model is loaded.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcls.data.tokens import Tokenizer, Tokens
from fastcls.ops.int8 import TABLE_UNIT, pad_columns, round_along, round_for_product
from fastcls.ops.op import Array
from fastcls.ops.precision import full_precision
from fastcls.predictor.graph import Node, node
from fastcls.predictor.layers import PREDICTION
from fastcls.predictor.network import Network

_FEWEST_WEIGHTS = 512  # A smaller array would save less than its entries in the header take.
# With fewer inputs or outputs, rounding a row takes longer than the int8 product saves.
_FEWEST_INPUTS, _FEWEST_OUTPUTS = 64, 64
_FEWEST_GATES = 128  # The same for a recurrent layer, whose products are of few rows each.

_SAMPLE_TEXTS = (
    "Thanks!",
    "Why has my order still not arrived?",
    "It was cheap, quick and far better than we had been told.",
    'The committee met on 3 May 2019. Its chair said: "Nobody expected prices to rise by 40%."',
    "i dont know what happened but the app keeps closing when i try to log in",
)
_SAMPLE_REPEATS = 4


@full_precision
def quantize(network: Network, batch: Mapping[str, Any]) -> Network:
    """Return `network` with int8 weights, or itself if it has those.

    `batch` is run once. It shows the shape of each layer's input and, in an encoder, its spread.
    """
    if network.is_quantized:
        return network
    values = {**batch, **network.operands}
    network.graph.run(values, PREDICTION)
    quantizer = _Quantizer(network, values)
    for layer in network.layers:
        quantizer.layers.append(quantizer.convert(layer))
    used = {name for layer in quantizer.layers for name in layer.inputs}
    return Network(quantizer.layers, {n: w for n, w in quantizer.weights.items() if n in used})


def with_short_keys(encoding: Any) -> Any:
    """Return a copy of an encoding, with the hashes of any n-grams shortened."""
    encoding = copy.copy(encoding)
    if hasattr(encoding, "vocabulary"):
        encoding.vocabulary = encoding.vocabulary.shortened()
    elif hasattr(encoding, "vocabularies"):
        encoding.vocabularies = [each.shortened() for each in encoding.vocabularies]
    return encoding


def sample_tokens(tokenizer: Tokenizer) -> Tokens:
    """Return made-up texts, some of whose tokens are drawn from the whole vocabulary.

    Which channels of an encoder have outliers hardly depends on the text.
    """
    tokens, rng = tokenizer(_SAMPLE_TEXTS * _SAMPLE_REPEATS), np.random.default_rng(0)
    is_drawn = rng.random(len(tokens.ids)) < np.linspace(0, 1, len(tokens.ids))
    is_drawn[tokens.starts] = is_drawn[tokens.starts + tokens.lengths - 1] = False
    ids = np.where(is_drawn, rng.integers(tokenizer.size, size=len(is_drawn)), tokens.ids)
    return Tokens(ids, tokens.lengths, tokens.counts)


class _Quantizer:
    """`values` has the float network's weights, and what each layer gave for the batch."""

    def __init__(self, network: Network, values: Mapping[str, Any]) -> None:
        self.network, self.values = network, values
        self.layers: list[Node] = []
        self.weights = dict(network.weights)

    def convert(self, layer: Node) -> Node:
        """Return the layer that takes this one's place."""
        names = [name for name in layer.inputs if self._is_large(name)]
        if layer.type == "linear":  # Its bias is a matrix too, but stays as it is.
            names = [name for name in names if name == layer.inputs[1]]
        if not names:
            return layer
        weight = self.weights[names[0]]
        if layer.type == "dense":
            return self._dense(layer)
        if layer.type == "linear" and (product := self._linear(layer)):
            return product
        if layer.type == "recurrent":
            gates, units = self.weights[layer.inputs[3]].shape
            if units >= _FEWEST_INPUTS and gates >= _FEWEST_GATES:
                return self._recurrent(layer)
        if layer.type in ("sparse_linear", "embedding", "embedding_bag"):
            if weight.shape[1] >= TABLE_UNIT:
                return self._table(layer)
            self._store_only(names[0], 0)
        elif layer.type == "trees":  # Later trees have smaller leaves.
            self._store_only(names[0], (2, 3))
        else:  # Each output of `linear`, and each row of the others, gets a scale.
            for name in names:
                self._store_only(name, 1)
        return layer

    def _is_large(self, name: str) -> bool:
        weight = self.weights.get(name)
        is_matrix = weight is not None and weight.size > weight.shape[-1]
        return is_matrix and self.weights[name].size >= _FEWEST_WEIGHTS

    def _add(self, name: str, values: Array, scales: Array) -> tuple[str, str]:
        names = f"{name}.int8", f"{name}.scales"
        self.weights.update(zip(names, (values, scales), strict=True))
        return names

    def _store_only(self, name: str, axis: int | tuple[int, ...]) -> None:
        stored = self._add(name, *round_along(self.weights.pop(name), axis))
        self.layers.append(node("dequantize", name, *stored))

    def _table(self, layer: Node) -> Node:
        ids, name, *rest = layer.inputs
        table, options = self.weights[name], {}
        if layer.type == "sparse_linear":
            values, scales = round_along(table[:, : len(self.weights[rest[0]])], 0)
        else:
            (values, scales), options = round_along(table, 1), {"width": table.shape[1]}
        if layer.type == "embedding_bag":
            values[-1] = 0  # The float layer skips that row.
        stored = self._add(name, pad_columns(values, TABLE_UNIT), scales.ravel())
        return node(f"int8_{layer.type}", layer.name, ids, *stored, *rest, **options)

    def _linear(self, layer: Node) -> Node | None:
        x, name, bias = layer.inputs
        weight = self.weights[name].transpose(0, 2, 1)
        if self.values[x].shape[1] == weight.shape[2]:  # All members read the same input.
            weight = weight.reshape(1, -1, weight.shape[2])
        if weight.shape[1] < _FEWEST_OUTPUTS or weight.shape[2] < _FEWEST_INPUTS:
            return None
        activation = "relu" if layer.options.get("relu") else "identity"
        return self._product(layer, weight, self.weights[bias], activation=activation)

    def _recurrent(self, layer: Node) -> Node:
        x, sequences, *names = layer.inputs
        stored: list[str] = []
        for i in range(2):  # Each direction has weight_ih, weight_hh, bias_ih and bias_hh.
            weight, bias = (np.stack([self.weights[n] for n in names[j::4]]) for j in (i, i + 2))
            self.weights[names[i + 2]] = bias
            stored += *self._add(names[i], *round_for_product(weight)), names[i + 2]
        return node("int8_recurrent", layer.name, x, sequences, *stored, **layer.options)

    def _dense(self, layer: Node) -> Node:
        x, weight, bias = (self.values[name] for name in layer.inputs[:3])
        centers, gains = smoothing = _smoothing(x, weight)
        bias = bias + np.einsum("oi,i->o", weight, centers, dtype=np.float64)
        options = {
            "activation": layer.options.get("activation", "identity"),
            "smoothing": smoothing,
        }
        return self._product(layer, (weight / gains)[None], bias, **options)

    def _product(self, layer: Node, weight: Array, offsets: Array, **options: Any) -> Node:
        x, name, bias, *residual = layer.inputs
        stored = self._add(name, *round_for_product(weight))
        self.weights[bias] = offsets.reshape(weight.shape[:2]).astype(np.float32)
        return node("int8_linear", layer.name, x, *stored, bias, *residual, **options)


def _smoothing(x: Array, weight: Array) -> Array:
    """Return a center and a gain for each column of `x`, as float32 (2, I).

    A few channels of an encoder are tens of times larger than the others, and would take up the
    whole range of a byte. The gains move half of that imbalance into the weights, as in SmoothQuant
    (Xiao et al., 2023).
    """
    centers = x.mean(0, dtype=np.float64)
    spreads = np.mean((x - centers) ** 4, 0) ** 0.25  # Rare large values count for more.
    spreads = np.hypot(spreads, np.median(spreads))  # A channel may be quiet only in this sample.
    sizes = np.sqrt(np.einsum("oi,oi->i", weight, weight, dtype=np.float64))
    if not (spreads.all() and sizes.any()):
        return np.stack((centers, np.ones_like(centers)), dtype=np.float32)
    gains = np.sqrt(np.maximum(sizes / sizes.max(), 1e-3) * (spreads.max() / spreads))
    return np.stack((centers, gains), dtype=np.float32)
