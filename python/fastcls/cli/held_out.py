"""What decides the rows that `train` holds out: groups, times, weights, or a validation file."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from fastcls.cli.inputs import NAMELESS
from fastcls.cli.labelled import read_labelled
from fastcls.cli.options import Data
from fastcls.cli.terminal import note
from fastcls.data import rules
from fastcls.data.column import Column
from fastcls.data.labels import Labels, match_labels
from fastcls.data.messages import InputError, counted, listed, quoted
from fastcls.data.options import CellOptions
from fastcls.data.reader import TableReader
from fastcls.data.reading import Reading
from fastcls.data.schema import Schema
from fastcls.data.spelling import exact
from fastcls.data.table import Table
from fastcls.data.values import text_of
from fastcls.io import TableFile, open_file
from fastcls.ops.op import Array


def read_groups(table: Table, name: str, cells: CellOptions) -> Array:
    """Return each row's group, or None where it has none."""
    reader, factor = _reader(table, name, cells), table.factor(name)
    key = reader.schema.level_key
    groups = [None if reader.missing.has(v) else key(exact(text_of(v))) for v in factor.values]
    if len(set(groups)) < 3:
        raise InputError(f"--group: column {quoted(name)} must have two groups or more")
    return np.array(groups, object)[factor.codes]


def read_weights(table: Table, name: str, cells: CellOptions) -> Array:
    reader = _reader(table, name, cells)
    weights = reader.numbers(reader.schema.columns)[:, 0]
    if (wrong := ~(weights >= 0)).any():
        raise reader.cells(name).error(wrong, "is no weight, which must be a number from 0 up")
    return weights


def order_in_time(table: Table, name: str, cells: CellOptions) -> Array:
    """Return the rows from the earliest to the latest. Those of one time keep their order."""
    reader = _reader(table, name, cells)
    column = rules.infer_kind(reader, name)
    if column.kind in ("date", "time"):
        reader.schema = Schema([column], True, cells)
        times = reader.column(column)
    elif column.kind == "numerical" or isinstance(table.column(name), np.ndarray):
        times = reader.numbers(reader.schema.columns)[:, 0]
    else:
        raise InputError(f"--time: column {quoted(name)} must hold dates or numbers that vary")
    if (gaps := np.isnan(times)).any():
        raise InputError(f"{table.place(int(gaps.argmax()))}: column {quoted(name)} has no time")
    return times.argsort(kind="stable")


def _reader(table: Table, name: str, cells: CellOptions) -> TableReader:
    schema = Schema([Column(name, "numerical")], True, cells)
    return TableReader(schema, table, Reading(cells), learn=True)


def read_validation(
    data: Data,
    training: TableFile,
    inputs: Sequence[Hashable],
    targets: Sequence[str],
    labels: Labels,
    weight: str | None,
) -> tuple[Table, Array, Array | None]:
    """Return the rows and the label codes of a file that is written like the `training` one.

    If the file has the column `weight`, return its values too.
    """
    names, multilabel = [*targets, *map(str, inputs)], labels.codes.ndim == 2
    options = replace(data.file, first_index=training.first_index, trained_on=str(training.format))
    with open_file(data.path, options, names, [training.names]) as file:
        names += [weight] if weight and weight in file.names else []
        positions = list(map(file.columns.find, names))
        found = [file.names[position] for position in positions]
        # In these formats, a row with no label is how "none of the labels" is written.
        required = [] if multilabel and file.format in NAMELESS else found[: len(targets)]
        table = read_labelled(file, positions, required, data.cells.missing).select(found, names)
    weights = read_weights(table, weight, data.cells) if weight and weight in names else None
    matched = match_labels(table, targets, labels.classes, multilabel, [])
    count = len(labels.classes)
    new = listed(matched.classes[count:], 3)
    if multilabel:
        if new:
            note(f"{file.name} has labels that training lacks, which are ignored: {new}")
        return table, matched.codes[:, :count], weights
    known = matched.codes < count
    if new:
        rows = counted(int((~known).sum()), "row")
        note(f"left out {rows} of {file.name} with a class that training lacks: {new}")
    return table.take(known), matched.codes[known], None if weights is None else weights[known]
