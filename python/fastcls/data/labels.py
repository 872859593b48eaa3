"""The target columns of a file: the classes of a training file, and a later file's labels.

A row has one class, or any number of labels. Those come as a list in one column, or as a column of
0 and 1 for each label. Each function adds what the user should know to the list `notes`.
"""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastcls.data.column import Column
from fastcls.data.levels import Levels
from fastcls.data.messages import InputError, counted, listed, option, quoted
from fastcls.data.numbers import parse_number
from fastcls.data.options import Spellings
from fastcls.data.reading import MISSING_WORDS, Missing
from fastcls.data.spelling import exact, fold
from fastcls.data.table import Table
from fastcls.data.values import Factor, plain_value, text_of
from fastcls.ops.op import Array

MOST_CLASSES = 20_000
# How a column that stands for one label says whether it applies.
INDICATORS = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no"), False)
_FEW_CLASSES = 20  # So few may be half-stars, or have one row each in a trial file.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PADDED_FRACTION = re.compile(r"(-?\d*\.\d*[1-9])0+")


class Labels(NamedTuple):
    """`codes` holds positions in `classes` (N) or, if multi-label, which apply (N, classes)."""

    classes: Array
    codes: Array


class _Written(NamedTuple):
    """The labels of one column as they are written. Label i belongs to the row `owners[i]`."""

    table: Table
    name: str
    labels: Factor
    owners: Array

    @classmethod
    def of(cls, table: Table, name: str) -> "_Written":
        cells = table.factor(name)
        if not _has_lists(cells):
            owners = np.flatnonzero(cells.codes >= 0)
            return cls(table, name, cells.take(owners), owners)
        lists = [own if isinstance(own, tuple) else (own,) for own in cells.values]
        lists = [tuple(label for label in own if exact(text_of(label))) for own in lists]
        rows = [lists[code] for code in cells.codes.tolist()]
        owners = np.arange(len(rows)).repeat(list(map(len, rows)))
        return cls(table, name, Factor.of(list(chain.from_iterable(rows))), owners)

    @property
    def where(self) -> str:
        return f"{self.table.source}: column {quoted(self.name)}"

    @property
    def texts(self) -> list[str]:
        """The distinct labels."""
        return list(map(text_of, self.labels.values[:-1]))

    def first(self, marked: Array) -> tuple[str, int]:
        """Return the first of the marked distinct labels to occur, and its row."""
        at = int(marked[self.labels.codes].argmax())
        return text_of(self.labels.at(at)), int(self.owners[at])

    def codes(self, positions: Array, classes: int, multilabel: bool) -> Array:
        """Return `Labels.codes`, given the position of each distinct label among the classes."""
        if not multilabel:
            return positions[self.labels.codes]
        matrix = np.zeros((len(self.table), classes), bool)
        matrix[self.owners, positions[self.labels.codes]] = True
        return matrix


def class_names(classes: Array) -> list[str]:
    """Return labels of any type as a file would spell them."""
    values = list(map(plain_value, classes))
    names = [str(value) if isinstance(value, float) else text_of(value) for value in values]
    return names if len(set(names)) == len(names) else list(map(repr, values))


def labelled_rows(
    table: Table, targets: Sequence[str], missing: Missing, notes: list[str]
) -> Table:
    """Return the rows that have a value in every target column. An empty list is a value."""
    keep = np.ones(len(table), bool)
    for name in targets:
        cells = table.factor(name)
        filled = [isinstance(value, tuple) or not missing.has(value) for value in cells.values]
        if not (own := np.array(filled)[cells.codes]).any():
            raise InputError(f"{table.source}: column {quoted(name)} has no labels")
        keep &= own
    if keep.all():
        return table
    if not keep.any():
        raise InputError(f"{table.source} has no row with a value in all of {listed(targets)}")
    first = table.line(int(keep.argmin()))
    notes.append(f"left out {counted((~keep).sum(), 'row')} with no label, the first on {first}")
    return table.take(keep)


def find_labels(
    table: Table, targets: Sequence[str], spellings: str | None, notes: list[str]
) -> Labels:
    """Return the labels of training rows. The classes are integers if all are, and else text."""
    if len(targets) > 1:
        return Labels(np.array(targets, object), _indicator_columns(table, targets))
    if (matrix := _indicator_lists(table.factor(targets[0]))) is not None:
        return Labels(np.arange(matrix.shape[1]), matrix)
    written = _Written.of(table, targets[0])
    _refuse_other_than_classes(written)
    names = _usual_spellings(written, spellings)
    if len(distinct := sorted(set(names))) < 2:
        found = f"only the class {quoted(names[0])}" if names else "no labels"
        raise InputError(f"{written.where} has {found}; it needs two or more")
    for name in distinct:
        if fold(name) in MISSING_WORDS:
            flag = option("missing", name)
            notes.append(f"{quoted(name)} is a class; {flag} leaves its rows out")
    are_integers = all(map(_INTEGER.fullmatch, distinct))
    values = np.array(list(map(int, names))) if are_integers else np.array(names, object)
    classes, positions = np.unique(values, return_inverse=True)
    multilabel = not np.array_equal(written.owners, np.arange(len(table)))
    return Labels(classes, written.codes(positions, len(classes), multilabel))


def match_labels(
    table: Table, targets: Sequence[str], classes: Array, multilabel: bool, notes: list[str]
) -> Labels:
    """Return the labels of rows to evaluate, among the names of `classes` and then any new ones.

    Several `targets` must be one for each class, in the order of the classes.
    """
    names = class_names(classes)
    if len(targets) > 1:
        return Labels(np.array(names, object), _indicator_columns(table, targets))
    matrix = _indicator_lists(table.factor(targets[0])) if multilabel else None
    if matrix is not None and matrix.shape[1] == len(classes):
        return Labels(np.array(names, object), matrix)
    written = _Written.of(table, targets[0])
    counts = np.bincount(written.owners, minlength=len(table))
    if not multilabel and (counts != 1).any():
        row = int((counts != 1).argmax())
        raise InputError(
            f"{table.place(row)} has {counted(counts[row], 'label')}, but the model predicts one"
        )
    positions, new = _find_classes(written.labels.values[:-1], classes)
    unknown = positions >= len(classes)
    if new and (unknown.all() or len(classes) + len(new) > MOST_CLASSES):
        raise InputError(
            f"{written.where} holds {listed(new, 3)}, but the model's classes are "
            + listed(names, 3)
        )
    if new:
        rows = len(np.unique(written.owners[unknown[written.labels.codes]]))
        notes.append(
            f"{counted(rows, 'row')} with a label that the model has not seen, the first on "
            f"{table.line(written.first(unknown)[1])}: {listed(new, 3)}; they count as mistakes, "
            "and not in the log loss"
        )
    names += new
    return Labels(np.array(names, object), written.codes(positions, len(names), multilabel))


def _label_key(label: str) -> str:
    """Return what all spellings of a label share. 1.50 may be 1.5."""
    key = fold(label)
    return padded[1] if (padded := _PADDED_FRACTION.fullmatch(key)) else key


def _has_lists(cells: Factor) -> bool:
    return any(isinstance(value, tuple) for value in cells.values)


def _indicator_columns(table: Table, targets: Sequence[str]) -> Array:
    matrix = np.empty((len(table), len(targets)), bool)
    for name, column in zip(targets, matrix.T, strict=True):
        cells = table.factor(name)
        found = np.array([INDICATORS.get(fold(text_of(v)), -1) for v in cells.values])[cells.codes]
        if (found < 0).any():
            row = int(found.argmin())
            raise InputError(
                f"{table.place(row)}: column {quoted(name)} has {quoted(cells.at(row))}, but each "
                "of several targets must hold 0 and 1, true and false, or yes and no"
            )
        column[:] = found
    return matrix


def _indicator_lists(cells: Factor) -> Array | None:
    """Return lists such as [0, 1, 0] as a matrix, if every row has one of the same length."""
    lists = cells.values[:-1]
    lengths = {len(own) if isinstance(own, tuple) else 0 for own in lists}
    if len(lengths) != 1 or min(lengths) < 2 or not set(chain.from_iterable(lists)) <= {0, 1}:
        return None
    return np.array(lists, bool)[cells.codes]


def _refuse_other_than_classes(written: _Written) -> None:
    texts, where = written.texts, written.where
    if (distinct := len(set(map(exact, texts)))) <= _FEW_CLASSES:
        return
    numbers = np.array([parse_number(text)[:2] for text in texts[:1000]])  # by each decimal mark
    if (np.mean(np.isfinite(numbers) & (numbers != np.floor(numbers)), 0) > 0.5).any():
        raise InputError(f"{where} holds measurements ({listed(texts, 3)}), not classes")
    if distinct > len(written.owners) * 0.9:
        raise InputError(f"{where} has a new value in nearly every row; is it the target?")
    if distinct > MOST_CLASSES:
        raise InputError(f"{where} has {distinct:,} classes; the limit is {MOST_CLASSES:,}")


def _usual_spellings(written: _Written, spellings: str | None) -> list[str]:
    """Return, for each distinct label, the spelling of it that most rows have."""
    texts = list(map(exact, written.texts))
    if spellings == Spellings.KEEP:
        return texts
    rows = dict.fromkeys(texts, 0)
    for text, count in zip(texts, written.labels.counts.tolist(), strict=False):
        rows[text] += count
    commonest: dict[str, str] = {}
    for text in sorted(rows, key=lambda text: (-rows[text], text)):
        commonest.setdefault(_label_key(text), text)
    names = [commonest[_label_key(text)] for text in texts]
    if spellings is None and names != texts:
        text, row = written.first(np.array(texts, object) != np.array(names, object))
        raise InputError(
            f"{written.table.place(row)}: the label {quoted(text)} may be "
            f"{quoted(commonest[_label_key(text)])}; pass {option('spellings', Spellings.MERGE)} "
            f"if they are one class, or {option('spellings', Spellings.KEEP)} if they are two"
        )
    return names


def _find_classes(values: list[Any], classes: Array) -> tuple[Array, list[str]]:
    """Return each value's position among the classes, which go on to the returned new names."""
    positions = {name: position for position, name in enumerate(class_names(classes))}
    spelled: dict[str, list[int]] = {}
    for name, position in positions.items():
        spelled.setdefault(_label_key(name), []).append(position)
    # It finds the class True for 1, and a date for the same date in another notation.
    typed = Levels(Column(None, "categorical", levels=list(map(plain_value, classes))), None)
    nothing_missing = Missing(())

    def find(value: Any) -> int:
        if (text := text_of(value)) in positions:
            return positions[text]
        if len(alike := spelled.get(_label_key(text), [])) == 1:
            return alike[0]
        if (position := typed.place(value, nothing_missing)) >= 0:
            return position
        return positions.setdefault(exact(text), len(positions))

    return np.array(list(map(find, values)), np.intp), list(positions)[len(classes) :]
