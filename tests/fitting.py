"""A small problem and a short call of `fit`, for the tests of the training loop."""

import numpy as np

import fastcls
from fastcls import nn, optim
from fastcls.nn import functional as F

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 5)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] + RNG.normal(size=200) > 0).astype(np.int64)


def network(dropout=0.0):
    fastcls.manual_seed(1)
    return nn.Sequential(nn.Linear(5, 32), nn.ReLU(), nn.Dropout(dropout), nn.Linear(32, 2))


def run(model=None, data=(X, Y), lr=0.01, **options):
    model = model or network()
    options = {"loss": F.cross_entropy, "epochs": 3, **options}
    options.setdefault("optimizer", optim.Adam(model.parameters(), lr))
    return fastcls.fit(model, data, **options)


def same_weights(a, b):
    return all(map(fastcls.equal, a.parameters(), b.parameters()))
