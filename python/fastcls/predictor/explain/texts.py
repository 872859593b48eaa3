"""Explaining texts and sequences word by word, against an empty one."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastcls.data.reading import Reading
from fastcls.data.sequences import Sequences
from fastcls.data.texts import OneColumn
from fastcls.data.vocabulary import TextRows
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.explain.deep_lift import DeepLift
from fastcls.predictor.explain.deletion import Deletion
from fastcls.predictor.explain.scores import Explained, Scores, settled
from fastcls.predictor.explain.words import Joiner, Words
from fastcls.predictor.model import Model

_BLOCK_LENGTH = 1 << 16  # The characters or tokens that are explained at a time.
_BLOCK_ROWS = 512
_SEQUENCE_MARGIN = 2


class _ColumnExplainer:
    """`baseline` has the logits of an empty row."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.baseline = model.logits(self._column([""]))[0]

    def _column(self, values: list[Any]) -> OneColumn:
        return OneColumn(self._model.encoding.schema, values)

    def explain(self, X: Any, label: int | None, reading: Reading | None) -> Explained:
        column = self._model.encoding.read(X, reading)
        scores, names, contributions = [], [], []
        start = size = 0
        for end, value in enumerate(column.values, 1):
            size += len(value)
            if size >= _BLOCK_LENGTH or end - start == _BLOCK_ROWS or end == len(column):
                own, words, parts = self._block(column.values[start:end], label)
                scores.append(own.summary)
                names += words
                contributions += parts
                start, size = end, 0
        return scores, names, contributions

    def _block(self, values: list[Any], label: int | None) -> tuple[Scores, Any, Any]:
        """Return the scores, the words and the contributions of some rows."""
        raise NotImplementedError


class TextExplainer(_ColumnExplainer):
    """The logits are a sum of two parts. That of n-grams is linear, and is shared out exactly."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._empty = model.features(model.encoding.encode(self._column([""]))).slice(slice(None))
        has_ngrams = "rows" in model.network.features
        self._lift = DeepLift(model.network, self._empty, ["rows"]) if has_ngrams else None

    def _block(self, values: list[Any], label: int | None) -> tuple[Scores, Any, Any]:
        model, words = self._model, Words.of(values)
        batch = model.features(TextRows(model.encoding.vocabulary, values)).slice(slice(None))
        scores = Scores.of(model.decision, model.network(batch), self.baseline, label)
        owners = np.arange(len(values)).repeat(np.diff(words.bounds))
        parts = np.zeros(len(owners))
        if self._lift:
            multipliers = self._lift.multipliers(scores.directions, batch)
            amounts = self._lift.entry_contributions(batch["rows"], "rows", multipliers)
            parts += words.spread(model.encoding.vocabulary, amounts)
        if model.encoder:
            join, rest = Joiner(words), scores.changes - np.bincount(owners, parts, len(values))
            deletion = Deletion(
                lambda *kept: self._encoder_logits(join(*kept)), words.bounds, scores.directions, 0
            )
            parts += deletion.contributions(rest)
        return scores, words.lists(), _cut(settled(parts, owners, scores.changes), words.bounds)

    def _encoder_logits(self, texts: list[str]) -> Array:
        """Return the logits of these texts as if they had no n-grams."""
        features = self._model.features(TextRows(self._model.encoding.vocabulary, texts))
        if self._lift:
            empty: SparseRows = self._empty["rows"]
            features.values["rows"] = empty[np.zeros(len(texts), np.int64)]
        return np.concatenate([self._model.network(batch) for batch in features.chunks()])


class SequenceExplainer(_ColumnExplainer):
    def _block(self, values: list[Any], label: int | None) -> tuple[Scores, Any, Any]:
        model = self._model
        ids, lengths = model.encoding.token_ids(values)

        def logits(places: Array, counts: Array) -> Array:
            return model.logits_of(Sequences.of(ids[places], counts))

        own = model.logits_of(Sequences.of(ids, lengths))
        scores, bounds = (
            Scores.of(model.decision, own, self.baseline, label),
            np.append(0, lengths.cumsum()),
        )
        deletion = Deletion(logits, bounds, scores.directions, _SEQUENCE_MARGIN)
        parts = _cut(deletion.contributions(scores.changes), bounds)
        for row, sequence in enumerate(values):
            if unread := len(sequence) - len(parts[row]):  # The model skips a long one's middle.
                parts[row] = np.insert(parts[row], (len(parts[row]) + 1) // 2, np.zeros(unread))
        return scores, list(map(list, values)), parts


def _cut(parts: Array, bounds: Array) -> list[Array]:
    parts = parts.astype(np.float32)
    return [parts[a:b] for a, b in pairwise(bounds.tolist())]
