"""The n-grams of a body of texts, and their TF-IDF weights."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastcls import _core
from fastcls.data.ngram_options import NgramOptions
from fastcls.ops.ngrams import NEWEST_TOKENIZER, folded
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

_DEFAULT_OPTIONS = NgramOptions()
_MOST_NGRAMS = 1 << 29  # The limit of the kernels.
_MOST_COUNTED_CHARACTERS = 1 << 25  # A larger body of texts is sampled.
_FEW_TEXTS = 200  # Among this many texts or fewer, an n-gram of a single text is kept too.
_PIVOT_SAMPLE = 256  # texts
_MOST_CACHED_ENTRIES = 6 << 24  # Of 8 bytes each. Past this, training encodes each batch anew.
_CHUNK_ROWS, _CHUNK_ENTRIES = 4096, 6 << 20  # Evaluated at a time, whichever is less.


class Vocabulary:
    """The n-grams of tokens and characters that `options` asks for, known by their hashes `keys`.

    `weights` are their inverse document frequencies. `tokenizer` is the version of the rules that
    find n-grams in a text; a vocabulary keeps the one that it was made with. Only the highest
    `key_bits` of a hash count, and the other bits of each key are 1.

    Any number of threads may `encode` at once, also while one thread calls `add`.
    """

    def __init__(
        self,
        keys: Array | None = None,
        weights: Array | None = None,
        tokenizer: int = NEWEST_TOKENIZER,
        options: NgramOptions = _DEFAULT_OPTIONS,
        key_bits: int = 64,
    ) -> None:
        self.keys = np.empty(0, np.int64) if keys is None else keys
        self.weights = np.empty(0, np.float32) if weights is None else weights
        self.tokenizer, self.options, self.key_bits = tokenizer, options, key_bits
        self._index = self._new_index()

    def _new_index(self) -> _core.NgramIndex:
        words, characters, _, unknown_weight, pivot = self.options
        rules = self.tokenizer, words, characters, unknown_weight, pivot
        return _core.NgramIndex(self.keys, self.weights, *rules, self.key_bits)

    @classmethod
    def of(
        cls,
        texts: Sequence[str],
        options: NgramOptions = _DEFAULT_OPTIONS,
        candidates: int | None = None,
    ) -> Self:
        """Return the vocabulary of `texts`, by the newest tokenizer.

        A caller that will prune it may ask for up to `candidates` n-grams, past `max_features`.
        """
        most = candidates or options.max_features
        keys, weights = cls(options=options._replace(max_features=most)).new_in(texts)
        if len(texts) <= _FEW_TEXTS and len(keys) != most:
            # A held-out text's own n-grams are in this vocabulary, and shorten its other entries.
            # Those of a new text must do the same, or it would get larger logits than were tested.
            options = options._replace(unknown_weight=float(weights.max(initial=0)))
        return cls(keys, weights, options=options)

    def pivoted(self, texts: Sequence[str]) -> Self:
        """Return a vocabulary whose rows are longer for texts with more n-grams than these have."""
        spans = self.encode(texts[:: math.ceil(len(texts) / _PIVOT_SAMPLE)]).spans
        options = self.options._replace(pivot=max(1.0, float(np.diff(spans).mean())))
        return type(self)(self.keys, self.weights, self.tokenizer, options)

    def shortened(self) -> Self:
        """Return a vocabulary whose keys compress to about half. No n-grams can be added to it.

        The keys stay distinct, and fewer than one unknown n-gram in 30,000 passes for a known one.
        """
        for bits in range(max(32, len(self).bit_length() + 15), self.key_bits):
            keys = self.keys | (1 << 64 - bits) - 1
            if np.diff(np.sort(keys)).all():
                return type(self)(keys, self.weights, self.tokenizer, self.options, bits)
        return self

    def state(self) -> dict[str, Any]:
        """Return plain data for `fastcls.save`."""
        ngrams = {"tokenizer": self.tokenizer, "keys": self.keys, "weights": self.weights}
        return ngrams | self.options._asdict() | {"key_bits": self.key_bits}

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
        return cls(keys, weights, tokenizer, NgramOptions.checked(state), state.get("key_bits", 64))

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.keys, self.weights, self.tokenizer, self.options, self.key_bits)

    def new_in(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """Return the keys and weights of the n-grams of `texts` that are worth adding.

        The most frequent come first, so that their rows of a table share lines of the cache.
        """
        room = min(self.options.max_features or _MOST_NGRAMS, _MOST_NGRAMS) - len(self)
        if room <= 0:
            return self.keys[:0], self.weights[:0]
        if (characters := sum(map(len, texts))) > _MOST_COUNTED_CHARACTERS:
            count = math.ceil(len(texts) * _MOST_COUNTED_CHARACTERS / characters)
            texts = [texts[i] for i in np.random.default_rng(0).choice(len(texts), count, False)]
        least = 1 if len(texts) <= _FEW_TEXTS else 2
        keys, counts = self._index.count_new(folded(texts, self.tokenizer), least, room)
        return keys, 1 + np.log((1 + len(texts)) / (1 + counts), dtype=np.float32)

    def add(self, keys: Array, weights: Array) -> None:
        """Append what `new_in` returned. The index is made anew if it is full or being read."""
        self.keys, self.weights = np.append(self.keys, keys), np.append(self.weights, weights)
        if not self._index.add(keys, weights):
            self._index = self._new_index()

    def encode(self, texts: Sequence[str]) -> SparseRows:
        """Return a row for each text, with a column for each n-gram."""
        return SparseRows(*self._index.weigh(folded(texts, self.tokenizer)))

    def spread(self, texts: list[str], amounts: SparseRows, starts: Array, bounds: Array) -> Array:
        """Share the `amounts` of each text's n-grams among the words that those touch.

        The texts have been `folded`. The words of text t begin at `starts[bounds[t]:bounds[t+1]]`.
        """
        return self._index.spread(texts, amounts.ids, amounts.values, amounts.spans, starts, bounds)


def _are_clustered(keys: Array) -> bool:
    """Whether some keys lie far closer together than hashes do, which makes indexing quadratic."""
    # A range of values in which 512 hashes or more are expected never has twice its share.
    if (bits := (len(keys) // 512).bit_length() - 1) < 1:
        return False
    ranges = keys >> (64 - bits)
    ranges &= (1 << bits) - 1
    return bool(np.bincount(ranges).max() > 2 * len(keys) >> bits)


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

    def take(self, rows: Array) -> "TextRows":
        """Return these rows, still as texts."""
        codes = rows if self.codes is None else self.codes[rows]
        return TextRows(self.vocabulary, self.texts, codes)

    def strings(self, rows: Array) -> list[str]:
        """Return the texts of these rows."""
        return [self.texts[i] for i in (rows if self.codes is None else self.codes[rows]).tolist()]

    @property
    def chunk(self) -> int:
        """How many consecutive rows to evaluate at a time, so that they take little memory."""
        chunk = _CHUNK_ROWS
        if self.vocabulary.options.per_character * sum(map(len, self.texts)) <= _CHUNK_ENTRIES:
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
        return np.minimum(self.vocabulary.options.per_character * lengths, len(self.vocabulary))
