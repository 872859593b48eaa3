"""`fastcls evaluate`."""

import json
from pathlib import Path

from fastcls.cli.info import show_scores
from fastcls.cli.messages import counted
from fastcls.cli.options import FileOptions
from fastcls.cli.outputs import check_output
from fastcls.cli.scores import Evaluation, percent
from fastcls.cli.terminal import say, show_table
from fastcls.files import atomic_write


def evaluate(
    path: Path, data: str, options: FileOptions, report: Path | None, as_json: bool
) -> None:
    """Print a model's metrics on `data`, and write the `report` if one is named."""
    check_output(report, path, data)
    evaluation = Evaluation.of(path, data, options)
    metrics = evaluation.metrics()
    if report:
        from fastcls.cli.report import render  # which loads matplotlib

        page = render(evaluation, metrics, path.name)
        with atomic_write(report, "w", encoding="utf-8", errors="replace") as file:
            file.write(page)
    if as_json:
        print(json.dumps(metrics, indent=2))
        return
    say(f"On {counted(metrics['rows'], 'row')} of {evaluation.source}:")
    shares = ("precision", "recall", "f1")
    rows = [
        (name, *(percent(scores[share]) for share in shares), f"{scores['rows']:,}")
        for name, scores in metrics["classes"].items()
    ]
    show_table(("class", "precision", "recall", "F1", "rows"), rows, "<>>>>")
    show_scores(metrics)
    if report:
        say()
        say(f"Wrote {report}.")
