"""The rows of a file that have labels, for `train` and `evaluate`."""

from collections.abc import Sequence

from fastcls.cli.terminal import note
from fastcls.data.labels import labelled_rows
from fastcls.data.reading import Missing
from fastcls.data.table import Table
from fastcls.io import TableFile


def read_labelled(
    file: TableFile, positions: Sequence[int], targets: Sequence[str], missing: Sequence[str]
) -> Table:
    """Read the columns at `positions`, without a row of totals or the rows that lack `targets`."""
    table = file.read(positions)
    if file.totals_line and len(table) > 1:
        assert table.origin is not None
        table = table.take(table.origin.lines != file.totals_line)
        file.notes.append(f"left out line {file.totals_line}, which is a row of totals")
    table = labelled_rows(table, targets, Missing(tuple(missing)), file.notes)
    note(*file.notes)
    return table
