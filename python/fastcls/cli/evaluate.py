"""`fastcls evaluate`."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from fastcls.cli.info import show_scores
from fastcls.cli.inputs import NAMELESS, open_for
from fastcls.cli.labelled import read_labelled
from fastcls.cli.model import SavedModel
from fastcls.cli.options import ColumnFlags, Data
from fastcls.cli.outputs import check_output
from fastcls.cli.terminal import note, percent, say, show_table
from fastcls.data.labels import match_labels
from fastcls.data.messages import counted
from fastcls.data.reading import Reading
from fastcls.data.table import Table
from fastcls.extras import needs_extra
from fastcls.files import atomic_write
from fastcls.training.outcomes import Outcomes

_BLOCK_LOGITS = 4_000_000


class Evaluation(NamedTuple):
    """The labelled rows of a file, and what the model made of them.

    Attributes:
        table: The model's input.
        names: The model's classes, then any that only this file has.
    """

    model: SavedModel
    table: Table
    reading: Reading
    targets: list[str]
    names: list[str]
    outcomes: Outcomes
    metrics: dict[str, Any]


def evaluate(
    path: Path, data: Data, flags: ColumnFlags, report: Path | None, as_json: bool
) -> None:
    """Print a model's metrics on `data`, and write the `report` if one is named."""
    check_output(report, path, data.path)
    evaluation = _evaluation(SavedModel.load(path), data, flags)
    metrics, multilabel = evaluation.metrics, evaluation.model.multilabel
    if report:
        with needs_extra("cli"):
            from fastcls.cli.report import render  # which loads matplotlib

        page = render(evaluation, path.name)
        with atomic_write(report, "w", encoding="utf-8", errors="replace") as file:
            file.write(page)
    if as_json:
        print(json.dumps(metrics, indent=2))
        return
    say(f"On {counted(metrics['rows'], 'row')} of {evaluation.table.source}:")
    shares = ("precision", "recall", "f1")
    rows = [
        (name, *(percent(scores[share]) for share in shares), f"{scores['rows']:,}")
        for name, scores in metrics["classes"].items()
    ]
    heads = "label" if multilabel else "class", "precision", "recall", "F1", "rows"
    show_table(heads, rows, "<>>>>")
    show_scores(metrics)
    if report:
        say()
        say(f"Wrote {report}.")


def _evaluation(model: SavedModel, data: Data, flags: ColumnFlags) -> Evaluation:
    with open_for(model, data, flags, labelled=True) as columns:
        # In these formats, a row with no label is how "none of the labels" is written.
        required = [] if model.multilabel and columns.file.format in NAMELESS else columns.targets
        missing = (*model.schema.options.missing, *data.cells.missing)
        rows = read_labelled(columns.file, columns.positions, required, missing)
    notes: list[str] = []
    labels = match_labels(rows, columns.targets, model.classes, model.multilabel, notes)
    table, reading = columns.input_of(rows), Reading(data.cells)
    step = max(1, _BLOCK_LOGITS // len(model.names))
    blocks = (
        model.logits(table.take(slice(at, at + step)) if step < len(table) else table, reading)
        for at in range(0, len(table), step)
    )
    outcomes, names = Outcomes.of(blocks, labels.codes), labels.classes.tolist()
    note(*notes, *reading.notes())
    metrics = outcomes.scores(names, len(model.names))
    return Evaluation(model, table, reading, columns.targets, names, outcomes, metrics)
