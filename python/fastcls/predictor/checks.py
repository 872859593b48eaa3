"""Checks that the parts of a model from a file fit together, before it is given any real row.

No size in a file says how much memory to take: each follows from an array that the file holds.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.data.reading import Reading
from fastcls.data.table import SparseColumn, Table
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.features import code_sizes
from fastcls.predictor.graph import Node, require
from fastcls.predictor.int8_layers import int8_inputs
from fastcls.predictor.network import Network

if TYPE_CHECKING:
    from fastcls.predictor.model import Model

_LOOKUPS = ("sparse_linear", "embedding_bag", "embedding")  # Their inputs are ids and a table.
_FIRST_LEAF = 128  # among the nodes of a tree


def check_model(model: "Model") -> None:
    """Raise unless every input gives one finite logit for each class."""
    network, sizes = model.network, code_sizes(model.encoding)
    for step in model.steps.nodes:
        sizes[step.name] = _checked_size(step, sizes)
    check_weights(network)
    for layer in network.layers:
        options = layer.options
        require(0 <= options.get("p", 0) < 1, "dropout")
        if layer.type.removeprefix("int8_") in _LOOKUPS:
            ids, table, *_ = layer.inputs
            require(len(network.operands[table]) == sizes[ids], f"table {table!r:.40}")
        elif layer.type == "expand":
            places, hot = options["places"], options["hot"]
            require(places.shape == (sizes[layer.inputs[1]],), "levels")
            require(places.max() < hot <= len(places), "levels")
            shapes = (options[name] for name in ("ramps", "knots", "heights") if name in options)
            require(all(map(_is_finite, shapes)), "piecewise-linear encoding")
        elif layer.type == "trees":
            _check_trees(options, sizes[layer.inputs[1]] + len(model.encoding.categorical))
    # The kernels check all other shapes.
    logits = model.logits(blank_row(model), Reading())
    require(logits.shape == (1, len(model.decision.classes)), "classes")
    require(_is_finite(logits), "predictions")


def check_weights(network: Network) -> None:
    used = {name for layer in network.layers for name in layer.inputs}
    rounded = {name for layer in network.layers for name in int8_inputs(layer)}
    for layer in network.layers:
        if layer.type == "dequantize":
            require(_is_finite(network.operands[layer.name]), "weights")
        elif (smoothing := layer.options.get("smoothing")) is not None:
            require(_is_finite(smoothing), "smoothing")
    require(set(network.weights) <= used, "weights, of which some are unused")
    for name, array in network.weights.items():
        is_float = array.dtype == np.float32 and _is_finite(array)
        require(array.dtype == np.int8 if name in rounded else is_float, "weights")


def _checked_size(step: Node, sizes: dict[str, int]) -> int:
    """Return the number of columns or distinct ids of a step's result."""
    options, size = step.options, sizes[step.inputs[0]]
    if step.type == "reorder":
        order, gains = options["order"], options["gains"]
        require(np.array_equal(np.sort(order), np.arange(size)), "order of numbers")
        require(gains is None or (gains.shape == (size,) and _is_finite(gains)), "gains")
    elif step.type == "rescale":
        columns, factors = options["columns"], (options["shifts"], options["gains"])
        require(all(f.shape == columns.shape and _is_finite(f) for f in factors), "scales")
        size = len(columns)
    elif step.type == "renumber":
        table = options["table"]
        require(table.shape == (size,) and 0 <= table.min() <= table.max() == table[-1], "ids")
        size = int(table[-1]) + 1
    elif step.type == "indicators":
        scales, values = options["scales"], options["values"]
        require(all(listed.ndim == 1 and len(listed) for listed in values), "listed values")
        size += sum(map(len, values))
        require(scales.shape == (size,) and _is_finite(scales), "indicators")
    elif step.type == "embed":
        center = options["center"]
        require(center.ndim == 1 and _is_finite(center) and 0 < options["gain"] < np.inf, "center")
        size = len(center)
    elif step.type == "cross_codes":
        require(options["levels"].shape == (sizes[step.inputs[1]],), "levels of crosses")
    elif step.type == "target_statistics":
        counts, shares = options["counts"], options["shares"]
        require(len(counts) == len(options["keys"]) and _is_finite(counts), "counts of crosses")
        require(counts.min() >= 0 and 0 < shares.min() <= shares.max() < 1, "counts of crosses")
    return size


def _check_trees(options: Any, columns: int) -> None:
    """The kernel is safe with any nodes, but would predict nonsense from these."""
    children = options["children"]
    splits = children.shape[2]
    is_later_split = (children > np.arange(splits)[:, None]) & (children < splits)
    is_leaf = (children >= _FIRST_LEAF) & (children <= _FIRST_LEAF + splits)
    require((is_later_split | is_leaf).all(), "trees")
    require(options["features"].max() < columns and _is_finite(options["thresholds"]), "trees")


def _is_finite(array: Any) -> bool:
    """`np.isfinite(array).all()`, without an array of the same length."""
    return bool(np.isfinite(array.min(initial=0)) and np.isfinite(array.max(initial=0)))


def blank_row(model: "Model") -> Any:
    """Return an input of one row, all of whose values are missing."""
    if model.kind != "TabularClassifier":
        return [None]
    schema = model.encoding.schema
    if not model.encoding.sparse:
        return dict.fromkeys(schema.names)
    nothing = SparseRows(np.empty(0, np.int32), np.empty(0), np.zeros((1, 2), np.int64))
    cells = [SparseColumn(nothing, None) if c.kind == "sparse" else [None] for c in schema.columns]
    return Table.of_columns(schema.names, cells)
