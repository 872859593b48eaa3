"""What encoding costs on a million rows, and what `fit` adds to a loop."""

import statistics
from functools import partial
from typing import Any

import numpy as np

import fastcls
from bench.estimators import peers
from bench.estimators.contest import Figures, seconds_of
from bench.estimators.datasets import GROUPS
from fastcls import nn
from fastcls.preprocessing import TableEncoder


def _adult(rows: int) -> tuple[Any, Any]:
    split = GROUPS["tables"]["adult"]()
    drawn = np.random.default_rng(0).integers(len(split.y_train), size=rows)
    return split.x_train.iloc[drawn].reset_index(drop=True), split.y_train[drawn] == ">50K"


def encoder() -> dict[str, Figures]:
    """Time `fit_transform` on a million rows drawn from adult. The peer's faster output counts."""
    frame, _ = _adult(1_000_000)
    contestants = {
        "fastcls": TableEncoder(),
        "ColumnTransformer": peers.column_transformer(frame),
        "ColumnTransformer, dense": peers.column_transformer(frame, sparse_threshold=0),
    }
    return {
        name: {"seconds": min(seconds_of(partial(model.fit_transform, frame)) for _ in range(2))}
        for name, model in contestants.items()
    }


def loop() -> dict[str, Figures]:
    """Time an epoch of a network so small that the loop's own cost shows most."""
    rng = np.random.default_rng(0)
    x, y = fastcls.tensor(rng.random((64_000, 8), np.float32)), fastcls.randint(2, (64_000,))
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))
    optimizer, loss = fastcls.optim.SGD(model.parameters(), 0.01), nn.CrossEntropyLoss()

    def by_hand() -> None:
        total = 0.0
        for rows in fastcls.randperm(len(x)).split(64):
            optimizer.zero_grad()
            value = loss(model(x[rows]), y[rows])
            value.backward()
            optimizer.step()
            total += value.item()

    def by_fit() -> None:
        fastcls.fit(model, (x, y), loss=loss, optimizer=optimizer, epochs=1, progress=False)

    turns = zip(*[(seconds_of(by_fit), seconds_of(by_hand)) for _ in range(15)], strict=True)
    names = ("fastcls", "by hand")
    return {n: {"seconds": statistics.median(own)} for n, own in zip(names, turns, strict=True)}
