"""`TextLearner`: a linear model of n-grams."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcls import optim
from fastcls.estimators.base import Learner
from fastcls.estimators.files import check_room, require, sizes
from fastcls.estimators.layers import Network, Run, SparseLogits
from fastcls.estimators.lessons import Plan, folds_for
from fastcls.estimators.strings import as_list
from fastcls.estimators.targets import Targets
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.preprocessing.values import is_missing
from fastcls.preprocessing.vocabulary import Vocabulary
from fastcls.tensors import Tensor
from fastcls.training.progress import Setting

_BATCH = 32  # long texts are alike, so the summed step of a larger batch overshoots
# The n-grams of a text take up to 48 bytes for each character. Past this they are not kept, but
# found again for every batch.
_MOST_KEPT_CHARACTERS = 1 << 24
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 4096, 1 << 20  # evaluated at a time, whichever is less
_MOST_BLIND_WEIGHTS = 1 << 22  # further members are cheap only while they stay in the cache


class _Texts:
    def __init__(self, texts: list[str], vocabulary: Vocabulary, keep: bool) -> None:
        self.texts, self.vocabulary = texts, vocabulary
        characters = max(1, sum(map(len, texts)))
        self.chunk = min(_CHUNK_TEXTS, 1 + _CHUNK_CHARACTERS * len(texts) // characters)
        keep = keep and characters <= _MOST_KEPT_CHARACTERS
        self.kept = vocabulary.encode(texts) if keep else None

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Array) -> SparseRows:
        if self.kept is not None:
            return self.kept[rows]
        return self.vocabulary.encode([self.texts[row] for row in rows.tolist()])


class _TextNetwork(Network):
    def __init__(self, members: int, features: int, classes: int) -> None:
        self.members, self.classes = members, classes
        self.ngrams = SparseLogits(members, features, classes)

    def initialize(self, prior: Array, rng: np.random.Generator) -> None:
        self.ngrams.initialize(prior, rng)

    def optimizers(self, rate: float, run: Run) -> list[optim.Optimizer]:
        return self.ngrams.optimizers(rate, run)

    def snapshot(self) -> "_TextNetwork":
        """Return only the last member, which sees every row."""
        last = _TextNetwork(1, len(self.ngrams.table), self.classes)
        last.ngrams.copy_last_member(self.ngrams)
        return last.eval()

    def from_snapshot(self, snapshot: Network) -> Network:
        return snapshot

    def forward(self, rows: SparseRows) -> Tensor:
        return self.ngrams.forward(rows)


class TextLearner(Learner):
    """The work of `TextClassifier`, which documents the arguments."""

    kind = "TextClassifier"

    def __init__(
        self,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        progress: Setting = None,
    ) -> None:
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.random_state = random_state
        self.progress = progress

    def _read(self, X: Any) -> list[str]:
        texts = as_list(X, "texts")
        if set(map(type, texts)) <= {str}:
            return texts
        for row, text in enumerate(texts):
            if not (isinstance(text, str) or is_missing(text)):
                raise TypeError(f"X[{row}] is {text!r:.60}, but must be a string")
        return [text if isinstance(text, str) else "" for text in texts]

    def _learn_encoding(self, data: list[str], targets: Targets) -> _Texts:
        self.vocabulary_ = Vocabulary.of(data)
        if not len(self.vocabulary_):
            raise ValueError("the texts are empty, or have nothing in common")
        return _Texts(data, self.vocabulary_, True)

    def _extend_encoding(self, data: list[str]) -> None:
        keys, weights = self.vocabulary_.new_in(data)
        if len(keys):
            assert isinstance(self.network_, _TextNetwork)
            self.network_.ngrams.grow(features := len(self.vocabulary_) + len(keys))
            self._network_design = self._network_design | {"features": features}
            self.vocabulary_.add(keys, weights)

    def _encode(self, data: list[str]) -> _Texts:
        return _Texts(data, self.vocabulary_, False)

    def _plan(self, inputs: _Texts, classes: int) -> Plan:
        rows = len(inputs)
        epochs, folds = (10, 5) if rows < 2000 else (5, folds_for(rows))
        blind = 5 if rows < 2000 else 3 if rows < 5000 else 1
        each = SparseLogits.least_numbers(1, len(self.vocabulary_), classes)
        blind = max(1, min(blind, _MOST_BLIND_WEIGHTS // each))
        size, steps = self._length(rows, _BATCH, epochs * max(1, rows / _BATCH))
        rate = self.learning_rate or 1.0
        # The blind members only find the temperature for the last one.
        return Plan(blind + 1, folds, blind, size, steps, min(5, steps), rate, lambda t: 1 - t)

    def _design(self, inputs: _Texts, classes: int, members: int) -> dict[str, Any]:
        return {"members": members, "features": len(self.vocabulary_), "classes": classes}

    def _build(self, design: Mapping[str, Any]) -> Network:
        return _TextNetwork(**design)

    def _finish(self) -> None:
        if self.network_.members > 1:
            self.network_ = self.network_.snapshot()
        self._network_design = self._network_design | {"members": 1}

    def _encoding_state(self) -> dict[str, Any]:
        return {"keys": self.vocabulary_.keys, "weights": self.vocabulary_.weights}

    def _load_encoding(self, state: Mapping[str, Any]) -> None:
        self.vocabulary_ = Vocabulary.restored(state["keys"], state["weights"])

    def _check_design(self, design: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        members, features, classes = sizes(design["members"], design["features"], design["classes"])
        require(features == len(self.vocabulary_), "n-grams")
        check_room(weights, 1, SparseLogits.least_numbers(members, features, classes))
