"""Explaining a table's rows: an estimate of Shapley values against made-up reference rows."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastcls.data.encoding import Codes
from fastcls.data.reading import Reading
from fastcls.data.vocabulary import TextRows, Vocabulary
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.background import FINE_QUANTILES, Background
from fastcls.predictor.explain import sources
from fastcls.predictor.explain.deep_lift import DeepLift
from fastcls.predictor.explain.owners import Owners
from fastcls.predictor.explain.scores import Explained, Scores, settled
from fastcls.predictor.features import Features, run_steps
from fastcls.predictor.model import Model

REFERENCES = 8  # Each costs about three predictions.
_BLOCK_VALUES = 1 << 18  # in the widest multipliers, so that they stay in the cache
_LEAST_ROWS, _MOST_ROWS = 16, 256  # in a block
_IMPORTANCE_ENTRIES = 32  # in a made-up sparse row


class TableExplainer:
    """In the reference rows, texts are empty and a sparse matrix is zero.

    Attributes:
        baseline: The mean of their logits.
        is_sparse: The table is one sparse matrix, each of whose columns gets a contribution.
    """

    def __init__(self, model: Model) -> None:
        self._model, encoding = model, model.encoding
        self._background = model.background or Background.assumed(encoding)
        self.is_sparse = bool(encoding.sparse) and len(encoding.schema.columns) == 1
        self._crosses = [step for step in model.steps.nodes if step.type == "target_statistics"]
        references = self._features(self.made_up_codes(REFERENCES)).slice(slice(None))
        self.baseline = model.network(references).mean(0, np.float64)
        self._lift = DeepLift(model.network, references, model.network.features)
        self._rules = [] if self.is_sparse else list(self._find_rules())
        layers = (self._lift.references[layer.name] for layer in model.network.graph.nodes)
        fitting = _BLOCK_VALUES // (REFERENCES * max(own.shape[1] for own in layers))
        self._block = min(_MOST_ROWS, max(1, fitting // _LEAST_ROWS) * _LEAST_ROWS)

    def made_up_codes(self, count: int) -> Codes:
        """Return the codes of rows that are drawn from the background."""
        encoding = self._model.encoding
        spans = np.zeros((count, 2), np.int64)
        zeros = SparseRows(np.empty(0, np.int32), np.empty(0, np.float32), spans)
        texts: list[Any] = [TextRows(own, [""] * count) for own in encoding.vocabularies]
        return Codes(
            *self._background.rows(encoding, count), texts + [zeros] * len(encoding.sparse)
        )

    def _features(self, codes: Codes) -> Features:
        model = self._model
        wanted = [*model.network.features, *(step.inputs[0] for step in self._crosses)]
        return run_steps(model.steps, codes, wanted, model.encoder)

    def _find_rules(self) -> Iterator[tuple[str, sources.Rule, Array]]:
        """Yield the name of each value that gets multipliers, its rule, and that one's owners."""
        lift, owners = self._lift, Owners.of_codes(self._model.encoding)
        blocks = [name for name in owners.columns if name.startswith("sparse.")]
        owners.follow(steps := self._model.steps.nodes)
        for layer in lift.sources:
            if layer.type == "expand":
                rule = sources.dense(lift, layer.name)
            elif layer.type == "trees":
                rule = sources.trees(lift, layer)
            elif layer.inputs[0] in blocks:
                rule = sources.whole(lift, layer.name)
            else:
                rule = sources.lookups(lift, layer)
            yield layer.name, rule, owners.of_layer(layer)
        for step in steps:
            if step.type == "embed":
                yield step.name, sources.dense(lift, step.name), owners.columns[step.name]
        for step in self._crosses:
            slots = step.options["crosses"]
            own = owners.columns[step.inputs[0]][slots[slots >= 0]]
            yield step.name, sources.crosses(lift, step), own

    def explain(self, X: Any, label: int | None, reading: Reading | None) -> Explained:
        codes, schema = self._model.encoding.encode(X, reading), self._model.encoding.schema
        names: Sequence[Any] = list(schema.names)
        result: Any
        if self.is_sparse:
            out, ids, bounds = codes.texts[0].compressed()
            names = range(schema.width)
            result = SparseRows(ids, out, np.stack((bounds[:-1], bounds[1:]), 1))
        else:
            result = out = np.empty((len(codes.ids), len(names)), np.float32)
        scores, done = [], 0
        for own, block in self._blocks(self._features(codes), label):
            block = block.values if self.is_sparse else block
            out[done : (done := done + len(block))] = block
            scores.append(own.summary)
        return scores, names, result

    def _blocks(self, features: Features, label: int | None) -> Iterator[tuple[Scores, Any]]:
        """Yield the scores and the contributions of some rows at a time."""
        model = self._model
        for chunk in features.chunks():
            logits = model.network(chunk)
            for start in range(0, len(logits), self._block):
                rows = slice(start, start + self._block)
                scores = Scores.of(model.decision, logits[rows], self.baseline, label)
                values = self._lift.forward({name: own[rows] for name, own in chunk.items()})
                multipliers = self._lift.multipliers(scores.directions, values)
                share = self._among_entries if self.is_sparse else self._among_columns
                yield scores, share(values, multipliers, scores.changes)

    def _among_columns(self, values: Any, multipliers: Any, changes: Array) -> Array:
        rows, width = np.arange(len(changes)), len(self._model.encoding.schema.columns)
        totals = np.zeros(len(rows) * width)
        for name, rule, owners in self._rules:
            cells = (width * rows[:, None] + owners).ravel()
            totals += np.bincount(cells, rule(values, multipliers[name]).ravel(), len(totals))
        return settled(totals, rows.repeat(width), changes).reshape(-1, width)

    def _among_entries(self, values: Any, multipliers: Any, changes: Array) -> SparseRows:
        entries = self._lift.entry_contributions(values["sparse.0"], "sparse.0", multipliers)
        rows = np.arange(len(changes)).repeat(np.diff(entries.spans)[:, 0])
        entries.values[:] = settled(entries.values, rows, changes)
        return entries

    # Importances

    def mean_sizes(self, codes: Codes, replaced: dict[str, SparseRows] | None = None) -> Array:
        """Return each column's mean absolute contribution in these rows."""
        features = self._features(codes)
        features.values |= replaced or {}
        totals = np.zeros(self._model.encoding.schema.width)
        for _, own in self._blocks(features, None):
            if self.is_sparse:
                np.add.at(totals, own.ids, abs(own.values))
            else:
                totals += abs(own).sum(0)
        return totals / len(codes.ids)

    @cached_property
    def importances(self) -> Array:
        """Each column's share of the `mean_sizes`: as they were measured, or in made-up rows."""
        sizes = self._background.importances
        if sizes is None:
            encoding = self._model.encoding
            rows = max(FINE_QUANTILES, sum(encoding.sparse_widths) // _IMPORTANCE_ENTRIES)
            blocks = [_made_up_ngrams(own, rows) for own in encoding.vocabularies]
            blocks += [_each_column_once(width, rows) for width in encoding.sparse_widths]
            replaced = {f"sparse.{i}": block for i, block in enumerate(blocks)}
            sizes = self.mean_sizes(self.made_up_codes(rows), replaced)
        return sizes / (sizes.sum() or 1)


# These two stand in for the texts and the sparse rows that an older file has no measure of.


def _made_up_ngrams(vocabulary: Vocabulary, rows: int) -> SparseRows:
    """Return rows of length 1, in which each n-gram is as frequent as its weight implies."""
    chances = np.exp(1 - vocabulary.weights, dtype=np.float64)
    shape = rows, math.ceil(chances.sum())
    ids = chances.cumsum().searchsorted(np.random.default_rng(0).random(shape) * chances.sum())
    values = vocabulary.weights[ids] / np.linalg.norm(vocabulary.weights[ids], axis=1)[:, None]
    spans = (np.arange(rows)[:, None] + np.arange(2)) * shape[1]
    return SparseRows(ids.astype(np.int32).ravel(), values.ravel(), spans)


def _each_column_once(width: int, rows: int) -> SparseRows:
    spans = (np.arange(rows)[:, None] + np.arange(2)) * width // rows
    return SparseRows(np.arange(width, dtype=np.int32), np.ones(width, np.float32), spans)
