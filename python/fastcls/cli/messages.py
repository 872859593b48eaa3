"""Errors and notes, and the one safe way to put a user's text into them."""

import os
import sys
from collections.abc import Iterable
from typing import TextIO

from fastcls.preprocessing.printing import printable


class InputError(ValueError):
    """A fault in a file or a flag. The message names the cause and, if one exists, the cure."""


def shortened(text: str, length: int) -> str:
    """Return `text`, cut to `length` characters."""
    return text if len(text) <= length else text[: length - 3] + "..."


def quoted(text: str) -> str:
    """Return a name or a value as a message shows it."""
    return f"'{shortened(text, 60)}'"


def listed(texts: Iterable[str], most: int = 6) -> str:
    """Return the first few of `texts`, quoted, and how many more there are."""
    texts = list(texts)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + rest


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def note(text: str) -> None:
    """Tell the user of something that was left out or assumed."""
    write_line(f"note: {text}", sys.stderr)


def write_line(text: str, stream: TextIO) -> None:
    """Print `text`. If nobody is reading any longer, the work goes on."""
    try:
        print(printable(text), file=stream, flush=True)
    except BrokenPipeError:
        discard(stream)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream whose pipe has closed, the flush at exit included, nowhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
