"""The input of a model that reads a single column, and the encoding of such a column of texts."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, Self

import numpy as np

from fastcls.data.messages import InputError, counted, listed, quoted
from fastcls.data.ngram_options import NgramOptions
from fastcls.data.reading import Reading
from fastcls.data.schema import Schema
from fastcls.data.table import Table, as_table
from fastcls.data.values import as_list, is_missing
from fastcls.data.vocabulary import TextRows, Vocabulary
from fastcls.ops.op import Array


class OneColumn:
    """The `values` of one column, read as `schema` says."""

    __slots__ = ("schema", "values")

    def __init__(self, schema: Schema, values: list[Any]) -> None:
        self.schema, self.values = schema, values

    def __len__(self) -> int:
        return len(self.values)


def find_column(X: Any, what: str, schema: Schema | None) -> Table | list[Any]:
    """Return the column of `what` in X: a table of one column if X has names, or else a list.

    Among several columns, only the name that `schema` has can choose. A string is one item.
    """
    if isinstance(X, str):
        return [X]
    if isinstance(X, list) and not (X and isinstance(X[0], Mapping)):
        return X
    if isinstance(X, Table | Mapping | list) or hasattr(X, "columns"):
        table = as_table(X)
        if len(table.names) == 1:
            return table
        if schema is not None and schema.named:
            return schema.match(table).select(schema.required)
        raise InputError(
            f"{table.source} has {counted(len(table.names), 'column')} ({listed(table.names, 3)}), "
            f"but must be one column of {what}; TabularClassifier takes several"
        )
    if isinstance(X, Set | bytes) or not isinstance(X, Iterable):
        raise TypeError(f"X must be a list of {what}, not a {type(X).__name__}")
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,):
        X = X[:, 0]
    return as_list(X)


def new_schema(X: Any, column: Table | list[Any], kind: str, reading: Reading) -> Schema:
    """Return the schema of the `column` that `find_column` found in X, with any name it has."""
    name = column.names[0] if isinstance(column, Table) else getattr(X, "name", None)
    return Schema.of_one_column(
        name if isinstance(name, str) and name else None, kind, reading.options
    )


def read_strings(column: Table | list[str], schema: Schema, reading: Reading | None) -> list[str]:
    """Return one string for each row, which is empty where the value is missing."""
    own = schema.columns[0]
    if isinstance(column, Table):
        return schema.strings(column.select(column.names, [own.name]), own, reading)
    return schema.clean(column, own, reading)


def read_texts(X: Any, reading: Reading | None, schema: Schema | None = None) -> OneColumn:
    """Read X as `schema` says or, without one, as the texts of a new model."""
    if isinstance(X, OneColumn):
        return X
    column = find_column(X, "texts", schema)
    if isinstance(column, list) and not set(map(type, column)) <= {str}:
        for row, text in enumerate(column):
            if not (isinstance(text, str) or is_missing(text)):
                raise TypeError(f"X[{row}] is {quoted(text)}, but must be a string")
        column = [text if isinstance(text, str) else "" for text in column]
    schema = schema or new_schema(X, column, "text", reading or Reading())
    return OneColumn(schema, read_strings(column, schema, reading))


class TextEncoding:
    """From one column of texts to their n-grams."""

    def __init__(self, schema: Schema, vocabulary: Vocabulary) -> None:
        self.schema, self.vocabulary = schema, vocabulary

    @classmethod
    def fit(
        cls, texts: OneColumn, options: NgramOptions, pivoted: bool, candidates: int | None = None
    ) -> Self:
        """`candidates` is as for `Vocabulary.of`."""
        if not options.per_character:  # A pretrained encoder alone reads the texts.
            return cls(texts.schema, Vocabulary(options=options))
        vocabulary = Vocabulary.of(texts.values, options, candidates)
        if not len(vocabulary):
            raise InputError("the texts are empty, or have nothing in common")
        return cls(texts.schema, vocabulary.pivoted(texts.values) if pivoted else vocabulary)

    def pruned(self, kept: Array, texts: OneColumn) -> Self:
        """Return the encoding of the same `texts` that has only the n-grams at these positions."""
        own = self.vocabulary
        options = own.options._replace(unknown_weight=0.0)  # Most unknown ones are now common.
        vocabulary = Vocabulary(own.keys[kept], own.weights[kept], own.tokenizer, options)
        if options.pivot:
            vocabulary = vocabulary.pivoted(texts.values)
        return type(self)(self.schema, vocabulary)

    @property
    def size(self) -> int:
        """The number of n-grams."""
        return len(self.vocabulary)

    def read(self, X: Any, reading: Reading | None = None) -> OneColumn:
        return read_texts(X, reading, self.schema)

    def encode(self, X: Any, reading: Reading | None = None) -> TextRows:
        return TextRows(self.vocabulary, read_texts(X, reading, self.schema).values)

    def state(self) -> dict[str, Any]:
        return {"schema": self.schema.state(), "vocabulary": self.vocabulary.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(Schema.from_state(state["schema"]), Vocabulary.from_state(state["vocabulary"]))
