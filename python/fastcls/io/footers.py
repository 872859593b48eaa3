"""The rows under a table that are not data: totals, sources and footnotes."""

import re
from typing import NamedTuple

from fastcls.data.messages import counted
from fastcls.data.spelling import fold
from fastcls.io.header import Row, filled, is_blank

TAIL_ROWS = 30  # a footer is looked for among these

_TOTALS = {
    *("total", "totals", "grand total", "sum", "subtotal", "totale", "totaal", "summe", "gesamt"),
    *("итого", "合计", "总计", "合計"),
}
_STATISTICS = {"average", "mean", "median", "min", "minimum", "max", "maximum", "count"}
_NOTE = re.compile(
    r"(?i)(data )?(sources?|(foot)?notes?|quelle|fuente|fonte) ?:"
    r"|(generated|exported|downloaded|printed|last updated)( (on|at|by|from)\b|:| \d)"
    r"|copyright\b|[*†©]|# |\(?[\d,]+ (rows?|records?)( affected| selected| in set.*)?\)?$"
    r"|end of (report|file|data)\b|```$|[-=+]{3,}$"
)


class Footer(NamedTuple):
    """What ends a table. A row of totals stays, since it may be a row to predict."""

    totals_line: int | None
    left_out: list[int]  # the lines of the filled rows that go

    def notes(self) -> list[str]:
        """Return what the user should be told."""
        if not self.left_out:
            return []
        count, first = counted(len(self.left_out), "row"), self.left_out[0]
        return [f"left out a footer of {count}, from line {first}"]


def find_footer(tail: list[Row], width: int, training: bool) -> Footer:
    """Find the footer among the last rows, blank ones included, of a table of `width` columns."""
    at = [index for index, (_, cells) in enumerate(tail) if not is_blank(cells)]
    rows = [tail[index][1] for index in at]
    firsts = [next(filter(None, map(str.strip, cells))) for cells in rows]
    words = [_summary_word(cells) for cells in rows]
    start = len(rows)
    for i in range(len(rows) - 1, 0, -1) if width > 1 else ():
        note, ragged, lone = _NOTE.match(firsts[i]), len(rows[i]) != width, filled(rows[i]) == 1
        if not (note or ragged or lone or words[i]) or (words[i] and words[i] == words[i - 1]):
            break
        # Of two columns, one may be a text to predict and the other its empty label.
        lone = lone and (ragged or training or width > 2)
        # A blank row sets a footer apart, unless the rows above are spaced out too.
        apart = at[i] - at[i - 1] > 1 and (i < 2 or at[i - 1] - at[i - 2] == 1)
        totals = words[i] and not _TOTALS.isdisjoint(words[i:])
        if totals or (note and (apart or ragged or lone)) or (apart and lone):
            start = i
    lines = [tail[index][0] for index in at[start:]]
    if lines and words[start] in _TOTALS and len(rows[start]) == width:
        return Footer(lines[0], lines[1:])
    return Footer(None, lines)


def _summary_word(cells: list[str]) -> str:
    """Return the word, such as "total", that starts a row of nothing else but numbers."""
    values = filter(str.strip, cells)
    word = fold(next(values)[:20]).rstrip(": ")
    if word not in _TOTALS and word not in _STATISTICS:
        return ""
    rest = "".join(values)
    return word if rest and not any(map(str.isalpha, rest)) else ""
