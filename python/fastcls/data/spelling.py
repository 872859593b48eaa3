"""When two spellings of a name or a value are the same one."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from fastcls import _core
from fastcls.data.messages import InputError, listed, quoted

PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
)
# Raised and lowered digits, and fractions. NFKC would turn ten cubed into 103.
_SMALL_DIGITS = "([\xb2\xb3\xb9\xbc-\xbe\u2070\u2074-\u2079\u2080-\u2089\u2150-\u215f]+)"
# Joiners, variation selectors and tags are invisible, but shape their neighbours, as in emoji.
_SHAPING = "[\u200c\u200d\ufe00-\ufe0f\U000e0020-\U000e01ef]"
_MOST_COMPARED = 2000  # names that a mistyped one is compared with


def _without_invisible(text: str) -> str:
    """Drop the characters that the tokenizer takes for invisible, and narrow full-width ASCII."""
    return _core.prenormalize(text, 2)


def visible(text: str) -> str:
    """Remove the characters that change nothing on screen, and store all accents in one way."""
    text = text.replace("\0", "")
    if text.isascii():
        return text
    if len(_without_invisible(text)) < len(text):
        gone = (c for c in set(text) if not (_without_invisible(c) or re.match(_SHAPING, c)))
        text = text.translate(dict.fromkeys(map(ord, gone)))
    return unicodedata.normalize("NFC", text)


def tidy(text: str) -> str:
    """Remove the differences that nobody can see: stray spaces, and how accents are stored."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(visible(text).split())


def plain(text: str) -> str:
    """Tidy `text`, and undo full-width forms and a word processor's quotes and dashes."""
    if not text.isascii():
        parts = re.split(_SMALL_DIGITS, _without_invisible(text))
        parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
        text = "".join(parts).translate(PLAIN_PUNCTUATION)
    return tidy(text)


def exact(text: str) -> str:
    """Return a category as it is spelled. 2.0 is 2, since one gap makes pandas write all so."""
    text = tidy(text)
    if ".0" in text and (whole := re.fullmatch(r"(-?\d+)\.0+", text)):
        return whole[1]
    return text


def fold(text: str) -> str:
    """Return what all spellings of `text` share, whatever their letter case or final period."""
    text = exact(text if text.isascii() else plain(text)).casefold()
    if not text.isascii():
        # Turkish has a dotless i, whose capital is I, and a dotted capital, which `casefold` turns
        # into an i and a second dot.
        text = text.replace("i\u0307", "i").replace("\u0131", "i")
    return text.removesuffix(".") or text


def nearest(text: str, choices: Iterable[str]) -> str | None:
    """Return the choice of which `text` may be a mistyping."""
    import difflib

    by_key = {fold(choice)[:100]: choice for choice in choices}
    key = fold(text)[:100]
    letters = set(key)
    likely = sorted(by_key, key=lambda other: len(letters.symmetric_difference(other)))
    matches = difflib.get_close_matches(key, likely[:_MOST_COMPARED], n=1, cutoff=0.7)
    return by_key[matches[0]] if matches else None


class Names:
    """Finds a column by its name: by the exact spelling first, then by any other."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self._source = source
        self._exact: dict[str, list[int]] = {}
        self._folded: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            if name:
                self._exact.setdefault(name, []).append(position)
                self._folded.setdefault(fold(name), []).append(position)

    def matches(self, name: str) -> list[int]:
        """Return the positions of the columns that `name` may mean."""
        exactly = self._exact.get(name) or self._exact.get(tidy(name))
        return exactly or self._folded.get(fold(name), [])

    def find(self, name: str) -> int:
        """Return the position of the one column that `name` means."""
        match self.matches(name):
            case [position]:
                return position
            case [first, second, *_]:
                raise InputError(
                    f"{self._source}: columns {first + 1} and {second + 1} are both named "
                    f"{quoted(name)}; rename one"
                )
        guess = nearest(name, self._exact)
        hint = f"did you mean {quoted(guess)}?" if guess else f"it has {listed(self._exact)}"
        raise InputError(f"{self._source} has no column {quoted(name)}; {hint}")

    def find_all(self, flags: Iterable[str]) -> list[int]:
        """Return the positions for a repeated flag, whose values may be lists with commas."""
        names = [
            name for flag in flags for name in ([flag] if self.matches(flag) else flag.split(","))
        ]
        return list(dict.fromkeys(map(self.find, names)))
