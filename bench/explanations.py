"""Explanations: `python -m bench.explanations speed`, or `shapley`.

`speed` gives the time of `explain` in units of that of `predict`, as the least of several
alternating rounds, on generated data. `shapley` compares with exact Shapley values, on public data.
With `--models FOLDER`, fitted models are kept there for the next run.
"""

import argparse
import math
import tempfile
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from itertools import compress
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import fastcls
from bench.estimators.datasets import GROUPS, shop
from bench.workloads.encoding import MODEL
from fastcls.data.encoding import Codes
from fastcls.predictor.explain.owners import Owners
from fastcls.predictor.explain.tables import REFERENCES, TableExplainer
from fastcls.predictor.model import Model

_ROUNDS, _EXACT_ROWS = 3, 20
_WORDS = np.array([a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in "dgmnpt"])


def numbers(rows: int, columns: int) -> tuple[Any, Any]:
    x = np.random.default_rng(rows).normal(size=(rows, columns)).astype(np.float32)
    return x, x[:, 0] > 0


def sparse(rows: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(rows)
    labels = rng.random(rows) < 0.5
    noise = scipy.sparse.random_array((rows, 20_000), density=0.002, rng=rng)
    return scipy.sparse.hstack(
        [scipy.sparse.csr_array(labels[:, None] * 1.0), noise], "csr"
    ), labels


def tokens(rows: int, length: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(rows)
    words, labels = rng.choice(_WORDS, (rows, length)), rng.choice(["yes", "no"], rows)
    words[np.arange(rows), rng.integers(length, size=rows)] = labels
    return words.tolist(), labels


def texts(rows: int, length: int) -> tuple[Any, Any]:
    words, labels = tokens(rows, length)
    return [" ".join(own) for own in words], labels


def _tables(make: Callable[[int], tuple[Any, Any]]) -> tuple[Any, ...]:
    return fastcls.TabularClassifier, partial(make, 5000), {"": partial(make, 10_000)}


def _words(estimator: Any, make: Any, rows: dict[int, int]) -> tuple[Any, ...]:
    """`rows` has the number of them for each length."""
    tests = {f", {length:,} words": partial(make, count, length) for length, count in rows.items()}
    return estimator, partial(make, 1000, 12), tests


# For each model: its estimator, its training data, and the data to explain.
_CASES = {
    "4 numbers": _tables(partial(numbers, columns=4)),
    "500 numbers": _tables(partial(numbers, columns=500)),
    "mixed table": _tables(shop),
    "sparse matrix": _tables(sparse),
    "n-grams": _words(fastcls.TextClassifier, texts, {10: 10_000, 10_000: 10}),
    "sequences": _words(
        fastcls.SequenceClassifier, tokens, {10: 1000, 100: 100, 2000: 32, 10_000: 6}
    ),
    "encoder": _words(partial(fastcls.TextClassifier, encoder=MODEL), texts, {10: 32, 300: 2}),
}


def ratio(predictor: fastcls.Predictor, X: Any) -> str:
    runs = partial(predictor.predict, X), partial(predictor.explain, X)
    predict, explain = np.min(
        [[timeit.timeit(r, number=1) for r in runs] for _ in range(_ROUNDS)], 0
    )
    return f"{explain / predict:.0f}"


def speed(folder: Path, names: list[str]) -> None:
    print("| Model | One row | Many rows | Their number |\n| --- | --- | --- | --- |")
    for name in names or _CASES:
        estimator, training, tests = _CASES[name]
        predictor = _fitted(folder / f"{name}.fastcls", estimator, training)
        both = predictor, predictor.quantized()
        for title, make in tests.items():
            X, labels = make()
            one = X.iloc[0].to_dict() if hasattr(X, "columns") else X[:1]
            cells = [" / ".join(ratio(own, rows) for own in both) for rows in (one, X)]
            print(f"| {name}{title} | {' | '.join(cells)} | {len(labels):,} |", flush=True)


def _fitted(path: Path, estimator: Any, training: Callable[[], Any]) -> fastcls.Predictor:
    if not path.exists():
        estimator(random_state=0).fit(*training()).save(path)
    return fastcls.Predictor.load(path)


def _exact(logits_of: Callable[[Any], Any], players: int, label: int) -> Any:
    """Return the Shapley values of a class's score, given the logits of any subsets."""
    subsets = np.arange(1 << players)[:, None] >> np.arange(players) & 1 > 0
    logits, sizes = logits_of(subsets), subsets.sum(1)
    scores = logits[:, label] - np.delete(logits, label, 1).mean(1)
    chances = np.array([1 / players / math.comb(players - 1, size) for size in range(players)])
    return np.array([chances[sizes[~has]] @ (scores[has] - scores[~has]) for has in subsets.T])


def _table_logits(model: Model, row: Any, subsets: Any) -> Any:
    """Return the mean logits, where the columns that are left out are the reference rows'."""
    codes, owners = model.encoding.encode(row), Owners.of_codes(model.encoding).columns
    references = TableExplainer(model).made_up_codes(REFERENCES)
    numbers, ids = (
        np.concatenate([np.where(subsets.take(owners[part], 1), own, each) for each in others])
        for part, own, others in zip(("numbers", "ids"), codes[:2], references[:2], strict=True)
    )
    logits = model.decision.calibrate(model.logits_of(Codes(numbers, ids, [])))
    return logits.reshape(REFERENCES, len(subsets), -1).mean(0)


def _text_logits(model: Model, words: list[str], subsets: Any) -> Any:
    space = " " * (model.kind == "TextClassifier")
    return model.decision.calibrate(model.logits([space.join(compress(words, s)) for s in subsets]))


_ENCODER_ALONE = partial(fastcls.TextClassifier, encoder=MODEL, word_ngrams=None, char_ngrams=None)
# For each public data set: its estimator, and the ranges of lengths of the texts to compare.
_EXACT: dict[str, tuple[Any, list[range]]] = {
    **dict.fromkeys(("diabetes", "titanic", "car", "adult"), (fastcls.TabularClassifier, [])),
    "names": (fastcls.SequenceClassifier, [range(6, 13), range(13, 15)]),
    "trec": (_ENCODER_ALONE, [range(6, 9)]),
}


def shapley(folder: Path, names: list[str]) -> None:
    print("| Data | Rows | Error | Same largest |\n| --- | --- | --- | --- |")
    for name in names or _EXACT:
        (estimator, lengths), split = _EXACT[name], (GROUPS["tables"] | GROUPS["texts"])[name]()
        training = partial(itemgetter(0, 2), split)
        predictor = _fitted(path := folder / f"{name}.fastcls", estimator, training)
        model, cases = Model.load(path), {} if lengths else {name: split.x_test[:_EXACT_ROWS]}
        for own in lengths:
            count = (lambda text: len(text.split())) if model.encoder else len
            rows = [text for text in split.x_test if count(text) in own][:_EXACT_ROWS]
            cases[f"{name}, {own[0]} to {own[-1]} tokens"] = rows
        for title, X in cases.items():
            why, exact = predictor.explain(X), []
            for i, label in enumerate(why.class_indices):
                logits_of = (
                    partial(_text_logits, model, why.names[i])
                    if lengths
                    else partial(_table_logits, model, X[i : i + 1])
                )
                exact.append(_exact(logits_of, len(why.contributions[i]), label))
            pairs = list(zip(why.contributions, exact, strict=True))
            error = math.sqrt(
                sum(((a - b) ** 2).sum() for a, b in pairs) / sum(b @ b for b in exact)
            )
            same = np.mean([abs(a).argmax() == abs(b).argmax() for a, b in pairs])
            print(f"| {title} | {len(exact)} | {error:.0%} | {same:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "shapley"])
    parser.add_argument("--rows", nargs="+", choices=[*_CASES, *_EXACT], default=[])
    parser.add_argument("--models", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".* rare or absent in training")
    with tempfile.TemporaryDirectory() as temporary:
        run = speed if arguments.part == "speed" else shapley
        run(arguments.models or Path(temporary), arguments.rows)


if __name__ == "__main__":
    main()
