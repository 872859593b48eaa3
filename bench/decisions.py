"""Decision rules: `python -m bench.decisions unknown`, `thresholds` or `speed`.

unknown: Some classes are left out of training. How many of their test rows are abstained on?
thresholds: A threshold is tuned for F1. What does it gain, and does `validation_` foretell that?
speed: Each call beside a plain `predict`, as the least of several alternating rounds.
"""

import argparse
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import fastcls
from bench.estimators.datasets import GROUPS
from bench.workloads.encoding import MODEL

_DATA = GROUPS["tables"] | GROUPS["texts"]
_COVERAGE, _ROUNDS = 0.95, 3
# For each row: its data set, the number of classes to leave out, its estimator and its arguments.
_UNKNOWN: dict[str, tuple[str, int, str, dict[str, Any]]] = {
    "banking77": ("banking77", 17, "TextClassifier", {}),
    "banking77-encoder": ("banking77", 17, "TextClassifier", {"encoder": MODEL}),
    "letter": ("letter", 6, "TabularClassifier", {}),
}
_SMALL: dict[str, Any] = {"preset": "fast", "hidden_sizes": [16], "members": 1, "random_state": 0}
_BINARY = ("credit_g", "diabetes", "telco", "adult")


def _rejections(name: str, seed: int) -> tuple[float, float, float]:
    """Return the share of known rows that the rule keeps, and of others that it rejects.

    The third share is what a cutoff on the top probability rejects, at that same share kept.
    """
    data, count, kind, settings = _UNKNOWN[name]
    X, X_test, y, y_test = _DATA[data]()
    left_out = np.random.default_rng(seed).choice(np.unique(y), count, replace=False)
    used, is_new = ~np.isin(y, left_out), np.isin(y_test, left_out)
    model = getattr(fastcls, kind)(coverage=_COVERAGE, random_state=seed, **settings)
    model.fit((pd.Series(X) if isinstance(X, list) else X)[used], y[used])
    abstained = pd.isna(model.predict(X_test))
    kept, top = 1 - abstained[~is_new].mean(), model.predict_log_proba(X_test).max(1)
    return (
        kept,
        abstained[is_new].mean(),
        (top[is_new] < np.quantile(top[~is_new], 1 - kept)).mean(),
    )


def unknown(names: list[str], seeds: int) -> Iterator[list[str]]:
    yield ["Model", "Known rows kept, %", "Others rejected, %", "By top probability, %", "Wins"]
    for name in names or _UNKNOWN:
        shares = 100 * np.array([_rejections(name, seed) for seed in range(seeds)]).T
        cells = (f"{s.mean():.1f} ({s.min():.1f} to {s.max():.1f})" for s in shares)
        yield [name, *cells, f"{(shares[1] > shares[2]).sum()} of {seeds}"]


def thresholds(names: list[str], seeds: int) -> Iterator[list[str]]:
    yield ["Table", "Threshold", "Test F1 at 0.5", "Test F1, tuned", "F1 in `validation_`"]
    for name in names or _BINARY:
        (X, X_test, y, y_test), figures = _DATA[name](), []
        rare = pd.Series(y).value_counts().idxmin()
        for seed in range(seeds):
            model = fastcls.TabularClassifier(threshold="f1", random_state=seed).fit(X, y == rare)
            both = model.predictor().with_rule(threshold=None), model
            scores = [f1_score(y_test == rare, own.predict(X_test)) for own in both]
            assert model.validation_ is not None
            figures.append([model.rule_["threshold"], *scores, model.validation_["f1"]])
        yield [name, *(f"{figure:.3f}" for figure in np.mean(figures, 0))]


def speed(names: list[str], seeds: int) -> Iterator[list[str]]:
    """The model is a small one, so that the rule's share of the time is as large as it gets."""
    yield ["Classes", "Call", "One row, µs", "A million rows, ms"]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 8)).astype(np.float32)
    for classes in (2, 50):
        y = ((np.arctan2(X[:, 0], X[:, 1]) / np.pi + 1) / 2 * classes).astype(int) % classes
        model = fastcls.TabularClassifier(**_SMALL)
        plain = model.fit(X[:5000], y[:5000]).predictor()
        rules: dict[str, Any] = {"costs": rng.random((classes, classes)), "min_confidence": 0.7}
        rules |= {"coverage": _COVERAGE} | ({"threshold": "f1"} if classes == 2 else {})
        calls: dict[str, Callable[[Any], Any]] = {
            "`predict`": plain.predict,
            **{f"with `{n}`": plain.with_rule(**{n: own}).predict for n, own in rules.items()},
            "`predict_top_k`, k = 3": partial(plain.predict_top_k, k=3),
        }
        one = _least([partial(call, X[:1]) for call in calls.values()], 1000)
        tuning = partial(plain.with_rule, X, y, **{name: rules[name] for name in list(rules)[2:]})
        *many, tuned = _least([*(partial(call, X) for call in calls.values()), tuning], 1)
        for name, short, long in zip(calls, one, many, strict=True):
            yield [str(classes), name, f"{1e6 * short:.0f}", f"{1e3 * long:.0f}"]
        yield [str(classes), "`with_rule(X, y)`", "", f"{1e3 * tuned:.0f}"]


def _least(runs: list[Callable[[], Any]], calls: int) -> list[float]:
    times = [[timeit.timeit(run, number=calls) / calls for run in runs] for _ in range(_ROUNDS)]
    return list(np.min(times, 0))


def main() -> None:
    tables = {table.__name__: table for table in (unknown, thresholds, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--rows", nargs="+", choices=[*_UNKNOWN, *_BINARY], default=[])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for at, row in enumerate(tables[options.table](options.rows, options.seeds)):
        print(f"| {' | '.join(row)} |" + ("\n" + "| --- " * len(row) + "|") * (at == 0), flush=True)


if __name__ == "__main__":
    main()
