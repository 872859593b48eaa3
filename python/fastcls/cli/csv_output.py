"""Writing CSV in which no text becomes a formula, however a spreadsheet splits the lines."""

import re
from collections.abc import Sequence

import numpy as np

from fastcls.data.messages import printable
from fastcls.ops.op import Array

_SIGNS = "-+=@\uff0d\uff0b\uff1d\uff20"
_NUMBER = r"[-+][0-9.,]++(?:[eE][-+]?[0-9]++)?%? *+"
_NEEDS_CARE = re.compile(f'[{_SIGNS}",\r\n]')
_NEEDS_QUOTES = re.compile('[",\r\n]')
_FORMULA = re.compile(rf"[\s\x00-\x1f]*+(?!{_NUMBER}\Z)[{_SIGNS}].", re.DOTALL)
# A spreadsheet that separates at semicolons or tabs does not see our quotes around a cell. For it,
# a cell starts after each of those marks and after each line break.
_INNER_FORMULA = re.compile(
    rf'([;\t\r\n])(?=(?:[^\S\t\r\n]|["\x00-\x08\x0e-\x1f])*+(?!{_NUMBER}(?:[;\t\r\n]|\Z))[{_SIGNS}])'
)


def as_cells(texts: list[str], for_terminal: bool) -> Array:
    """Return texts as they are written in CSV, in an array of objects."""
    if for_terminal:
        texts = list(map(printable, texts))
    if _NEEDS_CARE.search("".join(texts)):
        texts = [_as_cell(text) if _NEEDS_CARE.search(text) else text for text in texts]
    return np.array(texts, object)


def _as_cell(text: str) -> str:
    """Put an apostrophe before each formula, and quotes around a cell that needs them."""
    text = _INNER_FORMULA.sub(r"\1'", f"'{text}" if _FORMULA.match(text) else text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def as_lines(columns: Sequence[Array], numbers: Array) -> bytes:
    """Return a line for each row: its cells from `as_cells`, then its numbers to six digits."""
    line = ",".join(["%s"] * len(columns) + ["%.6g"] * numbers.shape[1]) + "\n"
    cells = np.column_stack([*columns, numbers.astype(object)])
    return (line * len(cells) % tuple(cells.ravel().tolist())).encode(errors="backslashreplace")
