"""`fastcls info MODEL`, and the parts of that description that other commands print too."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastcls.cli.model import SavedModel
from fastcls.cli.rule import describe_rule
from fastcls.cli.terminal import percent, say, show_table
from fastcls.data.messages import counted, listed, quoted

_MOST_LINES = 60
_USUAL = {"accuracy", "log_loss"}
_SHARES = ("coverage", "answered_accuracy", "top_k_accuracy")  # Like a cost, shown if they exist.
_REMARKS = {
    "merged": "copies merged",
    "written_out": "counts written out as rows",
    "group": "groups{} held out whole",
    "alike": "equal or similar rows held out together",
    "weight": "weighted{}",
    "class_weight": "classes weighted",
}


def info(path: Path) -> None:
    """Print what a model predicts, from what, and how well."""
    model = SavedModel.load(path)
    source = model.source
    say(f"A {model.title}, trained on {counted(source.rows, 'row')}.")
    if model.model.is_quantized:
        say("Its weights are quantized to int8.")
    target = quoted(source.targets[0]) if len(source.targets) == 1 else ""
    if model.multilabel:
        target = f"{target}, which is any number of labels" if target else "any number of labels"
    say(f"It predicts {target or 'a class'}: {listed(model.names, 100)}.")
    show_rule(model)
    if not model.knows_columns and source.names is None:
        say("Its training data had no column names, so columns go by position.")
    columns = [(model.column_name(c.name), c.kind, c.detail) for c in model.schema.columns]
    show_table(("column", "read as", ""), columns, "<<<")
    say()
    show_held_out(model)


def show_rule(model: SavedModel) -> None:
    for sentence in describe_rule(model):
        say(sentence)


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
    scores, rule = model.model.validation, model.decision.rule
    if not scores and model.record.validation:
        say("No rows have been scored under this rule; `fastcls evaluate` does that.")
        return
    if not scores:
        cause = "There were too few rows to hold any out"
        if model.source.names is None:  # `partial_fit` holds none out, however many there are.
            cause = "No rows were held out"
        say(f"{cause}, so the model's accuracy is unknown.")
        return
    say(_held_out_rows(int(scores["rows"]), model))
    metrics = dict.fromkeys((model.record.settings.get("metric"), rule.metric))
    # Format 1, which recorded no facts, counted each label of a row on its own.
    heading = "for each label" if model.multilabel and not model.record.held_out else ""
    show_scores(
        scores, [name for name in metrics if name and name in scores.keys() - _USUAL], heading
    )
    if "unrepeated_rows" in scores:
        say(
            f"Some rows repeat others. On the {int(scores['unrepeated_rows']):,} that do not, the "
            f"accuracy is {percent(scores['unrepeated_accuracy'])} and the log loss "
            f"{scores['unrepeated_log_loss']:.3f}."
        )


def _held_out_rows(count: int, model: SavedModel) -> str:
    """Say which rows the scores are from, and how they count."""
    facts, rows = model.record.held_out, counted(count, "row")
    if not model.decision.rule.is_plain and model.record.settings.get("class_weight") is not None:
        facts = {fact: name for fact, name in facts.items() if fact != "class_weight"}
    named = {fact: f" by {quoted(name)}" if name else "" for fact, name in facts.items()}
    if "validation" in facts:
        where = quoted(facts["validation"]) if facts["validation"] else "the validation data"
        first = f"On {rows} of {where}"
    elif "time" in facts:
        first = f"On the last {rows}{named['time']}, scored by a model of the earlier ones"
    elif count == model.source.rows:
        first = f"On all {rows}, each scored by a model that did not train on it"
    else:
        first = f"On {counted(count, 'held-out row')}"
    remarks = [text.format(named[fact]) for fact, text in _REMARKS.items() if fact in facts]
    return f"{first} ({'; '.join(remarks)}):" if remarks else f"{first}:"


def show_scores(scores: dict[str, Any], more: Sequence[str] = (), heading: str = "") -> None:
    """Print accuracy, log loss and `more` beside those of always guessing the commonest class."""
    keys = ["accuracy", "log_loss", *more, *(key for key in ("cost", *_SHARES) if key in scores)]

    def cell(key: str, prefix: str) -> str:
        if (score := scores.get(prefix + key)) is None or math.isnan(score):
            return "-"
        return percent(score) if key in ("accuracy", *_SHARES) else f"{score:.3f}"

    rows = [
        (name, *(cell(key, prefix) for key in keys))
        for name, prefix in (("model", ""), ("majority class", "baseline_"))
    ]
    names = {"top_k_accuracy": f"top-{scores.get('top_k')} accuracy"}
    heads = [key if key in more else names.get(key, key.replace("_", " ")) for key in keys]
    show_table((heading, *heads), rows, "<" + ">" * len(keys))
