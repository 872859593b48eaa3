"""A list of layers with its weights, which runs the same way for training and for prediction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcls.ops.op import Array
from fastcls.ops.precision import set_for_thread
from fastcls.predictor.graph import Graph, Node
from fastcls.predictor.int8_layers import INT8_LAYERS, prepare
from fastcls.predictor.layers import LAYERS, PREDICTION

_TREE_NODES = ("features", "thresholds", "children")


class Network:
    """A layer's inputs name weights, features or earlier layers. The last layer gives the logits.

    Attributes:
        features: The names of the inputs that each batch must supply.
        members: The size of the ensemble, whose logits a last layer of type "mean" averages.
        operands: The weights as the layers read them: packed or dequantized, if they are int8.
    """

    def __init__(self, layers: Sequence[Node], weights: Mapping[str, Array]) -> None:
        self.layers, self.weights = list(layers), dict(weights)
        self.is_quantized = any(getattr(w, "dtype", None) == np.int8 for w in weights.values())
        self.operands = self.weights
        if self.is_quantized:
            layers, self.operands = prepare(layers, weights)
        self.graph = Graph(layers, LAYERS | INT8_LAYERS if self.is_quantized else LAYERS)
        self.features = [name for name in self.graph.inputs if name not in self.operands]
        self.members: int = layers[-1].options["members"] if layers[-1].type == "mean" else 1

    def __call__(self, batch: dict[str, Any]) -> Array:
        """Return the logits of a batch, without gradients or dropout."""
        outer = set_for_thread(False)  # `full_precision`, in less of a one-row prediction's time
        try:
            return self.graph.output(batch | self.operands, PREDICTION)
        finally:
            set_for_thread(outer)

    @property
    def member_layers(self) -> list[Node]:
        """The layers up to each member's own logits."""
        return self.layers[:-1] if self.layers[-1].type == "mean" else self.layers

    def member(self, index: int) -> "Network":
        """Return one member of the ensemble, whose weights are views of this network's."""
        if self.members == 1:
            return self
        weights, layers = dict(self.weights), list(self.member_layers)
        for i, layer in enumerate(layers):
            names = [name for name in layer.inputs if name in weights]
            if layer.type in ("linear", "trees"):
                own: Any = slice(index, index + 1)
            elif names:  # A table or its bias, in which each member has a range of columns.
                width = weights[names[-1]].shape[-1] // self.members
                own = ..., slice(index * width, (index + 1) * width)
            for name in names:
                weights[name] = weights[name][own]
            if layer.type == "trees":
                nodes = {name: layer.options[name][own] for name in _TREE_NODES}
                layers[i] = layer._replace(options={**layer.options, **nodes})
        return Network(layers, weights)
