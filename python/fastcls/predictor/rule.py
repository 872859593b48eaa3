"""A decision rule as the user asks for it, checked. `Decision` applies it to a model."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastcls.data.labels import class_names
from fastcls.data.messages import listed, quoted
from fastcls.data.reading import warn_user
from fastcls.ops.op import Array

METRICS = ("accuracy", "balanced_accuracy", "f1")  # for which a threshold can be tuned


class Rule(NamedTuple):
    """The estimators' arguments of these names, as plain data. None leaves a part out."""

    threshold: float | str | list[float] | None = None
    costs: list[list[float]] | dict[Any, dict[Any, float]] | None = None
    min_confidence: float | None = None
    coverage: float | None = None

    @classmethod
    def of(cls, settings: Any) -> "Rule":
        """Return the rule that an estimator's arguments ask for."""
        return cls().changed({name: getattr(settings, name) for name in cls._fields})

    def changed(self, changes: Mapping[str, Any]) -> "Rule":
        """Return the rule with these parts. A threshold and costs replace each other."""
        for name in changes.keys() - self._fields:
            raise TypeError(f"a rule has no part {name!r}, only {listed(self._fields)}")
        given = {name: value for name, value in changes.items() if value is not None}
        choosing = given.keys() & {"threshold", "costs"}
        if len(choosing) == 2:
            raise ValueError("a threshold and costs both choose the class, so give only one")
        readers = {"threshold": _read_threshold, "costs": _read_costs}
        parts: dict[str, Any] = dict.fromkeys([*changes, *(readers if choosing else ())])
        parts |= {name: readers.get(name, _read_share)(name, own) for name, own in given.items()}
        return self._replace(**parts)

    @property
    def is_plain(self) -> bool:
        return self == Rule()

    @property
    def metric(self) -> str | None:
        """The metric for which the threshold is tuned, if it is."""
        return self.threshold if isinstance(self.threshold, str) else None

    @property
    def is_tuned(self) -> bool:
        return self.metric is not None or self.coverage is not None

    def check(self, classes: Array, multilabel: bool, is_complete: bool = True) -> None:
        """Raise ValueError unless the rule suits these classes, to which a stream may add more."""
        count = len(classes)
        if multilabel and self._replace(threshold=None) != Rule():
            raise ValueError(
                "a multi-label model decides each label by a threshold, and may give a row none, "
                "so it takes no costs, min_confidence or coverage"
            )
        if self.threshold is not None and count > 2 and not multilabel:
            raise ValueError(  # scikit-learn's checks look for the second sentence.
                f"there are {count:,} classes, so give costs in place of a threshold. Only binary "
                "classification is supported by a threshold, or else a multi-label target"
            )
        if isinstance(self.threshold, list) and not (multilabel and len(self.threshold) == count):
            wanted = f"the model has {count:,} labels" if multilabel else "two classes take one"
            raise ValueError(f"threshold has {len(self.threshold):,} numbers, but {wanted}")
        if isinstance(self.costs, list) and len(self.costs) != count:
            raise ValueError(
                f"costs has {len(self.costs):,} rows, but there are {count:,} classes; a dict of "
                "costs by label suits any number"
            )
        if isinstance(self.costs, dict) and is_complete:
            _check_labels(self.costs, classes)

    def cost_matrix(self, classes: Array) -> Array | None:
        """Return the cost of each true class (a row) and prediction. Unnamed mistakes cost 1."""
        if not isinstance(self.costs, dict):
            return None if self.costs is None else np.array(self.costs, float)
        matrix, places = 1 - np.eye(len(classes)), _places(classes)
        for true, row in self.costs.items():
            for predicted, cost in row.items():
                if true in places and predicted in places:
                    matrix[places[true], places[predicted]] = cost
        return matrix


def _check_labels(costs: Mapping[Any, Mapping[Any, float]], classes: Array) -> None:
    places = _places(classes)
    named = [label for true, row in costs.items() for label in (true, *row)]
    if strays := [label for label in named if label not in places]:
        text = f"costs has {quoted(strays[0])}, but the classes are {listed(classes.tolist())}"
        # A fold of a cross-validation may lack a class, but then it has all of the others.
        if len({places[label] for label in named if label in places}) < len(classes):
            raise ValueError(text)
        warn_user(f"{text}, so its costs are ignored")


def _places(classes: Array) -> dict[Any, int]:
    """Return each class's position, by its label and by its text, as a command's flag has it."""
    spellings = class_names(classes), classes.tolist(), classes
    return {label: at for labels in spellings for at, label in enumerate(labels)}


def _read_share(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise ValueError(f"{name} is {value!r:.60}, but must be above 0 and at most 1")
    return float(value)


def _read_threshold(name: str, value: Any) -> float | str | list[float]:
    if isinstance(value, str) and value in METRICS:
        return str(value)
    if isinstance(value, Real):
        return _read_share(name, value)
    if not isinstance(value, str | Mapping) and np.ndim(value) == 1:
        if hasattr(value, "keys") and list(value.keys()) != list(range(len(value))):  # a series
            raise ValueError(f"{name} goes by position, not by label; give a list in their order")
        return [_read_share(f"{name}[{at}]", own) for at, own in enumerate(value)]
    raise ValueError(
        f"{name} is {value!r:.60}, but must be a probability, a list with one for each label, or "
        f"one of {list(METRICS)}"
    )


def _read_costs(name: str, value: Any) -> list[list[float]] | dict[Any, dict[Any, float]]:
    if hasattr(value, "index") and hasattr(value, "columns"):  # pandas' frame, which has labels
        value = value.to_dict("index")
    if isinstance(value, Mapping) and all(isinstance(row, Mapping) for row in value.values()):
        return {
            true: {label: _read_cost(name, cost) for label, cost in row.items()}
            for true, row in value.items()
        }
    rows: Array = np.array(value, object)
    if rows.ndim != 2 or rows.shape[0] != rows.shape[1]:
        raise ValueError(
            f"{name} is {value!r:.60}, but must be a square matrix with a row for each true class, "
            "or a dict such as {'fraud': {'honest': 20}}"
        )
    return [[_read_cost(name, cost) for cost in row] for row in rows]


def _read_cost(name: str, cost: Any) -> float:
    if not (isinstance(cost, Real) and abs(float(cost)) < 1e300):
        raise ValueError(f"{name} holds {cost!r:.60}, but each cost must be a finite number")
    return float(cost)
