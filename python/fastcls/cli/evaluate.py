"""`fastcls evaluate`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fastcls.cli.info import show_rule, show_scores
from fastcls.cli.inputs import NAMELESS, open_for
from fastcls.cli.labelled import read_labelled
from fastcls.cli.model import SavedModel
from fastcls.cli.options import ColumnFlags, Data, RuleFlags
from fastcls.cli.outputs import check_output
from fastcls.cli.rule import with_flags
from fastcls.cli.terminal import note, percent, say, show_table
from fastcls.data.labels import Labels, match_labels
from fastcls.data.messages import InputError, counted
from fastcls.data.reading import Reading
from fastcls.data.table import Table
from fastcls.extras import needs_extra
from fastcls.files import atomic_write
from fastcls.ops.op import Array
from fastcls.training.outcomes import Outcomes

_BLOCK_LOGITS = 4_000_000


class Rows(NamedTuple):
    """The labelled rows of a file. `table` is the model's input, and `targets` are columns."""

    table: Table
    reading: Reading
    targets: list[str]
    labels: Labels

    def logits(self, model: SavedModel) -> Iterator[Array]:
        """Yield the calibrated logits, a block of rows at a time."""
        table, step = self.table, max(1, _BLOCK_LOGITS // len(model.names))
        for at in range(0, len(table), step):
            block = table.take(slice(at, at + step)) if step < len(table) else table
            yield model.logits(block, self.reading)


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
    path: Path,
    data: Data,
    flags: ColumnFlags,
    rule: RuleFlags,
    top_k: int | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Print a model's metrics on `data`, and write the `report` if one is named."""
    check_output(report, path, data.path)
    model = with_flags(SavedModel.load(path), rule)
    if top_k and model.multilabel:
        raise InputError("--top-k scores a model of one class a row, but this one is multi-label")
    evaluation = _evaluation(model, data, flags, top_k, curves=report is not None)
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
    show_rule(model)
    say(f"On {counted(metrics['rows'], 'row')} of {evaluation.table.source}:")
    shares = ("precision", "recall", "f1")
    rows = [
        (name, *(percent(scores[share]) for share in shares), f"{scores['rows']:,}")
        for name, scores in metrics["classes"].items()
    ]
    heads = "label" if multilabel else "class", "precision", "recall", "F1", "rows"
    show_table(heads, rows, "<>>>>")
    # A threshold's metric is shown. The F1 of the second of two classes is in the table above.
    shown = {"balanced_accuracy": ["balanced_accuracy"], "f1": ["macro_f1"] * multilabel}
    show_scores(metrics, shown.get(model.decision.rule.metric or "", []))
    if "unknown_rejected" in metrics:
        say()
        say(
            f"It answers {percent(metrics['known_coverage'])} of the rows of its own classes, and "
            f"abstains on {percent(metrics['unknown_rejected'])} of the others."
        )
    if report:
        say()
        say(f"Wrote {report}.")


def read_rows(model: SavedModel, data: Data, flags: ColumnFlags, notes: list[str]) -> Rows:
    """Read a file's labelled rows, and add to `notes` what labels the model lacks."""
    with open_for(model, data, flags, labelled=True) as columns:
        # In these formats, a row with no label is how "none of the labels" is written.
        required = [] if model.multilabel and columns.file.format in NAMELESS else columns.targets
        missing = (*model.schema.options.missing, *data.cells.missing)
        rows = read_labelled(columns.file, columns.positions, required, missing)
    labels = match_labels(rows, columns.targets, model.classes, model.multilabel, notes)
    return Rows(columns.input_of(rows), Reading(data.cells), columns.targets, labels)


def _evaluation(
    model: SavedModel, data: Data, flags: ColumnFlags, top_k: int | None, curves: bool
) -> Evaluation:
    notes: list[str] = []
    table, reading, targets, labels = rows = read_rows(model, data, flags, notes)
    outcomes = Outcomes.of(model.decision, rows.logits(model), labels.codes, top_k, curves)
    note(*notes, *reading.notes())
    names = labels.classes.tolist()
    metrics = outcomes.scores(names, len(model.names))
    if top_k:
        metrics["top_k"] = top_k
    if model.decision.costs is not None and len(names) > len(model.names):
        note("a class that the model lacks has no costs, so the mean cost leaves its rows out")
    if not model.decision.rule.is_plain:
        metrics["rule"] = model.decision.numbers()
    return Evaluation(model, table, reading, targets, names, outcomes, metrics)
