"""The inputs of a table's graph, and `TableEncoding` as nodes.

Numbers are scaled in float64 by the same operations as there. So they have the same bits, and fall
on the same side of each threshold.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from onnx import TensorProto

from fastcls.data.column import UNUSED, Column
from fastcls.data.encoding import TableEncoding
from fastcls.data.number_columns import missing_numbers
from fastcls.data.numbers import DURATION
from fastcls.data.reading import missing_values
from fastcls.data.scaling import FARTHEST
from fastcls.data.values import text_of
from fastcls.predictor.onnx.builder import DOUBLE, FLOAT, Builder, join, size_of
from fastcls.predictor.onnx.dates import date_parts, is_no_date, takes_utc
from fastcls.predictor.onnx.levels import find_level, has_number_levels

_NAN, _LIMITS = np.float64(np.nan), (np.float64(-FARTHEST), np.float64(FARTHEST))
_UNITS = {"": "a number", "%": "a fraction: 0.12 for 12%", DURATION: "seconds"}


def input_names(columns: Iterable[Column], output: str) -> dict[Hashable, str]:
    """Name each column's input. Underscores follow a name that is empty or already taken."""
    used = [column.name for column in columns if column.kind not in UNUSED]
    texts = {name: str(name).encode(errors="backslashreplace").decode() for name in used}
    taken = {"", output}
    names: dict[Hashable, str] = {name: texts[name] for name in used if name == texts[name]}
    names = {name: text for name, text in names.items() if text not in taken}
    taken.update(names.values())
    for name, text in texts.items():
        if name not in names:
            while text in taken:
                text += "_"
            taken.add(names.setdefault(name, text))
    return {name: names[name] for name in used}


def _meaning(column: Column) -> str:
    """Say what a column's input holds."""
    match column.kind:
        case "numerical":
            return _UNITS.get(column.unit, f"a number of {column.unit}")
        case "boolean":
            return "1 for true, 0 for false"
        case "date":
            return "Unix time in seconds" if takes_utc(column) else "local seconds since 1970"
        case "time":
            return "seconds since midnight"
        case "vector" | "sparse":
            return f"{column.size} numbers"
    return "a category's number" if has_number_levels(column) else "a category"


class TableInputs:
    """Adds an input for each column that is used, and the nodes that encode it.

    Attributes:
        codes: What `named_codes` gives, but sparse rows are dense.
        descriptions: For each input, its "name", its "column", what it "takes", and for a category
            or a rank its "levels".
    """

    def __init__(self, g: Builder, encoding: TableEncoding, names: dict[Hashable, str]) -> None:
        self._g, self._encoding, self._schema, self._names = g, encoding, encoding.schema, names
        self._refusals: list[str] = []  # bool (any, N): the values that make predicting raise
        self.descriptions: list[dict[str, Any]] = []
        for column in self._schema.columns:
            if column.name in names:
                self._add_input(column)
        self.codes = {"numbers": self._numbers(), "ids": self._ids()}
        for i, column in enumerate(encoding.sparse):
            self.codes[f"sparse.{i}"] = self._sparse(column, encoding.sparse_scales[i])

    def blank_refused_rows(self, probabilities: str) -> str:
        """A graph cannot raise an error, so a row that `Predictor` would refuse gets NaN."""
        if not self._refusals:
            return probabilities
        g = self._g
        marks = g.ReduceMax(g.Cast(join(g, self._refusals, 0), to=FLOAT), [0], keepdims=0)
        return g.Where(g.Unsqueeze(g.Greater(marks, 0.0), [1]), np.float32(np.nan), probabilities)

    def _add_input(self, column: Column) -> None:
        name, takes = self._names[column.name], _meaning(column)
        has_levels = column.kind in ("categorical", "ordinal")
        is_string = has_levels and not has_number_levels(column)
        shape = ["rows", column.size] if column.size else ["rows"]
        self._g.add_input(name, TensorProto.STRING if is_string else DOUBLE, shape, takes)
        own = column.name if isinstance(column.name, str | int) else str(column.name)
        self.descriptions.append({"name": name, "column": own, "takes": takes})
        if has_levels:
            levels = [level for level in column.levels if level is not None]
            self.descriptions[-1]["levels"] = list(map(text_of, levels)) if is_string else levels

    def _stacked(self, columns: list[str]) -> str:
        """Return (columns, N), which runtimes join much sooner than (N, columns)."""
        g = self._g
        return join(g, [g.Unsqueeze(column, [0]) for column in columns], 0)

    def _no_columns(self, dtype: Any) -> str:
        g = self._g
        rows = g.Unsqueeze(size_of(g, next(iter(self._names.values())), 0), [0])
        return g.Expand(np.zeros((1, 0), dtype), g.Concat(rows, [0], axis=0))

    def _numbers(self) -> str:
        g, encoding = self._g, self._encoding
        if not encoding.number_count:
            return self._no_columns(np.float32)
        x = join(g, list(map(self._read, encoding.number_groups)), 0)
        fill, shift, spread = encoding.scaling[:, :, None]
        is_known = g.Equal(x, x)
        scaled = g.Clip(g.Div(g.Sub(g.Where(is_known, x, fill), shift), spread), *_LIMITS)
        parts = [g.Cast(scaled, to=FLOAT)]
        if encoding.has_gaps.any():
            flags = g.Not(g.Gather(is_known, np.flatnonzero(encoding.has_gaps)))
            parts.append(g.Cast(flags, to=FLOAT))
        return g.Transpose(join(g, parts, 0))

    def _read(self, group: list[Column]) -> str:
        """Return the transpose of what `TableReader.numbers` does."""
        g, kind, inputs = self._g, group[0].kind, [self._names[own.name] for own in group]
        if kind == "ordinal":
            ranks = [  # from 1, so that 0 can stand for a missing value
                find_level(g, x, self._schema, column, 1, 0, 0)
                for x, column in zip(inputs, group, strict=True)
            ]
            table = np.append(_NAN, np.arange(max(len(column.levels) for column in group)))
            return g.Gather(table, self._stacked(ranks))
        x = g.Transpose(inputs[0]) if kind == "vector" else self._stacked(inputs)
        if kind == "date":
            self._refusals.append(is_no_date(g, x))
            return date_parts(g, x, self._schema, group[0])
        x = g.Div(x, np.float64(3600)) if kind == "time" else self._without_declared(x)
        is_infinite = g.Equal(g.Abs(x), np.float64(np.inf))
        is_lenient = np.array([[column.lenient] for column in group])
        if not is_lenient.any():
            self._refusals.append(is_infinite)
            return x
        self._refusals.append(g.And(is_infinite, ~is_lenient))
        return g.Where(is_infinite, _NAN, x)

    def _without_declared(self, x: str) -> str:
        """Put NaN for the numbers that the user declared missing."""
        g = self._g
        for number in np.unique(missing_numbers(missing_values(self._schema.options.missing))):
            if number == number:
                x = g.Where(g.Equal(x, number), _NAN, x)
        return x

    def _ids(self) -> str:
        g, encoding, ids = self._g, self._encoding, []
        last = encoding.id_count - 1
        for column, first in zip(encoding.categorical, encoding.first_ids, strict=False):
            unseen = first + len(column.levels) if column.has_other else last
            x = self._names[column.name]
            ids.append(find_level(g, x, self._schema, column, first, unseen, last))
        return g.Transpose(self._stacked(ids)) if ids else self._no_columns(np.int64)

    def _sparse(self, column: Column, scales: Any) -> str:
        g, x = self._g, self._names[column.name]
        self._refusals.append(g.Transpose(g.Equal(g.Abs(x), np.float64(np.inf))))
        x = g.Where(g.Equal(x, x), x, np.float64(0))
        return g.Cast(g.Clip(g.Div(x, scales), *_LIMITS), to=FLOAT)
