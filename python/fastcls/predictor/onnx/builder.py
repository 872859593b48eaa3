"""`Builder` writes ONNX nodes, and the functions here are idioms that several layers share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fastcls.ops.op import Array

FLOAT, DOUBLE, INT64 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
_ML_DOMAIN, _ML_OPSET = "ai.onnx.ml", 3
_OPSET, _OPSET_OF_STRINGS = 18, 20  # The later one is asked for only if it is needed.
_MOST_BYTES = 2**31 - 2**26  # Protocol Buffers take 2 GiB, of which the nodes need a little.


class Builder:
    """Adds nodes to a model. A value is the name of a node's output.

    `g.Add(x, 1)` adds a node of that operator. An input that is not a name becomes a constant,
    in which Python's integers are int64 and its floats float32. Keywords are attributes.

    Attributes:
        widths: The length of the last axis, for the values that steps and layers read.
    """

    def __init__(self, reserved: Iterable[str]) -> None:
        self.model = onnx.ModelProto()
        self.widths: dict[str, int] = {}
        self._graph = self.model.graph
        self._small_constants: dict[tuple[Any, ...], str] = {}
        taken = set(reserved)
        self._names = (name for i in count() if (name := f"_{i}") not in taken)
        self._opsets, self._bytes = {"": _OPSET}, 0

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return lambda *inputs, **attributes: self.node(operator, inputs, 1, **attributes)[0]

    def node(
        self, operator: str, inputs: Sequence[Any], outputs: int, **attributes: Any
    ) -> list[str]:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        node = self._graph.node.add(op_type=operator, input=names)
        node.output.extend(next(self._names) for _ in range(outputs))
        for name, value in attributes.items():
            if not isinstance(value, np.ndarray):
                node.attribute.append(helper.make_attribute(name, value))
            elif value.dtype.kind == "f":  # make_attribute would look at each item in Python.
                node.attribute.add(name=name, type="FLOATS", floats=value.tolist())
            elif value.dtype.kind in "SO":
                node.attribute.add(name=name, type="STRINGS", strings=value.tolist())
            else:
                node.attribute.add(name=name, type="INTS", ints=value.tolist())
        if operator in _ML_OPERATORS:
            node.domain, self._opsets[_ML_DOMAIN] = _ML_DOMAIN, _ML_OPSET
        elif operator.startswith("String"):
            self._opsets[""] = _OPSET_OF_STRINGS
        return list(node.output)

    def constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if type(value) is float else None)
        if array.dtype.kind in "iu":
            array = array.astype(np.int64)
        is_small = array.size <= 4 and array.dtype.kind != "O"
        key = (array.dtype, array.shape, array.tobytes()) if is_small else ()
        if key in self._small_constants:
            return self._small_constants[key]
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES:
            raise ValueError("cannot export this model: an ONNX file holds at most 2 GB")
        name = next(self._names)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        if is_small:
            self._small_constants[key] = name
        return name

    def subgraph(
        self,
        inputs: Sequence[int],
        outputs: Sequence[tuple[int, int]],
        body: Callable[..., Sequence[str]],
    ) -> onnx.GraphProto:
        """Return a branch of `If` or the body of `Loop`, which may read the values so far.

        `inputs` are the types of the scalars that `body` is given, and `outputs` the type and the
        rank of each value that it returns.
        """
        outer = self._graph, self._small_constants
        graph = self._graph = onnx.GraphProto(name=next(self._names))
        self._small_constants = {}
        names = [next(self._names) for _ in inputs]
        graph.input.extend(map(helper.make_tensor_value_info, names, inputs, [[]] * len(names)))
        for name, (dtype, rank) in zip(body(*names), outputs, strict=True):
            shape = [None] * rank
            graph.output.append(helper.make_tensor_value_info(self.Identity(name), dtype, shape))
        self._graph, self._small_constants = outer
        return graph

    def add_input(self, name: str, dtype: int, shape: Sequence[Any], meaning: str) -> None:
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, shape, meaning))

    def finish(self, name: str, value: str, shape: Sequence[Any]) -> onnx.ModelProto:
        """Return the model whose one output is `value`, without what that does not depend on."""
        self._graph.node.add(op_type="Identity", input=[value], output=[name])
        self._graph.output.append(helper.make_tensor_value_info(name, FLOAT, shape))
        _prune(self._graph)
        opsets = [helper.make_opsetid(*opset) for opset in self._opsets.items()]
        self.model.opset_import.extend(opsets)
        self.model.ir_version = helper.find_min_ir_version_for(opsets)
        return self.model


def _prune(graph: onnx.GraphProto) -> set[str]:
    """Delete the nodes and constants that no output needs, and return the names that are read."""
    needed = {output.name for output in graph.output}
    for i, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[i]
            continue
        needed.update(node.input)
        needed.update(*(_prune(own.g) for own in node.attribute if own.HasField("g")))
    for i in reversed(range(len(graph.initializer))):
        if graph.initializer[i].name not in needed:
            del graph.initializer[i]
    return needed


def size_of(g: Builder, x: str, axis: int) -> str:
    """Return the length of an axis, as a scalar."""
    return g.Gather(g.Shape(x), axis)


def split(g: Builder, x: str, parts: int, axis: int) -> list[str]:
    return g.node("Split", [x], parts, axis=axis, num_outputs=parts)


def join(g: Builder, parts: Sequence[str], axis: int) -> str:
    return parts[0] if len(parts) == 1 else g.Concat(*parts, axis=axis)


def take_columns(g: Builder, x: str, columns: Array) -> str:
    is_all = np.array_equal(columns, np.arange(g.widths[x]))
    return x if is_all else g.Gather(x, columns, axis=1)


def look_up(g: Builder, x: str, keys: Array, values: Array, default: int) -> str:
    """Return the integer among `values` for each of x among `keys`, or else `default`."""
    if not len(keys):
        return g.Expand(default, g.Shape(x))
    name = {"f": "keys_floats", "O": "keys_strings"}.get(keys.dtype.kind, "keys_int64s")
    return g.LabelEncoder(x, values_int64s=values, default_int64=default, **{name: keys})


def count_below(g: Builder, x: str, edges: Array) -> str:
    """Count the values of the sorted `edges[j]` below each `x[:, j]`, by a binary search."""
    depth = edges.shape[1].bit_length()
    padded = np.full((len(edges), 1 << depth), np.inf, edges.dtype)
    padded[:, : edges.shape[1]] = edges
    table, starts = g.constant(padded.ravel()), np.arange(len(edges)) << depth
    found = g.Expand(starts, g.Shape(x))
    for level in reversed(range(depth)):
        is_below = g.Less(g.Gather(table, g.Add(found, (1 << level) - 1)), x)
        found = g.Add(found, g.Mul(g.Cast(is_below, to=INT64), 1 << level))
    return g.Sub(found, starts)


def in_chunks(
    g: Builder,
    values: Mapping[str, str],
    most_rows: int,
    body: Callable[[dict[str, str]], str],
    width: int,
) -> str:
    """Apply `body` to at most so many rows of `values` at a time. It gives float32 (N, width).

    A runtime would otherwise hold each layer's result for all rows, far outside the cache. The
    chunks are of one size, so the last may repeat the last row.
    """
    rows = size_of(g, next(iter(values.values())), 0)
    chunks = g.Div(g.Add(rows, most_rows - 1), most_rows)
    size = g.Div(g.Sub(g.Add(rows, chunks), 1), g.Max(chunks, 1))
    offsets, last = g.Range(0, size, 1), g.Sub(rows, 1)

    def step(index: str, goes_on: str) -> list[str]:
        chosen = g.Min(g.Add(offsets, g.Mul(index, size)), last)
        batch = {name: g.Gather(value, chosen) for name, value in values.items()}
        return [goes_on, body(batch)]

    graph = g.subgraph([INT64, TensorProto.BOOL], [(TensorProto.BOOL, 0), (FLOAT, 2)], step)
    stacked = g.Reshape(g.Loop(chunks, True, body=graph), [-1, width])
    return g.Slice(stacked, [0], g.Unsqueeze(rows, [0]), [0])
