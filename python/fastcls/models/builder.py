"""Building a network layer by layer, with its first weights. No global random stream is used."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcls import optim
from fastcls.models.recipe import LossScale
from fastcls.nn.parameter import Parameter
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.optim.mirror_descent import MirrorDescent
from fastcls.predictor.graph import Node, node
from fastcls.predictor.network import Network

_FLOAT32 = np.dtype(np.float32)
_CACHE_LINE = 16  # floats
# With more classes than this, sparse features pass through a layer of this width on their way to
# them. The wide one is for very many classes, and for labels, of which several occur together.
_BOTTLENECK, _WIDE_BOTTLENECK = 64, 128
_MANY_CLASSES = 256
_BOTTLENECK_RATE = 0.02
_BIAS_RATE = 0.01  # Relative to the table's. The bias is in every row, so its steps add up.


class NetworkBuilder:
    """Each method that adds a layer returns the layer's name."""

    def __init__(self, members: int, rng: np.random.Generator) -> None:
        self.members, self.rng = members, rng
        self.layers: list[Node] = []
        self.weights: dict[str, Array] = {}

    @property
    def names(self) -> set[str]:
        return {layer.name for layer in self.layers}

    def add(self, type: str, name: str, *inputs: str, **options: Any) -> str:
        self.layers.append(node(type, name, *inputs, **options))
        return name

    def weight(self, name: str, *shape: int, bound: float = 0) -> str:
        """Add a weight of zeros, or of values drawn uniformly within `bound` of zero."""
        array = self.weights[name] = memory.zeros(shape, _FLOAT32)
        if bound:
            self.rng.random(dtype=np.float32, out=array)
            array -= 0.5
            array *= 2 * bound
        return name

    def linear(self, name: str, x: str, inputs: int, outputs: int, **options: Any) -> str:
        bound = 1 / math.sqrt(inputs)
        weight = self.weight(f"{name}.weight", self.members, inputs, outputs, bound=bound)
        bias = self.weight(f"{name}.bias", self.members, outputs, bound=bound)
        return self.add("linear", name, x, weight, bias, **options)

    def output(self, name: str, x: str, inputs: int, prior: Array) -> str:
        """Add a linear layer to the classes, whose bias starts at the logits `prior`."""
        self.linear(name, x, inputs, len(prior))
        self.weights[f"{name}.bias"][:] = prior
        return name

    def sparse_linear(self, name: str, rows: str, features: int, outputs: int) -> str:
        width = self.members * outputs
        table = self.weight(f"{name}.table", features, padded(width))
        return self.add("sparse_linear", name, rows, table, self.weight(f"{name}.bias", width))

    def sparse_output(
        self, name: str, rows: str, features: int, prior: Array, multilabel: bool = False
    ) -> str:
        """Add logits that are linear in sparse rows, and start at `prior`."""
        classes, members = len(prior), self.members
        width = sparse_output_width(classes, multilabel)
        self.sparse_linear(name, rows, features, width)
        if width == classes:
            self.weights[f"{name}.bias"][:] = np.tile(prior, members)
            return name
        head = f"{name}.head"
        weight = self.weight(f"{head}.weight", members, width, classes)
        self.weights[weight][:] = _harmonic_frame(width, classes, self.rng)
        bias = self.weight(f"{head}.bias", members, classes)
        self.weights[bias][:] = prior
        return self.add("linear", head, name, weight, bias)

    def network(self) -> Network:
        """Return the network, which ends by averaging the members' logits."""
        if self.members > 1:
            self.add("mean", "logits", self.layers[-1].name, members=self.members)
        return Network(self.layers, self.weights)


def padded(width: int) -> int:
    """Return the width at which no row of a table straddles more cache lines than it must."""
    unit = min(_CACHE_LINE, 1 << (width - 1).bit_length())
    return math.ceil(width / unit) * unit


def _harmonic_frame(width: int, classes: int, rng: np.random.Generator) -> Array:
    """Return (width, classes) with orthogonal rows and columns of length 1, from a Fourier basis.

    Such columns overlap less than random ones, so the classes disturb each other less.
    """
    frequencies = 1 + rng.permutation((classes - 1) // 2)[: width // 2]
    angles = 2 * math.pi / classes * np.outer(frequencies, rng.permutation(classes))
    return np.vstack([np.cos(angles), np.sin(angles)]) / math.sqrt(width // 2)


def sparse_output_width(classes: int, multilabel: bool) -> int:
    """Return the weights that `sparse_output` gives each member for each feature."""
    return min(classes, _WIDE_BOTTLENECK if multilabel or classes > _MANY_CLASSES else _BOTTLENECK)


def compact(network: Network) -> Network:
    """Return a copy of a network whose weights are views, such as one member of an ensemble."""
    tables = {layer.inputs[1] for layer in network.layers if layer.type == "sparse_linear"}
    weights = {}
    for name, view in network.weights.items():
        width = view.shape[-1]
        shape = *view.shape[:-1], padded(width) if name in tables else width
        weights[name] = memory.zeros(shape, _FLOAT32)
        weights[name][..., :width] = view
    return Network(network.layers, weights)


def mixed(networks: Sequence[Network], factors: Sequence[float], bias: Array) -> Network:
    """Return the network whose logits are `bias` plus the sum of each one's times its factor.

    All have the same members, and names of their own. The first must end in a bias. The factors
    go into the last weights, in place.
    """
    members = networks[0].members
    builder = NetworkBuilder(members, np.random.default_rng(0))
    total = ""
    for network, factor in zip(networks, factors, strict=True):
        layers = {layer.name: layer for layer in network.member_layers}
        last = network.member_layers[-1].name
        names = [
            n for term in summed_layers(layers, last) for n in term.inputs if n in network.weights
        ]
        for name in names if factor != 1 else ():
            network.weights[name] *= np.float32(factor)
        builder.layers += [layer for layer in layers.values() if layer.name not in builder.names]
        builder.weights |= network.weights
        if not total:
            own = network.weights[next(n for n in names if n.endswith(".bias"))]
            own += np.tile(bias, members).reshape(own.shape).astype(np.float32)
        total = builder.add("add", f"{last}.mixed", total, last) if total else last
    return builder.network()


def summed_layers(layers: Mapping[str, Node], name: str) -> list[Node]:
    """Return the layers whose sum is the layer `name`."""
    layer = layers[name]
    return (
        [t for n in layer.inputs for t in summed_layers(layers, n)]
        if layer.type == "add"
        else [layer]
    )


def sparse_output_optimizers(
    network: Network,
    layer: Node,
    parameters: Mapping[str, Parameter],
    rate: float,
    scale: LossScale,
    gain: float = 0,
) -> list[optim.Optimizer]:
    """Return `MirrorDescent` for what `sparse_output` added, at `rate` for one row's loss."""
    table, bias = (parameters[name] for name in layer.inputs[1:])
    heads = [own for own in network.layers if own.type == "linear" and own.inputs[0] == layer.name]
    rate *= scale.terms / 2 if heads else scale.terms
    groups: list[dict[str, Any]] = [
        {"params": [table]},
        {"params": [bias], "lr": _BIAS_RATE * rate},
    ]
    return [
        MirrorDescent(groups, rate, gain),
        *(optim.Adagrad([parameters[n] for n in h.inputs[1:]], _BOTTLENECK_RATE) for h in heads),
    ]
