"""Finding the rows that give a model nothing to go by, such as a row of units under a header."""

import numpy as np

from fastcls.data.column import Column
from fastcls.data.reading import MISSING_WORDS, Reading
from fastcls.data.schema import Schema
from fastcls.data.table import Table
from fastcls.data.values import text_of
from fastcls.ops.op import Array


def blank_rows(table: Table, schema: Schema, reading: Reading) -> Array:
    """Return the rows in which every column that `schema` uses is missing."""
    table, required = schema.match(table), set(schema.required)
    rows = np.arange(len(table))
    declared = (*schema.options.missing, *reading.options.missing)
    words = {"", *MISSING_WORDS, *map(str.lower, declared)}
    # The first column rules out nearly all rows. One with levels has few distinct values to test.
    columns = sorted((c for c in schema.columns if c.name in required), key=lambda c: not c.levels)
    for column in columns:
        if column.kind == "sparse":
            return rows[:0]
        is_blank = _are_missing(table, column, words)
        if not len(rows := rows[is_blank]):
            break
        table = table.take(is_blank)
    return rows


def _are_missing(table: Table, column: Column, words: set[str]) -> Array:
    values = table.column(column.name)
    if isinstance(values, np.ndarray):
        return (values != values).reshape(len(values), -1).all(1)
    cells = table.factor(column.name)
    words = words.difference(level.lower() for level in column.levels if isinstance(level, str))
    texts = map(str.lower, map(str.strip, map(text_of, cells.values)))
    return np.fromiter(map(words.__contains__, texts), bool, cells.size)[cells.codes]
