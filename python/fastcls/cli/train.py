"""`fastcls train`."""

import csv
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastcls import estimators
from fastcls.cli.columns import Column, Converter, Type
from fastcls.cli.info import show_columns, show_held_out
from fastcls.cli.labels import find_classes, read_labelled
from fastcls.cli.messages import InputError, counted, listed, note, quoted
from fastcls.cli.model import Model, Schema, estimator_input
from fastcls.cli.options import ColumnOptions, FileOptions, Kind, Spellings
from fastcls.cli.outputs import check_output
from fastcls.cli.spelling import exact, fold
from fastcls.cli.table import Cells, Table, open_table
from fastcls.cli.terminal import say
from fastcls.preprocessing import TableEncoder
from fastcls.preprocessing.columns import UNUSED

_FLAG_TYPES: dict[str, Type] = {
    "numeric": "number",
    "categorical": "category",
    "ordinal": "category",
    "text": "text",
}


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
    headed, keep_spellings = file.header is not False, options.spellings == Spellings.KEEP
    if headed and options.target is None:
        raise InputError("name the column to predict with --target, or pass --no-header")
    check_output(output, data)
    with open_table(data, file, [options.target] if options.target else []) as table:
        roles = _resolve(table, options)
        converter = Converter(table, keep_spellings=keep_spellings)
        names = [name for name in table.names if name and name != roles.target]
        names = [name for name in names if roles.flags.get(name) != "drop"]
        if not names:
            raise InputError(f"{table.name} has no column to learn from, besides the target")
        positions = list(map(table.columns.find, names))
        labels, block = read_labelled(table, converter, table.columns.find(roles.target), positions)
    y = find_classes(labels, table.name, options.spellings)

    columns = [_column(cells, roles, converter, table.name, keep_spellings) for cells in block]
    frame = converter.convert(columns, block)
    found = TableEncoder(**roles.settings()).fit(frame).columns_
    kind, chosen = _choose_model(options.kind, columns, block, found, roles)
    if kind != Kind.TABLE:
        column = Column(names[chosen], "text" if kind == Kind.TEXT else "sequence")
        frame = converter.convert([column], [block[chosen]])
    del block

    described = dict.fromkeys(roles.named("drop"), ("dropped", "by --drop"))
    for column, seen in zip(columns, found, strict=True):
        remarks = (seen.detail, column.remark, _NOTATIONS.get(converter.notation(column)))
        described[column.name] = seen.kind, ", ".join(filter(None, remarks))
        if kind != Kind.TABLE and seen.kind not in UNUSED:
            described[column.name] = "unused", ""
    if kind != Kind.TABLE:
        described[names[chosen]] = kind, ""
    classes = pd.Series(y).value_counts().index
    described[roles.target] = "target", f"{len(classes):,} classes: {listed(map(str, classes), 3)}"
    say(f"Read {counted(len(y), 'row')} from {table.name}.")
    show_columns([(name, *described[name]) for name in dict.fromkeys(table.names) if name])
    say()
    for number, name in enumerate(table.names[: -1 if table.separator else 0], 1):
        if not name:
            note(f"column {number} has no name, and is not used")
    if kind == Kind.TABLE:
        converter.report()

    estimator: Any
    if kind == Kind.TABLE:
        estimator = estimators.TabularClassifier(**roles.settings(), random_state=seed)
    elif kind == Kind.TEXT:
        estimator = estimators.TextClassifier(random_state=seed)
    else:
        estimator = estimators.SequenceClassifier(random_state=seed)
    start = time.perf_counter()
    estimator.fit(estimator_input(frame, kind), y)
    seconds = time.perf_counter() - start
    schema = Schema(
        kind=str(kind),
        rows=len(y),
        header=headed,
        names=table.names,
        target=roles.target,
        features=list(frame.columns),
        lenient=roles.named("numeric"),
        missing=file.missing,
        keep_spellings=keep_spellings,
    )
    Model(estimator, schema).save(output)
    say(f"Trained a {type(estimator).__name__} in {seconds:.2f} s and saved it as {output}.")
    show_held_out(estimator)


_NOTATIONS: dict[str | None, str] = {
    "comma": "decimal comma",
    "day-first": "day first",
    "month-first": "month first",
}


def _resolve(table: Table, options: ColumnOptions) -> _Roles:
    names, columns = table.names, table.columns
    roles = _Roles(names[columns.find(options.target)] if options.target else names[-1])
    for flag in options.ordinal:
        name, equals, order = flag.partition("=")
        if not equals or not order:
            raise InputError(f"--ordinal takes COLUMN=LOW,...,HIGH, not {quoted(flag)}")
        levels = list(map(exact, next(csv.reader(order.splitlines(), skipinitialspace=True))))
        if "" in levels or len(set(levels)) < len(levels):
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


def _column(
    cells: Cells, roles: _Roles, converter: Converter, source: str, keep_spellings: bool
) -> Column:
    flag = roles.flags.get(cells.name)
    if flag is None:
        return converter.infer(cells)
    order = roles.orders.get(cells.name)
    if order is not None:
        key = exact if keep_spellings else fold
        outside = converter.strays(
            cells, np.isin(list(map(key, cells.values)), list(map(key, order)))
        )
        if outside.any():
            value, line = cells.first(outside)
            raise InputError(
                f"{source}, line {line}: {quoted(value)} is not in the order that --ordinal gives "
                f"for column {quoted(cells.name)}"
            )
    return Column(cells.name, _FLAG_TYPES[flag], lenient=flag == "numeric", levels=order)


def _choose_model(
    asked: Kind | None, columns: list[Column], block: list[Cells], found: list[Any], roles: _Roles
) -> tuple[Kind, int]:
    """Return the kind of model and, unless it reads a table, the position of its one column."""
    useful = [position for position, seen in enumerate(found) if seen.kind not in UNUSED]
    # On its own, a column of different words is more likely to be names than identifiers.
    useful = useful or [at for at, seen in enumerate(found) if seen.kind == "identifier"]
    if not useful:
        raise InputError("every column besides the target is empty or has one value")
    if asked is None:
        column, cells = columns[useful[0]], block[useful[0]]
        words = column.type == "category" and column.name not in roles.flags and not column.remark
        varied = len(cells.values) > max(20, len(cells.codes) / 10)
        is_text = found[useful[0]].kind == "text" or (words and varied)
        return Kind.TEXT if len(useful) == 1 and is_text else Kind.TABLE, useful[0]
    if asked != Kind.TABLE and len(useful) > 1:
        names = [columns[position].name for position in useful]
        texts = [at for at in useful if roles.flags.get(columns[at].name) == "text"]
        texts = texts or [at for at in useful if found[at].kind == "text"]
        if len(texts) != 1:
            raise InputError(f"--kind {asked} reads one of {listed(names)}; choose it with --text")
        useful = texts
    return asked, useful[0]
