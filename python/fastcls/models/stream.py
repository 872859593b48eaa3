"""`Stream`: what `partial_fit` remembers between calls, and its pass over one part of the rows."""

import copy
import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Self

import numpy as np

from fastcls.data.reading import Reading
from fastcls.data.targets import Targets
from fastcls.models.growth.classes import add_classes
from fastcls.models.growth.editor import Editor, Moments
from fastcls.models.growth.inputs import Growth, SequenceGrowth, TextGrowth
from fastcls.models.growth.tables import TableGrowth
from fastcls.models.module import EnsembleLoader, NetworkModule
from fastcls.models.recipe import Recipe
from fastcls.ops.op import Array
from fastcls.optim.multi import MultiOptimizer
from fastcls.predictor.features import Features
from fastcls.predictor.model import Model
from fastcls.tensors import Tensor
from fastcls.tensors.record import wrap
from fastcls.training import History, fit

_GROWTH: dict[str, type[Growth]] = {
    "TabularClassifier": TableGrowth,
    "TextClassifier": TextGrowth,
    "SequenceClassifier": SequenceGrowth,
}
_RATE = 0.3  # Relative to the peak rate. A schedule does most of its work near this.
_MOST_ENTRIES = 10_000  # of the history, whose older half then loses every other one


class Stream:
    """Holds the random numbers, the optimizer's moments, and the `growth` of one kind of model."""

    def __init__(self, kind: str, rng: np.random.Generator, mask_seeds: Iterator[int]) -> None:
        self.growth, self._rng, self._mask_seeds = _GROWTH[kind](), rng, mask_seeds
        self._moments: Moments = {}
        self._module: NetworkModule | None = None

    def grow(
        self, model: Model, data: Any, reading: Reading, targets: Targets, sources: Array
    ) -> Any:
        """Make room in `model` for what is new in a part, and return the part's codes.

        `sources` has each class's earlier number, or -1.
        """
        edit = cache(lambda: Editor(model, self._moments, self._rng))
        codes = self.growth.encode(model, data, reading, edit)
        if not np.array_equal(sources, np.arange(len(model.decision.classes))):
            add_classes(edit(), targets, sources)
        if edit.cache_info().currsize:
            edit().finish()
        return codes

    def learn(
        self,
        model: Model,
        recipe: Recipe[Any],
        features: Features,
        targets: Targets,
        passes: float,
        pos_weight: Array | None,
    ) -> History | None:
        """Make so many `passes`, rounded at random to whole steps. Return the record of any."""
        network = model.network
        config = recipe.config(network, model.steps.nodes, features)
        steps = math.ceil(len(features) / config.batch_size)
        if passes != 1:
            steps = math.floor(steps * passes + self._rng.random())
        if not steps:
            return None
        no_folds = np.full(len(features), -1)
        loader = EnsembleLoader(
            features,
            targets,
            no_folds,
            network.members,
            config.batch_size,
            steps,
            self._rng,
            pos_weight,
        )
        if self._module is None or self._module.by_name.keys() != network.weights.keys():
            self._module = NetworkModule(network, self._mask_seeds)
        module = self._module
        module.use(network)
        optimizers = recipe.optimizers(
            model.encoding, network, module.by_name, config.rate, loader.loss_scale(0)
        )
        names = {parameter: name for name, parameter in module.by_name.items()}
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] *= _RATE
                for parameter in group["params"]:
                    optimizer.state[parameter] = self._moments.setdefault(names[parameter], {})
        latest = fit(
            module,
            loader,
            loss=loader.loss,
            optimizer=MultiOptimizer(optimizers),
            epochs=1,
            clip_norm=config.clip_norm,
            progress=recipe.settings.progress,
        )
        module.zero_grad()
        return latest

    def state(self) -> dict[str, Any]:
        """Return, for a pickle, all that training goes on from besides the model."""
        moments = _map_moments(self._moments, Tensor, Tensor.numpy)
        return {
            "random": (self._rng, self._mask_seeds),
            "moments": moments,
            "growth": self.growth.state(),
        }

    @classmethod
    def from_state(cls, model: Model, state: Mapping[str, Any]) -> Self:
        self = cls(model.kind, *state["random"])
        self._moments = copy.deepcopy(_map_moments(state["moments"], np.ndarray, wrap))
        if growth := state.get("growth"):
            self.growth.restore(model, copy.deepcopy(growth))
        return self


def extend_history(history: History, latest: History) -> None:
    """Append the one entry of `latest`, whose steps and seconds count on from the last."""
    entry = dict.fromkeys(history, math.nan) | {name: own[0] for name, own in latest.items()}
    for name in ("step", "seconds"):
        entry[name] += history.last(name)
    history.record(**entry)
    if history.epochs > _MOST_ENTRIES:
        for values in history.values():
            del values[1 : _MOST_ENTRIES // 2 : 2]


def _map_moments(moments: Moments, kind: type, convert: Any) -> Moments:
    """Convert the optimizers' tensors to arrays or back, so that a pickle holds only arrays."""
    return {
        name: {key: convert(v) if isinstance(v, kind) else v for key, v in state.items()}
        for name, state in moments.items()
    }
