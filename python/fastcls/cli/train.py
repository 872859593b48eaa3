"""`fastcls train`."""

import csv
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastcls.cli.cells import Cells
from fastcls.cli.columns import Column, Converter, Type
from fastcls.cli.header import open_table
from fastcls.cli.info import show_columns, show_held_out
from fastcls.cli.labels import find_classes, read_labelled
from fastcls.cli.messages import InputError, counted, listed, note, quoted
from fastcls.cli.model import LEARNERS, Model, Schema, estimator_input
from fastcls.cli.options import ColumnOptions, FileOptions, Kind, Spellings
from fastcls.cli.outputs import check_output
from fastcls.cli.spelling import exact, fold, tidy
from fastcls.cli.table import Table
from fastcls.cli.terminal import say
from fastcls.preprocessing.columns import UNUSED
from fastcls.preprocessing.survey import given_kinds, survey
from fastcls.preprocessing.tables import as_table

_FLAG_TYPES: dict[str, Type] = {
    "numeric": "number",
    "categorical": "category",
    "ordinal": "category",
    "text": "text",
}
_FEW_WORDS = 20
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date|datum|fecha|day|dob|time|timestamp|born|created|joined)(?![a-z])"
    r"|(birth|start|end)(date|day)|_(at|on)$)|Date|\u65e5\u671f"
)
_DAY_NUMBERS = 3654, 73050  # from 1910 to 2099, counted from the end of 1899


@dataclass
class _Roles:
    """The flags about columns, with each name resolved against the header."""

    target: str
    flags: dict[str, str] = field(default_factory=dict)  # a column's name, and its flag
    orders: dict[str, list[str]] = field(default_factory=dict)

    def named(self, flag: str) -> list[str]:
        return [name for name, given in self.flags.items() if given == flag]

    def settings(self) -> dict[str, Any]:
        """Return the arguments that tell the encoder what the flags said."""
        return {
            "numerical": self.named("numeric"),
            "categorical": self.named("categorical"),
            "text": self.named("text"),
            "ordinal": self.orders or None,
        }


def train(data: str, output: Path, file: FileOptions, options: ColumnOptions, seed: int) -> None:
    """Read `data`, say how it was read, fit a model, save it and say how good it is."""
    if file.header is not False and not options.target:
        raise InputError("name the column to predict with --target, or pass --no-header")
    check_output(output, data)
    frame, y, roles, schema = _read(data, file, options)
    settings = roles.settings() if schema.kind == Kind.TABLE else {}
    estimator = LEARNERS[schema.kind](**settings, random_state=seed)
    start = time.perf_counter()
    estimator.fit(estimator_input(frame, schema.kind), y)
    seconds = time.perf_counter() - start
    model = Model(estimator, schema)
    model.save(output)
    say(f"Trained a {estimator.kind} in {seconds:.2f} s and saved it as {output}.")
    show_held_out(model)


def _read(
    data: str, file: FileOptions, options: ColumnOptions
) -> tuple[pd.DataFrame, NDArray[Any], _Roles, Schema]:
    """Return the features, the labels and what was decided about them, which is also printed."""
    keep_spellings = options.spellings == Spellings.KEEP
    with open_table(data, file, [options.target] if options.target else []) as table:
        roles = _resolve(table, options)
        converter = Converter(table, keep_spellings=keep_spellings)
        left_out = {"", roles.target, *roles.named("drop")}
        positions = [table.columns.find(name) for name in table.names if name not in left_out]
        labels, block = read_labelled(table, converter, table.columns.find(roles.target), positions)
    if not block:
        cure = "; commas, semicolons, tabs or bars must separate the columns"
        raise InputError(
            f"{table.name} has no column to learn from, besides the target"
            + (cure if len(table.names) == 1 else "")
        )
    y = find_classes(labels, table.name, options.spellings)
    if file.header is False and np.sum(y == y[0]) == 1:
        note(f"only the first row has the class {quoted(str(y[0]))}; is that row a header?")

    columns = [_column(cells, roles, converter) for cells in block]
    frame = converter.convert(columns, block)
    for column in columns:
        if column.name not in roles.flags and _may_be_day_numbers(column, frame):
            note(
                f"column {quoted(column.name)} is read as numbers, but may be a spreadsheet's "
                "dates; to use their weekdays and seasons, save it formatted as dates"
            )
    for name in roles.named("numeric"):
        if frame[name].isna().all():
            raise InputError(f"--numeric: column {quoted(name)} has no number")
    features = as_table(frame)
    found: list[Any] = survey(features, given_kinds(features, **roles.settings())).columns
    described = {
        column.name: (seen.kind, ", ".join(filter(None, (seen.detail, column.remark))))
        for column, seen in zip(columns, found, strict=True)
    }
    kind, chosen = _choose_model(options.kind, columns, frame, found, roles)
    if chosen is not None:
        column = Column(chosen, "text" if kind == Kind.TEXT else "sequence")
        converter = Converter(table)
        frame = converter.convert([column], [block[list(frame.columns).index(chosen)]])
        described |= {seen.name: ("unused", "") for seen in found if seen.kind not in UNUSED}
        described[chosen] = kind, ""
    else:  # a text is cleaned as it will be when predicting, not as a category
        for cells, seen in zip(block, found, strict=True):
            if seen.kind == "text" and seen.name not in roles.flags:
                roles.flags[seen.name] = "text"
                frame[seen.name] = converter.convert([Column(seen.name, "text")], [cells])[
                    seen.name
                ]
    _describe(table, roles, described, y)
    converter.report()
    schema = Schema(
        kind=str(kind),
        rows=len(y),
        header=file.header is not False,
        names=table.names,
        target=roles.target,
        features=list(frame.columns),
        lenient=roles.named("numeric"),
        missing=file.missing,
        keep_spellings=keep_spellings,
        notations={column.name: str(column.notation) for column in columns if column.notation},
        units={column.name: column.unit for column in columns if column.unit},
    )
    return frame, y, roles, schema


def _describe(
    table: Table, roles: _Roles, features: dict[str, tuple[str, str]], y: NDArray[Any]
) -> None:
    classes = [label for label, _ in Counter(y.tolist()).most_common()]
    target = "target", f"{len(classes):,} classes: {listed(map(str, classes), 3)}"
    described = features | {roles.target: target}
    below = f", below the header on line {table.header_line}" if table.header_line > 1 else ""
    say(f"Read {counted(len(y), 'row')} from {table.name}{below}.")
    show_columns([(name, *described.get(name, ("dropped", ""))) for name in table.names if name])
    say()
    for position in table.unnamed():
        note(f"column {position + 1} has no name, and is not used")


def _resolve(table: Table, options: ColumnOptions) -> _Roles:
    names, columns = table.names, table.columns
    roles = _Roles(names[columns.find(options.target)] if options.target else names[-1])
    for flag in options.ordinal:
        name, equals, order = flag.partition("=")
        if not equals or not tidy(order):
            raise InputError(f"--ordinal takes COLUMN=LOW,...,HIGH, not {quoted(flag)}")
        levels = list(map(exact, next(csv.reader([tidy(order)], skipinitialspace=True))))
        keys = set(levels if options.spellings == Spellings.KEEP else map(fold, levels))
        if "" in keys or len(keys) < len(levels):
            raise InputError(f"--ordinal: {quoted(order)} has an empty or a repeated value")
        roles.orders[names[columns.find(name)]] = levels
    roles.flags = dict.fromkeys(roles.orders, "ordinal")
    for flag in ("numeric", "categorical", "text", "drop"):
        for position in columns.find_all(getattr(options, flag)):
            if (other := roles.flags.setdefault(names[position], flag)) != flag:
                raise InputError(
                    f"column {quoted(names[position])} has both --{other} and --{flag}"
                )
    if roles.target in roles.flags:
        flag = roles.flags[roles.target]
        raise InputError(f"{quoted(roles.target)} is the target, so --{flag} does not apply to it")
    return roles


def _column(cells: Cells, roles: _Roles, converter: Converter) -> Column:
    flag = roles.flags.get(cells.name)
    if flag is None:
        return converter.infer(cells)
    if order := roles.orders.get(cells.name):
        converter.check_order(cells, order)
    return Column(cells.name, _FLAG_TYPES[flag], lenient=flag == "numeric", levels=order)


def _may_be_day_numbers(column: Column, frame: pd.DataFrame) -> bool:
    """Whether a column is named like a date, and holds counts of days such as 45322."""
    if column.type != "number" or column.unit or not _DATE_NAME.search(column.name):
        return False
    return bool(frame[column.name].dropna().between(*_DAY_NUMBERS).all())


def _choose_model(
    asked: Kind | None, columns: list[Column], frame: pd.DataFrame, found: list[Any], roles: _Roles
) -> tuple[Kind, str | None]:
    """Return the kind of model and, unless it reads a table, the name of its one column."""
    kinds = {seen.name: seen.kind for seen in found}
    useful = [name for name, kind in kinds.items() if kind not in UNUSED]
    texts = [name for name, kind in kinds.items() if kind == "text"]
    # Columns of many different words. On its own, one holds names rather than identifiers.
    many = max(min(_FEW_WORDS, 0.9 * len(frame)), len(frame) / 10)
    words = [column.name for column in columns if column.type == "category" and not column.remark]
    varied = [name for name in words if name not in roles.flags and frame[name].nunique() > many]
    if asked not in (None, Kind.TABLE):
        choices = roles.named("text") or texts or varied or list(kinds)
        if len(choices) > 1:
            raise InputError(
                f"--kind {asked} reads one of {listed(choices)}; choose it with --text"
            )
        return Kind(asked), choices[0]
    only = useful or varied
    if asked is None and len(only) == 1 and only[0] in texts + varied:
        return Kind.TEXT, only[0]
    if not useful:
        raise InputError(
            "every column besides the target is empty, constant or an identifier"
            + (f"; --text reads one of {listed(varied)} as text" if varied else "")
        )
    return Kind.TABLE, None
