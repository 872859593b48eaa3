"""Lines, notes and tables on the terminal, in which a user's text is never markup."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from fastcls.data.messages import printable, shortened

_WIDEST_CELL = 80


def say(text: str = "") -> None:
    """Print one line on standard output."""
    write_line(text, sys.stdout)


def note(*texts: str) -> None:
    """Tell the user, on standard error, of what was left out or assumed."""
    for text in texts:
        write_line(f"note: {text}", sys.stderr)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show what Python's users get as a warning without its place in the source."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        yield


def write_line(text: str, stream: TextIO) -> None:
    """Print `text`. If nobody is reading any longer, the work goes on."""
    try:
        print(printable(text), file=stream, flush=True)
    except BrokenPipeError:
        discard(stream)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream whose pipe has closed, the flush at exit included, nowhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def percent(share: float | None) -> str:
    """Return a share as the tables show it. None is a share of no rows."""
    return "-" if share is None else f"{share:.1%}"


def show_table(heads: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """Print a table after a blank line. `align` has < or > for each column.

    Cells are padded and never wrapped, so that each row is one line for grep.
    """
    from rich.cells import cell_len

    table = [[printable(shortened(cell, _WIDEST_CELL)) for cell in row] for row in (heads, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    say()
    for row in table:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = zip(row, pads, align, strict=True)
        say("  ".join(cell + pad if to == "<" else pad + cell for cell, pad, to in cells).rstrip())
