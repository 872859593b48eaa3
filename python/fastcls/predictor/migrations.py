"""From a classifier's saved form of an earlier format to the current one, data to data.

Each migration writes the format that follows its own, and stays as it is when more are added. So it
spells that format out, and does not use the code that builds new models. It takes no memory for
sizes that a file states: they are only compared with the arrays that the file holds.
"""

from collections.abc import Mapping
from itertools import pairwise
from operator import index
from typing import Any

from fastcls.data.migration import one_column_state, table_state
from fastcls.ops.op import Array
from fastcls.predictor.format1_tags import untagged
from fastcls.predictor.graph import require

_VERSION = "fastcls_estimator"

# The kinds of model that `fastcls train` wrote for each classifier, and what it noted of its file.
_COMMAND_KINDS = {
    "TabularClassifier": ("table",),
    "TextClassifier": ("text",),
    "SequenceClassifier": ("sequence", "tokens"),
}
_COMMAND_FIELDS = {
    *("kind", "rows", "header", "names", "target", "features"),
    *("lenient", "missing", "keep_spellings", "notations", "units"),
}
_CELLS = {"rnn": ("RNN_TANH", 1), "gru": ("GRU", 3), "lstm": ("LSTM", 4)}  # with their gates
_BOTTLENECK = 64  # With more classes than this, sparse features went through a layer this wide.


def migrate(saved: dict[str, Any]) -> dict[str, Any]:
    """Return `saved` in the current format. The two share their arrays."""
    while migration := _MIGRATIONS.get(saved[_VERSION]):
        saved = migration(saved)
    return saved


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held the arguments of a network's class, its "design", and its `state_dict`."""
    kind, design = saved["kind"], saved["design"]
    settings, old, classes = (untagged(saved[key]) for key in ("settings", "encoding", "classes"))
    require(classes.shape == (design["classes"],), "classes")
    command = _command_line(saved)
    network = _Network(saved["weights"], design.get("members", 1), len(classes))
    steps = []
    if kind == "TabularClassifier":
        encoding = table_state(old["encoder"], command)
        steps = _table_steps(old["features"])
        _table_layers(network, design, old["features"])
    elif kind == "TextClassifier":
        vocabulary = {"tokenizer": 1, "keys": old["keys"], "weights": old["weights"]}
        encoding = {"schema": one_column_state("text", command), "vocabulary": vocabulary}
        network.sparse_logits("ngrams", "ngrams", "rows", design["features"])
    else:
        most = settings["max_length"]
        encoding = {
            "schema": one_column_state(command["kind"] if command else "sequence", command),
            "tokens": old["tokens"],
            "forms": old["forms"],
            "max_length": None if most is None else index(most),
        }
        _sequence_layers(network, design)
    network.finish()

    rows, mean_weight = saved["weight_seen"]
    source = {"rows": rows, "targets": (), "names": None, "header": True}
    source |= {"first_index": None, "format": None}
    if command:
        source |= {"targets": [command["target"]], "names": command["names"]}
        source["header"] = command["header"]
    return {
        _VERSION: 2,
        "kind": kind,
        "encoding": encoding,
        "steps": steps,
        "layers": network.layers,
        "weights": network.weights,
        "decision": {
            "classes": classes,
            "multilabel": saved["multilabel"],
            "temperature": float(saved["temperature"]),
        },
        "record": {
            "settings": settings,
            "history": saved["history"],
            "validation": saved["validation"],
            "mean_weight": mean_weight,
            "source": source,
            "metadata": saved["metadata"],
        },
    }


_MIGRATIONS = {1: _from_format_1}


def _command_line(saved: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the notes of `fastcls train`. A user may have stored other data under their key."""
    notes = saved["metadata"].get("command_line")
    if not isinstance(notes, dict) or notes.keys() != _COMMAND_FIELDS:
        return None
    return notes if notes["kind"] in _COMMAND_KINDS[saved["kind"]] else None


def _node(type: str, name: str, *inputs: str, **options: Any) -> dict[str, Any]:
    return {"type": type, "name": name, "inputs": list(inputs), "options": options}


class _Network:
    """Format 2's `layers` and `weights`, which are taken one by one from a `state_dict`.

    A method returns the name of what it adds. Its argument `old` is that part's name in format 1.
    """

    def __init__(self, state_dict: Mapping[str, Any], members: int, classes: int) -> None:
        self.unused = {name: tensor._array for name, tensor in state_dict.items()}
        self.members, self.classes = index(members), classes
        self.layers: list[dict[str, Any]] = []
        self.weights: dict[str, Array] = {}

    def add(self, type: str, name: str, *inputs: str, **options: Any) -> str:
        self.layers.append(_node(type, name, *inputs, **options))
        return name

    def weight(self, name: str, old: str, *shape: int) -> str:
        array = self.weights[name] = self.unused.pop(old)
        require(array.shape == shape and min(shape[1:], default=1) > 0, f"weight {old!r}")
        return name

    def linear(self, name: str, old: str, x: str, inputs: int, outputs: int, **options: Any) -> str:
        weight = self.weight(f"{name}.weight", f"{old}.weight", self.members, inputs, outputs)
        bias = self.weight(f"{name}.bias", f"{old}.bias", self.members, outputs)
        return self.add("linear", name, x, weight, bias, **options)

    def sparse_logits(self, name: str, old: str, rows: str, features: int) -> str:
        width = self.members * min(self.classes, _BOTTLENECK)
        padded = max(width, self.unused[f"{old}.table"].shape[-1])
        table = self.weight(f"{name}.table", f"{old}.table", features, padded)
        bias = self.weight(f"{name}.bias", f"{old}.bias", width)
        self.add("sparse_linear", name, rows, table, bias)
        if self.classes <= _BOTTLENECK:
            return name
        return self.linear(f"{name}.head", f"{old}.head", name, _BOTTLENECK, self.classes)

    def finish(self) -> None:
        require(not self.unused, "weights, of which some are unused")
        if self.members > 1:
            self.add("mean", "logits", self.layers[-1]["name"], members=self.members)


def _table_steps(features: Mapping[str, Any]) -> list[dict[str, Any]]:
    order, large, exact = features["number_order"], features["large"], features["exact"]
    steps = [_node("reorder", "ordered", "numbers", order=order, gains=features["gains"])]
    if len(large):
        steps.append(_node("select", "embedded", "ids", columns=large))
    if len(large) or exact:
        options = {
            "id_columns": large,
            "number_columns": list(exact),
            "values": list(exact.values()),
            "scales": features["strengths"],
        }
        steps.append(_node("indicators", "indicators", "ids", "ordered", **options))
    return steps


def _table_layers(
    network: _Network, design: Mapping[str, Any], features: Mapping[str, Any]
) -> None:
    places, ramps, bounds = features["places"], features["ramps"], features["bounds"]
    hot = max(int(places.max()) + 1, int(len(bounds) == 1))
    x = network.add(
        "expand", "dense", "ordered", "ids", places=places, hot=hot, ramps=ramps, bounds=bounds
    )
    widths, p = [design["dense"], *design["hidden"]], float(design["dropout"])
    embedding = None
    if len(features["large"]):
        shape = design["embedded"], network.members * index(widths[1])
        table = network.weight("embedding.table", "embedding", *shape)
        embedding = network.add("embedding_bag", "embedding", "embedded", table)
    for i, shape in enumerate(pairwise(widths)):
        name = f"hidden.{i}"
        if i or embedding is None:
            x = network.linear(name, name, x, *shape, relu=True, p=p)
        else:
            x = network.add(
                "add", "embedding.sum", network.linear(name, name, x, *shape), embedding
            )
            x = network.add("relu", f"{name}.relu", x)
            x = network.add("dropout", f"{name}.dropout", x, p=p)
    logits = network.linear("output", "output", x, widths[-1], network.classes)

    order = features["text_order"].tolist()
    require(sorted(order) == list(range(len(order))), "order of texts")
    inputs = [f"sparse.{i}" for i in order]
    if len(features["large"]) or features["exact"]:
        inputs.append("indicators")
    for i, (name, size) in enumerate(zip(inputs, design["sparse"], strict=True)):
        own = network.sparse_logits(f"{name}.logits", f"sparse.{i}", name, size)
        logits = network.add("add", f"{name}.sum", logits, own)


def _sequence_layers(network: _Network, design: Mapping[str, Any]) -> None:
    width, hidden = index(design["embedding_size"]), index(design["hidden_size"])
    (cell, gates), p = _CELLS[design["cell"]], float(design["dropout"])
    table = network.weight("embedding.table", "embedding", design["tokens"], width)
    x = network.add("embedding", "embedding", "rows", table)
    x = network.add("dropout", "embedding.dropout", x, p=p / 3)
    for i in range(design["num_layers"]):
        name = f"recurrent.{i}"
        shapes = {"weight_ih": [width], "weight_hh": [hidden], "bias_ih": [], "bias_hh": []}
        weights = [
            network.weight(
                f"{name}.{part}{way}", f"recurrent.{part}_l{i}{way}", gates * hidden, *rest
            )
            for way in ("", "_reverse")
            for part, rest in shapes.items()
        ]
        x, width = network.add("recurrent", name, x, "rows", *weights, cell=cell), 2 * hidden
    x = network.add("max_over_time", "pooled", x, "rows")
    x = network.add("dropout", "pooled.dropout", x, p=p)
    network.linear("output", "head", x, width, network.classes)
