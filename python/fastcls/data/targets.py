"""Labels and the weights of rows, checked and turned into numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastcls.data.values import as_factor, from_array, is_missing, unmasked
from fastcls.ops.op import Array

_BINARIZE = "turn lists of labels into a matrix of 0 and 1 with scikit-learn's MultiLabelBinarizer"


@dataclass
class Targets:
    """The labels of some rows.

    Attributes:
        labels: Positions in `classes` (N), or for a multi-label target 0 and 1 (N, classes).
        names: The names of the columns that the labels came from, if they had any.
        weights: The rows' weights, or None if all are equal.
    """

    classes: Array
    labels: Array
    names: Sequence[str] = ()
    weights: Array | None = None

    def take(self, rows: Array) -> "Targets":
        weights = None if self.weights is None else self.weights[rows]
        return Targets(self.classes, self.labels[rows], self.names, weights)

    def weighted(self, weights: Array | None) -> "Targets":
        """Return the same labels with other weights, which are scaled to a mean of 1."""
        if weights is not None:
            weights = weights / weights.max()  # A plain sum may overflow.
            weights = weights / weights.mean() if weights.min() < 1 - 1e-9 else None
        return Targets(self.classes, self.labels, self.names, weights)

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
    if hasattr(type(y), "toarray"):  # one of SciPy's sparse matrices
        return y.toarray()
    # NumPy would turn the numbers and the NaN beside a string into strings.
    array = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(unmasked(y))
    if array.ndim == 1 or (array.ndim == 2 and array.shape[1] > 1):
        return array
    from sklearn.utils import column_or_1d

    return column_or_1d(array, warn=True)


def _names(y: Any) -> list[str]:
    """Return the name of a series, or the names of a frame's columns, if they are strings."""
    names = getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)]))
    return list(names) if all(isinstance(name, str) and name for name in names) else []


def _sorted(labels: list[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        # Numbers go first. Labels with no order, such as an enum's, go by their text.
        numbers = sorted(label for label in labels if isinstance(label, Real))
        return numbers + sorted((own for own in labels if not isinstance(own, Real)), key=str)


def _refuse_missing(values: list[Any], missing: set[Any]) -> None:
    if missing:
        gaps = np.fromiter(map(missing.__contains__, values), bool, len(values))
        raise ValueError(
            f"y has {gaps.sum()} missing labels (None, NaN or blank), the first in row "
            f"{gaps.argmax()}; leave those rows out"
        )


def _distinct(y: Array) -> tuple[Array, Array]:
    """Return each label's position among the sorted distinct ones, and those."""
    if len(y) and isinstance(y[0], list | set | tuple | dict | np.ndarray):
        raise ValueError(f"y holds collections of labels; {_BINARIZE}")
    if y.dtype.kind in "OSU":
        values = y.tolist()
        distinct = list(dict.fromkeys(values))
        _refuse_missing(values, {value for value in distinct if is_missing(value)})
        positions = {label: i for i, label in enumerate(_sorted(distinct))}
        labels = np.fromiter(map(positions.__getitem__, values), np.intp, len(y))
        classes = np.fromiter(positions, y.dtype, len(positions))
    else:
        if (gaps := y != y).any():
            _refuse_missing(gaps.tolist(), {True})
        classes = np.unique(y)
        labels = classes.searchsorted(y)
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
    targets = _read_labels(y, rows, classes)
    if len(found := targets.classes) < 2:
        raise ValueError(f"y has only one class, {found.tolist()}, but a classifier needs two")
    return targets


def read_part(
    y: Any, rows: int, classes: Any, earlier: Targets | None, is_fixed: bool
) -> tuple[Targets, Array]:
    """Return the targets of one part of a stream, and each class's earlier position or -1.

    The classes are the given ones, or else those of `earlier` and, unless `is_fixed`, any new ones.
    """
    if earlier is None:
        targets = _read_labels(y, rows, None) if classes is None else read_targets(y, rows, classes)
        return targets, np.full(len(targets.classes), -1)
    known = earlier.classes
    if classes is not None and not set(known) <= set(classes) <= set(
        known if is_fixed else classes
    ):
        raise ValueError(f"classes is {classes}, but was {known} at first")
    targets = _read_labels(y, rows, known if is_fixed else classes)
    if targets.multilabel != earlier.multilabel:
        raise ValueError("y must be multi-label in every call or in none")
    if targets.multilabel:
        return _among_labels(targets, earlier)
    places, found = {label: i for i, label in enumerate(known)}, targets.classes
    if new := [i for i, label in enumerate(found) if label not in places]:
        texts = {isinstance(label, str) for label in known}
        if odd := [label for label in found[new].tolist() if isinstance(label, str) not in texts]:
            raise ValueError(f"y has {odd[0]!r}, but the classes are such as {known.tolist()[0]!r}")
        kind = object if object in (known.dtype, found.dtype) else None
        known = _distinct(np.concatenate([known, found[new]], dtype=kind))[1]
    now = {label: i for i, label in enumerate(known)} if new else places
    labels = np.array([now[label] for label in found])[targets.labels]
    return Targets(known, labels, earlier.names), np.array(
        [places.get(label, -1) for label in known]
    )


def _among_labels(targets: Targets, earlier: Targets) -> tuple[Targets, Array]:
    """Find the earlier labels among the columns of y: by name if both have names, else in front."""
    count, width = len(earlier.classes), len(targets.classes)
    if len(set(earlier.names)) == count and len(set(targets.names)) == width:
        if absent := [name for name in earlier.names if name not in targets.names]:
            raise ValueError(f"y lacks the label {absent[0]!r}, which it had before")
        places = {name: i for i, name in enumerate(earlier.names)}
        sources = np.array([places.get(name, -1) for name in targets.names])
        if width > count:
            return targets, sources
        targets = replace(targets, labels=targets.labels[:, sources.argsort()])
    if width < count:
        raise ValueError(f"y has {width} columns, but there are {count} classes")
    names = earlier.names if width == count else targets.names
    return replace(targets, names=names), np.where(targets.classes < count, targets.classes, -1)


def _read_labels(y: Any, rows: int, classes: Any) -> Targets:
    names, y = _names(y), _as_array(y)
    if len(y) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(y)}")
    if y.ndim == 2:
        has_gaps = y.dtype == object and any(map(is_missing, y.flat))
        if has_gaps or not ((y == 0) | (y == 1)).all():
            raise ValueError(
                f"y has shape {y.shape}, so it is multi-label, and may hold only 0 and 1; "
                + _BINARIZE
            )
        if classes is not None and len(classes) != y.shape[1]:
            raise ValueError(f"y has {y.shape[1]} columns, but there are {len(classes)} classes")
        return Targets(np.arange(y.shape[1]), y.astype(np.float32), names)
    labels, found = _distinct(y)
    if classes is not None:
        known = _distinct(_as_array(classes))[1]
        places = {label: i for i, label in enumerate(known)}
        positions = np.array([places.get(label, -1) for label in found])
        if (positions < 0).any():
            raise ValueError(f"y has {found[positions < 0].tolist()[0]!r}, which is not in classes")
        labels, found = positions[labels], known
    return Targets(found, labels, names)


def read_sample_weight(sample_weight: Any, targets: Targets) -> Array | None:
    """Return a checked weight for each row, in the user's own scale."""
    if sample_weight is None:
        return None
    rows, weights = len(targets.labels), np.array(sample_weight, float)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows")
    _check_weights("sample_weight", weights, None if targets.multilabel else targets.labels)
    return weights


def read_class_weight(class_weight: Any, targets: Targets, weights: Array | None) -> Array | None:
    """Return each class's weight or, for a multi-label target, that of each label's rows of 1."""
    if class_weight is None:
        return None
    labels, classes = targets.labels, targets.classes.tolist()
    rows = np.ones(len(labels)) if weights is None else weights / weights.max()
    if isinstance(class_weight, Mapping):
        if targets.multilabel and set(class_weight) <= set(targets.names):
            classes = list(targets.names)
        # A fold of a cross-validation may lack a class, but then it has all of the others.
        strays = set(class_weight) - set(classes)
        if strays and not set(classes) <= set(class_weight):
            raise ValueError(f"class_weight has {strays.pop()!r}, which is not a class of y")
        result = np.array([class_weight.get(label, 1) for label in classes], float)
        _check_weights("class_weight", result, None)
        if not targets.multilabel:
            _check_weights("class_weight", result[labels] * rows, labels)
        return result
    if class_weight != "balanced":
        raise ValueError(f"class_weight is {class_weight!r}, but must be 'balanced' or a dict")
    if targets.multilabel:
        totals = np.einsum("n,nc->c", rows, labels)
        is_mixed = (totals > 0) & (totals < rows.sum())
        return np.where(is_mixed, rows.sum() / np.where(is_mixed, totals, 1) - 1, 1)
    totals = np.bincount(labels, rows, len(classes))
    return totals.max() / np.where(totals > 0, totals, totals.max())


def _check_weights(name: str, weights: Array, labels: Array | None) -> None:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative")
    if not weights.any():
        raise ValueError(f"{name} gives every row a weight of zero")
    if labels is not None and np.ptp(labels[weights > 0]) == 0 < np.ptp(labels):
        raise ValueError("only one class has rows whose weight is above zero")


def read_groups(groups: Any, rows: int) -> Array | None:
    """Return each row's group as a number from 0. A row whose group is missing stands alone."""
    if groups is None:
        return None
    values = np.array(groups, object) if isinstance(groups, list | tuple) else np.asarray(groups)
    if values.shape != (rows,):
        raise ValueError(f"groups has shape {values.shape}, but X has {rows} rows")
    factor = as_factor(from_array(values))
    alone = np.array([*map(is_missing, factor.values)])[factor.codes]
    numbers = np.where(alone, factor.size + np.arange(rows), factor.codes)
    numbers = np.unique(numbers, return_inverse=True)[1]
    if not numbers.any():
        raise ValueError("groups has only one group, so no rows can be held out")
    return numbers
