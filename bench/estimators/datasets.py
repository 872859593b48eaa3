"""The data sets, each as training and test rows. The public ones are in the folder FASTCLS_DATA."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split


class Split(NamedTuple):
    x_train: Any
    x_test: Any
    y_train: Any
    y_test: Any


def split_rows(x: Any, y: Any) -> Split:
    return Split(*train_test_split(x, np.asarray(y), test_size=0.25, random_state=0, stratify=y))


def _public(name: str, target: str | int) -> Split:
    """A target given by position is in a file without a header."""
    if "FASTCLS_DATA" not in os.environ:
        raise SystemExit(f"{name} is a public data set: set FASTCLS_DATA to the folder that has it")
    folder, header = Path(os.environ["FASTCLS_DATA"]), 0 if isinstance(target, str) else None

    def read(stem: str) -> tuple[Any, Any]:
        path = folder / f"{stem}.csv.gz"
        frame = pd.read_csv(path, header=header, keep_default_na=False, na_values=[""])
        return frame.drop(columns=target).rename(columns=str), frame[target].to_numpy()

    if (folder / f"{name}.csv.gz").exists():
        return split_rows(*read(name))
    (x_train, y_train), (x_test, y_test) = read(f"{name}_train"), read(f"{name}_test")
    return Split(x_train, x_test, y_train, y_test)


def _bundled(name: str) -> Split:
    return split_rows(*getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True))


def shop(rows: int, seed: int = 0) -> tuple[pd.DataFrame, Any]:
    """Generate purchases, with two columns of 10,000 levels and effects that are not all linear."""
    rng, levels = np.random.default_rng(seed), 10_000
    popularity = 1 / np.arange(10, levels + 10)
    item = rng.choice(levels, rows, p=popularity / popularity.sum())
    buyer, channel = rng.integers(levels, size=rows), rng.integers(5, size=rows)
    numbers = rng.normal(size=(6, rows))
    appeal, keenness, thrift = rng.normal(size=(3, levels))
    logits = appeal[item] + 0.7 * keenness[buyer] + 0.5 * thrift[item] * numbers[0]
    logits += np.sin(2 * numbers[1]) + numbers[2] * (channel - 2) / 2 + 0.5 * numbers[3]
    frame = pd.DataFrame({f"n{i}": column for i, column in enumerate(numbers)})
    for name, codes in (("item", item), ("buyer", buyer), ("channel", channel)):
        frame[name] = np.array([f"{name}-{i}" for i in range(levels)], object)[codes]
    return frame, (logits + rng.logistic(size=rows) > 0).astype(int)


def _texts(name: str, target: str | int = "label") -> Split:
    x_train, x_test, *labels = _public(name, target)
    return Split(*(x.iloc[:, 0].fillna("").tolist() for x in (x_train, x_test)), *labels)


def join_texts(texts: list[str], labels: Any, each: int, seed: int = 0) -> tuple[list[str], Any]:
    """Return long texts, each joined from `each` of one class. No text is used twice."""
    rng, joined = np.random.default_rng(seed), []
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        for group in rows[: len(rows) // each * each].reshape(-1, each):
            joined.append((" ".join(texts[row] for row in group), label))
    return [text for text, _ in joined], np.array([label for _, label in joined])


def _long(name: str, each: int) -> Split:
    """The test texts are grouped in five ways, to have more of them."""
    short = _texts(name)
    x_train, y_train = join_texts(short.x_train, short.y_train, each)
    tests = [join_texts(short.x_test, short.y_test, each, seed) for seed in range(5)]
    x_test = [text for texts, _ in tests for text in texts]
    return Split(x_train, x_test, y_train, np.concatenate([labels for _, labels in tests]))


def paragraphs(texts: list[str], labels: Any, count: int) -> tuple[list[str], Any]:
    """Return `count` texts, each of three from its class and four from any class, in any order."""
    rng = np.random.default_rng(0)
    chosen = rng.choice(labels, count)
    rows_of = {label: np.flatnonzero(labels == label) for label in np.unique(labels)}
    parts = (np.r_[rng.choice(rows_of[own], 3), rng.integers(len(texts), size=4)] for own in chosen)
    return [" ".join(texts[row] for row in rng.permutation(rows)) for rows in parts], chosen


def with_several_labels(texts: list[str], labels: Any, count: int) -> tuple[list[str], Any]:
    """Return `count` texts, each joined from one to three, and the matrix of their labels."""
    rng, classes = np.random.default_rng(0), np.unique(labels)
    parts = [rng.integers(len(texts), size=size) for size in rng.integers(1, 4, count)]
    matrix = np.array([np.isin(classes, labels[rows]) for rows in parts], int)
    return [" ".join(texts[row] for row in rows) for rows in parts], matrix


def _joined(name: str, join: Callable[..., tuple[list[str], Any]], count: int) -> Split:
    short = _texts(name)
    x_train, y_train = join(short.x_train, short.y_train, count)
    x_test, y_test = join(short.x_test, short.y_test, 3000)
    return Split(x_train, x_test, y_train, y_test)


_TARGETS: dict[str, str | int] = {
    "diabetes": 8,
    "penguins": "species",
    "titanic": "survived",
    "credit_g": "class",
    "car": "class",
    "hypothyroid": "Class",
    "telco": "Churn",
    "adult": "income",
    "letter": "letter",
    "mnist5k": "label",
}

GROUPS: dict[str, dict[str, Callable[[], Split]]] = {
    "tables": {name: partial(_public, name, target) for name, target in _TARGETS.items()},
    "other tables": {
        **{name: partial(_bundled, name) for name in ("iris", "wine", "breast_cancer", "digits")},
        "shop": lambda: split_rows(*shop(40_000)),
    },
    "texts": {
        **{name: partial(_texts, name) for name in ("trec", "sst2", "banking77", "waimai_zh")},
        "names": partial(_texts, "names", 1),
    },
    "long texts": {
        "trec_x5": partial(_long, "trec", 5),
        "sst2_x8": partial(_long, "sst2", 8),
        "banking77_x4": partial(_long, "banking77", 4),
        "waimai_zh_x4": partial(_long, "waimai_zh", 4),
    },
    "paragraphs": {
        f"{name}_mixed": partial(_joined, name, paragraphs, 3000)
        for name in ("trec", "sst2", "banking77")
    },
    "multi-label texts": {
        "banking77_labels": partial(_joined, "banking77", with_several_labels, 5000),
    },
}
