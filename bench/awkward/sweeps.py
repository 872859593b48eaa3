"""The tables to generate. A new rule of size in `models` or `training` needs a line in `EDGES`."""

from typing import Any

from bench.awkward.tables import Shape


def _edge(size: str, last: Any, **others: Any) -> tuple[Shape, ...]:
    """Return a table at the `last` value of a `size` before a rule changes, and at the next."""
    return Shape(**others, **{size: last}), Shape(**others, **{size: last + 1})


SWEEPS: dict[str, list[Shape]] = {
    "rows": [
        Shape(rows, rule=rule) for rows in (30, 300, 3000, 20_000) for rule in ("linear", "steps")
    ],
    "columns": [
        Shape(numbers=1),
        *(Shape(1000, numbers=300, rule=rule) for rule in ("linear", "steps")),
        Shape(100, numbers=1000, rule="linear"),
    ],
    "classes": [
        Shape(classes=30, rule="linear"),
        Shape(classes=200, rule="linear"),
        Shape(4000, numbers=32, classes=1000, rule="blobs"),
    ],
    "labels": [Shape(labels=4), Shape(numbers=100, labels=100, rule="linear")],
    "imbalance": [
        Shape(rows, positives=share, rule=rule)
        for rows, share in ((500, 0.03), (8000, 0.01))
        for rule in ("linear", "steps")
    ],
    "repeats": [
        Shape(600, records=5),
        Shape(600, records=12, jitter=0.03),
        Shape(600, records=12, jitter=0.2),
    ],
    "weights": [Shape(weights="random"), Shape(20_000, weights="counts")],
    "skew": [
        Shape(numbers=numbers, values=values, rule="linear")
        for values in ("log-normal", "heavy-tailed", "coded")
        for numbers in (12, 200)
    ],
}

EDGES: dict[str, list[tuple[Shape, ...]]] = {
    "edges-of-rows": [
        _edge("rows", 11),  # held-out rows, linear members
        _edge("rows", 199, rule="steps"),  # trees
        _edge("rows", 999, rule="steps"),  # Muon, crosses, ramps, steps, dropout
        _edge("rows", 1499, numbers=30),  # ramps, by the rows for each number
        _edge("rows", 1999),  # batch size
        _edge("rows", 4999, values="rounded"),  # effects of exact values
        _edge("rows", 9999),  # members, folds, batch size
        _edge("rows", 49_999, numbers=6),  # width
        _edge("rows", 199_999, numbers=6),  # batch size
    ],
    "edges-of-columns": [
        _edge("numbers", 16),  # ramps
        _edge("numbers", 22, rows=4000),  # members, by the work of the first layer
        # Gains, dropout and the learning rate:
        *(_edge("numbers", 64, values=values) for values in ("normal", "log-normal", "coded")),
        _edge("numbers", 128, rule="steps"),  # crosses
        _edge("levels", 64),  # embeddings
    ],
    "edges-of-classes": [
        _edge("classes", 4),  # width
        _edge("classes", 10),  # crosses, discriminant analysis
        _edge("classes", 64, levels=100),  # the effects of levels
    ],
}
