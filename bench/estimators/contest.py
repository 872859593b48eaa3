"""Fits every contestant on one data set, in turns, and scores it on the test rows."""

import statistics
import timeit
from collections.abc import Callable
from time import perf_counter, sleep
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, log_loss

import fastcls
from bench.estimators import peers
from bench.estimators.datasets import Split

Figures = dict[str, float]

SEEDS = (0, 1, 2)
SLOW_SECONDS = 2  # a peer that takes longer is fitted with one seed
_SETTLE_SECONDS = 0.15  # until the threads of the last contestant have stopped spinning


def seconds_of(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def _multilabel_figures(model: Any, split: Split) -> Figures:
    """Mean average precision takes the place of accuracy, and the log loss is that of one label."""
    precision = average_precision_score(split.y_test, model.decision_function(split.x_test))
    figures = {"accuracy": 100 * float(precision)}
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(split.x_test).ravel()
        figures["log_loss"] = float(log_loss(split.y_test.ravel(), probabilities))
    return figures


def score(model: Any, split: Split) -> Figures:
    figures = {"seconds": seconds_of(lambda: model.fit(split.x_train, split.y_train))}
    if split.y_test.ndim == 2:
        return figures | _multilabel_figures(model, split)
    figures["accuracy"] = 100 * float(np.mean(model.predict(split.x_test) == split.y_test))
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(split.x_test)
        figures["log_loss"] = float(log_loss(split.y_test, probabilities, labels=model.classes_))
    return figures


def means(runs: list[Figures]) -> Figures:
    return {key: statistics.mean(run[key] for run in runs) for key in runs[0]} | {
        "seeds": len(runs)
    }


def _one_row_seconds(model: Any, x: Any) -> float:
    """fastcls takes a dict or a string. A peer gets its frame or list ready made."""
    row = x[:1]
    if isinstance(model, fastcls.TabularClassifier):
        row = row.to_dict("records")[0]
    elif isinstance(model, fastcls.TextClassifier):
        row = row[0]
    return statistics.median(timeit.repeat(lambda: model.predict(row), number=1, repeat=25))


def contest(split: Split, alone: bool) -> dict[str, Figures]:
    """Return each contestant's means over the seeds, or those of fastcls `alone`."""
    runs: dict[str, list[Figures]] = {}
    x, y = split.x_train, split.y_train
    ours: Any
    for seed in SEEDS:
        if isinstance(x, pd.DataFrame):
            ours, others = fastcls.TabularClassifier, peers.for_table(x, y, seed)
        else:
            ours, others = fastcls.TextClassifier, peers.for_texts(x, seed, y.ndim == 2)
        others = {} if alone else others
        for name, model in {"fastcls": ours(random_state=seed, progress=False), **others}.items():
            own = runs.setdefault(name, [])
            if name == "fastcls" or not own or own[0]["seconds"] < SLOW_SECONDS:
                sleep(_SETTLE_SECONDS)
                own.append(score(model, split) | {"one_row": _one_row_seconds(model, split.x_test)})
    return {name: means(own) for name, own in runs.items()}
