"""A model's predictions for a labelled file, and the figures that follow from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastcls.cli.cells import Cells
from fastcls.cli.labels import match_classes, read_labelled
from fastcls.cli.model import Model
from fastcls.cli.options import FileOptions

_BLOCK_PROBABILITIES = 4_000_000
_LEAST_PROBABILITY = 1e-15  # so that one sure mistake does not make the log loss infinite


@dataclass
class Evaluation:
    """Each labelled row of a file, and what the model made of it."""

    model: Model
    source: str
    cells: list[Cells]
    frame: pd.DataFrame
    classes: list[str]  # the model's, then any that only this file has
    truth: NDArray[np.intp]
    predicted: NDArray[np.intp]
    confidence: NDArray[np.float64]  # the probability of the predicted class
    likelihood: NDArray[np.float64]  # that of the true class, or NaN if the model lacks it

    @classmethod
    def of(cls, path: Path, data: str, options: FileOptions) -> "Evaluation":
        """Read a model and a file, and predict the file's labelled rows."""
        model = Model.load(path)
        columns = model.columns()
        names = [model.schema.target, *(column.name for column in columns)]
        with model.open(data, options, names) as (table, converter, positions):
            labels, cells = read_labelled(table, converter, positions[0], positions[1:])
        frame = converter.convert(columns, cells)
        truth, new = match_classes(labels, table.name, model.classes)
        converter.report()
        outcomes = predict_outcomes(model, frame, truth)
        return cls(model, table.name, cells, frame, model.classes + new, truth, *outcomes)

    def metrics(self) -> dict[str, Any]:
        """Return the overall scores and each class's, as JSON can hold them."""
        count = len(self.classes)
        rows, chosen, right = (
            np.bincount(classes, minlength=count)
            for classes in (self.truth, self.predicted, self.truth[self.truth == self.predicted])
        )
        with np.errstate(invalid="ignore"):  # scikit-learn would double the command's time
            scores = right / chosen, right / rows, 2 * right / (rows + chosen)
        known = ~np.isnan(self.likelihood)
        shares = np.bincount(self.truth[known]) / known.sum()
        metrics = {
            "rows": len(self.truth),
            "accuracy": float(np.mean(self.predicted == self.truth)),
            "log_loss": log_loss(self.likelihood),
            "baseline_accuracy": float(rows.max() / rows.sum()),
            "baseline_log_loss": log_loss(shares[self.truth[known]]),
            "balanced_accuracy": float(np.nanmean(scores[1])),
            "macro_f1": float(np.nanmean(scores[2])),
        }
        if count == 2 and rows.all():
            # Not from `likelihood`: equal rows would round differently according to their label.
            second = np.where(self.predicted == 1, self.confidence, -self.confidence)
            ranks = pd.Series(second).rank().to_numpy()[self.truth == 1]  # Mann and Whitney's U
            metrics["roc_auc"] = float((ranks.mean() - (rows[1] + 1) / 2) / rows[0])
        per_class = pd.DataFrame(dict(zip(("precision", "recall", "f1"), scores, strict=True)))
        per_class = per_class.astype(object).where(per_class.notna(), None)
        records = per_class.assign(rows=rows.astype(int)).to_dict("records")
        return metrics | {"classes": dict(zip(self.classes, records, strict=True))}


def predict_outcomes(
    model: Model, frame: pd.DataFrame, truth: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """Return each row's predicted class, its probability, and the true class's probability."""
    count = len(model.classes)
    predicted = np.empty(len(truth), np.intp)
    confidence, likelihood = np.empty((2, len(truth)))
    step = max(1, _BLOCK_PROBABILITIES // count)
    for start in range(0, len(truth), step):
        rows = slice(start, start + step)
        probabilities = model.probabilities(frame.iloc[rows])
        predicted[rows], confidence[rows] = probabilities.argmax(1), probabilities.max(1)
        likelihood[rows] = probabilities[np.arange(len(probabilities)), truth[rows] % count]
    likelihood[truth >= count] = np.nan
    return predicted, confidence, likelihood


def log_loss(likelihood: NDArray[np.float64]) -> float:
    """Return the mean negative logarithm of the true classes' probabilities, skipping NaN."""
    return abs(float(np.nanmean(np.log(np.maximum(likelihood, _LEAST_PROBABILITY)))))


def percent(share: float | None) -> str:
    """Return a share as the tables show it. None is a share of no rows."""
    return "-" if share is None else f"{share:.1%}"
