"""The n-grams of a body of texts, and their TF-IDF weights."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastcls import _core
from fastcls.ops.ngrams import NEWEST_TOKENIZER, folded
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

_MOST_NGRAMS = 1 << 20
_MOST_COUNTED_CHARACTERS = 1 << 25  # A larger body of texts is sampled.
_FEW_TEXTS = 200  # Among this many texts or fewer, an n-gram of a single text is kept too.
# An entry of a row takes 8 bytes, and a character gives at most about 6 entries.
_ENTRIES_PER_CHARACTER = 6
_MOST_CACHED_ENTRIES = 6 << 24  # Past this, training encodes each batch anew.
_CHUNK_ROWS, _CHUNK_ENTRIES = 4096, 6 << 20  # Evaluated at a time, whichever is less.


class Vocabulary:
    """Token 1-2-grams and character 2-5-grams, known by their hashes `keys`.

    `weights` are their inverse document frequencies. `tokenizer` is the version of the rules that
    find n-grams in a text; a vocabulary keeps the one that it was made with.

    Any number of threads may `encode` at once, also while one thread calls `add`.
    """

    def __init__(
        self,
        keys: Array | None = None,
        weights: Array | None = None,
        tokenizer: int = NEWEST_TOKENIZER,
    ) -> None:
        self.keys = np.empty(0, np.int64) if keys is None else keys
        self.weights = np.empty(0, np.float32) if weights is None else weights
        self.tokenizer = tokenizer
        self._index = _core.NgramIndex(self.keys, self.weights, self.tokenizer)

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        """Return the vocabulary of `texts`, by the newest tokenizer."""
        return cls(*cls().new_in(texts))

    def state(self) -> dict[str, Any]:
        """Return plain data for `fastcls.save`."""
        return {"tokenizer": self.tokenizer, "keys": self.keys, "weights": self.weights}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Undo `state`. Raise ValueError for data that fitting cannot have given."""
        tokenizer, keys, weights = (state.get(name) for name in ("tokenizer", "keys", "weights"))
        if type(tokenizer) is not int or not 1 <= tokenizer <= NEWEST_TOKENIZER:
            raise ValueError(
                f"the n-gram tokenizer is {tokenizer!r:.40}, but this version of fastcls has "
                f"1 to {NEWEST_TOKENIZER}"
            )
        if not (
            isinstance(keys, np.ndarray)
            and isinstance(weights, np.ndarray)
            and (keys.dtype, keys.ndim, weights.dtype.kind) == (np.int64, 1, "f")
            and ((weights > 0) & (weights < 1e3)).all()
        ):
            raise ValueError("the n-grams' keys or weights are not ones that fit gives")
        if _are_clustered(keys):
            raise ValueError("the n-grams' keys are not hashes")
        return cls(keys, weights, tokenizer)

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.keys, self.weights, self.tokenizer)

    def new_in(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """Return the keys and weights of the n-grams of `texts` that are worth adding.

        The most frequent come first, so that their rows of a table share lines of the cache.
        """
        if len(self) >= _MOST_NGRAMS:
            return self.keys[:0], self.weights[:0]
        if (characters := sum(map(len, texts))) > _MOST_COUNTED_CHARACTERS:
            count = math.ceil(len(texts) * _MOST_COUNTED_CHARACTERS / characters)
            texts = [texts[i] for i in np.random.default_rng(0).choice(len(texts), count, False)]
        least = 1 if len(texts) <= _FEW_TEXTS else 2
        room = _MOST_NGRAMS - len(self)
        keys, counts = self._index.count_new(folded(texts, self.tokenizer), least, room)
        return keys, 1 + np.log((1 + len(texts)) / (1 + counts), dtype=np.float32)

    def add(self, keys: Array, weights: Array) -> None:
        """Append what `new_in` returned. The index is made anew if it is full or being read."""
        self.keys, self.weights = np.append(self.keys, keys), np.append(self.weights, weights)
        if not self._index.add(keys, weights):
            self._index = _core.NgramIndex(self.keys, self.weights, self.tokenizer)

    def encode(self, texts: Sequence[str]) -> SparseRows:
        """Return a row for each text, with a column for each n-gram."""
        return SparseRows(*self._index.weigh(folded(texts, self.tokenizer)))


def _are_clustered(keys: Array) -> bool:
    """Whether some keys lie far closer together than hashes do, which makes indexing quadratic."""
    run = 1024  # So many consecutive hashes always span over half of their share of all values.
    ordered = np.sort(keys.view(np.uint64))
    return bool(((ordered[run:] - ordered[:-run]) / 2.0**64 * len(keys) < run / 2).any())


class TextRows:
    """Texts whose n-grams are found when rows are asked for.

    With `codes`, row i is `texts[codes[i]]`, and a negative code counts from the end.
    """

    __slots__ = ("codes", "texts", "vocabulary")

    def __init__(
        self, vocabulary: Vocabulary, texts: list[str], codes: Array | None = None
    ) -> None:
        self.vocabulary, self.texts, self.codes = vocabulary, texts, codes

    def __len__(self) -> int:
        return len(self.texts if self.codes is None else self.codes)

    def __getitem__(self, rows: Array | slice) -> SparseRows:
        texts, encode = self.texts, self.vocabulary.encode
        if self.codes is None:
            return encode(
                texts[rows] if isinstance(rows, slice) else [texts[i] for i in rows.tolist()]
            )
        codes = self.codes[rows].tolist()
        places = {code: place for place, code in enumerate(dict.fromkeys(codes))}
        distinct = encode([texts[code] for code in places])
        if len(places) == len(codes):
            return distinct
        return distinct[np.array([places[code] for code in codes])]

    @property
    def chunk(self) -> int:
        """How many consecutive rows to evaluate at a time, so that they take little memory."""
        chunk = _CHUNK_ROWS
        if _ENTRIES_PER_CHARACTER * sum(map(len, self.texts)) <= _CHUNK_ENTRIES:
            return chunk
        entries = self._most_entries()
        ends = np.append(0, entries if self.codes is None else entries[self.codes]).cumsum()
        while chunk > 1:
            window = min(chunk, len(self))
            if (ends[window:] - ends[: len(ends) - window]).max() <= _CHUNK_ENTRIES:
                break
            chunk //= 2
        return chunk

    def cached(self) -> "SparseRows | TextRows":
        """Return all rows encoded, for training, or `self` if they would take too much memory."""
        if self._most_entries().sum() > _MOST_CACHED_ENTRIES:
            return self
        rows = self.vocabulary.encode(self.texts)
        return rows if self.codes is None else rows[self.codes]

    def _most_entries(self) -> Array:
        """Estimate from above the length of each text's row."""
        lengths = np.fromiter(map(len, self.texts), np.int64, len(self.texts))
        return np.minimum(_ENTRIES_PER_CHARACTER * lengths, len(self.vocabulary))
