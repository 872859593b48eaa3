"""`fastcls predict`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from fastcls.cli.csv_output import as_cells, as_lines
from fastcls.cli.inputs import open_for
from fastcls.cli.model import REASONS, SavedModel
from fastcls.cli.options import ColumnFlags, Data, RuleFlags
from fastcls.cli.outputs import check_output
from fastcls.cli.rule import with_flags
from fastcls.cli.terminal import note
from fastcls.data.blank_rows import blank_rows
from fastcls.data.messages import InputError, counted, quoted
from fastcls.data.reading import Reading
from fastcls.data.values import text_of
from fastcls.files import atomic_write
from fastcls.io import Format
from fastcls.ops.op import Array
from fastcls.predictor.decision import ABSTAINED

_OTHER_FORMATS = (
    *(".xlsx", ".xls", ".parquet", ".tsv", ".json", ".jsonl", ".arff"),
    *(".gz", ".bz2", ".xz", ".zip"),
)


def predict(
    path: Path,
    data: Data,
    output: Path | None,
    flags: ColumnFlags,
    rule: RuleFlags,
    top_k: int | None,
    explain: bool,
) -> None:
    """Write the predictions for `data` to `output`, or to standard output, a block at a time."""
    if output and output.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{output}: predictions are written as CSV, so name a .csv file")
    check_output(output, path, data.path)
    with ExitStack() as stack:
        model = with_flags(SavedModel.load(path), rule)
        file: IO[bytes] = stack.enter_context(atomic_write(output)) if output else sys.stdout.buffer
        for lines in _predictions(model, data, flags, top_k, explain, file.isatty()):
            file.write(lines)


def _predictions(
    model: SavedModel,
    data: Data,
    flags: ColumnFlags,
    top_k: int | None,
    explain: bool,
    for_terminal: bool,
) -> Iterator[bytes]:
    """Yield blocks of output. The header waits for the first, which may be refused."""
    added = ["prediction", *(f"probability_{name}" for name in model.names)]
    if top_k:
        ranks = range(1, min(top_k, len(model.names)) + 1)
        added[1:] = (f"{what}_{rank}" for what in ("class", "probability") for rank in ranks)
    # `prediction` does not say which class is explained if it is empty, or has several labels.
    names_explained = model.multilabel or model.decision.abstains
    if explain:
        pairs = [f"{what}_{i + 1}" for i in range(REASONS) for what in ("reason", "contribution")]
        added[1:1] = ["explained"] * names_explained + pairs
    second_reading = Reading(data.cells)  # so that no note counts a row twice
    # The last label is that of an abstained row.
    labels, reading = as_cells([*model.names, ""], for_terminal), Reading(data.cells)
    decision, abstained = model.decision, 0
    blanks, first_blank = 0, ""
    with open_for(model, data, flags) as columns:
        file = columns.file
        for name in set(columns.kept).intersection(added):
            raise InputError(f"--keep: the output has a column {quoted(name)} of its own")
        names = as_cells(columns.kept + added, for_terminal)
        header = as_lines(list(names[:, None]), np.empty((1, 0)))
        for block in file.blocks(columns.positions, outputs=len(model.names) + 1):
            table = columns.input_of(block)
            logits = model.logits(table, reading)
            if model.is_table and file.format != Format.LIBSVM:
                blank = blank_rows(table, model.schema, reading)
                first_blank = first_blank or (table.line(blank[0]) if len(blank) else "")
                blanks += len(blank)
            cells = [
                as_cells(list(map(text_of, kept.values)), for_terminal)[kept.codes]
                for kept in map(block.factor, columns.kept)
            ]
            decided = decision.decide(logits)
            if model.multilabel:
                cells.append(as_cells(_joined(model, decided), for_terminal))
            else:
                cells.append(labels[decided])
                abstained += int((decided == ABSTAINED).sum())
            if explain:
                explanation, reasons = model.reasons(table, second_reading)
                if names_explained:
                    cells.append(labels[explanation.class_indices])
                cells += _reason_cells(reasons, for_terminal)
            if top_k:
                positions, probabilities = decision.top(logits, top_k)
                cells += list(labels[positions.T])
            else:
                probabilities = decision.probabilities(logits)
            yield header
            yield as_lines(cells, probabilities)
            header = b""
        yield header
    note(*file.notes, *reading.notes())
    if abstained:
        note(f"abstained on {counted(abstained, 'row')}, whose prediction is empty")
    if blanks:
        note(
            f"predicted {counted(blanks, 'row')} in which every column that the model reads is "
            f"missing, the first on {first_blank}"
        )
    if file.totals_line:
        note(f"line {file.totals_line} looks like a row of totals, but has a prediction too")


def _reason_cells(reasons: list[list[tuple[str, float]]], for_terminal: bool) -> Iterator[Array]:
    """Yield a column of names and one of contributions for each rank, with blanks past the last."""
    for rank in range(REASONS):
        pairs = [(r[rank][0], f"{r[rank][1]:.4g}") if rank < len(r) else ("", "") for r in reasons]
        for part in range(2):
            yield as_cells([pair[part] for pair in pairs], for_terminal)


def _joined(model: SavedModel, applies: Array) -> list[str]:
    """Return the labels that apply to each row, between bars."""
    names = np.array(model.names, object)[applies.nonzero()[1]].tolist()
    ends = applies.sum(1).cumsum().tolist()
    return ["|".join(names[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
