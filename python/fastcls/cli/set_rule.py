"""`fastcls set-rule`."""

from pathlib import Path

import numpy as np

from fastcls.cli.evaluate import read_rows
from fastcls.cli.info import show_held_out, show_rule
from fastcls.cli.model import SavedModel
from fastcls.cli.options import ColumnFlags, Data, RuleFlags
from fastcls.cli.outputs import check_output
from fastcls.cli.rule import asked_rule
from fastcls.cli.terminal import note, say
from fastcls.data.messages import InputError, counted, listed
from fastcls.predictor.held_out import HeldOut


def set_rule(
    path: Path, data: Data | None, output: Path, flags: ColumnFlags, rule: RuleFlags
) -> None:
    """Save the model with another decision rule, which any `data` tunes and scores."""
    if data is None and rule == RuleFlags():
        raise InputError("name a rule, as with --threshold or --coverage, or --no-rule")
    check_output(output, *([data.path] if data else []))
    saved = SavedModel.load(path)
    asked = asked_rule(saved.model, rule)
    if data is None:
        model = saved.model.with_rule(asked)
    else:
        model = saved.model.with_rule(asked, _held_out(saved, data, flags), Path(data.path).name)
    model.save(output)
    say(f"Saved the model{' with no rule' * asked.is_plain} as {output}.")
    show_rule(SavedModel(model))
    show_held_out(SavedModel(model))


def _held_out(model: SavedModel, data: Data, flags: ColumnFlags) -> HeldOut:
    """Return the rows of a file, without the classes and labels that the model lacks."""
    rows, count = read_rows(model, data, flags, []), len(model.names)
    logits, codes = np.concatenate(list(rows.logits(model))), rows.labels.codes
    note(*rows.reading.notes())
    if len(logits) == model.source.rows:
        note(
            f"{data.path} has as many rows as the model was trained on; if they are those rows, "
            "the rule is tuned wrongly and its scores are too good"
        )
    if "weight" in model.record.held_out:
        note("the model was trained with weights, but each of these rows counts once")
    new = listed(rows.labels.classes[count:], 3)
    if model.multilabel:
        if new:
            note(f"ignored labels that the model lacks: {new}")
        return HeldOut(logits, codes[:, :count].astype(np.float32))
    known = codes < count
    if new:
        note(
            f"left out {counted(int((~known).sum()), 'row')} of a class that the model lacks: {new}"
        )
    return HeldOut(logits, codes).take(known)
