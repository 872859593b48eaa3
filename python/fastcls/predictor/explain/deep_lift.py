"""DeepLIFT's rescale rule (Shrikumar and others, 2017), over the layers of a network.

It is backpropagation in which a ReLU's derivative is its mean slope between a reference row and the
row itself. A value's *multipliers*, times its change from the reference, then give its exact part
of the change in the score. They are (rows, references, width), or (rows, 1, width) while they are
the same for all references.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.graph import Graph, Node, node
from fastcls.predictor.int8_layers import INT8_LAYERS
from fastcls.predictor.layers import LAYERS, PREDICTION
from fastcls.predictor.network import Network

_FUNCTIONS = LAYERS | INT8_LAYERS
_PASSED_THROUGH = ("linear", "relu", "add", "concatenate", "dropout", "mean")
_BLOCK_VALUES = 1 << 17
_TINY = np.float32(1e-30)  # keeps 0 / 0 from a ReLU whose input is 0 in both rows


class DeepLift:
    """Takes multipliers back to the *sources*: the first values that come from the `features`.

    Attributes:
        sources: The layers that read features, such as "expand", "sparse_linear" and "trees".
        references: The value of each feature and layer for the reference rows.
    """

    def __init__(
        self, network: Network, references: Mapping[str, Any], features: Iterable[str]
    ) -> None:
        layers, self.weights = _with_plain_linears(network)
        self._graph = Graph(layers, _FUNCTIONS)
        self.references = self.forward(references)
        self._reached = set(features)
        for layer in layers:
            if self._reached.intersection(layer.inputs):
                self._reached.add(layer.name)
        layers = [layer for layer in layers if layer.name in self._reached]
        self.sources = [layer for layer in layers if layer.type not in _PASSED_THROUGH]
        self._layers = [layer for layer in layers if layer.type in _PASSED_THROUGH]
        self._transposed = {
            layer.name: self._transpose(layer) for layer in layers if layer.type == "linear"
        }

    def _transpose(self, layer: Node) -> tuple[Array, Array]:
        """Return the weight and the zero bias of the linear layer that runs this one backwards."""
        weight = self.weights[layer.inputs[1]].transpose(0, 2, 1)
        if self.references[layer.inputs[0]].shape[1] == weight.shape[2]:  # One input serves all.
            weight = weight.reshape(1, -1, weight.shape[2])
        return np.ascontiguousarray(weight), np.zeros(weight.shape[::2], np.float32)

    def forward(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Return the batch with the value of each layer."""
        values = {**batch, **self.weights}
        self._graph.run(values, PREDICTION)
        return values

    def multipliers(self, directions: Array, values: Mapping[str, Any]) -> dict[str, Array]:
        """Return those of the sources, and of any features that a linear layer reads.

        A row's score is its logits times its `directions`. `values` are from `forward`, and are
        needed only where there is a ReLU.
        """
        found = {self._graph.nodes[-1].name: directions[:, None]}
        for layer in reversed(self._layers):
            results = self._backward(layer, found.pop(layer.name), values)
            for name, result in zip(layer.inputs, results, strict=False):
                if name in self._reached:
                    found[name] = found[name] + result if name in found else result
        return found

    def _backward(self, layer: Node, outer: Array, values: Mapping[str, Any]) -> list[Array]:
        x = layer.inputs[0]
        match layer.type:
            case "linear":
                flat = outer.reshape(-1, outer.shape[2])
                inner = _core.grouped_linear(flat, *self._transposed[layer.name], False, 0, 0)
                return [inner.reshape(*outer.shape[:2], -1)]
            case "relu":
                # This is the slope of the chord, in a form that takes no difference.
                slopes = values[layer.name][:, None] + self.references[layer.name]
                slopes /= abs(values[x])[:, None] + (abs(self.references[x]) + _TINY)
                slopes *= outer
                return [slopes]
            case "concatenate":
                return np.split(outer, [self.references[x].shape[1]], 2)
            case "mean":
                return [np.tile(outer / layer.options["members"], layer.options["members"])]
        return [outer] * len(layer.inputs)

    def entry_vectors(self, layer: Node, ids: Array, values: Array | None) -> Array:
        """Return what each entry of sparse rows, or without `values` of a bag, adds to a source."""
        weights = [self.weights[name] for name in layer.inputs[1:]]
        rows: Any = ids[:, None]
        if values is not None:
            rows = SparseRows(ids, values, np.arange(len(ids))[:, None] + np.arange(2))
            weights[-1] = np.zeros_like(weights[-1])  # the bias
        return _FUNCTIONS[layer.type](PREDICTION, rows, *weights, **layer.options)

    def entry_contributions(
        self, rows: SparseRows, name: str, found: Mapping[str, Array]
    ) -> SparseRows:
        """Return the contribution of each entry of the feature `name`, against an empty row."""
        values, ids, bounds = rows.compressed()
        owners, totals = np.arange(len(rows)).repeat(np.diff(bounds)), np.zeros_like(values)
        for layer in self.sources:
            if layer.inputs[0] != name:
                continue
            multipliers = found[layer.name].mean(1)
            step = 1 + _BLOCK_VALUES // multipliers.shape[1]
            for part in (slice(at, at + step) for at in range(0, len(ids), step)):
                vectors = self.entry_vectors(layer, ids[part], values[part])
                totals[part] += np.einsum("ew,ew->e", vectors, multipliers.take(owners[part], 0))
        return SparseRows(ids, totals, np.stack((bounds[:-1], bounds[1:]), 1))


def _with_plain_linears(network: Network) -> tuple[list[Node], dict[str, Array]]:
    """Return the layers and their weights, with every linear one in float32 and without a ReLU."""
    layers, weights = [], dict(network.operands)
    for layer in network.graph.nodes:
        if layer.type == "int8_linear":
            x, weight, scales, bias = layer.inputs
            floats = network.weights[weight] * weights[scales][..., None]
            weights[weight] = np.ascontiguousarray(floats.transpose(0, 2, 1))
            has_relu = layer.options["activation"] == "relu"
            layer = node("linear", layer.name, x, weight, bias, relu=has_relu)
        if layer.type == "linear" and layer.options.get("relu"):
            layers.append(node("linear", f"{layer.name} before its ReLU", *layer.inputs))
            layer = node("relu", layer.name, layers[-1].name)
        layers.append(layer)
    return layers, weights
