"""`TabularLearner`: an ensemble of small networks over an encoded table."""

import dataclasses
import itertools
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fastcls import nn, optim
from fastcls.estimators.base import FEW_ROWS, Learner
from fastcls.estimators.features import Batch, Features, Rows
from fastcls.estimators.files import check_room, require, sizes
from fastcls.estimators.layers import GroupedLinear, Network, Run, SparseLogits, columns_of, zeros
from fastcls.estimators.lessons import Plan, folds_for, warm_cosine
from fastcls.estimators.targets import Targets
from fastcls.nn import functional as F
from fastcls.ops.op import Array
from fastcls.preprocessing.columns import may_be_misread
from fastcls.preprocessing.encoding import TableEncoding
from fastcls.preprocessing.tables import Table, as_table
from fastcls.preprocessing.values import as_factor
from fastcls.tensors import Tensor
from fastcls.tensors.record import wrap
from fastcls.training.progress import Setting

# Chosen by cross-validation on the training rows of tables of 250 to 30,000 rows.
_LASSO = 4  # over the number of rows, or 500; it matters most where many columns are noise
_BETAS = (0.9, 0.95)  # a run is too short for a longer memory
_EMBEDDING_RATE = 0.3  # of the other layers' rate
_TEXT_RATE = 3  # times that of the levels' effects
_MOST_ENSEMBLE_WORK = 1e8  # rows times first-layer weights
_MOST_MEMBERS = 100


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
        widths = [dense, *hidden]
        self.hidden = nn.ModuleList(
            GroupedLinear(members, *pair) for pair in itertools.pairwise(widths)
        )
        self.output = GroupedLinear(members, widths[-1], classes)
        self.embedding = zeros(embedded, members * hidden[0]) if embedded else None
        self.sparse = nn.ModuleList(SparseLogits(members, size, classes) for size in sparse)
        self._layers: list[Any] = list(self.hidden)  # a plain list is quicker to walk
        self._sparse: list[Any] = list(self.sparse)

    def initialize(self, prior: Array, rng: np.random.Generator) -> None:
        for layer in (*self._layers, self.output):
            layer.initialize(rng)
        self.output.bias._array[:] = prior
        for layer in self._sparse:
            layer.initialize(np.zeros_like(prior), rng)

    def optimizers(self, rate: float, run: Run) -> list[optim.Optimizer]:
        self._layers[0].lasso = _LASSO / (max(run.rows, 500) * self.members) if run.passes else 0
        dense = [*self.hidden.parameters(), *self.output.parameters()]
        parts: list[optim.Optimizer] = [optim.Adam(dense, rate, _BETAS)]
        if self.embedding is not None:
            parts.append(optim.SparseAdam([self.embedding], rate * _EMBEDDING_RATE))
        # The sum of its rates is all that keeps a rare feature from being memorised.
        each_pass = 1 / max(3, run.passes or 0)
        for i, layer in enumerate(self._sparse):
            parts += layer.optimizers(each_pass * (_TEXT_RATE if i < self.texts else 1), run)
        return parts

    def forward(self, batch: Batch, member: int | None = None) -> Tensor:
        x, layers = wrap(batch.dense), self._layers
        if batch.embedded is not None and self.embedding is not None:
            rows = F.embedding_bag(wrap(batch.embedded), self.embedding, mode="sum", padding_idx=-1)
            x = layers[0].forward(x, member) + columns_of(rows, member, self.members)
            x, layers = self.drop(F.relu(x), self.dropout), layers[1:]
        dropout = self.dropout if self.training else 0
        for layer in layers:
            x = layer.forward(x, member, True, dropout, next(self.mask_seeds) if dropout else 0)
        logits = self.output.forward(x, member)
        for layer, features in zip(self._sparse, batch.sparse, strict=True):
            logits = logits + columns_of(layer.forward(features), member, self.members)
        return logits

    def member_logits(self, batch: Batch, member: int) -> Array:
        return self.forward(batch, member)._array


def _overfits_easily(inputs: Rows) -> bool:
    return len(inputs) < 1000 or inputs.features.gains is not None


class TabularLearner(Learner):
    """The work of `TabularClassifier`, which documents the arguments."""

    kind = "TabularClassifier"
    _encoder_type = TableEncoding
    _counts = (*Learner._counts, "members")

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
        dropout: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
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

    def _new_encoder(self) -> TableEncoding:
        names = ("numerical", "categorical", "ordinal", "text", "drop")
        return self._encoder_type(**{name: getattr(self, name) for name in names})

    def _learn_encoding(self, data: Table, targets: Targets) -> Rows:
        self.encoder_ = self._new_encoder().fit(data)
        if not self.encoder_.required_columns_:
            kinds = ", ".join(f"{c.name!r} is {c.kind}" for c in self.encoder_.columns_[:5])
            raise ValueError(f"X has no column to learn from in its {data.rows} sample(s): {kinds}")
        self._warn_of_misreadings(data)
        codes = self.encoder_.encode(data)
        self._features = Features.learn(self.encoder_, codes, targets)
        return Rows(self._features, codes)

    def _warn_of_misreadings(self, data: Table) -> None:
        given = self.encoder_._given_kinds(data)
        doubts = [
            f"{c.name!r} as {'text' if c.kind == 'text' else 'an identifier, which is not used'}"
            for c in self.encoder_.columns_
            if c.kind in ("identifier", "text")
            and c.name not in given
            and may_be_misread(c, data.column(c.name))
        ]
        if doubts:
            warnings.warn(
                f"TabularClassifier reads {'; '.join(doubts)}. Convert strings that are numbers or "
                "dates, or list each such column in numerical=, categorical=, text= or drop=",
                stacklevel=5,
            )

    def _encode(self, data: Table) -> Rows:
        return Rows(self._features, self.encoder_.encode(data))

    def _lost_in(self, data: Table, inputs: Rows) -> str:
        encoder, names = self.encoder_, []
        categorical = [column for column in encoder.columns_ if column.kind == "categorical"]
        last_ids = np.cumsum([column.width for column in categorical]) - 1
        for column, ids, other in zip(categorical, inputs.codes.ids.T, last_ids, strict=True):
            if column.has_other:  # where some are expected to be new
                if len(ids) >= FEW_ROWS and np.mean(ids == other) > 0.9:
                    names.append(column.name)
            elif np.mean(ids == encoder.id_count_ - 1) > 0.1:
                names.append(column.name)
        table = encoder._match(data)
        for column in encoder.columns_:
            if column.kind in ("constant", "empty") and column.name in table.positions:
                values = as_factor(column.name, table.column(column.name))
                if len(set(values.values) - {None}) > (column.kind == "constant"):
                    names.append(column.name)
        return f"the new values of {', '.join(map(repr, names[:5]))}" if names else ""

    def _hidden(self, rows: int, classes: int) -> list[int]:
        if self.hidden_sizes is None:
            return [64 if classes <= 4 and rows < 50_000 else 128] * 2
        widths = np.atleast_1d(self.hidden_sizes)
        if widths.ndim != 1 or widths.dtype.kind not in "iu" or widths.min() < 1:
            raise ValueError(
                f"hidden_sizes is {self.hidden_sizes!r}, but must be positive integers"
            )
        return widths.tolist()

    def _plan(self, inputs: Rows, classes: int) -> Plan:
        rows = len(inputs)
        width = self._hidden(rows, classes)[0]
        size = 64 if rows < 2000 else 128 if rows < 10_000 else 256 if rows < 200_000 else 512
        steps = 200 if rows < 1000 else 400 if rows < 10_000 else max(600, 40 * rows**0.8 / size)
        # Where rows are few, members make up for them. Otherwise steps are worth more.
        if rows < 10_000 and rows * inputs.features.width * width < _MOST_ENSEMBLE_WORK:
            members = 4
        elif width <= 64:
            members = 2
        else:
            members, steps = 1, 2.5 * steps
        if (members := self.members or members) > _MOST_MEMBERS:
            raise ValueError(f"members is {members}, past the limit of {_MOST_MEMBERS}")
        folds = members if members > 3 and rows < 10_000 else max(members, folds_for(rows))
        size, steps = self._length(rows, size, steps)
        rate = self.learning_rate or (0.007 if _overfits_easily(inputs) else 0.015)
        return Plan(members, folds, members, size, steps, min(10, steps), rate, warm_cosine)

    def _design(self, inputs: Rows, classes: int, members: int) -> dict[str, Any]:
        features, texts = self._features, self._ngram_counts()
        dropout = 0.15 if _overfits_easily(inputs) else 0.05
        return {
            "members": members,
            "dense": features.width,
            "embedded": len(features.places) if len(features.large) else 0,
            "sparse": texts + ([] if inputs.effects is None else [len(features.strengths)]),
            "texts": len(texts),
            "hidden": self._hidden(len(inputs), classes),
            "classes": classes,
            "dropout": dropout if self.dropout is None else self.dropout,
        }

    def _ngram_counts(self) -> list[int]:
        return [len(self.encoder_.vocabularies_[i]) for i in self._features.text_order]

    def _build(self, design: Mapping[str, Any]) -> Network:
        return _TableNetwork(**design)

    def _encoding_state(self) -> dict[str, Any]:
        return {"encoder": self.encoder_.state(), "features": dataclasses.asdict(self._features)}

    def _load_encoding(self, state: Mapping[str, Any]) -> None:
        self.encoder_ = self._new_encoder().load_state(state["encoder"])
        self._features = Features(**state["features"])

    def _check_design(self, design: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        features, encoder = self._features, self.encoder_
        features.check(encoder)
        members, dense, classes = sizes(design["members"], design["dense"], design["classes"])
        hidden = sizes(*design["hidden"])
        embedded, texts, *sparse = sizes(
            design["embedded"], design["texts"], *design["sparse"], least=0
        )
        ngrams = self._ngram_counts()
        effects = [len(features.strengths)] if len(features.large) or features.exact else []
        require(
            (dense, texts, sparse) == (features.width, len(ngrams), ngrams + effects)
            and embedded == (len(features.places) if len(features.large) else 0),
            "design, which does not suit its columns",
        )
        each = sum(a * b for a, b in itertools.pairwise([dense + embedded, *hidden, classes]))
        direct = sum(SparseLogits.least_numbers(members, size, classes) for size in sparse)
        check_room(weights, len(hidden) + len(sparse), members * each + direct)

    def _blank_row(self) -> Any:
        return np.full((1, self.n_features_in_), None)
