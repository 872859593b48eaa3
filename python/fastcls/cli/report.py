"""The HTML report. Names and cells go only through the template, which escapes them.

The plots hold none of them, so they need no font that covers the user's script: a browser has one.
"""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import fastcls
from fastcls.cli.importance import column_importance
from fastcls.cli.messages import counted, shortened
from fastcls.cli.options import Kind
from fastcls.cli.scores import Evaluation, percent
from fastcls.cli.spelling import tidy
from fastcls.preprocessing.printing import printable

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


def render(evaluation: Evaluation, metrics: dict[str, Any], model_name: str) -> str:
    """Return the report as one page that loads nothing else."""
    model = evaluation.model
    importance = column_importance(evaluation) if model.schema.kind == Kind.TABLE else {}
    shown = list(importance or evaluation.frame.columns)[:_MOST_MISTAKE_COLUMNS]
    pairs = pd.DataFrame({"truth": evaluation.truth, "predicted": evaluation.predicted})
    counts: Any = pairs.value_counts().to_dict()
    confusions = {pair: count for pair, count in counts.items() if pair[0] != pair[1]}
    with matplotlib.style.context(["default", _STYLE]):
        curves = _learning_curves(model.estimator.history_)
        calibration, calibration_error = _calibration(evaluation)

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
        estimator=model.estimator.kind,
        schema=model.schema,
        source=Path(evaluation.source).name,
        metrics=metrics,
        classes=evaluation.classes,
        curves=curves,
        calibration=calibration,
        calibration_error=calibration_error,
        matrix=_matrix_classes(evaluation),
        counts=counts,
        confusions=list(confusions.items())[:10],
        importance=list(importance.items())[:_MOST_BARS],
        shown=shown,
        mistakes=_mistakes(evaluation, shown),
    )


def _matrix_classes(evaluation: Evaluation) -> list[int]:
    """Return the classes of the confusion matrix: all, or those in the most mistakes."""
    wrong = evaluation.truth != evaluation.predicted
    involved = np.concatenate([evaluation.truth[wrong], evaluation.predicted[wrong]])
    mistakes = np.bincount(involved, minlength=len(evaluation.classes))
    return sorted(np.argsort(-mistakes, kind="stable")[:_MOST_MATRIX_CLASSES].tolist())


def _mistakes(evaluation: Evaluation, names: list[str]) -> list[_Mistake]:
    wrong = np.flatnonzero(evaluation.truth != evaluation.predicted)
    surest = wrong[np.argsort(-evaluation.confidence[wrong], kind="stable")[:_MOST_MISTAKES]]
    columns = [evaluation.cells[list(evaluation.frame.columns).index(name)] for name in names]
    return [
        _Mistake(
            int(columns[0].lines[row]),
            evaluation.classes[evaluation.truth[row]],
            evaluation.classes[evaluation.predicted[row]],
            float(evaluation.confidence[row]),
            [cells.at(row) for cells in columns],
        )
        for row in surest
    ]


def _learning_curves(history: Any) -> str:
    figure = Figure(figsize=(5, 3.4), layout="constrained")
    history.plot(figure.add_subplot())
    return _image(figure)


def _calibration(evaluation: Evaluation) -> tuple[str, float]:
    """Plot accuracy against confidence in groups of equal size, and return their mean distance."""
    order = np.argsort(evaluation.confidence, kind="stable")
    groups = np.array_split(order, min(10, max(1, len(order) // 30)))
    # Equally sure rows share their accuracy, or a file sorted by label would part right from wrong.
    each = pd.Series(evaluation.predicted == evaluation.truth)
    right = each.groupby(evaluation.confidence).transform("mean").to_numpy()
    confidence = np.array([evaluation.confidence[group].mean() for group in groups])
    accuracy = np.array([right[group].mean() for group in groups])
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
