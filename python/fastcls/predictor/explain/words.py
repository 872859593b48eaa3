"""The words of a text, as an explanation shows them, and the contributions of their n-grams."""

import re
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from fastcls.data.vocabulary import Vocabulary
from fastcls.ops.ngrams import folded
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

# Punctuation, symbols, emoji, Chinese characters and kana each count as a word.
_ALONE = (
    r"!-/:-@\[-`{-~\xa1-\xa9\xab\xbb\xbf\u060c\u061f\u0964\u2010-\u2bff\u2e00-\ua4cf\uf900-\ufaff"
    r"\uff00-\uff0f\uff1a-\uff20\uff5b-\uff65\U0001f000-\U0001fbff\U00020000-\U0003ffff"
)
_WORD = re.compile(rf"([^\s{_ALONE}]++(?:['\u2019][^\s{_ALONE}]++)*+|\S\ufe0f?)")


class Words(NamedTuple):
    """The words of some texts.

    Attributes:
        pieces: Each text, cut into the space before its first word, that word, and so on in turn.
        bounds: Text t has the words from `bounds[t]` up to `bounds[t + 1]`, among those of all.
    """

    texts: list[str]
    pieces: list[list[str]]
    bounds: Array

    @classmethod
    def of(cls, texts: list[str]) -> "Words":
        pieces = list(map(_WORD.split, texts))
        return cls(texts, pieces, np.cumsum([0, *(len(own) // 2 for own in pieces)]))

    def lists(self) -> list[list[str]]:
        return [own[1::2] for own in self.pieces]

    def spread(self, vocabulary: Vocabulary, amounts: SparseRows) -> Array:
        """Give each word its share of the `amounts` of the n-grams that touch it."""
        texts, starts = folded(self.texts, vocabulary.tokenizer), []
        for text, pieces in zip(self.texts, self.pieces, strict=True):
            if not text.isascii():  # Folding may change a word's length.
                pieces = folded(pieces, vocabulary.tokenizer)
            starts += list(accumulate(map(len, pieces)))[:-1:2]
        return vocabulary.spread(texts, amounts, np.array(starts, np.int64), self.bounds)


class Joiner:
    """Makes texts of some of the words."""

    def __init__(self, words: Words) -> None:
        gaps, own = (
            np.array(list(chain.from_iterable(own[i:-1:2] for own in words.pieces)), object)
            for i in range(2)
        )
        self._gaps, self._words = gaps, own

    def __call__(self, places: Array, lengths: Array) -> list[str]:
        """Join so many of the words at `places` for each text, with a space for any left out."""
        gaps = np.where(np.diff(places, prepend=-2) == 1, self._gaps[places], " ")
        pieces, ends = (gaps + self._words[places]).tolist(), lengths.cumsum().tolist()
        return ["".join(pieces[a:b]).lstrip() for a, b in pairwise([0, *ends])]
