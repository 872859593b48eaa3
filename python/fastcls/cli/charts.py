"""The report's charts. They hold none of the user's text, so they need no font for its script."""

import base64
import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fastcls.training import History
from fastcls.training.outcomes import Outcomes, accuracy_by_coverage, calibration_curve
from fastcls.training.thresholds import THRESHOLDS

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": "cycler(color=['#2563a8', '#c2571a'])",
    "legend.frameon": False,
    "svg.hashsalt": "fastcls",  # the same page on every run
}
_MARKED_THRESHOLDS = (0.5, 0.1, 0.9, 0.25, 0.75)
_LEAST_DISTANCE = 0.1  # between two marks, whose numbers would otherwise overlap


def style() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE])


def learning_curves(history: History) -> str:
    axes = _axes()
    history.plot(axes)
    return _image(axes)


def calibration(outcomes: Outcomes) -> tuple[str, float]:
    """Plot accuracy against confidence in groups of equal size, and return their mean distance."""
    confidence, accuracy = calibration_curve(outcomes.confidence, outcomes.right)
    least = max(0, min(confidence.min(), accuracy.min()) - 0.05)
    axes = _axes(xlabel="probability of the predicted class", ylabel="accuracy")
    axes.plot([least, 1], [least, 1], color="gray", linestyle=":", label="ideal")
    axes.plot(confidence, accuracy, marker="o", label="model")
    return _image_of_shares(axes), float(np.abs(confidence - accuracy).mean())


def precision_recall(outcomes: Outcomes) -> str:
    """Plot the curve with a few thresholds marked on it, and where the model stands."""
    assert outcomes.histogram is not None
    (precision,), (recall,) = outcomes.histogram.precision_recall()
    axes = _axes(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.08))
    axes.plot(recall, precision, label="by threshold")
    marked: list[complex] = []
    for threshold in _MARKED_THRESHOLDS:
        at = abs(THRESHOLDS - threshold).argmin()
        point = complex(recall[at], precision[at])
        if np.isfinite(point) and all(abs(point - own) > _LEAST_DISTANCE for own in marked):
            marked.append(point)
            axes.plot(point.real, point.imag, ".", color="C0")
            place: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "va": "top"}
            axes.annotate(f"{threshold:g}", (point.real, point.imag), (-3, -3), **place)
    _mark_model(axes, *outcomes.precision_recall()[::-1])
    return _image_of_shares(axes)


def accuracy_coverage(outcomes: Outcomes) -> str:
    """Plot the accuracy of the rows that each way of abstaining would answer."""
    axes = _axes(xlabel="coverage", ylabel="accuracy of the answered rows")
    for label, scores in outcomes.clarity.items():
        axes.plot(*accuracy_by_coverage(scores, outcomes.right), label=f"by {label}")
    if (answered := outcomes.answered).any():
        _mark_model(axes, answered.mean(), outcomes.right[answered].mean())
    return _image_of_shares(axes)


def _mark_model(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", color="black", fillstyle="none", markersize=9, label="this model")


def _axes(**options: Any) -> Axes:
    return Figure(figsize=(5, 3.4), layout="constrained").add_subplot(**options)


def _image_of_shares(axes: Axes) -> str:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return _image(axes)


def _image(axes: Axes) -> str:
    svg, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
