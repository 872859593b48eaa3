"""Tracing each value that a table's steps and layers read back to the column that it comes from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastcls.data.encoding import TableEncoding
from fastcls.ops.op import Array
from fastcls.predictor.graph import Node


class Owners(NamedTuple):
    """Positions in the schema. What never changes, and so contributes nothing, is the first's.

    Attributes:
        columns: For each feature, the owner of each of its columns or entries.
        levels: For each feature of ids, the owner of each id.
    """

    columns: dict[str, Array]
    levels: dict[str, Array]

    @classmethod
    def of_codes(cls, encoding: TableEncoding) -> "Owners":
        places = {name: place for place, name in enumerate(encoding.schema.names)}
        numeric = [column for group in encoding.number_groups for column in group]
        numbers, ids, blocks = (
            np.array([places[column.name] for column in own], np.int64)
            for own in (numeric, encoding.categorical, encoding.texts + encoding.sparse)
        )
        numbers = numbers.repeat([column.number_count for column in numeric])
        columns = {"numbers": np.append(numbers, numbers[encoding.has_gaps]), "ids": ids}
        columns |= {f"sparse.{i}": blocks[i : i + 1] for i in range(len(blocks))}
        return cls(columns, {"ids": np.append(ids.repeat(np.diff(encoding.first_ids)), 0)})

    def follow(self, steps: Iterable[Node]) -> None:
        """Add the results of these steps. Target statistics have several owners, and get none."""
        columns, levels = self
        for type_, name, inputs, options in steps:
            first = columns[inputs[0]]
            match type_:
                case "reorder":
                    columns[name] = first[options["order"]]
                case "rescale":
                    columns[name] = first[options["columns"]]
                case "select":
                    columns[name], levels[name] = first[options["columns"]], levels[inputs[0]]
                case "renumber":
                    columns[name] = np.append(first, 0)[options["columns"]]
                    levels[name] = np.zeros(options["table"][-1] + 1, np.int64)
                    levels[name][options["table"]] = levels[inputs[0]]
                case "indicators":
                    numbers = columns[inputs[1]][list(options["number_columns"])]
                    columns[name] = np.append(first[options["id_columns"]], numbers)
                case "cross_codes":
                    numbers, ids = np.split(options["columns"], [len(options["edges"])])
                    columns[name] = np.append(first[numbers], columns[inputs[1]][ids])
                case "embed":
                    texts = np.concatenate([columns[each] for each in inputs[:-1]])
                    columns[name] = texts.repeat(len(options["center"]) // len(texts))

    def of_layer(self, layer: Node) -> Array:
        """Return the owners of what "expand" gives, or of what any other source reads."""
        if layer.type == "trees":
            return np.concatenate([self.columns[name] for name in layer.inputs[1:]])
        own, options = self.columns[layer.inputs[0]], layer.options
        if layer.type != "expand":
            return own
        places, hot = options["places"], np.zeros(options["hot"], np.int64)
        hot[places[places >= 0]] = self.levels[layer.inputs[1]][places >= 0]
        curves = own[options["curved"]] if options.get("curved") is not None else own[:0]
        return np.concatenate([own, own.repeat(np.diff(options["bounds"])), curves, hot])
