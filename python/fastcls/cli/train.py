"""`fastcls train`."""

import csv
import time
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastcls.cli.info import show_columns, show_held_out
from fastcls.cli.inputs import check_format_flags, with_unread_columns
from fastcls.cli.labelled import read_labelled
from fastcls.cli.model import SavedModel, column_name
from fastcls.cli.options import ColumnFlags, Data, Kind
from fastcls.cli.outputs import check_output
from fastcls.cli.terminal import note, say
from fastcls.data.column import UNUSED, Column
from fastcls.data.inference import ParsedTable, infer_schema
from fastcls.data.labels import Labels, class_names, find_labels
from fastcls.data.messages import InputError, counted, listed, quoted
from fastcls.data.options import CellOptions, Spellings
from fastcls.data.reading import Reading
from fastcls.data.schema import Schema
from fastcls.data.sequences import read_sequences
from fastcls.data.spelling import exact, fold, tidy
from fastcls.data.table import Table
from fastcls.data.texts import read_texts
from fastcls.data.values import Factor
from fastcls.io import Format, TableFile, open_file
from fastcls.models.settings import (
    SequenceSettings,
    Settings,
    TabularSettings,
    TextSettings,
    column_kinds,
)
from fastcls.models.trainer import Trainer

_FEW_WORDS = 20  # A column with no more distinct values than this holds categories.


class _Roles:
    """The flags about columns, with each name found in the file.

    Attributes:
        features: The columns besides the targets, the dropped ones included.
        flags: For each column that has one, the flag that says how to read it.
        orders: The levels of each ordinal column.
    """

    def __init__(self, file: TableFile, given: ColumnFlags, data: Data) -> None:
        names, find_all = file.names, file.columns.find_all
        self.has_names = data.file.header is not False
        if not (given.target or file.target) and self.has_names:
            raise InputError("name the column to predict with --target, or pass --no-header")
        self.targets = [names[at] for at in find_all(given.target)] or [file.target or names[-1]]
        self.features = [name for name in names if name and name not in self.targets]
        self.orders: dict[str, list[str]] = {}
        for flag in given.ordinal:
            name, levels = _parse_order(flag, data.cells)
            if self.orders.setdefault(names[file.columns.find(name)], levels) != levels:
                raise InputError(f"--ordinal gives column {quoted(name)} two orders")
        self.flags = dict.fromkeys(self.orders, "ordinal")
        for flag in ("numeric", "categorical", "text", "drop"):
            for name in (names[at] for at in find_all(getattr(given, flag))):
                if (other := self.flags.setdefault(name, flag)) != flag:
                    raise InputError(f"column {quoted(name)} has both --{other} and --{flag}")
        for name in self.flags.keys() & self.targets:
            flag = self.flags[name]
            raise InputError(f"{quoted(name)} is the target, so --{flag} does not apply to it")
        # A column with the target's name is probably its copy, which would give the answer away.
        for name in self.features:
            if file.renamed.get(name) in self.targets and name not in self.flags:
                self.flags[name] = "drop"
                file.notes.append(f"{quoted(name)} repeats the target's name, and is not used")
        self.used = [name for name in self.features if self.flags.get(name) != "drop"]
        if not self.used:
            cure = "; commas, semicolons, tabs or bars must separate the columns"
            raise InputError(
                f"{file.name} has no column to learn from, besides the target"
                + (cure if len(names) == 1 else "")
            )

    def named(self, flag: str) -> list[str]:
        return [name for name, given in self.flags.items() if given == flag]

    def settings(self, cells: CellOptions, seed: int) -> TabularSettings:
        """Return the estimator's arguments. With no header, they give columns by position."""
        keys: dict[str, Hashable] = {
            name: name if self.has_names else at for at, name in enumerate(self.features)
        }
        numerical, categorical, text, drop = (
            [keys[name] for name in self.named(flag)]
            for flag in ("numeric", "categorical", "text", "drop")
        )
        return TabularSettings(
            numerical=numerical,
            categorical=categorical,
            ordinal={keys[name]: levels for name, levels in self.orders.items()} or None,
            text=text,
            drop=drop,
            random_state=seed,
            **vars(cells),
        )


def train(data: Data, output: Path, flags: ColumnFlags, kind: Kind | None, seed: int) -> None:
    """Read `data`, say how it was read, fit a model, save it and say how good it is."""
    check_output(output, data.path)
    wanted = [name for flag in flags.target for name in dict.fromkeys((flag, *flag.split(",")))]
    with open_file(data.path, data.file, wanted) as file:
        check_format_flags(data, file)
        roles = _Roles(file, flags, data)
        positions = list(map(file.columns.find, roles.targets + roles.used))
        table = read_labelled(file, positions, roles.targets, data.cells.missing)
    notes: list[str] = []
    labels = find_labels(table, roles.targets, data.cells.spellings, notes)
    codes, multilabel = labels.codes, labels.codes.ndim == 2
    if not (roles.has_names or multilabel or file.target) and np.sum(codes == codes[0]) == 1:
        first = quoted(str(labels.classes[codes[0]]))
        notes.append(f"only the first row has the class {first}; is that row a header?")
    note(*notes)

    if kind is None and file.format in (Format.FASTTEXT, Format.FOLDER) and not roles.flags:
        kind = Kind.TEXT
    settings, X, reading, columns = _read_input(table, roles, kind, data.cells, seed)
    _describe(file, roles, columns, labels)
    note(*reading.notes())

    start = time.perf_counter()
    y = codes if multilabel else labels.classes[codes]
    model = Trainer.fit(settings, X, y, reading=reading).model
    seconds = time.perf_counter() - start
    if multilabel:
        model.decision = model.decision._replace(classes=labels.classes)
    source = model.record.source._replace(
        targets=roles.targets,
        names=file.names,
        header=roles.has_names,
        first_index=file.first_index,
        format=str(file.format),
    )
    model.record = model.record._replace(source=source)
    model.save(output)
    say(f"Trained a {model.kind} in {seconds:.2f} s and saved it as {output}.")
    show_held_out(SavedModel(model))


def _parse_order(flag: str, cells: CellOptions) -> tuple[str, list[str]]:
    name, equals, order = flag.partition("=")
    if not equals or not tidy(order):
        raise InputError(f"--ordinal takes COLUMN=LOW,...,HIGH, not {quoted(flag)}")
    levels = list(map(exact, next(csv.reader([tidy(order)], skipinitialspace=True))))
    keys = set(levels if cells.spellings == Spellings.KEEP else map(fold, levels))
    if "" in keys or len(keys) < len(levels):
        raise InputError(f"--ordinal: {quoted(order)} has an empty or a repeated value")
    return name, levels


def _read_input(
    table: Table, roles: _Roles, kind: Kind | None, cells: CellOptions, seed: int
) -> tuple[Settings, Any, Reading, list[Column]]:
    """Choose the model. Return its settings, its input, and how that and each column were read."""
    choices = roles.named("text")
    if kind not in (None, Kind.TABLE) and not choices:
        choices = [name for name in roles.used if _has_words(table, name)] or roles.used
    columns = [Column(n, "unused" if n in roles.used else "dropped") for n in roles.features]
    if kind in (None, Kind.TABLE) or (len(choices) > 1 and not roles.named("text")):
        settings, reading = roles.settings(cells, seed), Reading(cells)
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
    common: dict[str, Any] = {"missing": cells.missing, "random_state": seed}
    if kind == Kind.TEXT:
        return TextSettings(**common), read_texts(values, reading, schema), reading, columns
    return SequenceSettings(**common), read_sequences(values, reading, schema), reading, columns


def _choose_model(asked: Kind | None, parsed: ParsedTable, roles: _Roles) -> tuple[Kind, list[str]]:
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


def _describe(file: TableFile, roles: _Roles, columns: Sequence[Column], labels: Labels) -> None:
    codes, names = labels.codes, class_names(labels.classes)
    counts = codes.sum(0) if codes.ndim == 2 else np.bincount(codes)
    if len(roles.targets) > 1:
        details = [f"applies to {counted(count, 'row')}" for count in counts.tolist()]
    else:
        commonest = listed((names[at] for at in np.argsort(-counts, kind="stable")), 3)
        details = [f"{counted(len(names), 'label' if codes.ndim == 2 else 'class')}: {commonest}"]
    rows = [(column_name(own.name, file.first_index), own.kind, own.detail) for own in columns]
    rows += [(name, "target", detail) for name, detail in zip(roles.targets, details, strict=True)]
    places = {name: at for at, name in enumerate(file.names)}
    has_titles = file.header_line > 1 and file.format != Format.ARFF
    below = f", below the header on line {file.header_line}" if has_titles else ""
    say(f"Read {counted(len(codes), 'row')} from {file.name}{below}.")
    show_columns(sorted(rows, key=lambda row: places.get(row[0], len(places))))
    say()
    note(*(f"column {position + 1} has no name, and is not used" for position in file.unnamed()))
