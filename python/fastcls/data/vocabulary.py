"""The n-grams of a body of texts, and their TF-IDF weights."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.ngrams import folded
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

_MOST_NGRAMS = 1 << 20
_MOST_COUNTED_CHARACTERS = 1 << 25  # A larger body of texts is sampled.
_FEW_TEXTS = 200  # Among this many texts or fewer, an n-gram of a single text is kept too.
# Encoded texts take up to 48 bytes a character. Past this, training encodes each batch anew.
_MOST_CACHED_CHARACTERS = 1 << 24
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 4096, 1 << 20  # Evaluated at a time, whichever is less.


class Vocabulary:
    """Token 1-2-grams and character 2-5-grams, known by their hashes `keys`.

    `weights` are their inverse document frequencies. `tokenizer` is the version of the rules that
    find n-grams in a text; a vocabulary keeps the one that it was made with.
    """

    def __init__(
        self, keys: Array | None = None, weights: Array | None = None, tokenizer: int = 1
    ) -> None:
        self.keys = np.empty(0, np.int64) if keys is None else keys
        self.weights = np.empty(0, np.float32) if weights is None else weights
        self.tokenizer = tokenizer
        self._index = _core.NgramIndex(self.keys, self.weights)

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Vocabulary":
        """Return the vocabulary of `texts`, by the newest tokenizer."""
        return cls(*cls().new_in(texts))

    def state(self) -> dict[str, Any]:
        """Return plain data for `fastcls.save`."""
        return {"tokenizer": self.tokenizer, "keys": self.keys, "weights": self.weights}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Vocabulary":
        """Undo `state`. Raise ValueError for data that fitting cannot have given."""
        keys, weights = state["keys"], state["weights"]
        if (keys.dtype, keys.ndim) != (np.int64, 1) or not ((weights > 0) & (weights < 1e3)).all():
            raise ValueError("the n-grams' keys or weights are not ones that fit gives")
        if _are_clustered(keys):
            raise ValueError("the n-grams' keys are not hashes")
        return cls(keys, weights, state["tokenizer"])

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.keys, self.weights, self.tokenizer)

    def new_in(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """Return the keys and weights of the further n-grams that at least two of `texts` have."""
        if len(self) >= _MOST_NGRAMS:
            return self.keys[:0], self.weights[:0]
        if (characters := sum(map(len, texts))) > _MOST_COUNTED_CHARACTERS:
            count = math.ceil(len(texts) * _MOST_COUNTED_CHARACTERS / characters)
            texts = [texts[i] for i in np.random.default_rng(0).choice(len(texts), count, False)]
        keys, counts = _core.count_ngrams(*folded(texts), 1 if len(texts) <= _FEW_TEXTS else 2)
        new = self._index.absent(keys)
        # The most frequent come first, so that their rows of a table share lines of the cache.
        rarity = -np.minimum(counts[new], 2**15).astype(np.int32)
        new = new[rarity.astype(np.int16).argsort(kind="stable")][: _MOST_NGRAMS - len(self)]
        weights = 1 + np.log((1 + len(texts)) / (1 + counts[new]), dtype=np.float32)
        return keys[new], weights

    def add(self, keys: Array, weights: Array) -> None:
        """Append what `new_in` returned. The index is made anew only when it has to double."""
        self.keys, self.weights = np.append(self.keys, keys), np.append(self.weights, weights)
        if not self._index.add(keys, weights):
            self._index = _core.NgramIndex(self.keys, self.weights)

    def encode(self, texts: Sequence[str]) -> SparseRows:
        """Return a row for each text, with a column for each n-gram."""
        return SparseRows(*self._index.weigh(*folded(texts)))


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
        return (
            distinct if len(places) == len(codes) else distinct[np.array([*map(places.get, codes)])]
        )

    @property
    def chunk(self) -> int:
        """How many rows to evaluate at a time, so that their n-grams take little memory."""
        characters = sum(map(len, self.texts))
        return min(_CHUNK_TEXTS, 1 + _CHUNK_CHARACTERS * len(self.texts) // max(1, characters))

    def cached(self) -> "SparseRows | TextRows":
        """Return all rows encoded, for training, or `self` if they would take too much memory."""
        if sum(map(len, self.texts)) > _MOST_CACHED_CHARACTERS:
            return self
        rows = self.vocabulary.encode(self.texts)
        return rows if self.codes is None else rows[self.codes]
