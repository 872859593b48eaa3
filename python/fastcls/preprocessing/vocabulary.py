"""The n-grams of a body of texts, and their TF-IDF weights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.ngrams import folded
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

_MOST_NGRAMS = 1 << 20
_MOST_CHARACTERS = 1 << 25  # counted at a time; a larger body of texts is sampled
_CROWD = 1024  # so many hashes never lie within half of the room that is their share
_FEW_TEXTS = 200  # among which even an n-gram of one text is worth keeping


class Vocabulary:
    """Word 1-2-grams and character 2-5-grams, known by their hashes `keys`."""

    def __init__(self, keys: Array | None = None, weights: Array | None = None) -> None:
        self.keys = np.empty(0, np.int64) if keys is None else keys
        self.weights = np.empty(0, np.float32) if weights is None else weights
        self._index = _core.NgramIndex(self.keys, self.weights)

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Vocabulary":
        return cls(*cls().new_in(texts))

    @classmethod
    def restored(cls, keys: Array, weights: Array) -> "Vocabulary":
        """Check arrays from a file. Keys that are no hashes would take quadratic time to index."""
        if (keys.dtype, keys.ndim) != (np.int64, 1) or not ((weights > 0) & (weights < 1e3)).all():
            raise ValueError("the n-grams' keys or weights are not ones that fit gives")
        ordered = np.sort(keys.view(np.uint64))
        if ((ordered[_CROWD:] - ordered[:-_CROWD]) / 2.0**64 * len(keys) < _CROWD / 2).any():
            raise ValueError("the n-grams' keys are not hashes")
        return cls(keys, weights)

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.keys, self.weights)

    def new_in(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """Return the keys and weights of the further n-grams that at least two of `texts` have."""
        if len(self) >= _MOST_NGRAMS:
            return self.keys[:0], self.weights[:0]
        if (characters := sum(map(len, texts))) > _MOST_CHARACTERS:
            count = math.ceil(len(texts) * _MOST_CHARACTERS / characters)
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
