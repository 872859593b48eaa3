"""How a model of tables grows.

Whatever steps and layers it has go on reading the numbers and ids of its first encoding, which the
steps "first.numbers" and "first.ids" restore. All that is new enters through layers of its own,
named "grown", whose weights start at zero.
"""

from collections.abc import Callable, Mapping, Sized
from functools import partial
from typing import Any

import numpy as np

from fastcls.data.encoding import Codes, TableEncoding
from fastcls.data.reading import Reading
from fastcls.data.table import Table
from fastcls.data.table_growth import EncodingGrowth, id_origins, number_keys
from fastcls.models.growth.coverage import Coverage, View, new_view
from fastcls.models.growth.editor import NEW, Editor
from fastcls.models.growth.inputs import Growth
from fastcls.ops.op import Array
from fastcls.predictor.graph import Node, node
from fastcls.predictor.model import Model

_MOST_ONE_HOT = 64  # A column's further levels are embedded, and have logits of their own.
# Past this, weights that were learned on small entries mislead on large ones.
_MOST_WEIGHT_GAIN = 4
_READ_CODES = ("grown.numbers", "grown.ids", "grown.dense")  # They read the latest encoding.
_NONE = np.empty(0, np.int64)


class TableGrowth(Growth):
    """Adds columns, levels, flags for gaps and n-grams, and views of numbers on other scales."""

    def __init__(self) -> None:
        self._encodings = EncodingGrowth()
        self._coverage: Coverage | None = None

    def state(self) -> dict[str, Any]:
        coverage = self._coverage and (self._coverage.window, self._coverage.waits)
        return {"encodings": self._encodings.state(), "coverage": coverage}

    def restore(self, model: Model, state: Mapping[str, Any]) -> None:
        self._encodings.restore(state["encodings"])
        if state["coverage"]:
            self._coverage = Coverage(model)
            self._coverage.window, self._coverage.waits = state["coverage"]

    def read(self, model: Model, X: Any, reading: Reading) -> Sized:
        return model.encoding.schema.match(X)

    def encode(
        self, model: Model, data: Table, reading: Reading, edit: Callable[[], Editor]
    ) -> Codes:
        old = model.encoding
        new, codes = self._encodings.encode(old, data, reading)
        if new is not old:
            editor, model.encoding = edit(), new
            model.background = model.background and model.background.carried(old, new)
            _follow_sparse(editor, old, new)
            if old.categorical != new.categorical:
                _follow_ids(editor, old, new)
            if (before := number_keys(old)) != (after := number_keys(new)):
                _follow_numbers(editor, before, after, codes.numbers)
                self._coverage = None
            editor.finish()
        if new.number_count:
            self._coverage = self._coverage or Coverage(model)
            if views := self._coverage.needed(codes.numbers):
                _add_views(edit(), views)
        return codes


# Numbers


def _follow_numbers(editor: Editor, before: list[Any], after: list[Any], numbers: Array) -> None:
    """`before` and `after` name the numbers of the two encodings."""
    if not editor.options("first.numbers"):
        ones = np.ones(len(before), np.float32)
        _restore(
            editor,
            "rescale",
            "numbers",
            columns=np.arange(len(before)),
            shifts=0 * ones,
            gains=ones,
        )
    places = {key: column for column, key in enumerate(after)}
    moved = np.array([places.pop(key) for key in before], np.int64)
    for name in ("first.numbers", "grown.numbers"):
        if options := editor.options(name):
            editor.set_options(name, columns=moved[options["columns"]])
    _add_views(editor, [new_view(column, numbers) for column in places.values()])


def _add_views(editor: Editor, views: list[View]) -> None:
    _ensure_dense(editor)
    own, dense = editor.options("grown.numbers"), editor.options("grown.dense")
    columns, shifts, gains, ramps = zip(*views, strict=True)
    editor.set_options(
        "grown.numbers",
        columns=np.append(own["columns"], columns),
        shifts=np.append(own["shifts"], shifts).astype(np.float32),
        gains=np.append(own["gains"], gains).astype(np.float32),
    )
    count, ramp_count = len(own["columns"]), dense["ramps"].shape[1]
    added = np.cumsum([each.shape[1] for each in ramps])
    editor.set_options(
        "grown.dense",
        ramps=np.hstack([dense["ramps"], *ramps]).astype(np.float32),
        bounds=np.append(dense["bounds"], ramp_count + added),
    )
    inputs = np.arange(editor.weights["grown.linear.weight"].shape[1])
    positions = np.repeat([count, count + ramp_count], [len(views), added[-1]])
    editor.rearrange("grown.linear.weight", 1, np.insert(inputs, positions, NEW))


# Levels


def _follow_ids(editor: Editor, old: TableEncoding, new: TableEncoding) -> None:
    origins, is_new = id_origins(old, new)
    if not editor.options("first.ids"):
        same = {"columns": np.arange(len(old.categorical)), "table": np.arange(old.id_count)}
        _restore(editor, "renumber", "ids", **same)
    places = {column.name: j for j, column in enumerate(new.categorical)}
    moved = np.array([*(places.get(column.name, -1) for column in old.categorical), -1])
    for name in ("first.ids", "grown.ids"):
        if options := editor.options(name):
            table = options["table"][origins].astype(np.int32)
            editor.set_options(name, columns=moved[options["columns"]], table=table)
    if dense := editor.options("grown.dense"):
        # The one-hot columns of a column that is no longer categorical go.
        hot, kept = dense["places"][origins], np.setdiff1d(dense["places"][origins], [-1])
        if not len(kept):  # A layer needs an input, so one column stays, and is always zero.
            kept = np.arange(min(1, dense["hot"]))
        editor.set_options(
            "grown.dense", places=np.where(hot < 0, -1, kept.searchsorted(hot)), hot=len(kept)
        )
        first = editor.weights["grown.linear.weight"].shape[1] - dense["hot"]
        editor.rearrange("grown.linear.weight", 1, np.append(np.arange(first), first + kept))

    widths = np.diff(new.first_ids)
    ranks = np.arange(new.id_count - 1) - np.repeat(new.first_ids[:-1], widths)
    ids = np.flatnonzero(is_new)
    if len(one_hot := ids[ranks[ids] < _MOST_ONE_HOT]):
        _add_one_hot(editor, one_hot)
    if len(embedded := ids[ranks[ids] >= _MOST_ONE_HOT]):
        _add_embedded(editor, embedded)


def _add_one_hot(editor: Editor, ids: Array) -> None:
    _ensure_dense(editor)
    dense, weight = editor.options("grown.dense"), editor.weights["grown.linear.weight"]
    places, hot = dense["places"].copy(), dense["hot"]
    shared = places[ids]  # A level that shared the id for rare ones starts with its weights.
    places[ids] = hot + np.arange(len(ids))
    editor.set_options("grown.dense", places=places, hot=hot + len(ids))
    width = weight.shape[1]
    sources = np.append(np.arange(width), np.where(shared < 0, NEW, width - hot + shared))
    editor.rearrange("grown.linear.weight", 1, sources)


def _add_embedded(editor: Editor, ids: Array) -> None:
    """The step "grown.ids" numbers these levels as they come. Its last id stands for all others."""
    encoding = editor.model.encoding
    if not editor.options("grown.ids"):
        table = np.zeros(encoding.id_count, np.int32)
        editor.steps += [
            node("renumber", "grown.ids", "ids", columns=_NONE, table=table),
            node("indicators", "grown.indicators", "grown.ids", "numbers"),
        ]
        hidden, width = _first_hidden(editor)
        weight = editor.weight("grown.embedding.table", 1, editor.members * width)
        embed = partial(editor.add, "embedding_bag", "grown.embedding", "grown.ids", weight)
        editor.add_to(hidden, embed)
        _add_logits(editor, "grown.indicators", 1)
    own = editor.options("grown.ids")
    last, earlier = int(own["table"][-1]), own["table"][ids]
    table = np.where(own["table"] == last, last + len(ids), own["table"]).astype(np.int32)
    table[ids] = last + np.arange(len(ids))
    columns = np.union1d(own["columns"], np.searchsorted(encoding.first_ids, ids, "right") - 1)
    editor.set_options("grown.ids", columns=columns, table=table)
    scales = np.append(np.ones(last + len(ids)), 0).astype(np.float32)
    listed = {"id_columns": np.arange(len(columns)), "number_columns": [], "values": []}
    editor.set_options("grown.indicators", scales=scales, **listed)
    for name in editor.tables_of("grown.ids") + editor.tables_of("grown.indicators"):
        editor.lengthen(name, len(scales))
        editor.weights[name][table[ids]] = editor.weights[name][earlier]


# Texts and sparse matrices


def _follow_sparse(editor: Editor, old: TableEncoding, new: TableEncoding) -> None:
    before, after = (
        {column.name: f"sparse.{i}" for i, column in enumerate(own.texts + own.sparse)}
        for own in (old, new)
    )
    editor.rename_inputs({name: after[column] for column, name in before.items()})
    for column, vocabulary in zip(new.texts, new.vocabularies, strict=True):
        if column.name not in before:
            _add_logits(editor, after[column.name], len(vocabulary))
        for table in editor.tables_of(after[column.name]):
            editor.lengthen(table, len(vocabulary))
    for column, was, now in zip(new.sparse, old.sparse_scales, new.sparse_scales, strict=True):
        rows = np.flatnonzero(now != was)
        gains = np.minimum(now[rows] / was[rows], _MOST_WEIGHT_GAIN)
        for table in editor.tables_of(after[column.name]):
            editor.weights[table][rows] *= gains[:, None]


# The layers


def _restore(editor: Editor, type: str, codes: str, **options: Any) -> None:
    """Make all but the grown steps and layers read these `codes` through a step of this type."""
    grown = {own.name: own for own in editor.steps + editor.layers if own.name in _READ_CODES}
    editor.rename_inputs({codes: f"first.{codes}"})
    for nodes in (editor.steps, editor.layers):
        nodes[:] = [grown.get(own.name, own) for own in nodes]
    editor.steps.insert(0, node(type, f"first.{codes}", codes, **options))


def _ensure_dense(editor: Editor) -> None:
    """Add the step and layers through which new numbers and levels reach the first hidden layer."""
    if editor.options("grown.numbers"):
        return
    empty = np.empty(0, np.float32)
    # It goes first, because the step "reorder" overwrites the numbers.
    step = node("rescale", "grown.numbers", "numbers", columns=_NONE, shifts=empty, gains=empty)
    editor.steps.insert(0, step)
    hidden, width = _first_hidden(editor)

    def build() -> str:
        places = np.full(editor.model.encoding.id_count, -1)
        ramps = {"ramps": np.empty((3, 0), np.float32), "bounds": np.zeros(1, np.int64)}
        x = editor.add("expand", "grown.dense", step.name, "ids", places=places, hot=0, **ramps)
        weight = editor.weight("grown.linear.weight", editor.members, 0, width)
        bias = editor.weight("grown.linear.bias", editor.members, width)
        return editor.add("linear", "grown.linear", x, weight, bias)

    editor.add_to(hidden, build)


def _first_hidden(editor: Editor) -> tuple[str, int]:
    """Return the name and the width of the first linear layer, with any ReLU split off from it."""
    layer: Node = next(own for own in editor.layers if own.type == "linear")
    name = layer.name
    if layer.options.get("relu"):

        def activate() -> str:
            x = editor.add("relu", f"{name}.relu", name)
            return editor.add("dropout", f"{name}.dropout", x, p=layer.options.get("p", 0))

        editor.set_options(name, relu=False, p=0)
        editor.splice(name, activate)
    return name, editor.weights[layer.inputs[1]].shape[2]


def _add_logits(editor: Editor, rows: str, features: int) -> None:
    """Add logits that are linear in the sparse `rows`, and are zero at first."""
    name, zeros = f"grown.logits.{len(editor.layers)}", np.zeros(len(editor.model.decision.classes))
    editor.add_to(editor.layers[-1].name, lambda: editor.sparse_output(name, rows, features, zeros))
