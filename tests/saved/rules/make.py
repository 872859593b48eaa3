"""How the files here were made, from generated rows, by the first versions with decision rules.

Later versions must open these files, so replace none. Each has, as its metadata, some input rows
and the labels and the rule that this version gave.
"""

from pathlib import Path

import numpy as np

from fastcls import TextClassifier

FOLDER = Path(__file__).parent
KINDS = np.random.default_rng(0).integers(4, size=(400, 3))
TEXTS = [f"a{a} b{b} c{c} d{i % 9}" for i, (a, b, c) in enumerate(KINDS)]
NOISY = (KINDS + np.random.default_rng(1).normal(0, 0.7, KINDS.shape)).round().clip(0, 3)
ROWS = [*TEXTS[:20], "", "new"]


def save(name, y, **rule):
    model = TextClassifier(char_ngrams=None, random_state=0, **rule).fit(TEXTS, y)
    metadata = {"rows": ROWS, "labels": model.predict(ROWS).tolist(), "rule": model.rule_}
    model.save(FOLDER / f"{name}.fastcls", metadata, quantize=name == "costs")


if __name__ == "__main__":
    save("threshold", NOISY[:, 0] == 3, threshold="f1", coverage=0.8)
    save("costs", NOISY[:, 0].astype(int), costs={3: {2: 5}}, min_confidence=0.4, coverage=0.9)
    save("labels", (NOISY == 3).astype(int), threshold="balanced_accuracy")
