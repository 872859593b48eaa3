"""`TextClassifier`'s model: linear in the n-grams of a text."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fastcls.data.ngram_options import MAX_FEATURES
from fastcls.data.reading import Reading
from fastcls.data.texts import TextEncoding, read_texts
from fastcls.models.builder import NetworkBuilder, sparse_output_optimizers, sparse_output_width
from fastcls.models.group import GradientGroup, Session
from fastcls.models.recipe import LossScale, Recipe, TrainingConfig, Untrained
from fastcls.models.settings import TextSettings, ngram_options
from fastcls.models.training_set import ColumnInputs, TrainingSet
from fastcls.nn.parameter import Parameter
from fastcls.ops.op import Array
from fastcls.optim import Optimizer
from fastcls.predictor.features import Features, named_codes
from fastcls.predictor.graph import Node
from fastcls.predictor.network import Network
from fastcls.training.folds import fold_count

_BATCH = 32  # Long texts resemble each other, so the summed step of a larger batch overshoots.
_FEW_TEXTS = 2000
_FEW_IN_MINORITY = 500  # With fewer texts outside the commonest class, all are held out in turn.
_MOST_HELD_OUT_WEIGHTS = 1 << 20  # More members are cheap only while they fit in the cache.
_MARGIN = 3  # With it, texts that are already classified rightly go on teaching their n-grams.
_GAIN = 2  # Of `MirrorDescent`. It helps where each of several classes has words of its own.
_MOST_LABEL_OFFSET = 5
_CANDIDATES = 32  # `max_features` n-grams are chosen from this many times as many frequent ones.


class TextRecipe(Recipe[TextSettings]):
    """The last member trains on all texts, and is kept. The others only find its temperature."""

    def __init__(self, settings: TextSettings, one_fold: bool = False) -> None:
        super().__init__(settings)
        self._one_fold = one_fold

    def read(self, X: Any, reading: Reading) -> ColumnInputs:
        return ColumnInputs(read_texts(X, reading))

    def create(self, training: TrainingSet, rng: np.random.Generator) -> Untrained:
        texts, targets, rows = training.inputs.column, training.targets, training.size
        multilabel, is_stream = targets.multilabel, training.validation == "stream"
        options = ngram_options(self.settings)
        most = candidates = options.max_features
        if most and not is_stream:
            candidates = max(most, min(MAX_FEATURES, _CANDIDATES * most))
        # At length 1, a text with several labels would have less evidence for each of them.
        encoding = TextEncoding.fit(texts, options, multilabel and not is_stream, candidates)
        is_pruned = most is not None and encoding.size > most
        commonest = 0 if multilabel else np.bincount(targets.labels).max() / len(texts)
        is_small = rows < _FEW_TEXTS or rows * (1 - commonest) < _FEW_IN_MINORITY
        wanted = 5 if is_small else 3 if rows < 5000 else 1
        each = max(1, encoding.size) * sparse_output_width(len(targets.classes), multilabel)
        held_out = max(1, min(wanted, _MOST_HELD_OUT_WEIGHTS // each))
        # Texts that helped to choose the n-grams would look easier than new ones.
        held_out = 1 if self._one_fold or is_pruned else held_out
        folds = training.folds(5 if is_small else fold_count(rows), held_out, rng)
        if is_pruned:
            kept = np.sort(self._strongest(encoding, training, folds, rng)[:most])
            encoding = encoding.pruned(kept, texts)
        features = _features(encoding, training)
        if not encoding.size:  # `EncoderRecipe` adds the only group.
            return Untrained(encoding, [], features, folds, {})
        group = self._group(encoding, training, int(folds.max()) + 2, rng)
        return Untrained(encoding, [], features, folds, {"ngrams": group})

    def _strongest(
        self, encoding: TextEncoding, training: TrainingSet, folds: Array, rng: np.random.Generator
    ) -> Array:
        """Rank the n-grams by the length of their weights in a model of all of them.

        That is how fastText prunes (Joulin et al., 2016). The model does not see fold 0.
        """
        features, progress = _features(encoding, training).cached(), self.settings.progress
        # A function is told how far the whole run is, which has not begun.
        progress = False if callable(progress) else progress
        session = Session(features, folds, None, 1.0, rng, iter(()), progress)
        network = self._group(encoding, training, 1, rng).train(session).network
        table = network.weights["ngrams.table"]
        return np.argsort(-np.einsum("ij,ij->i", table, table), kind="stable")

    def _group(
        self, encoding: TextEncoding, training: TrainingSet, members: int, rng: np.random.Generator
    ) -> GradientGroup:
        targets, rows, multilabel = training.targets, training.size, training.targets.multilabel
        bias = targets.prior()
        if multilabel and training.validation != "stream":
            # A label's absence is then the bias's work, and common n-grams need not learn it.
            bias = bias - min(_MOST_LABEL_OFFSET, math.log1p(rows / 50))
        builder = NetworkBuilder(members, rng)
        builder.sparse_output("ngrams", "rows", encoding.size, bias, multilabel)

        # The two logits of a binary target move apart twice as fast as either one moves.
        is_binary = len(targets.classes) == 2 and not multilabel
        config = self._config(rows, members - 1, 0.5 if is_binary else 1.0)
        optimizers = partial(self.optimizers, encoding, gain=0 if is_binary else _GAIN)
        return GradientGroup(builder.network(), targets, config, optimizers)

    def config(self, network: Network, steps: list[Node], features: Features) -> TrainingConfig:
        return self._config(len(features), 0, 1.0)

    def _config(self, rows: int, last: int, rate: float) -> TrainingConfig:
        # Few texts need more passes, for the steps that it takes to settle.
        epochs = min(10, max(5, 5000 / rows))
        size, steps = self.length(rows, _BATCH, epochs * max(1, rows / _BATCH))
        return TrainingConfig(
            batch_size=size,
            steps=steps,
            checks=min(5, steps),
            rate=self.settings.learning_rate or rate,
            schedule=lambda done: 1 - done,
            margin=_MARGIN,
            kept_member=last,
        )

    def optimizers(
        self,
        encoding: Any,
        network: Network,
        parameters: Mapping[str, Parameter],
        rate: float,
        scale: LossScale,
        gain: float = 0,
    ) -> list[Optimizer]:
        return [
            optimizer
            for layer in network.layers
            if layer.type == "sparse_linear"
            for optimizer in sparse_output_optimizers(network, layer, parameters, rate, scale, gain)
        ]


def _features(encoding: TextEncoding, training: TrainingSet) -> Features:
    return Features(named_codes(training.inputs.encoded(encoding)), len(training.inputs))
