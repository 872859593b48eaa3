"""How models of format 1 turn values into strings. They keep these rules, and so their answers."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcls.data.column import Column
from fastcls.data.spelling import PLAIN_PUNCTUATION, tidy
from fastcls.data.table import Record, Table
from fastcls.data.values import as_list, is_missing


def cleaned(text: str, kind: str) -> str:
    """Clean a text or a sequence as the commands of format 1 did."""
    if text.isascii():
        return tidy(text)
    if kind == "text":
        text = unicodedata.normalize("NFKC", text).translate(PLAIN_PUNCTUATION)
    return " ".join(unicodedata.normalize("NFC", re.sub("[\0\u200b\ufeff]", "", text)).split())


def needs_str(column: Column) -> bool:
    """Whether a column from Python holds text, or has levels that may have been tuples."""
    return column.kind == "text" or any(str(level).startswith("(") for level in column.levels)


def with_str(table: Table, given: Table, X: Any, column: Column, position: int | None) -> Table:
    """Return `table` with a column's texts or tuples spelled by `str`.

    The values come from X, since a table has lost the difference between b"a" and "a", or between
    1 and 1.0. `given` is X under its own names. With no `position`, the column is found by name.
    """
    name = column.name if position is None else given.names[position]
    values = _as_given(given, X, name) if name in given.positions else []
    if set(map(type, values)) <= {str}:
        return table
    spelled = object if column.kind == "text" else tuple
    values = [str(v) if isinstance(v, spelled) and not is_missing(v) else v for v in values]
    return table.replace(column.name, Table.of_columns([column.name], [values]))


def _as_given(given: Table, X: Any, name: Any) -> Sequence[Any]:
    if isinstance(given, Record):
        return [given.cells[name]]
    if isinstance(X, list | tuple):
        return [row.get(name) if given.named else row[name] for row in X]
    if isinstance(X, np.ndarray) and not given.named:
        return as_list(X[:, name])
    return as_list(X[name]) if given.named and hasattr(X, "__getitem__") else []
