"""`TabularClassifier`'s model: an ensemble of small ReLU networks over an encoded table."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fastcls import optim
from fastcls.data.encoding import TableEncoding
from fastcls.data.inference import ParsedTable, infer_schema
from fastcls.data.reading import Reading
from fastcls.models.builder import NetworkBuilder, sparse_output_optimizers
from fastcls.models.group import GradientGroup
from fastcls.models.recipe import LossScale, Recipe, TrainingConfig, Untrained, warm_cosine
from fastcls.models.settings import TabularSettings, column_kinds
from fastcls.models.table_features import TableFeatures, learn_features
from fastcls.models.table_inputs import TableInputs
from fastcls.models.training_set import TrainingSet
from fastcls.nn.parameter import Parameter
from fastcls.predictor.features import Features, run_steps
from fastcls.predictor.graph import Graph, Node
from fastcls.predictor.network import Network
from fastcls.predictor.steps import STEPS
from fastcls.training.folds import fold_count

# These were chosen by cross-validation on the training rows of tables of 250 to 30,000 rows.
_LASSO = 4  # Divided by the rows, or by 500 if they are fewer. It helps where columns are noise.
_BETAS = (0.9, 0.95)  # A run is too short for Adam's usual, longer memory.
_EMBEDDING_RATE = 0.3  # Relative to the other layers' rate.
_TEXT_RATE = 3  # Relative to the rate of the per-level logits.
_SPARSE_RATE = 0.1  # Adagrad's, for the logits of a sparse matrix.
_MOST_ENSEMBLE_WORK = 1e8  # Rows times first-layer weights.
_MOST_SPARSE_WEIGHTS = 1 << 22  # A wider sparse matrix reaches the logits, but no hidden layer.
_MOST_MEMBERS = 100


class TabularRecipe(Recipe[TabularSettings]):
    def read(self, X: Any, reading: Reading) -> TableInputs:
        is_parsed = isinstance(X, ParsedTable)
        data = X if is_parsed else infer_schema(X, column_kinds(self.settings), reading)
        if not data.schema.required:
            kinds = ", ".join(f"{c.name!r} is {c.kind}" for c in data.schema.columns[:5])
            raise ValueError(f"X has no column to learn from in its {len(data)} sample(s): {kinds}")
        return TableInputs(*TableEncoding.fit(data))

    def read_first_part(self, X: Any, reading: Reading) -> TableInputs:
        data = infer_schema(X, column_kinds(self.settings), reading, more_rows=True)
        return self.read(data, reading)

    # The network

    def create(self, training: TrainingSet, rng: np.random.Generator) -> Untrained:
        encoding, codes = training.inputs.encoding, training.inputs.codes
        targets, rows = training.targets, training.size
        learned, prior = learn_features(encoding, codes, targets), targets.prior()
        widths = self._hidden_sizes(rows, len(prior))
        members = self.settings.members or _default_members(rows, learned.width, widths[0])
        if members > _MOST_MEMBERS:
            raise ValueError(f"members is {members}, past the limit of {_MOST_MEMBERS}")
        dropout = self.settings.dropout
        if dropout is None:
            dropout = 0.15 if _overfits_easily(rows, learned.steps) else 0.05

        builder = NetworkBuilder(int(members), rng)
        x = _hidden_layers(builder, encoding, learned, widths, float(dropout))
        logits = builder.output("output", x, widths[-1], prior)
        for name, size in _direct_inputs(encoding, learned):
            own = builder.sparse_output(f"{name}.logits", name, size, np.zeros_like(prior))
            logits = builder.add("add", f"{name}.sum", logits, own)
        network = builder.network()
        features = run_steps(Graph(learned.steps, STEPS), codes, network.features)
        count = members if members > 3 and rows < 10_000 else max(members, fold_count(rows))
        folds = training.folds(count, members, rng)
        config = self._config(network, learned.steps, rows)
        group = GradientGroup(network, targets, config, partial(self.optimizers, encoding))
        return Untrained(encoding, learned.steps, features, folds, {"plain": group})

    def _hidden_sizes(self, rows: int, classes: int) -> list[int]:
        if (given := self.settings.hidden_sizes) is None:
            return [64 if classes <= 4 and rows < 50_000 else 128] * 2
        widths = np.atleast_1d(given)
        if widths.ndim != 1 or widths.dtype.kind not in "iu" or widths.min() < 1:
            raise ValueError(f"hidden_sizes is {given!r}, but must be positive integers")
        return widths.tolist()

    # Training

    def config(self, network: Network, steps: list[Node], features: Features) -> TrainingConfig:
        return self._config(network, steps, len(features))

    def _config(self, network: Network, feature_steps: list[Node], rows: int) -> TrainingConfig:
        first = next(layer for layer in network.layers if layer.type == "linear")
        members, inputs, width = network.weights[first.inputs[1]].shape
        size = 64 if rows < 2000 else 128 if rows < 10_000 else 256 if rows < 200_000 else 512
        steps = 200 if rows < 1000 else 400 if rows < 10_000 else max(600, 40 * rows**0.8 / size)
        if _default_members(rows, inputs, width) == 1:
            steps *= 2.5
        size, steps = self.length(rows, size, steps)
        default_rate = 0.007 if _overfits_easily(rows, feature_steps) else 0.015
        return TrainingConfig(
            batch_size=size,
            steps=steps,
            checks=min(10, steps),
            rate=self.settings.learning_rate or default_rate,
            schedule=warm_cosine,
            lasso=_LASSO / (max(rows, 500) * members),
        )

    def optimizers(
        self,
        encoding: TableEncoding,
        network: Network,
        parameters: Mapping[str, Parameter],
        rate: float,
        scale: LossScale,
    ) -> list[optim.Optimizer]:
        texts = [f"sparse.{i}" for i in range(len(encoding.vocabularies))]
        # Only the sum of its learning rates keeps a rare feature from being memorised.
        each_pass = 1 / max(3, scale.passes)
        optimizers: list[optim.Optimizer] = []
        for layer in network.layers:
            own = [parameters[name] for name in layer.inputs if name in parameters]
            if layer.type == "embedding_bag" or layer.name.endswith(".hidden"):
                optimizers.append(optim.SparseAdam(own[:1], rate * _EMBEDDING_RATE))
            elif layer.type == "sparse_linear" and layer.inputs[0] in ("indicators", *texts):
                own_rate = each_pass * (_TEXT_RATE if layer.inputs[0] in texts else 1)
                optimizers += sparse_output_optimizers(network, layer, parameters, own_rate, scale)
            elif layer.type == "sparse_linear":  # Adagrad suits columns of any frequency and scale.
                optimizers.append(optim.Adagrad(own[:1], _SPARSE_RATE))
        taken = {p for each in optimizers for group in each.param_groups for p in group["params"]}
        dense = [parameter for parameter in parameters.values() if parameter not in taken]
        return [optim.Adam(dense, rate, _BETAS), *optimizers]


def _default_members(rows: int, inputs: int, width: int) -> int:
    """Where rows are few, more members make up for them. Otherwise more steps are worth more."""
    if rows < 10_000 and rows * inputs * width < _MOST_ENSEMBLE_WORK:
        return 4
    return 2 if width <= 64 else 1


def _overfits_easily(rows: int, steps: list[Node]) -> bool:
    has_many_numbers = any(s.type == "reorder" and s.options["gains"] is not None for s in steps)
    return rows < 1000 or has_many_numbers


def _sparse_columns(encoding: TableEncoding) -> list[tuple[str, int]]:
    """Return the name and the width of each sparse matrix among the codes."""
    first = len(encoding.vocabularies)
    return [(f"sparse.{i}", width) for i, width in enumerate(encoding.sparse_widths, first)]


def _hidden_layers(
    builder: NetworkBuilder,
    encoding: TableEncoding,
    learned: TableFeatures,
    widths: list[int],
    dropout: float,
) -> str:
    """Add the ReLU layers. The first also sums the rows of tables that ids or sparse rows name."""
    x = builder.add("expand", "dense", "ordered", "ids", **learned.expansion)
    total = builder.members * widths[0]
    sums = [
        builder.sparse_linear(f"{name}.hidden", name, size, widths[0])
        for name, size in _sparse_columns(encoding)
        if size * total <= _MOST_SPARSE_WEIGHTS
    ]
    if learned.has_embedded:
        table = builder.weight("embedding.table", encoding.id_count, total)
        sums.append(builder.add("embedding_bag", "embedding", "embedded", table))
    for i, (inputs, outputs) in enumerate(zip([learned.width, *widths], widths, strict=False)):
        name = f"hidden.{i}"
        if i or not sums:
            x = builder.linear(name, x, inputs, outputs, relu=True, p=dropout)
            continue
        x = builder.linear(name, x, inputs, outputs)
        for part in sums:
            x = builder.add("add", f"{part}.sum", x, part)
        x = builder.add("relu", f"{name}.relu", x)
        x = builder.add("dropout", f"{name}.dropout", x, p=dropout)
    return x


def _direct_inputs(encoding: TableEncoding, learned: TableFeatures) -> list[tuple[str, int]]:
    """Return the name and the width of each sparse input that adds to the logits."""
    vocabularies = encoding.vocabularies
    order = np.argsort([vocabulary.keys.sum() for vocabulary in vocabularies]).tolist()
    inputs = [(f"sparse.{i}", len(vocabularies[i])) for i in order] + _sparse_columns(encoding)
    return inputs + [("indicators", learned.indicators)] * bool(learned.indicators)
