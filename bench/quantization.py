"""Quantized models beside their float32 originals: `python -m bench.quantization`.

Each is fitted on a public data set, saved both ways, and opened again with `Predictor`. Times are
the least of several alternating rounds.
"""

import argparse
import io
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import fastcls
from bench.estimators.datasets import GROUPS, Split
from bench.workloads.encoding import MODEL
from fastcls import Predictor

_ROUNDS, _BATCH = 7, 256
_DATA = GROUPS["tables"] | GROUPS["texts"]
# For each row: its data set, its estimator, and that one's arguments.
_CASES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "adult": ("adult", "TabularClassifier", {}),
    "letter-fast": ("letter", "TabularClassifier", {"preset": "fast"}),
    "hypothyroid-best": ("hypothyroid", "TabularClassifier", {"preset": "best"}),
    "sst2": ("sst2", "TextClassifier", {}),
    "banking77": ("banking77", "TextClassifier", {}),
    **{
        f"banking77-{count}": ("banking77", "TextClassifier", {"max_features": count})
        for count in (6000, 2000, 1000)
    },
    "names": ("names", "SequenceClassifier", {}),
    **{
        f"{name}-encoder": (name, "TextClassifier", {"encoder": MODEL})
        for name in ("trec", "sst2", "banking77")
    },
    "sst2-fine-tuned": ("sst2", "TextClassifier", {"encoder": MODEL, "fine_tune": True}),
}


def _speedup(predictors: Sequence[Predictor], rows: Any, calls: int) -> str:
    runs: list[Callable[[], Any]] = [partial(own.predict_proba, rows) for own in predictors]
    times = [[timeit.timeit(run, number=calls) for run in runs] for _ in range(_ROUNDS)]
    before, after = np.min(times, 0)
    return f"{before / after:.2f}x"


def compare(title: str, original: Predictor, split: Split) -> str:
    """Return a row of the table."""
    predictors, figures = [], []
    for quantize in (False, True):
        original.save(file := io.BytesIO(), quantize=quantize)
        predictors.append(Predictor.load(io.BytesIO(file.getvalue())))
        logs = predictors[-1].predict_log_proba(split.x_test)
        truth = np.asarray(split.y_test)[:, None] == original.classes_
        accuracy = truth[np.arange(len(logs)), logs.argmax(1)].mean()
        figures.append(
            (f"{file.tell() / 1e6:.2f}", f"{100 * accuracy:.2f}", f"{-logs[truth].mean():.4f}")
        )
    X = split.x_test
    one = X.iloc[0].to_dict() if hasattr(X, "columns") else X[0]
    cells = [title, *(" / ".join(pair) for pair in zip(*figures, strict=True))]
    cells += _speedup(predictors, one, 20), _speedup(predictors, X[:_BATCH], 1)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=_CASES, default=list(_CASES))
    names = parser.parse_args().rows
    print(f"| Model | File, MB | Accuracy, % | Log loss | One row | {_BATCH} rows |")
    print("| --- " * 6 + "|")
    for name in names:
        data, kind, settings = _CASES[name]
        split = _DATA[data]()
        model = getattr(fastcls, kind)(random_state=0, **settings).fit(split.x_train, split.y_train)
        print(compare(name, model.predictor(), split), flush=True)


if __name__ == "__main__":
    main()
