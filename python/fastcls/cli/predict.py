"""`fastcls predict`."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from fastcls.cli.messages import InputError, counted, note, quoted
from fastcls.cli.model import Model
from fastcls.cli.options import FileOptions
from fastcls.cli.outputs import check_output
from fastcls.files import atomic_write
from fastcls.preprocessing.printing import printable

_FORMULA = re.compile(r"[\s\x00-\x1f]*[-+=@\uff0d\uff0b\uff1d\uff20].", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?%?\s*")


def predict(
    path: Path, data: str, output: Path | None, options: FileOptions, keep: list[str]
) -> None:
    """Write the predictions for `data` to `output`, or to standard output, a block at a time."""
    if output and output.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".tsv", ".json"):
        raise InputError(f"{output}: predictions are written as CSV, so name a .csv file")
    check_output(output, path, data)
    with ExitStack() as stack:
        model = Model.load(path)
        file: IO[bytes] = stack.enter_context(atomic_write(output)) if output else sys.stdout.buffer
        for rows in _predictions(model, data, options, keep):
            text = io.StringIO()
            if file.isatty():
                rows = (list(map(printable, row)) for row in rows)
            csv.writer(text, lineterminator="\n").writerows(rows)
            file.write(text.getvalue().encode())


def _predictions(
    model: Model, data: str, options: FileOptions, keep: list[str]
) -> Iterator[Iterable[Sequence[str]]]:
    """Yield blocks of output rows. The header waits for the first, which may be refused."""
    columns, classes = model.columns(), model.classes
    labels = np.array(list(map(_as_text, classes)), object)
    with model.open(data, options, [column.name for column in columns]) as opened:
        table, converter, positions = opened
        kept = table.columns.find_all(keep)
        added = ["prediction", *(f"probability_{name}" for name in classes)]
        for name in {table.names[position] for position in kept}.intersection(added):
            raise InputError(f"--keep: the output has a column {quoted(name)} of its own")
        header = [[_as_text(table.names[position]) for position in kept] + added]
        blanks = first_blank = 0
        for block in table.blocks(positions + kept, outputs=len(added)):
            frame = converter.convert(columns, block[: len(columns)])
            blank = block[0].lines[frame.isna().all(axis=1)]
            blanks, first_blank = blanks + len(blank), first_blank or blank[:1].sum()
            probabilities = model.probabilities(frame)
            copies = [
                np.array(list(map(_as_text, cells.values)), object)[cells.codes]
                for cells in block[len(columns) :]
            ]
            numbers = [map("%.6g".__mod__, column) for column in probabilities.T.tolist()]
            yield header
            yield zip(*copies, labels[probabilities.argmax(1)], *numbers, strict=True)
            header = []
        yield header
    converter.report()
    if blanks:
        note(
            f"predicted {counted(blanks, 'row')} in which every column that the model reads is "
            f"missing, the first on line {first_blank}"
        )
    if table.totals_line:
        note(f"line {table.totals_line} looks like a row of totals, but has a prediction too")


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
