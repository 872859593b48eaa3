"""The HTML report. Names and cells go only through the template, which escapes them."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

import fastcls
from fastcls.cli import charts
from fastcls.cli.evaluate import Evaluation
from fastcls.cli.rule import describe_rule
from fastcls.cli.terminal import percent
from fastcls.data.column import UNUSED
from fastcls.data.messages import counted, printable, shortened
from fastcls.data.spelling import tidy
from fastcls.data.values import text_of
from fastcls.models.importance import column_importance
from fastcls.ops.op import Array
from fastcls.training import History
from fastcls.training.outcomes import Outcomes

_MOST_MATRIX_CLASSES, _MOST_BARS, _MOST_MISTAKES, _MOST_MISTAKE_COLUMNS = 100, 15, 20, 5


@dataclass
class _Mistake:
    line: int
    truth: str
    predicted: str
    confidence: float
    cells: list[str]
    explained: str
    reasons: list[tuple[str, float]]


def render(evaluation: Evaluation, model_name: str) -> str:
    """Return the report as one page that loads nothing else."""
    model, outcomes = evaluation.model, evaluation.outcomes
    columns = [c.name for c in model.schema.columns if c.kind not in ("sparse", *UNUSED)]
    importance = _importance(evaluation) if model.is_table and columns else {}
    shown = [name for name in importance or columns if name in columns][:_MOST_MISTAKE_COLUMNS]
    counts = {} if model.multilabel else dict(outcomes.confusions().most_common())
    confusions = [(pair, count) for pair, count in counts.items() if pair[0] != pair[1]]
    with charts.style():
        curves = charts.learning_curves(History(model.record.history))
        calibration, calibration_error = charts.calibration(outcomes)
        precision_recall = charts.precision_recall(outcomes)
        accuracy_coverage = None if model.multilabel else charts.accuracy_coverage(outcomes)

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
        precision_recall=precision_recall,
        accuracy_coverage=accuracy_coverage,
        rule=list(describe_rule(model)),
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
    wrong = outcomes.answered & ~outcomes.right
    involved = np.concatenate([outcomes.truth[wrong], outcomes.predicted[wrong]])
    mistakes = np.bincount(involved, minlength=classes)
    return sorted(np.argsort(-mistakes, kind="stable")[:_MOST_MATRIX_CLASSES].tolist())


def _mistakes(evaluation: Evaluation, shown: list[Hashable]) -> list[_Mistake]:
    """Return the rows with the surest wrong decisions, and their cells in the `shown` columns."""
    model, outcomes, table = evaluation.model, evaluation.outcomes, evaluation.table
    wrong = outcomes.answered & ~outcomes.right
    confidences = np.where(wrong, outcomes.confidence, 0).reshape(len(table), -1)
    confidence = confidences.max(1)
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

    def explained(row: int) -> tuple[str, list[tuple[str, float]]]:
        """Of several labels, it is the surest mistake that is explained, and named."""
        label = int(confidences[row, : len(model.names)].argmax()) if model.multilabel else None
        reasons = model.reasons(table.take(np.array([row])), evaluation.reading, label)[1][0]
        return "" if label is None else model.names[label], reasons

    return [
        _Mistake(
            int(table.origin.lines[row]),
            labels(outcomes.truth[row]),
            labels(outcomes.predicted[row]),
            float(confidence[row]),
            [text_of(column.at(at)) for column in columns],
            *explained(row),
        )
        for at, row in enumerate(rows)
    ]
