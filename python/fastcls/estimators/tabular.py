"""`TabularClassifier`: an ensemble of small networks over an encoded table."""

import dataclasses
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fastcls import nn, optim
from fastcls.estimators.base import Classifier
from fastcls.estimators.features import Batch, Features, Rows
from fastcls.estimators.layers import GroupedLinear, Network, Run, SparseLogits, fill_uniform, zeros
from fastcls.estimators.lessons import Plan, warm_cosine
from fastcls.estimators.targets import Targets
from fastcls.nn import functional as F
from fastcls.ops.op import Array
from fastcls.preprocessing import TableEncoder
from fastcls.preprocessing.tables import Table, as_table
from fastcls.tensors import Tensor
from fastcls.tensors.record import wrap
from fastcls.training.progress import Setting

K = {
    "members": 4,
    "folds": 0,
    "steps": 1.0,
    "batch": 1.0,
    "direct": 2.0,
    "text": 3.0,
    "emb": 0.3,
    "wd": 0.0,
    "beta2": 0.999,
    "checks": 10,
    "hidden": 1,
    "lasso": 0.0,
}


class _TableNetwork(Network):
    def __init__(
        self,
        members: int,
        dense: int,
        embedded: int,
        sparse: Sequence[int],
        texts: int,
        hidden: Sequence[int],
        classes: int,
        dropout: float,
    ) -> None:
        self.members, self.dropout, self.texts = members, dropout, texts
        sizes = [max(1, dense), *hidden]
        self.hidden = nn.ModuleList(
            GroupedLinear(members, *pair) for pair in itertools.pairwise(sizes)
        )
        self.output = GroupedLinear(members, sizes[-1], classes)
        self.embedding = zeros(embedded, members * hidden[0]) if embedded else None
        self.sparse = nn.ModuleList(SparseLogits(members, size, classes) for size in sparse)
        self._layers, self._sparse = list(self.hidden), list(self.sparse)

    def initialize(self, prior: Array, rng: np.random.Generator) -> None:
        for layer in (*self._layers, self.output):
            layer.initialize(rng)
        self.output.bias._array[:] = prior
        for layer in self._sparse:
            layer.initialize(np.zeros_like(prior), rng)

    def optimizers(self, rate: float, run: Run) -> list[optim.Optimizer]:
        parts = [
            optim.AdamW(
                [*self.hidden.parameters(), *self.output.parameters()],
                rate,
                (0.9, K["beta2"]),
                weight_decay=K["wd"],
            )
        ]
        if self.embedding is not None:
            parts.append(optim.SparseAdam([self.embedding], rate * K["emb"]))
        for i, layer in enumerate(self._sparse):
            parts += layer.optimizers(
                (K["text"] if i < self.texts else K["direct"]) / max(3, run.passes or 0), run
            )
        return parts

    def forward(self, batch: Batch) -> Tensor:
        first, *others = self._layers
        if self.embedding is None:
            x = first.forward(wrap(batch.dense), True)
        else:
            rows = F.embedding_bag(wrap(batch.embedded), self.embedding, mode="sum", padding_idx=-1)
            x = F.relu(first.forward(wrap(batch.dense)) + rows)
        for layer in others:
            x = layer.forward(self.drop(x, self.dropout), True)
        logits = self.output.forward(self.drop(x, self.dropout))
        for layer, rows in zip(self._sparse, batch.sparse, strict=True):
            logits = logits + layer.forward(rows)
        return logits


class TabularClassifier(Classifier):
    """Classifies the rows of a pandas, polars, Arrow or NumPy table, with strings and gaps.

    Columns are matched by name when predicting, and a row may be given as a dict.

    Args:
        numerical, categorical, ordinal, text, drop: As for `TableEncoder`.
        hidden_sizes: The widths of the ReLU layers. By default two of 64, or of 128 for over four
            classes or many rows.
        members: The size of the ensemble, up to 100. By default it shrinks as the table grows.
        dropout: The share of each layer's outputs that training drops.
        epochs: Passes over the rows. By default many for a small table and few for a large one.
        batch_size: By default from 64 up, growing with the table.
        learning_rate: Adam's rate at the peak of its schedule.
        class_weight: "balanced", or a dict from labels to weights.
        random_state: An integer gives the same model at any number of threads.
        progress: As for `fastcls.fit`.

    Attributes:
        encoder_: The `TableEncoder`, whose `summary()` shows how each column was read.
    """

    _counts = (*Classifier._counts, "members")

    def __init__(
        self,
        *,
        numerical: Sequence[Hashable] = (),
        categorical: Sequence[Hashable] = (),
        ordinal: Mapping[Hashable, Sequence[Any]] | None = None,
        text: Sequence[Hashable] = (),
        drop: Sequence[Hashable] = (),
        hidden_sizes: Sequence[int] | None = None,
        members: int | None = None,
        dropout: float = 0.1,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 0.01,
        class_weight: Any = None,
        random_state: Any = None,
        progress: Setting = None,
    ) -> None:
        self.numerical = numerical
        self.categorical = categorical
        self.ordinal = ordinal
        self.text = text
        self.drop = drop
        self.hidden_sizes = hidden_sizes
        self.members = members
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.random_state = random_state
        self.progress = progress

    @property
    def n_features_in_(self) -> int:
        return self.encoder_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.encoder_.feature_names_in_

    def _read(self, X: Any) -> Table:
        return as_table(X)

    def _new_encoder(self) -> TableEncoder:
        names = ("numerical", "categorical", "ordinal", "text", "drop")
        return TableEncoder(**{name: getattr(self, name) for name in names})

    def _learn_encoding(self, data: Table, targets: Targets) -> Rows:
        self.encoder_ = self._new_encoder().fit(data)
        if not self.encoder_.required_columns_:
            kinds = ", ".join(f"{c.name!r} is {c.kind}" for c in self.encoder_.columns_[:5])
            raise ValueError(f"X has no column to learn from in its {data.rows} sample(s): {kinds}")
        codes = self.encoder_.encode(data)
        self._features = Features.learn(self.encoder_, codes, targets)
        return Rows(self._features, codes)

    def _encode(self, data: Table) -> Rows:
        return Rows(self._features, self.encoder_.encode(data))

    def _plan(self, inputs: Rows, classes: int) -> Plan:
        rows = len(inputs)
        size = int(K["batch"] * (64 if rows < 2000 else 128 if rows < 10_000 else 256))
        steps = K["steps"] * (
            200 if rows < 1000 else 400 if rows < 10_000 else max(800, 3 * rows / size)
        )
        size, steps = self._length(rows, size, steps)
        members = self.members or (K["members"] if rows < 20_000 else 1)
        return Plan(
            members,
            max(K["folds"], members) if members > 2 else 10,
            members,
            size,
            steps,
            min(K["checks"], steps),
            warm_cosine,
        )

    def _design(self, inputs: Rows, classes: int, members: int) -> dict[str, Any]:
        features, texts = self._features, [len(v) for v in self.encoder_.vocabularies_]
        return {
            "members": members,
            "dense": features.width,
            "embedded": len(features.places) if len(features.large) else 0,
            "sparse": texts + ([] if inputs.direct is None else [len(features.strengths)]),
            "texts": len(texts),
            "hidden": list(
                self.hidden_sizes or [int(K["hidden"] * (64 if classes <= 4 else 128))] * 2
            ),
            "classes": classes,
            "dropout": self.dropout,
        }

    def _build(self, design: Mapping[str, Any]) -> Network:
        return _TableNetwork(**design)

    def _encoding_state(self) -> dict[str, Any]:
        return {"encoder": self.encoder_.state(), "features": dataclasses.asdict(self._features)}

    def _load_encoding(self, state: Mapping[str, Any]) -> None:
        self.encoder_ = self._new_encoder().load_state(state["encoder"])
        self._features = Features(**state["features"])
