"""`TabularClassifier`'s model: which groups of members a table gets, and how they train."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcls import optim
from fastcls.data.encoding import TableEncoding
from fastcls.data.inference import ParsedTable, infer_schema
from fastcls.data.reading import Reading
from fastcls.models.builder import NetworkBuilder
from fastcls.models.group import GradientGroup, MemberGroup
from fastcls.models.linear import linear_groups
from fastcls.models.recipe import LossScale, Recipe, TrainingConfig, Untrained, warm_cosine
from fastcls.models.settings import TabularSettings, column_kinds
from fastcls.models.table_features import TableFeatures, learn_features
from fastcls.models.table_inputs import TableInputs
from fastcls.models.table_network import Architecture, table_network, table_optimizers
from fastcls.models.target_statistics import learn_statistics
from fastcls.models.training_set import TrainingSet
from fastcls.models.trees import tree_group
from fastcls.nn.parameter import Parameter
from fastcls.predictor.features import Features, run_steps
from fastcls.predictor.graph import Graph, Node
from fastcls.predictor.network import Network
from fastcls.predictor.steps import STEPS
from fastcls.training.folds import fold_count

# These were chosen by cross-validation on the training rows of tables of 250 to 35,000 rows.
_LASSO = 4  # Divided by the rows, or by 500 if they are fewer. It helps where columns are noise.
_CROSSED_LASSO = 1  # The same beside target statistics, which should not be the only input left.
_SMALL = 1000  # Fewer rows than this gain nothing from Muon, averaging or crosses.
_AVERAGING, _LEAST_AVERAGED_STEPS = 0.2, 64  # The share of a run that is averaged, if it is long.
_MUON_RATE = 2  # Relative to Adam's.
_MOST_ENSEMBLE_WORK = 1e8  # Rows times first-layer weights.
_MOST_MEMBERS = 100
_WIDE = 128
# The rows to hold out where the folds allow it: in all, and from outside the commonest class.
_HELD_OUT_ROWS, _HELD_OUT_MINORITY = 1500, 100


class _Preset(NamedTuple):
    """How much work a preset does.

    Attributes:
        members: A factor of their number.
        width: Of the hidden layers, unless many classes or rows call for wide ones.
        plain, crossed: Factors of the steps of the group without target statistics, and with them.
        checks: How often a run is validated.
    """

    members: float
    width: int
    plain: float
    crossed: float
    checks: int


_PRESETS = {
    "fast": _Preset(members=0.5, width=64, plain=0.35, crossed=0.35, checks=4),
    "default": _Preset(members=1, width=64, plain=1.1, crossed=0.85, checks=8),
    "best": _Preset(members=3, width=96, plain=2, crossed=1, checks=10),
}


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

    # The groups

    def create(self, training: TrainingSet, rng: np.random.Generator) -> Untrained:
        encoding, codes = training.inputs.encoding, training.inputs.codes
        learned = learn_features(encoding, codes, training.targets)
        # The single class of a stream's first part does not tell how many will follow.
        classes = len(training.targets.classes)
        widths = self._hidden_sizes(training.size, classes if classes > 1 else math.inf)
        members = self._members(training.size, learned.width, widths[0])
        dropout = self.settings.dropout
        if dropout is None:
            dropout = 0.15 if _overfits_easily(training.size, learned.steps) else 0.05
        architecture = Architecture(widths, float(dropout))
        new_group = partial(self._network_group, training, learned, members, rng)

        plain, steps = new_group(architecture), list(learned.steps)
        groups: dict[str, MemberGroup] = {"plain": plain}
        wanted = ["ordered", "ids", *plain.network.features]
        features = run_steps(Graph(steps, STEPS), codes, wanted)
        if not _is_small(training) and (
            found := learn_statistics(training, features.values["ordered"], rng)
        ):
            steps += found.steps
            values = features.values["statistics"] = found.of_training_rows
            groups["crossed"] = new_group(architecture._replace(statistics=values.shape[1]))
        if trees := tree_group(training, members, self.settings.preset):
            groups["trees"] = trees
        groups |= linear_groups(training, members, self.settings.preset, learned)
        folds = training.folds(_fold_count(training, members), members, rng)
        return Untrained(encoding, steps, features, folds, groups)

    @property
    def _preset(self) -> _Preset:
        return _PRESETS[self.settings.preset]

    def _hidden_sizes(self, rows: int, classes: float) -> list[int]:
        if (given := self.settings.hidden_sizes) is None:
            return [self._preset.width if classes <= 4 and rows < 50_000 else _WIDE] * 2
        widths = np.atleast_1d(given)
        if widths.ndim != 1 or widths.dtype.kind not in "iu" or widths.min() < 1:
            raise ValueError(f"hidden_sizes is {given!r}, but must be positive integers")
        return widths.tolist()

    def _members(self, rows: int, inputs: int, width: int) -> int:
        usual = _usual_members(rows, inputs, width)
        members = self.settings.members or max(1, round(usual * self._preset.members))
        if members > _MOST_MEMBERS:
            raise ValueError(f"members is {members}, past the limit of {_MOST_MEMBERS}")
        return int(members)

    def _network_group(
        self,
        training: TrainingSet,
        learned: TableFeatures,
        members: int,
        rng: np.random.Generator,
        architecture: Architecture,
    ) -> GradientGroup:
        encoding, rows, preset = training.inputs.encoding, training.size, self._preset
        targets, builder = training.targets, NetworkBuilder(members, rng)
        network = table_network(builder, architecture, encoding, learned, targets.prior())
        size, steps, rate = _batch_size(rows), _steps(rows), _rate(rows, learned.steps)
        if _usual_members(rows, learned.width, architecture.widths[0]) == 1:
            steps *= 2.5
        if muon := not _is_small(training):
            steps *= (preset.crossed if architecture.statistics else preset.plain) / 2
            size, rate = 2 * size, _MUON_RATE * rate
        size, steps = self.length(rows, size, steps)
        lasso = _CROSSED_LASSO if architecture.statistics else _LASSO
        config = TrainingConfig(
            batch_size=size,
            steps=steps,
            checks=min(preset.checks, steps),
            rate=self.settings.learning_rate or rate,
            schedule=warm_cosine,
            lasso=lasso / (max(rows, 500) * members),
            averaging=_AVERAGING if muon and steps >= _LEAST_AVERAGED_STEPS else 0,
        )
        optimizers = partial(table_optimizers, encoding, muon=muon)
        return GradientGroup(network, targets, config, optimizers)

    # More training

    def config(self, network: Network, steps: list[Node], features: Features) -> TrainingConfig:
        rows = len(features)
        size, count = self.length(rows, _batch_size(rows), _steps(rows))
        rate = self.settings.learning_rate or _rate(rows, steps)
        return TrainingConfig(size, count, 1, rate, warm_cosine)

    def optimizers(
        self,
        encoding: TableEncoding,
        network: Network,
        parameters: Mapping[str, Parameter],
        rate: float,
        scale: LossScale,
    ) -> list[optim.Optimizer]:
        return table_optimizers(encoding, network, parameters, rate, scale)


def _is_small(training: TrainingSet) -> bool:
    """Whether to train one plain group with Adam, which is also what `partial_fit` goes on with."""
    return training.size < _SMALL or training.validation == "stream"


def _batch_size(rows: int) -> int:
    return 64 if rows < 2000 else 128 if rows < 10_000 else 256 if rows < 200_000 else 512


def _steps(rows: int) -> float:
    """Return the length of a run with Adam. Muon takes half the steps, of twice the rows."""
    if rows < 10_000:
        return 200 if rows < _SMALL else 400
    return max(600, 40 * rows**0.8 / _batch_size(rows))


def _rate(rows: int, steps: list[Node]) -> float:
    return 0.007 if _overfits_easily(rows, steps) else 0.015


def _usual_members(rows: int, inputs: int, width: int) -> int:
    """Where rows are few, more members make up for them. Otherwise more steps are worth more."""
    if rows < 10_000 and rows * inputs * width < _MOST_ENSEMBLE_WORK:
        return 4
    return 2 if width < _WIDE else 1


def _overfits_easily(rows: int, steps: list[Node]) -> bool:
    has_many_numbers = any(s.type == "reorder" and s.options["gains"] is not None for s in steps)
    return rows < _SMALL or has_many_numbers


def _fold_count(training: TrainingSet, members: int) -> int:
    """Return the number of folds, of which each member holds out one."""
    rows, labels = training.size, training.targets.labels
    minority = 1 - np.bincount(labels).max() / len(labels) if labels.ndim == 1 else 0.5
    enough = int(members * rows * minority / _HELD_OUT_MINORITY)
    if members > 3:  # Several members validate on enough rows even if each holds out few.
        return max(members, min(fold_count(rows), enough, members * rows // _HELD_OUT_ROWS))
    return min(fold_count(rows), max(5, enough))
