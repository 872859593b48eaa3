"""Texts as the token ids of a pretrained encoder, cut into windows that fit its length limit."""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Any, Self

import numpy as np

from fastcls.data.messages import quoted
from fastcls.extras import needs_extra
from fastcls.ops.op import Array

# The tokenizers library takes a few hundred bytes for each character, so it gets pieces this long.
_PIECE = 1 << 14
# Up to the last space that follows a word. No tokenizer of these encoders looks across that point.
_WHOLE_WORDS = re.compile(r".*\S(?= )", re.DOTALL)


class Tokens:
    """The windows of N texts, end to end and without padding. Indexing chooses texts.

    Attributes:
        ids: The tokens of all windows, special ones included.
        lengths: The number of tokens in each window.
        counts: The number of windows in each text, which is at least 1.
    """

    def __init__(self, ids: Array, lengths: Array, counts: Array) -> None:
        self.ids, self.lengths, self.counts = ids, lengths, counts

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Array | slice) -> "Tokens":
        counts = self.counts[rows]
        if counts.ndim != 1:
            raise TypeError("Tokens are indexed by a slice or a list of rows; for one, use [[row]]")
        return self._of_windows(ranges(self.first_windows[rows], counts), counts)

    def sample_windows(self, most: int, rng: np.random.Generator) -> "Tokens":
        """Keep random windows of each text, with at most `most` tokens in all, or else one."""
        longest = np.maximum.reduceat(self.lengths, self.first_windows)
        counts = np.where(self.text_lengths > most, np.maximum(1, most // longest), self.counts)
        if np.array_equal(counts, self.counts):
            return self
        texts = np.arange(len(self)).repeat(self.counts)
        shuffled = np.lexsort((rng.random(len(texts)), texts))
        return self._of_windows(shuffled[ranges(self.first_windows, counts)], counts)

    def _of_windows(self, windows: Array, counts: Array) -> "Tokens":
        lengths = self.lengths[windows]
        return Tokens(self.ids[ranges(self.starts[windows], lengths)], lengths, counts)

    @cached_property
    def starts(self) -> Array:
        """Where each window starts in `ids`."""
        return _starts(self.lengths)

    @cached_property
    def first_windows(self) -> Array:
        """The number of each text's first window."""
        return _starts(self.counts)

    @property
    def positions(self) -> Array:
        """Each token's place in its window."""
        return np.arange(len(self.ids)) - self.starts.repeat(self.lengths)

    @property
    def text_lengths(self) -> Array:
        """The number of tokens in all windows of each text."""
        return np.add.reduceat(self.lengths, self.first_windows)

    def split(self, count: int) -> Iterator["Tokens"]:
        """Yield the windows as texts of their own, in up to `count` parts of like size."""
        if count == 1:
            yield self
            return
        middles = self.starts + self.lengths / 2
        cuts = np.unique(middles.searchsorted(np.linspace(0, len(self.ids), count + 1)))
        for first, last in pairwise(cuts):
            start, lengths = self.starts[first], self.lengths[first:last]
            yield Tokens(self.ids[start : start + lengths.sum()], lengths, np.ones_like(lengths))


def _starts(lengths: Array) -> Array:
    return lengths.cumsum() - lengths


def ranges(starts: Array, lengths: Array) -> Array:
    """Return the ranges with these starts and lengths, end to end."""
    return np.arange(lengths.sum()) + (starts - _starts(lengths)).repeat(lengths)


def as_strings(texts: Iterable[str]) -> list[str]:
    """Return one string or many as a list, and refuse anything else."""
    if isinstance(texts, Mapping) or getattr(texts, "ndim", 1) > 1:  # Iterating may give its names.
        raise TypeError("texts is a table, but must be strings; pass one of its columns")
    strings = [texts] if isinstance(texts, str) else list(texts)
    for row, text in enumerate(strings):
        if not isinstance(text, str):
            raise TypeError(f"texts[{row}] is {quoted(text)}, but must be a string")
    return strings


def import_tokenizers() -> ModuleType:
    """Return the tokenizers library. Its version 1 has another interface, and is refused."""
    with needs_extra("pretrained"):
        import tokenizers
    if not tokenizers.__version__.startswith("0."):
        raise ImportError(
            f'tokenizers {tokenizers.__version__} is not supported; run: pip install "tokenizers<1"'
        )
    return tokenizers


class Tokenizer:
    """A `tokenizer.json`, which cuts a long text into windows of equal length.

    Each window has the special tokens and the `prefix`, and at most `max_length` tokens in all.
    Texts go to the library one at a time, so it never starts threads of its own.
    """

    def __init__(self, definition: bytes, max_length: int, prefix: str, lowercase: bool) -> None:
        self.definition, self.max_length = definition, max_length
        self.prefix, self.lowercase = prefix, lowercase
        self._library = import_tokenizers().Tokenizer.from_buffer(definition)
        self._library.no_padding()
        self._library.no_truncation()
        self._opening, self._closing = self._special_tokens()
        self._prefix_ids = self._ids(prefix.rstrip())
        taken = len(self._opening) + len(self._prefix_ids) + len(self._closing)
        if max_length <= taken:
            raise ValueError(
                f"max_length is {max_length}, but the special tokens and the prefix take {taken}"
            )

    @property
    def size(self) -> int:
        """The number of distinct tokens."""
        return self._library.get_vocab_size()

    @property
    def framing(self) -> tuple[list[int], list[int], list[int]]:
        """The ids that open a window, those of the prefix, and those that close it."""
        return self._opening.tolist(), self._prefix_ids.tolist(), self._closing.tolist()

    def __call__(self, texts: Iterable[str]) -> Tokens:
        ids, lengths, counts = array("i"), array("q"), array("q")
        for text in as_strings(texts):
            own = self._ids(self.prefix + text)
            shared = 0  # The end of the prefix may have merged with the text's first word.
            for expected, found in zip(self._prefix_ids, own, strict=False):
                if expected != found:
                    break
                shared += 1
            opening, rest = self._opening + own[:shared], len(own) - shared
            count = -(-rest // (self.max_length - len(opening) - len(self._closing))) or 1
            for i in range(count):
                part = own[shared + rest * i // count : shared + rest * (i + 1) // count]
                ids += (window := opening + part + self._closing)
                lengths.append(len(window))
            counts.append(count)
        return Tokens(np.asarray(ids), np.asarray(lengths), np.asarray(counts))

    def _ids(self, text: str) -> "array[int]":
        ids = array("i")
        for piece in _pieces(text):
            if not piece.isascii():  # The library refuses a lone surrogate. It becomes U+FFFD.
                piece = piece.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            if self.lowercase:
                piece = piece.lower()
            ids.fromlist(self._library.encode(piece, add_special_tokens=False).ids)
        return ids

    def _special_tokens(self) -> tuple["array[int]", "array[int]"]:
        """Return the tokens that come before a text, and those that come after it."""
        probe = self._library.encode("a")
        own = [i for i, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        if not own or own[0] == 0:
            raise ValueError("the tokenizer does not start a text with a token such as [CLS]")
        return array("i", probe.ids[: own[0]]), array("i", probe.ids[own[-1] + 1 :])

    def state(self) -> dict[str, Any]:
        names = "definition", "max_length", "prefix", "lowercase"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.state(),)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes.


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _PIECE:
        words = _WHOLE_WORDS.match(text, start, start + _PIECE)
        end = words.end() if words else start + _PIECE
        yield text[start:end]
        start = end
    yield text[start:]
