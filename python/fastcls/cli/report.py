"""The HTML report. Names and cells go only through the template, which escapes them.

The plots hold none of them, so they need no font that covers the user's script: a browser has one.
"""

import base64
import io
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import fastcls
from fastcls.cli.evaluate import Evaluation
from fastcls.cli.terminal import percent
from fastcls.data.column import UNUSED
from fastcls.data.messages import counted, printable, shortened
from fastcls.data.spelling import tidy
from fastcls.data.values import text_of
from fastcls.models.importance import column_importance
from fastcls.ops.op import Array
from fastcls.training import History
from fastcls.training.outcomes import Outcomes, calibration_curve

_MOST_MATRIX_CLASSES, _MOST_BARS, _MOST_MISTAKES, _MOST_MISTAKE_COLUMNS = 100, 15, 20, 5
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": "cycler(color=['#2563a8', '#c2571a'])",
    "legend.frameon": False,
    "svg.hashsalt": "fastcls",  # the same page on every run
}


@dataclass
class _Mistake:
    line: int
    truth: str
    predicted: str
    confidence: float
    cells: list[str]


def render(evaluation: Evaluation, model_name: str) -> str:
    """Return the report as one page that loads nothing else."""
    model, outcomes = evaluation.model, evaluation.outcomes
    columns = [c.name for c in model.schema.columns if c.kind not in ("sparse", *UNUSED)]
    importance = _importance(evaluation) if model.is_table and columns else {}
    shown = [name for name in importance or columns if name in columns][:_MOST_MISTAKE_COLUMNS]
    counts = {} if model.multilabel else dict(outcomes.confusions().most_common())
    confusions = [(pair, count) for pair, count in counts.items() if pair[0] != pair[1]]
    with matplotlib.style.context(["default", _STYLE]):
        curves = _learning_curves(History(model.record.history))
        calibration, calibration_error = _calibration(outcomes)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent,
        counted=counted,
        text=lambda text, length=80: printable(shortened(tidy(text), length)),
    )
    return environment.get_template("report.html.jinja").render(
        version=fastcls.__version__,
        model_name=model_name,
        model=model,
        targets=evaluation.targets,
        source=Path(evaluation.table.source).name,
        metrics=evaluation.metrics,
        classes=evaluation.names,
        curves=curves,
        calibration=calibration,
        calibration_error=calibration_error,
        matrix=[] if model.multilabel else _matrix_classes(outcomes, len(evaluation.names)),
        counts=counts,
        confusions=confusions[:10],
        importance=[(model.column_name(n), rise) for n, rise in importance.items()][:_MOST_BARS],
        shown=list(map(model.column_name, shown)),
        mistakes=_mistakes(evaluation, shown),
    )


def _importance(evaluation: Evaluation) -> dict[Hashable, float]:
    """Return the importance of each column, on the labels that the model knows."""
    model, table, truth = evaluation.model, evaluation.table, evaluation.outcomes.truth
    if model.multilabel:
        truth = truth[:, : len(model.names)].astype(np.float32)
    elif not (known := truth < len(model.names)).all():
        table, truth = table.take(known), truth[known]
    return column_importance(model.model, table, truth, evaluation.reading)


def _matrix_classes(outcomes: Outcomes, classes: int) -> list[int]:
    """Return the classes of the confusion matrix: all, or those in the most mistakes."""
    wrong = ~outcomes.right
    involved = np.concatenate([outcomes.truth[wrong], outcomes.predicted[wrong]])
    mistakes = np.bincount(involved, minlength=classes)
    return sorted(np.argsort(-mistakes, kind="stable")[:_MOST_MATRIX_CLASSES].tolist())


def _mistakes(evaluation: Evaluation, shown: list[Hashable]) -> list[_Mistake]:
    """Return the rows with the surest wrong decisions, and their cells in the `shown` columns."""
    model, outcomes, table = evaluation.model, evaluation.outcomes, evaluation.table
    confidence = np.where(outcomes.right, 0, outcomes.confidence).reshape(len(table), -1).max(1)
    rows = np.argsort(-confidence, kind="stable")[:_MOST_MISTAKES]
    if not len(rows := rows[confidence[rows] > 0]):
        return []
    assert table.origin is not None
    cells = table.take(rows)
    if model.is_table:
        cells = model.schema.match(cells)
    columns = list(map(cells.factor, shown if model.is_table else cells.names))

    def labels(codes: Array) -> str:
        positions = np.flatnonzero(codes) if model.multilabel else [codes]
        return ", ".join(evaluation.names[position] for position in positions) or "-"

    return [
        _Mistake(
            int(table.origin.lines[row]),
            labels(outcomes.truth[row]),
            labels(outcomes.predicted[row]),
            float(confidence[row]),
            [text_of(column.at(at)) for column in columns],
        )
        for at, row in enumerate(rows)
    ]


def _learning_curves(history: History) -> str:
    figure = Figure(figsize=(5, 3.4), layout="constrained")
    history.plot(figure.add_subplot())
    return _image(figure)


def _calibration(outcomes: Outcomes) -> tuple[str, float]:
    """Plot accuracy against confidence in groups of equal size, and return their mean distance."""
    confidence, accuracy = calibration_curve(outcomes.confidence, outcomes.right)
    least = max(0, min(confidence.min(), accuracy.min()) - 0.05)

    figure = Figure(figsize=(5, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="probability of the predicted class", ylabel="accuracy")
    axes.plot([least, 1], [least, 1], color="gray", linestyle=":", label="ideal")
    axes.plot(confidence, accuracy, marker="o", label="model")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend()
    return _image(figure), float(np.abs(confidence - accuracy).mean())


def _image(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
