"""Labels and the weights of rows, checked and turned into numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fastcls.ops.op import Array
from fastcls.preprocessing.values import is_missing, is_sparse, unmasked

_BINARIZE = "turn lists of labels into a matrix of 0 and 1 with scikit-learn's MultiLabelBinarizer"


@dataclass
class Targets:
    """`labels` is positions in `classes` (N), or for a multi-label target 0 and 1 (N, classes)."""

    classes: Array
    labels: Array
    weights: Array | None = None  # of mean 1
    mean_weight: float = 1.0  # before they were scaled to that

    @property
    def multilabel(self) -> bool:
        return self.labels.ndim == 2

    def prior(self) -> Array:
        """Return the logits that are best without any input."""
        weights = np.ones(len(self.labels)) if self.weights is None else self.weights
        if not self.multilabel:
            logits = np.log(np.bincount(self.labels, weights, len(self.classes)) + 0.5)
            return logits - logits.mean()
        positive = (self.labels * weights[:, None]).sum(0) + 0.5
        return np.log(positive / (len(weights) + 1 - positive))


def _as_array(y: Any) -> Array:
    if y is None:
        raise ValueError("a classifier requires y to be passed, but the target y is None")
    if isinstance(y, str):
        raise TypeError(f"y must be the labels, not a name; pass X.pop({y!r:.60}) for that column")
    if is_sparse(y):
        return y.toarray()
    # NumPy would turn the numbers and the NaN beside a string into strings.
    array = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(unmasked(y))
    if array.ndim == 1 or (array.ndim == 2 and array.shape[1] > 1):
        return array
    from sklearn.utils import column_or_1d

    return column_or_1d(array, warn=True)


def _distinct(y: Array) -> tuple[Array, Array]:
    """Return each label's position among the sorted distinct ones, and those."""
    if len(y) and isinstance(y[0], list | set | tuple | dict | np.ndarray):
        raise ValueError(f"y holds collections of labels; {_BINARIZE}")
    try:
        labels, classes = pd.factorize(y, sort=True)
    except TypeError:  # labels without an order, such as an enum's members, go by their text
        labels, classes = pd.factorize(y)
        order = np.argsort([str(label) for label in classes])
        labels, classes = np.append(order.argsort(), -1)[labels], classes[order]
    gaps = np.array([*map(is_missing, classes), True])[labels]
    if gaps.any():
        raise ValueError(
            f"y has {gaps.sum()} missing labels (None, NaN or blank), the first in row "
            f"{gaps.argmax()}; leave those rows out"
        )
    if classes.dtype == object and not any(isinstance(label, str) for label in classes):
        typed = np.array(classes.tolist())
        # Integers that no one type of NumPy's holds would be rounded to floats.
        if typed.dtype.kind != "f" or not all(isinstance(label, Integral) for label in classes):
            classes = typed
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported, in y")
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y contains infinity, which is no label")
    if classes.dtype.kind == "f" and (fractions := classes[classes != np.floor(classes)]).size:
        raise ValueError(
            f"y is continuous, with values such as {fractions[0]:g}, but a classifier needs "
            "classes; if these are classes, pass them as strings"
        )
    return labels, classes


def read_targets(y: Any, rows: int, classes: Any = None) -> Targets:
    """Return the targets of `rows` rows, among `classes` if those are given."""
    y = _as_array(y)
    if len(y) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(y)}")
    if y.ndim == 2:
        if pd.isna(y).any() or not ((y == 0) | (y == 1)).all():
            raise ValueError(
                f"y has shape {y.shape}, so it is multi-label, and may hold only 0 and 1; "
                + _BINARIZE
            )
        if classes is not None and len(classes) != y.shape[1]:
            raise ValueError(f"y has {y.shape[1]} columns, but there are {len(classes)} classes")
        return Targets(np.arange(y.shape[1]), y.astype(np.float32))
    labels, found = _distinct(y)
    if classes is not None:
        known = _distinct(_as_array(classes))[1]
        positions = pd.Index(known).get_indexer(found)
        if (positions < 0).any():
            raise ValueError(f"y has {found[positions < 0].tolist()[0]!r}, which is not in classes")
        labels, found = positions[labels], known
    if len(found) < 2:
        raise ValueError(f"y has only one class, {found.tolist()}, but a classifier needs two")
    return Targets(found, labels)


def weigh_rows(targets: Targets, sample_weight: Any, class_weight: Any) -> None:
    """Set the weights of `targets`, unless all are equal."""
    if sample_weight is None and class_weight is None:
        return
    rows = len(targets.labels)
    weights = np.array(1 if sample_weight is None else sample_weight, float)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows")
    _check_weights("sample_weight", weights)
    targets.mean_weight = _mean(weights)  # which balancing the classes leaves as it is
    if class_weight is not None:
        weights *= _class_weights(targets, weights, class_weight)[targets.labels]
        _check_weights("class_weight", weights)
        if isinstance(class_weight, Mapping):
            targets.mean_weight = _mean(weights)
    if not targets.multilabel and np.ptp(targets.labels[weights > 0]) == 0 < np.ptp(targets.labels):
        raise ValueError("only one class has rows whose weight is above zero")
    if np.ptp(weights) > 0:
        weights /= weights.max()
        targets.weights = weights / weights.mean()


def _mean(weights: Array) -> float:
    return float((weights / weights.max()).mean() * weights.max())  # the sum may overflow


def _check_weights(name: str, weights: Array) -> None:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative")
    if not weights.any():
        raise ValueError(f"{name} gives every row a weight of zero")


def _class_weights(targets: Targets, weights: Array, class_weight: Any) -> Array:
    if targets.multilabel:
        raise ValueError("class_weight does not apply to a multi-label target; use sample_weight")
    if isinstance(class_weight, Mapping):
        classes = targets.classes.tolist()
        # A fold of a cross-validation may lack a class, but then it has all of the others.
        strays = set(class_weight) - set(classes)
        if strays and not set(classes) <= set(class_weight):
            raise ValueError(f"class_weight has {strays.pop()!r}, which is not a class of y")
        return np.array([class_weight.get(label, 1) for label in classes], float)
    if class_weight != "balanced":
        raise ValueError(f"class_weight is {class_weight!r}, but must be 'balanced' or a dict")
    totals = np.bincount(targets.labels, weights)
    return 1 / np.where(totals > 0, totals, 1)
