"""How the files here were made, from generated rows, by the first version that wrote format 2.

Later versions must open these files, so replace none. `expected.pickle` holds, in the standard
library's types, each model's input rows and the probabilities that this version gave for them.
"""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from fastcls import SequenceClassifier, TabularClassifier, TextClassifier
from fastcls.cli import main
from fastcls.estimators import load

FOLDER = Path(__file__).parent
rng = np.random.default_rng(0)
expected = {}

TEXTS = ["good “tea”", "it\u2019s bad", "好吃", "BAD tea", "so good", "ça va"] * 8
MOODS = ["up", "down", "up", "down", "up", "flat"] * 8
LABELS = pd.DataFrame({"tea": ["tea" in t for t in TEXTS], "good": ["good" in t for t in TEXTS]})
NEW_TEXTS = ["good", "it's BAD", "it\u2019s “bad”", "好吃 tea", "word7 word8", "", None]


def tabular(**options):
    small = {"hidden_sizes": [4], "members": 2, "preset": "fast", "random_state": 0}
    return TabularClassifier(**small | options)


def sequence(**options):
    return SequenceClassifier(embedding_size=3, hidden_size=4, random_state=0, **options)


def record(name, model, X):
    """A frame is recorded as a dict of columns, and a sparse matrix as a list of rows."""
    rows = X.to_dict("list") if isinstance(X, pd.DataFrame) else X
    expected[name] = {
        "rows": X.toarray().astype(int).tolist() if sparse.issparse(X) else rows,
        "probabilities": model.predict_proba(X).tolist(),
        "classes": [(type(label).__name__, str(label)) for label in model.classes_],
    }


def save(name, model, X, pickled=False):
    model.save(FOLDER / f"{name}.fastcls", {"owner": name})
    if pickled:
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
    record(name, model, X)


def written(rows):
    """Columns as people write them, and labels that depend on several of them."""
    price, hour = rng.integers(5, 3000, rows), rng.integers(24, size=rows)
    X = pd.DataFrame(
        {
            "id": range(rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 80, rows)),
            "price": [f"${p:,}.50" for p in price],
            "mass": [f"{m} kg" for m in rng.integers(90, size=rows)],
            "city": rng.choice(["Paris", "paris", "ROME ", "東京", "?"], rows).tolist(),
            "member": rng.random(rows) < 0.5,
            "size": rng.choice(["small", "medium", "big"], rows).tolist(),
            "day": [f"{1 + i % 28:02}/{1 + i % 12:02}/2024" for i in range(rows)],
            "seen": [f"2024-03-{1 + h:02}T{h:02}:30:00+09:00" for h in hour],
            "clock": [f"{h:02}:15:00" for h in hour],
            "note": rng.choice(TEXTS, rows).tolist(),
        }
    )
    score = X["member"] + price / 1500 + (hour > 12) + X["note"].str.contains("good")
    return X, np.array(["low", "mid", "high"])[np.digitize(score, [2, 3])]


def shop(rows):
    """A cross, a threshold, a linear term, a column of many levels, and a number with jumps."""
    a, b, store, code = (rng.integers(count, size=rows) for count in (6, 6, 80, 50))
    x, skewed = rng.normal(size=rows), rng.lognormal(0, 2, rows)
    X = pd.DataFrame({"a": a, "b": b, "store": store, "code": code, "x": x, "skewed": skewed})
    logits = 3 * ((a + b) % 2) + store % 3 + 2 * (code % 2) + 2 * x + 3 * (skewed > 9) - 4
    return X, logits + rng.logistic(size=rows) > 0


def tables():
    X, y = written(300)
    kinds = {"ordinal": {"size": ["small", "medium", "big"]}, "text": ["note"]}
    save("table_written", tabular(**kinds).fit(X, y), X[:12], pickled=True)
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y, w=1 + X["id"] % 3).to_csv(path := f"{folder}/rows.csv", index=False)
        flags = ["--weight", "w", "--group", "mass", "--set", "hidden_sizes=[4]", "--seed", "0"]
        output = str(FOLDER / "command_table.fastcls")
        main(["train", path, "-t", "y", "-o", output, "--preset", "fast", *flags])
        record("command_table", load(output), X[:12])

    X, y = shop(6000)
    model = tabular(categorical=["a", "b", "store"]).fit(X, y)
    save("table_groups", model, X[:12])
    later = X[:200].assign(a=9, store=100 + np.arange(200) % 20, x=1000 * X["x"])
    for _ in range(2):
        model.partial_fit(later, y[:200])
    save("table_groups_grown", model, pd.concat([X[:6], later[:6]]))

    X = rng.normal(size=(300, 70))
    save("table_wide", tabular().fit(X, X[:, :12].argmax(1)), X[:4].tolist())
    labels = pd.DataFrame({"red": X[:, 0] > 1, "tall": X[:, 1] + X[:, 2] > 0})
    save("table_multilabel", tabular().fit(X[:, :4], labels), X[:6, :4].tolist())
    X = sparse.csr_array(rng.random((200, 300)) < 0.03).astype(float)
    save("table_sparse", tabular().fit(X, X[:, :100].sum(1) > 3), X[:4])

    (X, y), model = written(120), tabular(text=["note"])
    for rows in (slice(1), slice(1, 40), slice(40, 120)):
        model.partial_fit(X[rows], y[rows])
    save("table_stream", model, X[:12], pickled=True)


def texts():
    save("text", TextClassifier(random_state=0).fit(TEXTS, MOODS), NEW_TEXTS, pickled=True)
    save("text_multilabel", TextClassifier(random_state=0).fit(TEXTS, LABELS), NEW_TEXTS)
    model = TextClassifier(word_ngrams=(1, 1), char_ngrams=None, random_state=0)
    words = [f"word{i % 70} word{i % 3}" for i in range(210)]
    save("text_classes", model.fit(words, np.arange(210) % 70), NEW_TEXTS)
    model = TextClassifier(random_state=0).partial_fit(TEXTS[:2], MOODS[:2])
    save("text_grown", model.partial_fit(TEXTS, MOODS), NEW_TEXTS)


def sequences():
    for cell in ("gru", "lstm", "rnn"):
        model = sequence(cell=cell, num_layers=1 + (cell == "rnn")).fit(TEXTS, MOODS)
        save(f"sequence_{cell}", model, NEW_TEXTS, pickled=cell == "gru")
    words = [text.split() for text in TEXTS]
    save("sequence_multilabel", sequence().fit(words, LABELS), [["good", "tea"], ["new"], []])
    model = sequence().partial_fit([[1, 2]], ["a"]).partial_fit([[3], [2, 4]], ["b", "c"])
    save("sequence_grown", model, [[1, 4], [3], [9]])


if __name__ == "__main__":
    tables()
    texts()
    sequences()
    (FOLDER / "expected.pickle").write_bytes(pickle.dumps(expected))
