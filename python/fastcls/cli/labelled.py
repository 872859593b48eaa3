"""The rows of a file that have labels, for `train` and `evaluate`."""

from collections.abc import Hashable, Sequence
from typing import Any

from fastcls.cli.terminal import note
from fastcls.data.labels import labelled_rows
from fastcls.data.reading import Missing
from fastcls.data.table import Table
from fastcls.io import TableFile

_FEW_ROWS = 10  # Among so few, a real row may be the only one with its values.


def read_labelled(
    file: TableFile, positions: Sequence[int], targets: Sequence[str], missing: Sequence[str]
) -> Table:
    """Read the columns at `positions`, without totals, a subheader or rows that lack `targets`."""
    table = file.read(positions)
    if file.totals_line and len(table) > 1:
        assert table.origin is not None
        table = table.take(table.origin.lines != file.totals_line)
        file.notes.append(f"left out line {file.totals_line}, which is a row of totals")
    if file.header_line and _is_subheader(table, targets[0]):
        file.notes.append(f"left out {table.line(0)}, which is a second row of the header")
        table = table.take(slice(1, None))
    table = labelled_rows(table, targets, Missing(tuple(missing)), file.notes)
    note(*file.notes)
    return table


def _is_subheader(table: Table, target: str) -> bool:
    """Whether the first row has, in most columns, one word that those columns have nowhere else.

    SurveyMonkey writes such a row of "Response", which would become a class.
    """

    def lone_first(name: Hashable) -> Any:
        cells = table.factor(name)
        return cells.at(0) if cells.counts[cells.codes[0]] == 1 else None

    word = lone_first(target) if len(table) > _FEW_ROWS else None
    if not (isinstance(word, str) and word.isalpha()):
        return False
    return sum(lone_first(name) == word for name in table.names) > max(2, len(table.names) / 2)
