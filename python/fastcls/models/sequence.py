"""`SequenceClassifier`'s model: an embedding, bidirectional recurrent layers and max pooling."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fastcls import optim
from fastcls.data.reading import Reading
from fastcls.data.sequences import FIRST_TOKEN, SequenceEncoding, read_sequences
from fastcls.models.builder import NetworkBuilder
from fastcls.models.group import GradientGroup
from fastcls.models.recipe import LossScale, Recipe, TrainingConfig, Untrained, warm_cosine
from fastcls.models.settings import SequenceSettings
from fastcls.models.training_set import ColumnInputs, TrainingSet
from fastcls.nn.parameter import Parameter
from fastcls.predictor.features import Features, named_codes
from fastcls.predictor.graph import Node
from fastcls.predictor.network import Network
from fastcls.training.folds import fold_count

# Each cell's name in the kernels, and its number of gates.
_CELLS = {"rnn": ("RNN_TANH", 1), "gru": ("GRU", 3), "lstm": ("LSTM", 4)}
_WEIGHT_DECAY = 0.1


class SequenceRecipe(Recipe[SequenceSettings]):
    def read(self, X: Any, reading: Reading) -> ColumnInputs:
        if (cell := self.settings.cell) not in _CELLS:
            raise ValueError(f"cell is {cell!r}, but must be one of {list(_CELLS)}")
        return ColumnInputs(read_sequences(X, reading))

    def create(self, training: TrainingSet, rng: np.random.Generator) -> Untrained:
        data, targets = training.inputs.column, training.targets
        settings, builder = self.settings, NetworkBuilder(1, rng)
        encoding = SequenceEncoding.fit(data, settings.max_length)
        width, hidden, p = settings.embedding_size, settings.hidden_size, float(settings.dropout)
        table = builder.weight("embedding.table", encoding.size, width, bound=1)
        builder.weights[table][:FIRST_TOKEN] = 0
        x = builder.add("embedding", "embedding", "rows", table)
        x = builder.add("dropout", "embedding.dropout", x, p=p / 3)
        cell, gates = _CELLS[settings.cell]
        for layer in range(settings.num_layers):
            name = f"recurrent.{layer}"
            shapes = {"weight_ih": [width], "weight_hh": [hidden], "bias_ih": [], "bias_hh": []}
            weights = [
                builder.weight(f"{name}.{part}{way}", gates * hidden, *rest, bound=1 / hidden**0.5)
                for way in ("", "_reverse")
                for part, rest in shapes.items()
            ]
            x, width = builder.add("recurrent", name, x, "rows", *weights, cell=cell), 2 * hidden
        x = builder.add("max_over_time", "pooled", x, "rows")
        x = builder.add("dropout", "pooled.dropout", x, p=p)
        builder.output("output", x, width, targets.prior())
        features = Features(named_codes(encoding.encode(data)), len(data))
        config, optimizers = (
            self._config(training.size, features),
            partial(self.optimizers, encoding),
        )
        group = GradientGroup(builder.network(), targets, config, optimizers)
        folds = training.folds(fold_count(training.size), 1, rng)
        return Untrained(encoding, [], features, folds, {"recurrent": group})

    def config(self, network: Network, steps: list[Node], features: Features) -> TrainingConfig:
        return self._config(len(features), features)

    def _config(self, rows: int, features: Features) -> TrainingConfig:
        is_long = features.values["rows"].lengths.mean() > 100
        size = 32 if rows < 2000 or is_long else 64 if rows < 8000 else 128
        size, steps = self.length(rows, size, max(100, 80 * math.pow(rows, 0.8) / size))
        return TrainingConfig(
            batch_size=size,
            steps=steps,
            checks=min(10, steps),
            rate=self.settings.learning_rate or 0.01,
            schedule=warm_cosine,
            clip_norm=1.0,
        )

    def optimizers(
        self,
        encoding: Any,
        network: Network,
        parameters: Mapping[str, Parameter],
        rate: float,
        scale: LossScale,
    ) -> list[optim.Optimizer]:
        table = network.layers[0].inputs[1]
        dense = [parameter for name, parameter in parameters.items() if name != table]
        return [
            optim.AdamW(dense, rate, weight_decay=_WEIGHT_DECAY),
            optim.SparseAdam([parameters[table]], rate),
        ]
