"""Which n-grams a vocabulary has, and how the rows that it gives are scaled."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self

MAX_FEATURES = 1 << 20
_LONGEST_NGRAM = 8


class NgramOptions(NamedTuple):
    """The defaults are also those of a saved vocabulary that names no options.

    Attributes:
        word_ngrams: The least and the most tokens in an n-gram, or None for no such n-grams.
        char_ngrams: The same for characters.
        max_features: The most n-grams in the vocabulary, or None for no limit.
        unknown_weight: With this weight, each unknown n-gram of a text counts in its row's length.
        pivot: Unless it is 0, a row of n entries is multiplied by the fourth root of n / pivot.
    """

    word_ngrams: tuple[int, int] | None = (1, 2)
    char_ngrams: tuple[int, int] | None = (2, 5)
    max_features: int | None = MAX_FEATURES
    unknown_weight: float = 0.0
    pivot: float = 0.0

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """Return the options that `given` names, or raise ValueError for one that is not valid."""
        words, characters, most, unknown, pivot = (
            given.get(name, default) for name, default in cls._field_defaults.items()
        )
        if most is not None and not (isinstance(most, Integral) and int(most) > 0):
            raise ValueError(
                f"max_features is {most!r:.40}, but must be a positive integer or None"
            )
        if not all(type(own) is float and (own == 0 or 1 <= own < 1e9) for own in (unknown, pivot)):
            raise ValueError("the n-grams' scaling is not one that fit gives")
        words, characters = _lengths("word_ngrams", words), _lengths("char_ngrams", characters)
        return cls(words, characters, None if most is None else int(most), unknown, pivot)

    @property
    def per_character(self) -> int:
        """The most n-grams that start at one character, apart from a single syllable."""
        return sum(own[1] - own[0] + 1 for own in (self.word_ngrams, self.char_ngrams) if own)


def _lengths(name: str, pair: Any) -> tuple[int, int] | None:
    match pair:
        case None:
            return None
        case [Integral() as low, Integral() as high] if (
            1 <= int(low) <= int(high) <= _LONGEST_NGRAM
        ):
            return int(low), int(high)
    raise ValueError(
        f"{name} is {pair!r:.40}, but must be None or a pair (min_n, max_n) of integers "
        f"with 1 <= min_n <= max_n <= {_LONGEST_NGRAM}"
    )
