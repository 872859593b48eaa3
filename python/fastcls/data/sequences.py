"""From one column of sequences to the ids of their tokens, and from those to packed batches."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain, filterfalse, islice
from typing import Any, NamedTuple, Self

import numpy as np

from fastcls.data.messages import InputError, quoted
from fastcls.data.reading import Reading
from fastcls.data.schema import Schema
from fastcls.data.table import Table
from fastcls.data.texts import OneColumn, find_column, new_schema, read_strings
from fastcls.data.values import is_missing
from fastcls.ops.op import Array

UNKNOWN, EMPTY, FIRST_TOKEN = 0, 1, 2  # Ids. An empty sequence is a single step of EMPTY.
_FEW_TOKENS = 20  # Among this many distinct tokens or fewer, one that occurs once is kept too.
# Sequences are evaluated about _CHUNK_STEPS steps at a time, which stay in the cache. Long ones go
# _CHUNK_ROWS at a time, which a matrix product needs, unless that passes _MOST_CHUNK_STEPS.
_CHUNK_STEPS, _CHUNK_ROWS, _MOST_CHUNK_STEPS = 1 << 13, 32, 1 << 16


class Packed(NamedTuple):
    """A batch in the order of a `PackedSequence`: all first steps, then all second ones, and so on.

    The steps of sequence i are at the positions `steps[starts[i] : starts[i + 1]]` of `ids`.
    """

    ids: Array
    batch_sizes: Array
    steps: Array
    starts: Array


class Sequences:
    """The `ids` of all sequences, one after another. Choosing rows packs them."""

    def __init__(self, ids: Array, lengths: Array) -> None:
        self.ids, self.lengths, self.starts = ids, lengths, lengths.cumsum() - lengths

    @classmethod
    def of(cls, ids: Array, lengths: Array) -> Self:
        """Like the constructor, where some sequences may be empty."""
        if not lengths.all():
            ids = np.insert(ids, lengths.cumsum()[lengths == 0], EMPTY)
        return cls(ids, np.maximum(lengths, 1))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def chunk(self) -> int:
        """How many rows to evaluate at a time."""
        longest = self.lengths.max(initial=1)
        return math.ceil(min(max(_CHUNK_STEPS, _CHUNK_ROWS * longest), _MOST_CHUNK_STEPS) / longest)

    def __getitem__(self, rows: Array | slice) -> Packed:
        lengths = self.lengths[rows]
        starts = lengths.cumsum() - lengths
        ranks = (-lengths).argsort(kind="stable").argsort()
        batch_sizes = len(lengths) - np.bincount(lengths).cumsum()[:-1]
        times = np.arange(lengths.sum()) - starts.repeat(lengths)
        steps = (batch_sizes.cumsum() - batch_sizes)[times] + ranks.repeat(lengths)
        ids = np.empty(len(steps), np.int64)
        ids[steps] = self.ids[self.starts[rows].repeat(lengths) + times]
        return Packed(ids, batch_sizes, steps, starts)


def read_sequences(
    X: Any, reading: Reading | None, schema: Schema | None = None, kind: str = "sequence"
) -> OneColumn:
    """Read X as `schema` says or, without one, as the sequences of a new model.

    A string is a sequence of characters. In a column of `kind` "tokens" it is split at white space.
    """
    if isinstance(X, OneColumn):
        return X
    column = find_column(X, "sequences", schema)
    schema = schema or new_schema(X, column, kind, reading or Reading())
    if isinstance(column, Table):
        cells = column.factor(column.names[0])
        if any(isinstance(value, tuple) for value in cells.values):
            column = [cells.values[code] for code in cells.codes.tolist()]
    if isinstance(column, list) and not set(map(type, column)) <= {str}:
        column = [_checked(row, sequence) for row, sequence in enumerate(column)]
        if not all(isinstance(sequence, str) for sequence in column):
            return OneColumn(schema, column)
    strings = read_strings(column, schema, reading)
    is_words = schema.columns[0].kind == "tokens"
    return OneColumn(schema, [string.split() for string in strings] if is_words else strings)


def _checked(row: int, sequence: Any) -> Any:
    if isinstance(sequence, np.ndarray):
        sequence = sequence.tolist()
    if isinstance(sequence, str | bytes | list | tuple):
        return sequence
    if is_missing(sequence):
        return ""
    raise TypeError(f"X[{row}] is {quoted(sequence)}, not a string or a list of tokens")


class SequenceEncoding:
    """Knows `tokens`, and reads at most `max_length` of a sequence, half from each end.

    `forms` says which of "characters", "words" and "numbers" the training tokens were.
    """

    def __init__(
        self, schema: Schema, tokens: list[Any], forms: Iterable[str], max_length: int | None
    ) -> None:
        self.schema, self.tokens, self.max_length = schema, tokens, max_length
        self._ids = _TokenIds((token, i) for i, token in enumerate(tokens, FIRST_TOKEN))
        self._ids.forms = sorted({*forms, *_forms(tokens)})
        self._reads_characters = all(isinstance(t, str) and len(t) == 1 for t in tokens)

    @classmethod
    def fit(cls, sequences: OneColumn, max_length: int | None) -> Self:
        try:
            counts = Counter(chain.from_iterable(_cut(sequences.values, max_length)))
        except TypeError as error:
            raise TypeError(
                f"a token must be a string or an integer, but X has an {error}"
            ) from None
        if not counts:
            raise InputError("all sequences are empty")
        _refuse_measurements(counts)
        least = 1 if len(counts) <= _FEW_TOKENS else 2
        tokens = [_plain_token(token) for token, count in counts.items() if count >= least]
        return cls(sequences.schema, tokens, _forms(counts), max_length and int(max_length))

    @property
    def size(self) -> int:
        """The number of ids."""
        return FIRST_TOKEN + len(self.tokens)

    def read(self, X: Any, reading: Reading | None = None) -> OneColumn:
        sequences = read_sequences(X, reading, self.schema)
        if self._reads_characters or not any(isinstance(s, str) and s for s in sequences.values):
            return sequences
        if not (isinstance(X, Table) and X.origin):
            raise TypeError(
                f"X has a string, but the tokens are such as {self.tokens[:3]}, not characters; "
                "pass a list of lists of tokens"
            )
        # A cell of a text file cannot be a list, so it has its tokens between spaces.
        spelled = {str(token): token for token in self.tokens}
        values = [[spelled.get(word) for word in str(s).split()] for s in sequences.values]
        return OneColumn(self.schema, values)

    def encode(self, X: Any, reading: Reading | None = None) -> Sequences:
        return Sequences.of(*self.token_ids(self.read(X, reading).values))

    def token_ids(self, sequences: list[Any]) -> tuple[Array, Array]:
        """Return the ids of the tokens that are read, end to end, and their number in each row."""
        sequences = _cut(sequences, self.max_length)
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        tokens = chain.from_iterable(sequences)
        return np.fromiter(map(self._ids.__getitem__, tokens), np.int32, lengths.sum()), lengths

    def unknown_in(self, sequences: OneColumn) -> Counter[Any]:
        """Count the tokens of further training data that have no id of their own."""
        tokens = chain.from_iterable(_cut(sequences.values, self.max_length))
        counts = Counter(map(_plain_token, filterfalse(self._ids.__contains__, tokens)))
        _refuse_measurements(counts)
        return Counter({token: count for token, count in counts.items() if token not in self._ids})

    def with_tokens(self, more: list[Any]) -> Self:
        return type(self)(self.schema, self.tokens + more, self._ids.forms, self.max_length)

    def state(self) -> dict[str, Any]:
        known = {"tokens": self.tokens, "forms": self._ids.forms, "max_length": self.max_length}
        return {"schema": self.schema.state(), **known}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        if (most := state["max_length"]) is not None and not (isinstance(most, int) and most > 0):
            raise ValueError(f"max_length is {most!r:.40}")
        return cls(Schema.from_state(state["schema"]), state["tokens"], state["forms"], most)


def _refuse_measurements(tokens: Iterable[Any]) -> None:
    for token in tokens:
        if isinstance(token, float | np.floating) and not float(token).is_integer():
            raise InputError(f"X has the token {token}, but tokens are symbols, not measurements")


def _cut(sequences: list[Any], most: int | None) -> list[Any]:
    if most is None:
        return sequences
    head, tail = math.ceil(most / 2), most // 2
    return [s if len(s) <= most else s[:head] + s[len(s) - tail :] for s in sequences]


def _plain_token(token: Any) -> Any:
    """Return a token as a value that a model file can hold."""
    if token is None or type(token) in (str, int, float, bool):
        return token
    return token.item() if isinstance(token, np.number | np.bool_ | np.str_) else str(token)


def _form(token: Any) -> str:
    return "numbers" if not isinstance(token, str) else "words" if len(token) > 1 else "characters"


def _forms(tokens: Iterable[Any]) -> list[str]:
    return sorted({_form(_plain_token(token)) for token in tokens if not is_missing(token)})


class _TokenIds(dict[Any, int]):
    """A token of a form that training never had is an error: all of that form would be unknown."""

    forms: list[str]

    def __missing__(self, token: Any) -> int:
        if (plain := _plain_token(token)) in self or is_missing(token):
            return self.get(plain, UNKNOWN)
        form = _form(plain)
        if form not in self.forms and not (form == "characters" and "words" in self.forms):
            raise InputError(
                f"X has the token {quoted(token)}, but the model's tokens are "
                f"{' and '.join(self.forms)}, such as {list(islice(self, 3))}"
            )
        return UNKNOWN
