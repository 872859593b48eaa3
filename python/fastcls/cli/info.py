"""`fastcls info MODEL`, and the parts of that description that `train` prints too."""

from pathlib import Path
from typing import Any

from fastcls.cli.messages import counted, listed, quoted
from fastcls.cli.model import Model
from fastcls.cli.options import Kind
from fastcls.cli.terminal import say, show_table

_MOST_LINES = 60


def info(path: Path) -> None:
    """Print what a model predicts, from what, and how well."""
    model = Model.load(path)
    schema, estimator = model.schema, model.estimator
    say(f"A {estimator.kind}, trained on {counted(schema.rows, 'row')}.")
    say(f"It predicts {quoted(schema.target)}: {listed(model.classes, 100)}.")
    if schema.kind == Kind.TABLE:
        columns = [(each.name, each.kind, each.detail) for each in estimator.encoder_.columns_]
    else:
        columns = [(schema.features[0], schema.kind, "")]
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


def show_held_out(model: Model) -> None:
    """Print the scores on the rows that training held out."""
    scores = model.estimator.validation_
    if not scores:
        say("There were too few rows to hold any out, so the model's accuracy is unknown.")
        return
    if scores["rows"] == model.schema.rows:
        say(f"On all {scores['rows']:,} rows, each scored by a model that did not train on it:")
    else:
        say(f"On {counted(scores['rows'], 'held-out row')}:")
    show_scores(scores)


def show_scores(scores: dict[str, Any]) -> None:
    """Print accuracy and log loss beside those of always guessing the commonest class."""
    rows = [
        (name, f"{scores[prefix + 'accuracy']:.1%}", f"{scores[prefix + 'log_loss']:.3f}")
        for name, prefix in (("model", ""), ("majority class", "baseline_"))
    ]
    show_table(("", "accuracy", "log loss"), rows, "<>>")
