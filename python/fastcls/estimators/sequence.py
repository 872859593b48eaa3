"""`SequenceLearner`: an embedding and a recurrent network."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from fastcls import nn, optim
from fastcls.estimators.base import FEW_ROWS, Learner
from fastcls.estimators.files import check_room, require, sizes
from fastcls.estimators.layers import GroupedLinear, Network, Run, fill_uniform, zeros
from fastcls.estimators.lessons import Plan, folds_for, warm_cosine
from fastcls.estimators.strings import as_list
from fastcls.estimators.targets import Targets
from fastcls.nn import functional as F
from fastcls.nn.utils.rnn import PackedSequence
from fastcls.ops.op import Array
from fastcls.preprocessing.values import as_level, is_missing
from fastcls.tensors import Tensor
from fastcls.tensors.generator import default_generator
from fastcls.tensors.record import wrap
from fastcls.training.progress import Setting

_CELLS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
_WEIGHT_DECAY = 0.1
_UNKNOWN, _EMPTY, _FIRST_TOKEN = 0, 1, 2  # ids; an empty sequence is one step of _EMPTY
_FEW_TOKENS = 20  # among which none is rare
# The steps of all the sequences that are evaluated at a time: few enough to stay in the cache, or
# else, up to a limit, those of enough sequences for a matrix product.
_CHUNK_STEPS, _CHUNK_ROWS, _MOST_CHUNK_STEPS = 1 << 13, 32, 1 << 16


@dataclass
class _Batch:
    """`ids` is packed. The steps of sequence i are `steps[starts[i] : starts[i + 1]]` in it."""

    ids: Array
    batch_sizes: Array
    steps: Array
    starts: Array


class _Sequences:
    def __init__(self, ids: Array, lengths: Array) -> None:
        self.ids, self.lengths, self.starts = ids, lengths, lengths.cumsum() - lengths
        longest = lengths.max(initial=1)
        steps = min(max(_CHUNK_STEPS, _CHUNK_ROWS * longest), _MOST_CHUNK_STEPS)
        self.chunk = math.ceil(steps / longest)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Array) -> _Batch:
        lengths = self.lengths[rows]
        starts = lengths.cumsum() - lengths
        ranks = (-lengths).argsort(kind="stable").argsort()
        batch_sizes = len(lengths) - np.bincount(lengths).cumsum()[:-1]
        times = np.arange(lengths.sum()) - starts.repeat(lengths)
        steps = (batch_sizes.cumsum() - batch_sizes)[times] + ranks.repeat(lengths)
        ids = np.empty(len(steps), np.int64)
        ids[steps] = self.ids[self.starts[rows].repeat(lengths) + times]
        return _Batch(ids, batch_sizes, steps, starts)


class _SequenceNetwork(Network):
    members, clip_norm = 1, 1.0

    def __init__(
        self,
        tokens: int,
        classes: int,
        cell: str,
        embedding_size: int,
        hidden_size: int,
        num_layers: int,
        dropout: float,
    ) -> None:
        self.dropout = dropout
        self.embedding = zeros(tokens, embedding_size)
        position = default_generator.get_state()  # the layer draws weights, which are replaced
        self.recurrent = _CELLS[cell](embedding_size, hidden_size, num_layers, bidirectional=True)
        default_generator.set_state(position)
        self.head = GroupedLinear(1, 2 * hidden_size, classes)

    def initialize(self, prior: Array, rng: np.random.Generator) -> None:
        fill_uniform(self.embedding, 1, rng)
        self.embedding._array[:_FIRST_TOKEN] = 0
        for parameter in self.recurrent.parameters():
            fill_uniform(parameter, 1 / math.sqrt(self.recurrent.hidden_size), rng)
        self.head.initialize(rng)
        self.head.bias._array[:] = prior

    def optimizers(self, rate: float, run: Run) -> list[optim.Optimizer]:
        dense = [*self.recurrent.parameters(), *self.head.parameters()]
        return [
            optim.AdamW(dense, rate, weight_decay=_WEIGHT_DECAY),
            optim.SparseAdam([self.embedding], rate),
        ]

    def forward(self, batch: _Batch) -> Tensor:
        x = self.drop(F.embedding(wrap(batch.ids), self.embedding), self.dropout / 3)
        states = self.recurrent(PackedSequence(x, wrap(batch.batch_sizes)))[0].data
        pooled = F.embedding_bag(wrap(batch.steps), states, wrap(batch.starts), mode="max")
        return self.head(self.drop(pooled, self.dropout))


class SequenceLearner(Learner):
    """The work of `SequenceClassifier`, which documents the arguments."""

    kind = "SequenceClassifier"
    _counts = (*Learner._counts, "embedding_size", "hidden_size", "num_layers", "max_length")

    def __init__(
        self,
        *,
        cell: str = "gru",
        embedding_size: int = 32,
        hidden_size: int = 96,
        num_layers: int = 1,
        dropout: float = 0.3,
        max_length: int | None = 10_000,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        progress: Setting = None,
    ) -> None:
        self.cell = cell
        self.embedding_size = embedding_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.dropout = dropout
        self.max_length = max_length
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.random_state = random_state
        self.progress = progress

    def _read(self, X: Any) -> list[Any]:
        sequences, most = [], self.max_length or math.inf
        for row, sequence in enumerate(as_list(X, "sequences")):
            if isinstance(sequence, np.ndarray):
                sequence = sequence.tolist()
            if not isinstance(sequence, str | bytes | list | tuple):
                if not is_missing(sequence):
                    raise TypeError(
                        f"X[{row}] is {sequence!r:.60}, not a string or a list of tokens"
                    )
                sequence = ""
            if len(sequence) > most:
                head = math.ceil(most / 2)
                sequence = sequence[:head] + sequence[len(sequence) - int(most) + head :]
            sequences.append(sequence)
        return sequences

    def _learn_encoding(self, data: list[Any], targets: Targets) -> _Sequences:
        if self.cell not in _CELLS:
            raise ValueError(f"cell is {self.cell!r}, but must be one of {list(_CELLS)}")
        counts = _count_tokens(data)
        if not counts:
            raise ValueError("all sequences are empty")
        least = 1 if len(counts) <= _FEW_TOKENS else 2
        tokens = [as_level(token) for token, count in counts.items() if count >= least]
        self._load_encoding({"tokens": tokens, "forms": _forms(counts)})
        return self._encode(data)

    def _encode(self, data: list[Any]) -> _Sequences:
        if not self._knows_characters and any(isinstance(s, str) and s for s in data):
            raise TypeError(
                f"X has a string, but the tokens are such as {self.tokens_[:3]}, not characters; "
                "pass a list of lists of tokens"
            )
        lengths = np.fromiter(map(len, data), np.int64, len(data))
        tokens = chain.from_iterable(data)
        ids = np.fromiter(map(self._ids.__getitem__, tokens), np.int32, lengths.sum())
        if not lengths.all():
            ids = np.insert(ids, lengths.cumsum()[lengths == 0], _EMPTY)
        return _Sequences(ids, np.maximum(lengths, 1))

    def _lost_in(self, data: list[Any], inputs: _Sequences) -> str:
        mostly = len(inputs) >= FEW_ROWS and np.mean(inputs.ids == _UNKNOWN) > 0.5
        return "the new tokens" if mostly else ""

    def _plan(self, inputs: _Sequences, classes: int) -> Plan:
        rows = len(inputs)
        size = 32 if rows < 2000 or inputs.lengths.mean() > 100 else 64 if rows < 8000 else 128
        size, steps = self._length(rows, size, max(100, 80 * rows**0.8 / size))
        rate = self.learning_rate or 0.01
        return Plan(1, folds_for(rows), 1, size, steps, min(10, steps), rate, warm_cosine)

    def _design(self, inputs: _Sequences, classes: int, members: int) -> dict[str, Any]:
        names = ("cell", "embedding_size", "hidden_size", "num_layers", "dropout")
        counts = {"tokens": _FIRST_TOKEN + len(self.tokens_), "classes": classes}
        return counts | {name: getattr(self, name) for name in names}

    def _build(self, design: Mapping[str, Any]) -> Network:
        return _SequenceNetwork(**design)

    def _encoding_state(self) -> dict[str, Any]:
        return {"tokens": self.tokens_, "forms": self._ids.forms}

    def _load_encoding(self, state: Mapping[str, Any]) -> None:
        self.tokens_ = state["tokens"]
        self._knows_characters = all(isinstance(t, str) and len(t) == 1 for t in self.tokens_)
        self._ids = _Ids((token, i) for i, token in enumerate(self.tokens_, _FIRST_TOKEN))
        self._ids.forms = sorted({*state["forms"], *_forms(self.tokens_)})

    def _check_design(self, design: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        names = ("tokens", "classes", "embedding_size", "hidden_size", "num_layers")
        tokens, classes, embedding, hidden, layers = sizes(*(design[name] for name in names))
        require(tokens == _FIRST_TOKEN + len(self.tokens_), "tokens")
        numbers = tokens * embedding + hidden * (embedding + layers * hidden + classes)
        check_room(weights, layers, numbers)


def _form(token: Any) -> str:
    return "numbers" if not isinstance(token, str) else "words" if len(token) > 1 else "characters"


def _forms(tokens: Iterable[Any]) -> list[str]:
    return sorted({_form(as_level(token)) for token in tokens if not is_missing(token)})


class _Ids(dict[Any, int]):
    """A token of a form that training never had is an error, as all its like would be unknown."""

    forms: list[str]

    def __missing__(self, token: Any) -> int:
        if (level := as_level(token)) in self or is_missing(token):
            return self.get(level, _UNKNOWN)
        form = _form(level)
        if form not in self.forms and not (form == "characters" and "words" in self.forms):
            raise ValueError(
                f"X has the token {token!r:.60}, but the model's tokens are "
                f"{' and '.join(self.forms)}, such as {list(islice(self, 3))}"
            )
        return _UNKNOWN


def _count_tokens(sequences: list[Any]) -> Counter[Any]:
    try:
        counts = Counter(chain.from_iterable(sequences))
    except TypeError as error:
        raise TypeError(f"a token must be a string or an integer, but X has an {error}") from None
    for token in counts:
        if isinstance(token, float | np.floating) and not float(token).is_integer():
            raise ValueError(f"X has the token {token}, but tokens are symbols, not measurements")
    return counts
