"""When two spellings of a name or a value are the same one."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from fastcls.cli.messages import InputError, listed, quoted

_PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
)
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_INVISIBLE = re.compile("[\0\u200b\ufeff]")


def tidy(text: str) -> str:
    """Remove the differences that nobody can see: stray spaces, and how accents are stored."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def plain(text: str) -> str:
    """Tidy `text`, and undo full-width forms and a word processor's quotes and dashes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)
    return tidy(text)


def exact(text: str) -> str:
    """Return a category as it is spelled. 2.0 is 2, since one gap makes pandas write all so."""
    text = tidy(text)
    return whole[1] if ".0" in text and (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def fold(text: str) -> str:
    """Return what all spellings of `text` share, whatever their letter case or final period."""
    text = exact(plain(text)).casefold()
    return text.removesuffix(".") or text


def nearest(text: str, choices: Iterable[str]) -> str | None:
    """Return the choice of which `text` may be a mistyping."""
    by_key = {fold(choice)[:100]: choice for choice in choices}
    matches = difflib.get_close_matches(fold(text)[:100], by_key, n=1, cutoff=0.7)
    return by_key[matches[0]] if matches else None


class Names:
    """Finds a column by its name: by the exact spelling first, then by any other."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self._names, self._source = names, source
        self._exact: dict[str, list[int]] = {}
        self._folded: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            if name:
                self._exact.setdefault(name, []).append(position)
                self._folded.setdefault(fold(name), []).append(position)

    def matches(self, name: str) -> list[int]:
        """Return the positions of the columns that `name` may mean."""
        return self._exact.get(tidy(name)) or self._folded.get(fold(name), [])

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
