"""Permutation importance: how far the log loss rises when a column is shuffled among the rows."""

import copy
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from fastcls.data.encoding import Codes
from fastcls.data.reading import Reading
from fastcls.data.table import Table
from fastcls.data.vocabulary import TextRows
from fastcls.ops.op import Array
from fastcls.predictor.explain.owners import Owners
from fastcls.predictor.model import Model
from fastcls.training.metrics import log_loss

_MOST_ROWS, _MOST_CELLS = 4000, 400_000  # in the sample that is predicted for each shuffle
_MOST_SINGLE_COLUMNS, _GROUPS = 100, 32


def column_importance(
    model: Model,
    table: Table,
    labels: Array,
    reading: Reading,
) -> dict[Hashable, float]:
    """Return the rise for each column, greatest first. `labels` is as for `log_loss`.

    The sample is encoded once, and its codes are shuffled. A wide table's columns are shuffled in
    groups, and only the better groups are looked into.
    """
    encoding = model.encoding
    random, names = np.random.default_rng(0), encoding.schema.required
    size = min(_MOST_ROWS, max(100, _MOST_CELLS // len(names)))
    rows = np.resize(random.permutation(len(table)), size)  # a small table is used several times
    codes, labels = encoding.encode(table.take(rows), reading), labels[rows]
    order = random.permutation(size)
    texts = codes.texts if model.encoder else [own[:] for own in codes.texts]
    moved = [own.take(order) if isinstance(own, TextRows) else own[order] for own in texts]
    if model.encoder:
        model = copy.copy(model)
        model.encoder = _RememberingEncoder(model.encoder)  # type: ignore[assignment]
    owners = Owners.of_codes(encoding).columns
    places = {name: place for place, name in enumerate(encoding.schema.names)}

    def loss(shuffled: list[Hashable]) -> float:
        chosen = [places[name] for name in shuffled]
        numbers, ids, *sparse = (np.isin(own, chosen) for own in owners.values())
        mixed = Codes(
            np.where(numbers, codes.numbers[order], codes.numbers),
            np.where(ids, codes.ids[order], codes.ids),
            [b if moves.all() else a for a, b, moves in zip(texts, moved, sparse, strict=True)],
        )
        return log_loss(model.decision.calibrate(model.logits_of(mixed)), labels)

    while len(names) > _MOST_SINGLE_COLUMNS:
        step = math.ceil(len(names) / _GROUPS)
        groups = [names[start : start + step] for start in range(0, len(names), step)]
        groups.sort(key=loss, reverse=True)
        names = [name for group in groups[: _GROUPS // 4] for name in group]
    before = loss([])
    rises = {name: loss([name]) - before for name in names}
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


class _RememberingEncoder:
    """Encodes each text once, however often it is shuffled."""

    def __init__(self, encoder: Any) -> None:
        self._encoder, self.width = encoder, encoder.width
        self._vectors: dict[str, Array] = {}

    def embed(self, texts: list[str], progress: None) -> Array:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, self._encoder.embed(new), strict=True))
        return np.stack([self._vectors[text] for text in texts])
