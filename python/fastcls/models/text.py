"""`TextClassifier`'s model: linear in the n-grams of a text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcls.data.reading import Reading
from fastcls.data.targets import Targets
from fastcls.data.texts import OneColumn, TextEncoding, read_texts
from fastcls.models.builder import NetworkBuilder, sparse_output_optimizers, sparse_output_width
from fastcls.models.recipe import LossScale, Recipe, TrainingConfig, Untrained
from fastcls.models.settings import TextSettings
from fastcls.nn.parameter import Parameter
from fastcls.ops import memory
from fastcls.optim import Optimizer
from fastcls.predictor.features import Features, named_codes
from fastcls.predictor.model import Model
from fastcls.training.folds import fold_count

_BATCH = 32  # Long texts resemble each other, so the summed step of a larger batch overshoots.
_FEW_TEXTS = 2000
_MOST_HELD_OUT_WEIGHTS = 1 << 22  # More members are cheap only while they fit in the cache.


class TextRecipe(Recipe[TextSettings]):
    """The last member trains on all texts, and is kept. The others only find its temperature."""

    def read(self, X: Any, reading: Reading) -> OneColumn:
        return read_texts(X, reading)

    def create(self, data: OneColumn, targets: Targets, rng: np.random.Generator) -> Untrained:
        encoding = TextEncoding.fit(data)
        rows, classes = len(data), len(targets.classes)
        wanted = 5 if rows < _FEW_TEXTS else 3 if rows < 5000 else 1
        affordable = _MOST_HELD_OUT_WEIGHTS // (encoding.size * sparse_output_width(classes))
        builder = NetworkBuilder(1 + max(1, min(wanted, affordable)), rng)
        builder.sparse_output("ngrams", "rows", encoding.size, targets.prior())
        features = Features(named_codes(encoding.encode(data)), rows)
        return Untrained(encoding, [], builder.network(), features)

    def config(self, model: Model, features: Features) -> TrainingConfig:
        rows, last = len(features), model.network.members - 1
        epochs, folds = (10, 5) if rows < _FEW_TEXTS else (5, fold_count(rows))
        size, steps = self.length(rows, _BATCH, epochs * max(1, rows / _BATCH))
        return TrainingConfig(
            folds=folds,
            held_out=last,
            batch_size=size,
            steps=steps,
            checks=min(5, steps),
            rate=self.settings.learning_rate or 1.0,
            schedule=lambda done: 1 - done,
            kept_member=last,
        )

    def optimizers(
        self, model: Model, parameters: Mapping[str, Parameter], rate: float, scale: LossScale
    ) -> list[Optimizer]:
        network = model.network
        return sparse_output_optimizers(network, network.layers[0], parameters, rate, scale)

    def grow(self, model: Model, data: OneColumn) -> None:
        """Add the new n-grams of `data`, each with a row of zeros in the table."""
        vocabulary, weights = model.encoding.vocabulary, model.network.weights
        keys, idf = vocabulary.new_in(data.values)
        if not len(keys):
            return
        name, rows = model.network.layers[0].inputs[1], len(vocabulary) + len(keys)
        table = weights[name]
        room = memory.owner(table)
        if room.shape[1:] != table.shape[1:] or len(room) < rows:
            # Spare rows let most later calls grow the table without a copy.
            room = memory.zeros((rows + rows // 4, table.shape[1]), table.dtype)
            room[: len(table)] = table
        weights[name] = room[:rows]
        vocabulary.add(keys, idf)
