"""`fastcls train`."""

import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastcls.cli.held_out import order_in_time, read_groups, read_validation, read_weights
from fastcls.cli.info import show_columns, show_held_out, show_rule
from fastcls.cli.inputs import check_format_flags, with_unread_columns
from fastcls.cli.labelled import read_labelled
from fastcls.cli.model import SavedModel, column_name
from fastcls.cli.options import ColumnFlags, Data, Kind, TrainingFlags
from fastcls.cli.outputs import check_output
from fastcls.cli.resuming import resumable
from fastcls.cli.roles import Roles
from fastcls.cli.settings import read_options, take_reading_options, with_options
from fastcls.cli.terminal import note, say
from fastcls.data.column import UNUSED, Column
from fastcls.data.inference import ParsedTable, infer_schema
from fastcls.data.labels import Labels, class_names, find_labels
from fastcls.data.messages import InputError, counted, listed, quoted
from fastcls.data.options import CellOptions
from fastcls.data.reading import Reading
from fastcls.data.schema import Schema
from fastcls.data.sequences import read_sequences
from fastcls.data.table import Table
from fastcls.data.texts import read_texts
from fastcls.data.values import Factor
from fastcls.io import Format, TableFile, open_file
from fastcls.models.settings import (
    SequenceSettings,
    Settings,
    TextSettings,
    column_kinds,
)
from fastcls.models.trainer import Trainer
from fastcls.ops.op import Array
from fastcls.predictor.model import Model
from fastcls.training.ranks import launched_rank

_FEW_WORDS = 20  # A column with no more distinct values than this holds categories.


def train(data: Data, output: Path, flags: ColumnFlags, training: TrainingFlags) -> None:
    """Read `data`, say how it was read, fit a model, save it and say how good it is."""
    check_output(output, data.path, *filter(None, [training.validation]))
    options = read_options(training)
    fine_tunes = options.get("fine_tune")
    with resumable(output) if fine_tunes else nullcontext() as checkpoint:
        model, seconds = _fit(data, flags, training, options, checkpoint)
        if not (fine_tunes and launched_rank()[0]):
            model.save(output, quantize=training.quantize)
        if options.get("encoder") and model.encoder is None:
            note("the encoder added nothing on the held-out rows, so the model leaves it out")
        say(f"Trained a {SavedModel(model).title} in {seconds:.2f} s and saved it as {output}.")
        show_rule(SavedModel(model))
        show_held_out(SavedModel(model))


def _fit(
    data: Data,
    flags: ColumnFlags,
    training: TrainingFlags,
    options: dict[str, Any],
    checkpoint: Path | None,
) -> tuple[Model, float]:
    """Return the model, and the seconds that it took once the file was read."""
    kind = training.kind
    data, flags = take_reading_options(options, data, flags)
    wanted = [name for flag in flags.target for name in dict.fromkeys((flag, *flag.split(",")))]
    with open_file(data.path, data.file, wanted) as file:
        check_format_flags(data, file)
        roles = Roles(file, flags, data, training)
        positions = list(
            map(file.columns.find, [*roles.targets, *roles.used, *roles.special.values()])
        )
        table = read_labelled(file, positions, roles.targets, data.cells.missing)
    notes: list[str] = []
    labels = find_labels(table, roles.targets, data.cells.spellings, notes)
    codes, multilabel = labels.codes, labels.codes.ndim == 2
    if not (roles.has_names or multilabel or file.target) and np.sum(codes == codes[0]) == 1:
        first = quoted(str(labels.classes[codes[0]]))
        notes.append(f"only the first row has the class {first}; is that row a header?")
    note(*notes)
    if name := roles.special.get("time"):
        order = order_in_time(table, name, data.cells)
        table, labels = table.take(order), labels._replace(codes=codes[order])
    weights, groups = (
        read(table, roles.special[flag], data.cells) if flag in roles.special else None
        for flag, read in (("weight", read_weights), ("group", read_groups))
    )

    if kind is None and file.format in (Format.FASTTEXT, Format.FOLDER) and not roles.flags:
        kind = Kind.TEXT
    settings, X, reading, columns = _read_input(table, roles, kind, data.cells)
    settings = with_options(settings, options)
    _describe(file, roles, columns, labels)
    note(*reading.notes())

    held_out: dict[str, Any] = {"groups": groups, "checkpoint": checkpoint}
    validation_reading = Reading(data.cells)
    if training.validation:
        other, is_table = data._replace(path=training.validation), isinstance(X, ParsedTable)
        held_out |= _read_validation(other, file, roles, columns, labels, is_table)
        held_out["val_reading"] = validation_reading

    start = time.perf_counter()
    model = Trainer.fit(settings, X, _y(labels, labels.codes), weights, reading, **held_out).model
    seconds = time.perf_counter() - start
    note(*(f"{training.validation}: {text}" for text in validation_reading.notes()))
    if multilabel:
        model.decision = replace(model.decision, classes=labels.classes)
    source = model.record.source._replace(
        targets=roles.targets,
        names=file.names,
        header=roles.has_names,
        first_index=file.first_index,
        format=str(file.format),
    )
    names = roles.special | {"validation": Path(training.validation or "").name}
    facts = {fact: names.get(fact, "") for fact in model.record.held_out}
    model.record = model.record._replace(source=source, held_out=facts)
    return model, seconds


def _y(labels: Labels, codes: Array) -> Array:
    return codes if codes.ndim == 2 else labels.classes[codes]


def _read_validation(
    data: Data,
    training: TableFile,
    roles: Roles,
    columns: Sequence[Column],
    labels: Labels,
    is_table: bool,
) -> dict[str, Any]:
    """Return the arguments of `fit` that a validation file gives."""
    unused = {column.name for column in columns if column.kind in (*UNUSED, "unused")}
    inputs = [name for name in roles.used if name not in unused]
    weight = roles.special.get("weight")
    table, codes, weights = read_validation(data, training, inputs, roles.targets, labels, weight)
    X = table.select(inputs)
    if is_table:
        X = with_unread_columns(X, roles.features, roles.has_names)
    return {"X_val": X, "y_val": _y(labels, codes), "sample_weight_val": weights}


def _read_input(
    table: Table, roles: Roles, kind: Kind | None, cells: CellOptions
) -> tuple[Settings, Any, Reading, list[Column]]:
    """Choose the model. Return its settings, its input, and how that and each column were read."""
    choices = roles.named("text")
    if kind not in (None, Kind.TABLE) and not choices:
        choices = [name for name in roles.used if _has_words(table, name)] or roles.used
    columns = [Column(n, "unused" if n in roles.used else "dropped") for n in roles.features]
    if kind in (None, Kind.TABLE) or (len(choices) > 1 and not roles.named("text")):
        settings, reading = roles.settings(cells), Reading(cells)
        features = with_unread_columns(table, roles.features, roles.has_names)
        parsed = infer_schema(features, column_kinds(settings), reading)
        kind, choices = _choose_model(kind, parsed, roles)
        if kind == Kind.TABLE:
            return settings, parsed, reading, parsed.schema.columns
        columns = [
            own if own.kind in UNUSED else Column(own.name, "unused")
            for own in parsed.schema.columns
        ]
    if len(choices) > 1:
        raise InputError(f"--kind {kind} reads one of {listed(choices)}; choose it with --text")
    for name, flag in roles.flags.items():
        if flag not in ("text", "drop"):
            raise InputError(f"--{flag} {quoted(name)} applies only to a model of a table")
    column, reading = Column(choices[0], str(kind)), Reading(cells)
    schema, values = Schema([column], roles.has_names, cells), table.select(choices)
    columns = [column if own.name == column.name else own for own in columns]
    if kind == Kind.TEXT:
        return (
            TextSettings(missing=cells.missing),
            read_texts(values, reading, schema),
            reading,
            columns,
        )
    return (
        SequenceSettings(missing=cells.missing),
        read_sequences(values, reading, schema),
        reading,
        columns,
    )


def _choose_model(asked: Kind | None, parsed: ParsedTable, roles: Roles) -> tuple[Kind, list[str]]:
    """Return the kind of model and, unless it reads a table, the columns that may be its one."""
    kinds: Mapping[Any, str] = {column.name: column.kind for column in parsed.schema.columns}
    useful = [name for name, kind in kinds.items() if kind not in UNUSED]
    if asked in (None, Kind.TABLE) and len(useful) > (asked is None):
        return Kind.TABLE, []
    texts = [name for name, kind in kinds.items() if kind == "text"]
    varied = [
        name
        for name, kind in kinds.items()
        if kind in ("categorical", "identifier")
        and name not in roles.flags
        and (asked or not useful or name in useful)
        and _has_many_words(parsed.table, name)
    ]
    if asked is not None and asked != Kind.TABLE:
        return asked, texts or varied or roles.used
    only = useful or varied
    if asked is None and len(only) == 1 and only[0] in texts + varied:
        return Kind.TEXT, only
    if not useful:
        raise InputError(
            "every column besides the target is empty, constant or an identifier"
            + (f"; --text reads one of {listed(varied)} as text" if varied else "")
        )
    return Kind.TABLE, []


def _has_words(table: Table, name: Hashable) -> bool:
    cells = table.column(name)
    sample = cells.sample() if isinstance(cells, Factor) else []
    return any(isinstance(value, str) and any(map(str.isalpha, value)) for value in sample)


def _has_many_words(table: Table, name: Hashable) -> bool:
    """Whether a column has many different words. On its own it then holds names, not ids."""
    few = max(min(_FEW_WORDS, 0.9 * len(table)), len(table) / 10)
    return _has_words(table, name) and table.factor(name).size - 1 > few


def _describe(file: TableFile, roles: Roles, columns: Sequence[Column], labels: Labels) -> None:
    codes, names = labels.codes, class_names(labels.classes)
    counts = codes.sum(0) if codes.ndim == 2 else np.bincount(codes)
    if len(roles.targets) > 1:
        details = [f"applies to {counted(count, 'row')}" for count in counts.tolist()]
    else:
        commonest = listed((names[at] for at in np.argsort(-counts, kind="stable")), 3)
        details = [f"{counted(len(names), 'label' if codes.ndim == 2 else 'class')}: {commonest}"]
    special = {name: flag for flag, name in roles.special.items()}
    rows = [
        (column_name(own.name, file.first_index), special.get(str(own.name), own.kind), own.detail)
        for own in columns
    ]
    rows += [(name, "target", detail) for name, detail in zip(roles.targets, details, strict=True)]
    places = {name: at for at, name in enumerate(file.names)}
    has_titles = file.header_line > 1 and file.format != Format.ARFF
    below = f", below the header on line {file.header_line}" if has_titles else ""
    say(f"Read {counted(len(codes), 'row')} from {file.name}{below}.")
    show_columns(sorted(rows, key=lambda row: places.get(row[0], len(places))))
    say()
    note(*(f"column {position + 1} has no name, and is not used" for position in file.unnamed()))
