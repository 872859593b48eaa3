"""Generated tables. Two that differ only in their size share their rule and their test rows."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

_TEST_ROWS = 4000
_STEP_COLUMNS = 6


class Shape(NamedTuple):
    """What to generate.

    Attributes:
        levels: Those of a further, categorical column, if there is one.
        labels: The columns of a multi-label target, or 0.
        rule: "linear" in all numbers; "steps" and interactions in six of them; "both" of those; or
            "blobs", where each class is a normal cloud.
        positives: The share of the second of two classes, or 0 for even classes.
        values: How the normal numbers are shown. "coded" has -999 in 30% of the cells.
        records: The rows of each case. They share its labels, and differ by `jitter`.
        weights: "random" ones, or "counts" of a table that is grouped by three rounded numbers.
    """

    rows: int = 2500
    numbers: int = 12
    levels: int = 0
    classes: int = 2
    labels: int = 0
    rule: Literal["linear", "steps", "both", "blobs"] = "both"
    positives: float = 0
    values: Literal["normal", "log-normal", "heavy-tailed", "coded", "rounded"] = "normal"
    records: int = 1
    jitter: float = 0
    weights: Literal["none", "random", "counts"] = "none"

    def __str__(self) -> str:
        changed = {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}
        return ", ".join(
            f"{v} {k}" if isinstance(v, str) else f"{v:,} {k}" for k, v in changed.items()
        )


class Data(NamedTuple):
    X: pd.DataFrame
    y: Any
    weights: Any
    X_test: pd.DataFrame
    y_test: Any


def generate(shape: Shape, seed: int) -> Data:
    def normal(purpose: int, rows: int, columns: int) -> Any:
        """More rows or columns leave the others as they are."""
        streams = (np.random.default_rng((seed, purpose, j)) for j in range(columns))
        return np.column_stack([stream.standard_normal(rows) for stream in streams])

    rng, rows = np.random.default_rng(seed), _TEST_ROWS + shape.rows
    z, outputs = normal(1, rows, shape.numbers), shape.labels or shape.classes
    level = (rng.random(rows) * shape.levels).astype(int)
    if shape.rule == "blobs":
        y = np.arange(rows) % outputs
        z = normal(2, outputs, shape.numbers)[y] + 0.7 * z
    else:
        logits = _logits(z, shape.rule, normal(2, shape.numbers + _STEP_COLUMNS, outputs))
        logits += normal(3, shape.levels + 1, outputs)[level] * (shape.levels > 0)
        y = _draw(logits, shape, np.random.default_rng((seed, 4)))

    cases = np.r_[:_TEST_ROWS, np.arange(_TEST_ROWS, rows).repeat(shape.records)]
    z, y = z[cases] + shape.jitter * normal(5, len(cases), shape.numbers), y[cases]
    X = pd.DataFrame(_shown(z, shape, normal(6, *z.shape))).add_prefix("x")
    if shape.levels:
        X["kind"] = pd.Categorical(np.char.add("level ", level[cases].astype(str)))
    data = Data(X[_TEST_ROWS:], y[_TEST_ROWS:], None, X[:_TEST_ROWS], y[:_TEST_ROWS])
    if shape.weights == "counts":
        X = X.iloc[:, :3].round().clip(-1, 1)
        counts = X.assign(y=y)[_TEST_ROWS:].value_counts().reset_index()
        y, weights = counts.pop("y").to_numpy(), counts.pop("count").to_numpy()
        return Data(counts, y, weights, X[:_TEST_ROWS], data.y_test)
    return (
        data._replace(weights=rng.lognormal(size=len(data.y))) if shape.weights != "none" else data
    )


def _logits(z: Any, rule: str, weights: Any) -> Any:
    """Return logits with a standard deviation of about 2."""
    a, b, c, d, e, f = (z[:, j % z.shape[1]] for j in range(_STEP_COLUMNS))
    terms = a > 0.5, abs(b) > 1, (c > 0) & (d > 0), (a > 0) ^ (e > 0), f < -0.7, np.sin(3 * c) > 0
    steps = np.column_stack(terms) - np.mean(terms, 1)
    of_steps, of_numbers = (
        w / np.linalg.norm(w, axis=0) for w in np.split(weights, [_STEP_COLUMNS])
    )
    linear, stepped = 2 * z @ of_numbers, 4.4 * steps @ of_steps
    return {"linear": linear, "steps": stepped, "both": 0.7 * (linear + stepped)}[rule]


def _draw(logits: Any, shape: Shape, rng: np.random.Generator) -> Any:
    if shape.labels:
        return (2 * logits - 3 + rng.logistic(size=logits.shape) > 0).astype(int)
    scores = logits + rng.gumbel(size=logits.shape)
    if shape.positives:
        lead = scores[:, 1] - scores[:, 0]
        return (lead > np.quantile(lead, 1 - shape.positives)).astype(int)
    return scores.argmax(1)


def _shown(z: Any, shape: Shape, luck: Any) -> Any:
    match shape.values:
        case "log-normal":
            return np.exp(2 * z)
        case "heavy-tailed":
            return np.sinh(2.5 * z)
        case "coded":
            return np.where(luck < -0.52, -999, z)
        case "rounded":
            return np.rint(20 * z)
    return z
