"""`TextClassifier`'s model: linear in the n-grams of a text."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fastcls.data.reading import Reading
from fastcls.data.texts import TextEncoding, read_texts
from fastcls.models.builder import NetworkBuilder, sparse_output_optimizers, sparse_output_width
from fastcls.models.group import GradientGroup
from fastcls.models.recipe import LossScale, Recipe, TrainingConfig, Untrained
from fastcls.models.settings import TextSettings
from fastcls.models.training_set import ColumnInputs, TrainingSet
from fastcls.nn.parameter import Parameter
from fastcls.optim import Optimizer
from fastcls.predictor.features import Features, named_codes
from fastcls.predictor.graph import Node
from fastcls.predictor.network import Network
from fastcls.training.folds import fold_count

_BATCH = 32  # Long texts resemble each other, so the summed step of a larger batch overshoots.
_FEW_TEXTS = 2000
_MOST_HELD_OUT_WEIGHTS = 1 << 22  # More members are cheap only while they fit in the cache.


class TextRecipe(Recipe[TextSettings]):
    """The last member trains on all texts, and is kept. The others only find its temperature."""

    def read(self, X: Any, reading: Reading) -> ColumnInputs:
        return ColumnInputs(read_texts(X, reading))

    def create(self, training: TrainingSet, rng: np.random.Generator) -> Untrained:
        texts, targets, rows = training.inputs.column, training.targets, training.size
        encoding = TextEncoding.fit(texts)
        wanted = 5 if rows < _FEW_TEXTS else 3 if rows < 5000 else 1
        each = encoding.size * sparse_output_width(len(targets.classes))
        held_out = max(1, min(wanted, _MOST_HELD_OUT_WEIGHTS // each))
        folds = training.folds(5 if rows < _FEW_TEXTS else fold_count(rows), held_out, rng)
        builder = NetworkBuilder(int(folds.max()) + 2, rng)
        builder.sparse_output("ngrams", "rows", encoding.size, targets.prior())
        network = builder.network()
        features = Features(named_codes(encoding.encode(texts)), len(texts))
        config = self._config(rows, network.members - 1)
        group = GradientGroup(network, targets, config, partial(self.optimizers, encoding))
        return Untrained(encoding, [], features, folds, {"ngrams": group})

    def config(self, network: Network, steps: list[Node], features: Features) -> TrainingConfig:
        return self._config(len(features), 0)

    def _config(self, rows: int, last: int) -> TrainingConfig:
        epochs = 10 if rows < _FEW_TEXTS else 5
        size, steps = self.length(rows, _BATCH, epochs * max(1, rows / _BATCH))
        return TrainingConfig(
            batch_size=size,
            steps=steps,
            checks=min(5, steps),
            rate=self.settings.learning_rate or 1.0,
            schedule=lambda done: 1 - done,
            kept_member=last,
        )

    def optimizers(
        self,
        encoding: Any,
        network: Network,
        parameters: Mapping[str, Parameter],
        rate: float,
        scale: LossScale,
    ) -> list[Optimizer]:
        return sparse_output_optimizers(network, network.layers[0], parameters, rate, scale)
