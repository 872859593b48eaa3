"""A computation as data: a list of nodes, each of which computes one named value from others."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple


class Node(NamedTuple):
    """The value `name` is `function(*inputs, **options)`, for the function that `type` names."""

    type: str
    name: str
    inputs: Sequence[str]
    options: Mapping[str, Any]


def node(type: str, name: str, *inputs: str, **options: Any) -> Node:
    return Node(type, name, list(inputs), options)


def require(holds: object, what: str) -> None:
    """Refuse a saved model whose part `what` does not go with the rest of it."""
    if not holds:
        raise ValueError(f"something is wrong with its {what}")


class Graph:
    """Nodes, bound to the `functions` that compute them.

    Attributes:
        inputs: The names of the values that the nodes read and do not compute.
    """

    def __init__(self, nodes: Sequence[Node], functions: Mapping[str, Callable[..., Any]]) -> None:
        self.nodes = list(nodes)
        self.inputs: list[str] = []
        self._calls = []
        known: set[str] = set()
        for type_, name, inputs, options in self.nodes:
            if type_ not in functions:
                raise ValueError(f"it has a layer of type {type_!r:.40}; upgrade fastcls")
            self.inputs += [each for each in dict.fromkeys(inputs) if each not in known]
            known.update(inputs)
            require(name not in known and inputs, f"layer {name!r:.40}")
            known.add(name)
            # Of a single name, itemgetter would return the value and not a tuple.
            getter = itemgetter(*inputs) if len(inputs) > 1 else partial(_only, inputs[0])
            self._calls.append((name, partial(functions[type_], **options), getter))
        last_readers = {name: i for i, each in enumerate(self.nodes) for name in each.inputs}
        self._spent: list[list[str]] = [[] for _ in self.nodes]  # what no later node reads
        for name in last_readers.keys() - self.inputs:
            self._spent[last_readers[name]].append(name)

    def run(self, values: dict[str, Any], *context: Any) -> Any:
        """Add each node's result to `values`, and return the last. Each call gets `context`."""
        result = None
        for name, function, arguments in self._calls:
            result = values[name] = function(*context, *arguments(values))
        return result

    def output(self, values: dict[str, Any], context: Any) -> Any:
        """Like `run`, but free each result once it is used, so that its memory serves the next."""
        result = None
        for (name, function, arguments), spent in zip(self._calls, self._spent, strict=True):
            result = values[name] = function(context, *arguments(values))
            for each in spent:
                del values[each]
        return result


def _only(name: str, values: Mapping[str, Any]) -> tuple[Any]:
    return (values[name],)


def nodes_state(nodes: Sequence[Node]) -> list[dict[str, Any]]:
    return [each._asdict() for each in nodes]


def nodes_from_state(state: Sequence[Mapping[str, Any]]) -> list[Node]:
    return [Node(**fields) for fields in state]
