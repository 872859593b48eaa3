"""`Editor`: changes to a trained model's layers and weights, and to the optimizer's moments."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from fastcls.models.builder import NetworkBuilder
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.predictor.graph import Graph, Node
from fastcls.predictor.model import Model
from fastcls.predictor.steps import STEPS
from fastcls.tensors import Tensor
from fastcls.tensors.record import wrap

Moments: TypeAlias = dict[str, dict[str, Any]]
"""The optimizer's state for each weight, by the weight's name."""

NEW = -1  # Among the sources of a weight's entries, one that starts at zero.
_LOOKUPS = ("sparse_linear", "embedding_bag", "embedding")


class Editor(NetworkBuilder):
    """Holds the parts of a model while they change. `finish` puts them back into it.

    Attributes:
        layers: The layers up to each member's own logits.
    """

    def __init__(self, model: Model, moments: Moments, rng: np.random.Generator) -> None:
        super().__init__(model.network.members, rng)
        self.model, self._moments = model, moments
        self.layers, self.weights = list(model.network.member_layers), dict(model.network.weights)
        self.steps = list(model.steps.nodes)

    def finish(self) -> None:
        self.model.network, self.model.steps = self.network(), Graph(self.steps, STEPS)
        self.layers = list(self.model.network.member_layers)

    # Steps and layers

    def options(self, name: str) -> Mapping[str, Any]:
        """Return the options of a step or layer, or none if there is no such node."""
        return next((own.options for own in (*self.steps, *self.layers) if own.name == name), {})

    def set_options(self, name: str, **options: Any) -> None:
        for nodes in (self.steps, self.layers):
            nodes[:] = [
                own._replace(options={**own.options, **options}) if own.name == name else own
                for own in nodes
            ]

    def rename_inputs(self, names: Mapping[str, str]) -> None:
        self.steps, self.layers = _renamed(self.steps, names), _renamed(self.layers, names)

    def splice(self, name: str, build: Callable[[], str]) -> None:
        """Put the layers that `build` adds after the layer `name`, and use their result for its."""
        end = 1 + [layer.name for layer in self.layers].index(name)
        self.layers, later = self.layers[:end], self.layers[end:]
        result = build()
        self.layers += _renamed(later, {name: result})

    def add_to(self, name: str, build: Callable[[], str]) -> None:
        """Add the result of the layers that `build` adds to that of the layer `name`."""

        def total() -> str:
            term = build()
            return self.add("add", f"{term}.sum", name, term)

        self.splice(name, total)

    # Weights

    def tables_of(self, ids: str) -> list[str]:
        """Name the weights that have a row for each id or sparse column of the value `ids`."""
        lookups = (layer.inputs for layer in self.layers if layer.type in _LOOKUPS)
        return [inputs[1] for inputs in lookups if inputs[0] == ids]

    def lengthen(self, name: str, rows: int) -> Array:
        """Append zeros to a weight until it has so many `rows`, and return those new ones."""
        before = len(self.weights[name])
        return self._change(name, lambda array: _lengthened(array, rows))[before:]

    def rearrange(self, name: str, axis: int, sources: Array) -> Array:
        """Return the weight with entry i along `axis` taken from `sources[i]`, or `NEW`."""

        def rearranged(array: Array) -> Array:
            shape, kept = list(array.shape), sources != NEW
            shape[axis] = len(sources)
            result = memory.zeros(shape, array.dtype)
            result.swapaxes(0, axis)[kept] = array.swapaxes(0, axis)[sources[kept]]
            return result

        return self._change(name, rearranged)

    def _change(self, name: str, change: Callable[[Array], Array]) -> Array:
        shape, state = self.weights[name].shape, self._moments.get(name, {})
        for key, moment in state.items():
            if isinstance(moment, Tensor) and moment.shape == shape:
                state[key] = wrap(change(moment.numpy()))
        result = self.weights[name] = change(self.weights[name])
        return result


def _renamed(nodes: Iterable[Node], names: Mapping[str, str]) -> list[Node]:
    return [own._replace(inputs=[names.get(name, name) for name in own.inputs]) for own in nodes]


def _lengthened(table: Array, rows: int) -> Array:
    room = memory.owner(table)
    if room.shape[1:] != table.shape[1:] or len(room) < rows:
        # Spare rows let most later calls lengthen the table without a copy.
        room = memory.zeros((rows + rows // 4, *table.shape[1:]), table.dtype)
        room[: len(table)] = table
    room[len(table) : rows] = 0
    return room[:rows]
