"""Fit the default beside logistic regression and boosting, and flag where it falls short.

Prints a row for each table, and then the summary for docs/accuracy.md. The exit status is 1 if
anything is flagged. The peers' scores are kept under build/ for the next run.
"""

import hashlib
import json
import sys
import warnings
from argparse import ArgumentParser
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from bench.awkward import tables
from bench.awkward.sweeps import EDGES, SWEEPS
from bench.awkward.tables import Data, Shape, generate
from bench.estimators.peers import column_transformer
from bench.paths import BUILD
from fastcls import TabularClassifier

_PEERS = "LogisticRegression", "HistGradientBoosting"
_MOST_BOOSTED = 40  # Boosting grows trees for each class or label, which takes too long with more.
_MOST_LEVELS = 255  # that boosting takes as categories
_RELATIVE, _ABSOLUTE = 0.05, 0.01  # A smaller difference than their sum is noise.
_CELLS_FOR_SEEDS, _MOST_SEEDS = 40_000, 4  # Small tables are noisy and cheap, so they are repeated.
_CONFIRMING_SEEDS = 3  # What looks like a fault is judged on at least so many draws.


class Score(NamedTuple):
    loss: float
    error: float

    def is_clearly_above(self, other: "Score") -> bool:
        return any(a > b * (1 + _RELATIVE) + _ABSOLUTE for a, b in zip(self, other, strict=True))

    def __str__(self) -> str:
        return "-" if np.isnan(self.loss) else f"{self.loss:.3f} / {100 * self.error:.1f}"


def _score(probabilities: Any, classes: Any, y: Any) -> Score:
    """A multi-label target is scored cell by cell. A class that training lacked gets 1e-6."""
    if y.ndim == 2:
        right = np.where(y, probabilities, 1 - probabilities)
        errors = right < 0.5
    else:
        right = (probabilities * (y[:, None] == classes)).sum(1)
        errors = classes[probabilities.argmax(1)] != y
    return Score(float(-np.log(np.maximum(right, 1e-6)).mean()), float(errors.mean()))


def _peer(name: str, data: Data, shape: Shape) -> Score:
    X, X_test, model = data.X, data.X_test, LogisticRegression(max_iter=200)
    if name == "LogisticRegression":
        encoder = column_transformer(X).fit(X)
        X, X_test = encoder.transform(X), encoder.transform(X_test)
    elif max(shape.classes, shape.labels) > _MOST_BOOSTED or shape.levels > _MOST_LEVELS:
        return Score(np.nan, np.nan)
    else:
        model = HistGradientBoostingClassifier(random_state=0)
    each = [
        model.fit(X, y, sample_weight=data.weights).predict_proba(X_test)
        for y in data.y.reshape(len(data.y), -1).T
    ]
    probabilities = np.column_stack([p[:, 1] for p in each]) if shape.labels else each[0]
    return _score(probabilities, model.classes_, data.y_test)


@cache
def _scores(shape: Shape, seed: int) -> list[Score]:
    """Return the default's score, and then the peers'."""
    data = generate(shape, seed)
    model = TabularClassifier(random_state=seed, progress=False).fit(data.X, data.y, data.weights)
    ours = _score(model.predict_proba(data.X_test), model.classes_, data.y_test)
    key = f"{shape!r} {seed} {sklearn.__version__} {Path(tables.__file__).read_text()}"
    path = BUILD / "awkward" / hashlib.sha256(key.encode()).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([_peer(name, data, shape) for name in _PEERS]))
    return [ours, *(Score(*own) for own in json.loads(path.read_text()))]


def _means(shape: Shape, seeds: int) -> list[Score]:
    return [Score(*own) for own in np.mean([_scores(shape, seed) for seed in range(seeds)], 0)]


def _is_behind(scores: list[Score]) -> bool:
    return all(scores[0].is_clearly_above(peer) for peer in scores[1:] if not np.isnan(peer.loss))


def _is_cliff(before: list[Score], after: list[Score]) -> bool:
    """Whether the default's score moves, by more than the table's change moves the peers'."""
    allowed = np.nanmedian(np.subtract(after[1:], before[1:]), 0)
    moved, still = Score(*np.subtract(after[0], allowed)), before[0]
    steps = (moved, still), (still, moved), (after[0], still), (still, after[0])
    is_above = [a.is_clearly_above(b) for a, b in steps]
    return (is_above[0] and is_above[2]) or (is_above[1] and is_above[3])


def _judge(shapes: tuple[Shape, ...]) -> tuple[list[list[Score]], str]:
    """Return the scores of a table, or of the two beside an edge, and what is wrong with them."""
    usual = np.clip(_CELLS_FOR_SEEDS // (shapes[0].rows * 40), 1, _MOST_SEEDS)
    for seeds in usual, max(2 * usual, _CONFIRMING_SEEDS):
        scores = [_means(shape, seeds) for shape in shapes]
        if any(map(_is_behind, scores)):
            flag = "behind both"
        elif not (flag := "cliff" * (len(scores) == 2 and _is_cliff(*scores))):
            break
    return scores, flag


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def main() -> int:
    groups = {name: [(shape,) for shape in shapes] for name, shapes in SWEEPS.items()} | EDGES
    parser = ArgumentParser(prog="python -m bench.awkward", description=__doc__)
    parser.add_argument("sweeps", nargs="*", help=f"any of: {', '.join(groups)}; default: all")
    names = parser.parse_args().sweeps or list(groups)
    if unknown := set(names) - set(groups):
        parser.error(f"there is no sweep {unknown.pop()!r}")
    warnings.simplefilter("ignore")  # the peers keep their defaults
    print(
        _row("Table (log loss / error in %)", "fastcls", *_PEERS, "Flag"),
        _row(*["---"] * 5),
        sep="\n",
    )
    summary, flagged = [], 0
    for name in names:
        losses, flags = [], 0
        for shapes in groups[name]:
            scores, flag = _judge(shapes)
            for shape, own in zip(shapes, scores, strict=True):
                print(_row(str(shape) or "usual", *own, flag), flush=True)
                losses.append([score.loss for score in own])
            flags += bool(flag)
        ratios = np.array(losses)[:, :1] / np.array(losses)[:, 1:]
        means = [np.exp(np.nanmean(np.log(own))) for own in ratios.T]
        figures = (f"{own:.2f}" for own in (*means, np.nanmax(ratios)))
        summary.append(_row(name, len(losses), *figures, flags))
        flagged += flags
    heads = "Sweep", "Tables", *(f"Over {name}" for name in _PEERS), "Worst, over either", "Flags"
    print("", _row(*heads), _row(*["---"] * len(heads)), *summary, sep="\n")
    return int(flagged > 0)


if __name__ == "__main__":
    sys.exit(main())
