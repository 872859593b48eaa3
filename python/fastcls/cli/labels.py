"""The target column: the classes of a training file, and a later file's labels among them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcls.cli.cells import Cells
from fastcls.cli.columns import GAP_WORDS, Converter, commonest_spellings
from fastcls.cli.messages import InputError, counted, listed, note, quoted
from fastcls.cli.notation import read_numbers
from fastcls.cli.options import Spellings
from fastcls.cli.spelling import exact, fold
from fastcls.cli.table import Table

MOST_CLASSES = 20_000
_FEW_CLASSES = 20  # so many may well be half-stars, or have a row each in a trial file
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PADDED_FRACTION = re.compile(r"(-?\d*\.\d*[1-9])0+")


def _label_key(label: str) -> str:
    """Return what all spellings of a label share. 1.50 may be 1.5."""
    key = fold(label)
    return padded[1] if (padded := _PADDED_FRACTION.fullmatch(key)) else key


def read_labelled(
    table: Table, converter: Converter, target: int, positions: Sequence[int]
) -> tuple[Cells, list[Cells]]:
    """Return the target and the columns at `positions`, without the rows that have no label."""
    labels, *columns = table.read([target, *positions])
    keep = ~np.array([converter.is_missing(value) for value in labels.values])[labels.codes]
    if not keep.any():
        raise InputError(f"{table.name}: column {quoted(labels.name)} has no labels")
    if not keep.all():
        first = labels.lines[keep.argmin()]
        note(f"left out {counted((~keep).sum(), 'row')} with no label, the first on line {first}")
    if table.totals_line and keep[-1] and keep.sum() > 1:
        note(f"left out line {table.totals_line}, which is a row of totals")
        keep[-1] = False
    return labels.select(keep), [cells.select(keep) for cells in columns]


def find_classes(labels: Cells, source: str, spellings: Spellings | None) -> NDArray[Any]:
    """Return each row's class: an integer if all are, and otherwise text."""
    where = f"{source}: column {quoted(labels.name)}"
    exacts = list(map(exact, labels.values))
    distinct = len(set(exacts))
    if distinct > _FEW_CLASSES:
        numbers = read_numbers(labels.strings[:1000]).by_notation.values()
        if any(np.mean(reading % 1 > 0) > 0.5 for reading in numbers):
            raise InputError(
                f"{where} holds measurements ({listed(labels.values, 3)}), not classes"
            )
        if distinct > len(labels.codes) * 0.9:
            raise InputError(f"{where} has a new value in nearly every row; is it the target?")
    if distinct > MOST_CLASSES:
        raise InputError(f"{where} has {distinct:,} classes; the limit is {MOST_CLASSES:,}")

    keys = list(map(exact if spellings == Spellings.KEEP else _label_key, labels.values))
    commonest = commonest_spellings(keys, exacts, labels.counts)
    names = [commonest[key] for key in keys]
    differ = np.array(exacts, object) != np.array(names, object)
    if differ.any() and spellings is None:
        value, line = labels.first(differ)
        raise InputError(
            f"{source}, line {line}: the label {quoted(value)} may be "
            f"{quoted(commonest[_label_key(value)])}; pass --spellings merge if they are one "
            "class, or --spellings keep if they are two"
        )
    if len(commonest) == 1:
        raise InputError(f"{where} has only the class {quoted(names[0])}; it needs two or more")
    for name in commonest.values():
        if fold(name) in GAP_WORDS:
            note(f"{quoted(name)} is a class; --missing {quoted(name)} leaves its rows out")
    if all(map(_INTEGER.fullmatch, names)):
        return np.array(list(map(int, names)))[labels.codes]
    return np.array(names, object)[labels.codes]


def match_classes(labels: Cells, source: str, classes: list[str]) -> tuple[NDArray[Any], list[str]]:
    """Return each row's position in `classes`, and the further classes that positions go on to."""
    positions = {name: position for position, name in enumerate(classes)}
    spelled: dict[str, list[str]] = {}
    for name in classes:
        spelled.setdefault(_label_key(name), []).append(name)

    def position(value: str) -> int:
        name, alike = exact(value), spelled.get(_label_key(value), [])
        return positions.setdefault(alike[0] if len(alike) == 1 else name, len(positions))

    codes = np.array(list(map(position, labels.values)))
    unknown, new = codes >= len(classes), list(positions)[len(classes) :]
    if unknown.all() or len(positions) > MOST_CLASSES:
        raise InputError(
            f"{source}: column {quoted(labels.name)} holds {listed(new, 3)}, "
            f"but the model's classes are {listed(classes, 3)}"
        )
    if new:
        note(
            f"{counted(labels.counts[unknown].sum(), 'row')} with a label that the model has not "
            f"seen, the first on line {labels.first(unknown)[1]}: {listed(new, 3)}; "
            "they count as mistakes, and not in the log loss"
        )
    return codes[labels.codes], new
