"""The error for bad input, and the one safe way to put a user's text into a message."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Control characters, which a terminal obeys, and the marks that reorder the text around them.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_LIST_ARGUMENTS = ("numerical", "categorical", "text", "drop", "missing")
_names_flags = ContextVar("names_flags", default=False)


class InputError(ValueError):
    """A fault in data or in an option. The message names the cause and, if one exists, the cure."""


def printable(text: str) -> str:
    """Return `text` with its control characters spelled out, as in `\\x1b`."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, length: int) -> str:
    """Return `text`, cut to `length` characters."""
    return text if len(text) <= length else text[: length - 3] + "..."


def quoted(value: object) -> str:
    """Return a name or a value as a message shows it. Only a string gets quotes."""
    text = printable(shortened(str(value), 60))
    return f"'{text}'" if isinstance(value, str) else text


def listed(values: Iterable[object], most: int = 6) -> str:
    """Return the first few of `values`, quoted, and how many more there are."""
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def option(name: str, value: object = None) -> str:
    """Spell an option as the user would: `decimal="point"` in Python, `--decimal point` else."""
    if _names_flags.get():
        flag = "--" + ("numeric" if name == "numerical" else name.replace("_", "-"))
        if value is None:
            return flag
        return f"{flag} {quoted(value) if name in _LIST_ARGUMENTS else value}"
    if value is None:
        return f"{name}="
    if name in _LIST_ARGUMENTS:
        return f"{name}=[{quoted(value)}]"
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make `option` spell the flags of the commands, in place of Python's arguments."""
    token = _names_flags.set(True)
    try:
        yield
    finally:
        _names_flags.reset(token)
