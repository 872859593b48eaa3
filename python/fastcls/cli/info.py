"""`fastcls info MODEL`, and the parts of that description that other commands print too."""

from pathlib import Path
from typing import Any

from fastcls.cli.model import SavedModel
from fastcls.cli.terminal import percent, say, show_table
from fastcls.data.messages import counted, listed, quoted

_MOST_LINES = 60


def info(path: Path) -> None:
    """Print what a model predicts, from what, and how well."""
    model = SavedModel.load(path)
    source = model.source
    say(f"A {model.kind}, trained on {counted(source.rows, 'row')}.")
    target = quoted(source.targets[0]) if len(source.targets) == 1 else ""
    if model.multilabel:
        target = f"{target}, which is any number of labels" if target else "any number of labels"
    say(f"It predicts {target or 'a class'}: {listed(model.names, 100)}.")
    if not model.knows_columns and source.names is None:
        say("Its training data had no column names, so columns go by position.")
    columns = [(model.column_name(c.name), c.kind, c.detail) for c in model.schema.columns]
    show_table(("column", "read as", ""), columns, "<<<")
    say()
    show_held_out(model)


def show_columns(columns: list[tuple[str, str, str]]) -> None:
    """Print each column's name, kind and detail, or, for a wide table, the names of each kind."""
    if len(columns) > _MOST_LINES:
        kinds: dict[str, list[tuple[str, str, str]]] = {}
        for column in columns:
            kinds.setdefault(column[1], []).append(column)
        columns = []
        for kind, alike in kinds.items():
            names = listed((name for name, _, _ in alike), 3)
            summary = counted(len(alike), "column"), kind, names
            columns += alike if len(alike) <= 3 else [summary]
    show_table(("column", "read as", ""), columns, "<<<")


def show_held_out(model: SavedModel) -> None:
    """Print the scores on the rows that training held out."""
    scores = model.record.validation
    if not scores:
        cause = "There were too few rows to hold any out"
        if model.source.names is None:  # `partial_fit` holds none out, however many there are.
            cause = "No rows were held out"
        say(f"{cause}, so the model's accuracy is unknown.")
        return
    if scores["rows"] == model.source.rows:
        say(f"On all {scores['rows']:,} rows, each scored by a model that did not train on it:")
    else:
        say(f"On {counted(int(scores['rows']), 'held-out row')}:")
    show_scores(scores, model.multilabel)


def show_scores(scores: dict[str, Any], multilabel: bool) -> None:
    """Print accuracy and log loss beside those of always guessing the commonest class."""
    rows = [
        (name, percent(scores[prefix + "accuracy"]), f"{scores[prefix + 'log_loss']:.3f}")
        for name, prefix in (("model", ""), ("majority class", "baseline_"))
    ]
    show_table(("for each label" if multilabel else "", "accuracy", "log loss"), rows, "<>>")
