"""How the files here were made, from generated rows, by the first version that could quantize.

Later versions must open these files, so replace none. Each has, as its metadata, some input rows
and the probabilities that this version gave for them.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from fastcls import Predictor, SequenceClassifier, TabularClassifier, TextClassifier

FOLDER = Path(__file__).parent
rng = np.random.default_rng(0)
WORDS = [f"word{i % 20} tea{i % 7} cup{i % 11}" for i in range(220)]
LABELS = np.arange(220) % 20


def save(name, model, rows):
    quantized = model.predictor().quantized()
    metadata = {"rows": rows, "probabilities": quantized.predict_proba(rows)}
    model.save(path := FOLDER / f"{name}.fastcls", metadata)
    Predictor.load(path).save(path, quantize=True)


def table():
    rows = [{"x": rng.normal(), "y": rng.normal(), "shop": f"s{i % 150}"} for i in range(900)]
    labels = [row["x"] * row["y"] + int(row["shop"][1:]) % 2 > 0.5 for row in rows]
    model = TabularClassifier(hidden_sizes=[64, 64], members=1, preset="fast", random_state=0)
    save("table", model.fit(rows, labels), [*rows[:7], {"x": None, "y": 1, "shop": "new"}])


def text():
    save("text", TextClassifier(random_state=0).fit(WORDS, LABELS), [*WORDS[:3], "", "new"])


def sequence():
    model = SequenceClassifier(embedding_size=32, hidden_size=8, random_state=0)
    save("sequence", model.fit(WORDS, LABELS % 3), [*WORDS[:3], "", "new"])


def wide_sequence():
    model = SequenceClassifier(cell="rnn", embedding_size=8, hidden_size=64, random_state=0)
    save("wide_sequence", model.fit(WORDS, LABELS % 3), [*WORDS[:3], "", "new"])


def encoder():
    sys.path.append(str(FOLDER.parents[1]))
    from tiny_encoders import make_model

    with tempfile.TemporaryDirectory() as folder:
        make_model(Path(folder))
        model = TextClassifier(encoder=folder, random_state=0).fit(WORDS, LABELS % 3)
    save("encoder", model, [*WORDS[:3], "", "new"])


if __name__ == "__main__":
    table()
    text()
    sequence()
    wide_sequence()
    encoder()
