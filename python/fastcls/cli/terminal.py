"""Lines and tables on standard output, in which a user's text is never markup."""

import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from fastcls.cli.messages import shortened, write_line
from fastcls.preprocessing.printing import printable

_WIDEST_CELL = 80


def say(text: str = "") -> None:
    """Print one line."""
    write_line(text, sys.stdout)


def show_table(heads: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """Print a table after a blank line. `align` has < or > for each column.

    Cells are padded and never wrapped, so that each row is one line for grep.
    """
    table = [[printable(shortened(cell, _WIDEST_CELL)) for cell in row] for row in (heads, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    say()
    for row in table:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = zip(row, pads, align, strict=True)
        say("  ".join(cell + pad if to == "<" else pad + cell for cell, pad, to in cells).rstrip())
