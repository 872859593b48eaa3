"""Tables, texts and sequences of any size, with labels that can be learned."""

from typing import Any

import numpy as np
import pandas as pd

_WORDS = 50_000


def table(
    rows: int = 20_000, numbers: int = 12, categories: int = 4, levels: int = 10, classes: int = 3
) -> tuple[pd.DataFrame, Any]:
    """Return a table in which each class has three clusters, and favours some levels."""
    rng = np.random.default_rng(0)
    y, cluster = rng.integers(classes, size=rows), rng.integers(3, size=rows)
    centres = rng.normal(0, 3 / np.sqrt(numbers), (classes, 3, numbers))
    values = (centres[y, cluster] + rng.normal(size=(rows, numbers))).round(4)
    names = np.array([f"level-{i}" for i in range(levels)], object)
    strings = {}
    for j in range(categories):
        codes = rng.integers(levels, size=rows)
        favoured = (codes // classes * classes + y + j) % levels
        strings[f"c{j}"] = names[np.where(rng.random(rows) < 0.2, favoured, codes)]
    return pd.concat([pd.DataFrame(values).add_prefix("n"), pd.DataFrame(strings)], axis=1), y


def sequences(rows: int = 5000, words: int = 20, classes: int = 4) -> tuple[list[list[str]], Any]:
    """Return lists of words with Zipf's frequencies, of which a few in each tell its class."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (_WORDS, 9), np.uint32)
    letters[np.arange(9) >= rng.integers(2, 10, (_WORDS, 1))] = 0
    vocabulary = letters.view("U9").ravel().astype(object)
    y = rng.integers(classes, size=rows)
    ids = (_WORDS ** rng.random((rows, words))).astype(int)
    telling = rng.random((rows, words)) < 0.5 / np.sqrt(words)
    ids = np.where(telling, 500 + y[:, None] * 20 + ids % 20, ids)
    return vocabulary[ids].tolist(), y


def texts(rows: int = 10_000, words: int = 20, classes: int = 10) -> tuple[list[str], Any]:
    lists, y = sequences(rows, words, classes)
    return [" ".join(text) for text in lists], y
