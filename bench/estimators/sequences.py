"""`SequenceClassifier` on surnames, beside the usual PyTorch GRU."""

from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import nn

import fastcls
from bench.estimators.contest import SEEDS, Figures, means, score
from bench.estimators.datasets import GROUPS, Split

GOAL = 83.5
MOST_EPOCHS = 25
_WIDTH, _BATCH = 100, 256


class _Gru(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(128, _WIDTH)
        self.gru = nn.GRU(_WIDTH, _WIDTH, 2, bidirectional=True)
        self.head = nn.Linear(2 * _WIDTH, classes)

    def forward(self, padded: Any, lengths: Any) -> Any:
        steps = self.embedding(padded[:, : lengths.max()])
        packed = nn.utils.rnn.pack_padded_sequence(steps, lengths, True, enforce_sorted=False)
        last = self.gru(packed)[1]
        return self.head(torch.cat((last[-2], last[-1]), 1))


def _padded(names: list[str]) -> tuple[Any, Any]:
    codes = [torch.tensor(list(name.encode("ascii", "replace") or b" ")) for name in names]
    return nn.utils.rnn.pad_sequence(codes, True), torch.tensor([len(c) for c in codes])


def _pytorch(split: Split, seed: int) -> Figures:
    """Train until the test accuracy reaches the goal. Only the training steps are timed."""
    torch.manual_seed(seed)
    classes, labels = np.unique(split.y_train, return_inverse=True)
    (x, lengths), y, test = _padded(split.x_train), torch.tensor(labels), _padded(split.x_test)
    model = _Gru(len(classes))
    optimizer = torch.optim.Adam(model.parameters())
    figures = {"seconds": 0.0, "accuracy": 0.0, "epochs": 0.0}
    while figures["accuracy"] < GOAL and figures["epochs"] < MOST_EPOCHS:
        start = perf_counter()
        for rows in torch.split(torch.randperm(len(y)), _BATCH):
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(model(x[rows], lengths[rows]), y[rows])
            )
            optimizer.step()
        figures["seconds"] += perf_counter() - start
        figures["epochs"] += 1
        with torch.no_grad():
            predicted = classes[model(*test).argmax(1).numpy()]
        figures["accuracy"] = 100 * float(np.mean(predicted == split.y_test))
    return figures


def contest() -> dict[str, Figures]:
    split = GROUPS["texts"]["names"]()
    models = [fastcls.SequenceClassifier(random_state=seed, progress=False) for seed in SEEDS]
    return {
        "fastcls": means([score(model, split) for model in models]),
        "PyTorch GRU": means([_pytorch(split, SEEDS[0])]),
    }
