"""The first step of the n-gram tokenizer: what needs Unicode's tables.

The other steps are in `cpp/kernels/ngrams_tokenizer.h`. The rules of a released version never
change, because saved models hold the hashes of the n-grams that those rules gave.
"""

import re
from collections.abc import Iterable, Iterator
from unicodedata import normalize

from fastcls import _core

NEWEST_TOKENIZER = 2

_PIECE = 1 << 16  # Normalising takes over ten bytes a character, so long texts are cut up first.


def folded(texts: Iterable[str], tokenizer: int) -> list[str]:
    """Return `texts` without the differences of letter case, width and composition.

    ASCII texts are returned as they are, since the kernel folds their case.
    """
    return [text if text.isascii() else _fold(text, tokenizer) for text in texts]


def _fold(text: str, tokenizer: int) -> str:
    if len(text) > _PIECE:
        return "".join([_fold_piece(piece, tokenizer) for piece in _pieces(text)])
    return _fold_piece(text, tokenizer)


def _fold_piece(text: str, tokenizer: int) -> str:
    return normalize("NFKC", _core.prenormalize(text, tokenizer)).casefold()


def _pieces(text: str) -> Iterator[str]:
    """Cut `text` before ASCII, Chinese or Hangul syllables, which never join what precedes them."""
    boundary, start = re.compile("[\0-\x7f\u4e00-\u9fff\uac00-\ud7a3]"), 0
    while cut := boundary.search(text, start + _PIECE):
        yield text[start : cut.start()]
        start = cut.start()
    yield text[start:]
