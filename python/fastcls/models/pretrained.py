"""A model of texts or of a table, with one more group that reads a pretrained encoder's vectors."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcls.data.messages import InputError, option
from fastcls.data.reading import Reading
from fastcls.data.vocabulary import TextRows
from fastcls.models.builder import NetworkBuilder, mixed
from fastcls.models.encoder_head import (
    FEATURE,
    PREFIX,
    FrozenEncoderGroup,
    head_network,
    head_optimizer,
)
from fastcls.models.fine_tuning import FineTuningGroup
from fastcls.models.group import GradientGroup, MemberGroup
from fastcls.models.recipe import LossScale, Recipe, TrainingConfig, Untrained, warm_cosine
from fastcls.models.settings import EncoderSettings, TabularSettings, TextSettings
from fastcls.models.tabular import TabularRecipe
from fastcls.models.text import TextRecipe
from fastcls.models.training_set import Inputs, TrainingSet
from fastcls.nn.parameter import Parameter
from fastcls.optim import Optimizer
from fastcls.predictor.embeddings import Embeddings
from fastcls.predictor.encoder import Encoder
from fastcls.predictor.features import Features, named_codes
from fastcls.predictor.graph import Node, node
from fastcls.predictor.network import Network
from fastcls.pretrained.loading import as_encoder
from fastcls.training.ranks import launched_rank

_LEAST_HEAD_STEPS, _LEAST_TUNING_STEPS = 250, 100
_HEAD_BATCH, _HEAD_EPOCHS, _HEAD_RATE, _HEAD_CHECKS = 128, 10, 3e-3, 5
_TUNING_BATCH, _TUNING_EPOCHS, _MOST_TUNING_EPOCHS = 32, 2, 10
_TUNING_RATE, _TUNING_WIDTH = 1e-4, 384  # A wider encoder gets a lower rate, in proportion.
_CENTERING_ROWS = 256
_LEAST_SPREAD = 1e-4


class EncoderRecipe(Recipe[EncoderSettings]):
    """Wraps the recipe of the model without an encoder, whose groups and folds it keeps.

    The user's `epochs`, `batch_size` and `learning_rate` go to the part that matters most: to the
    encoder's group for texts, and to the other networks for a table.
    """

    def __init__(
        self, settings: EncoderSettings, checkpoint: str | os.PathLike[str] | None = None
    ) -> None:
        if settings.fine_tune and launched_rank()[0]:
            settings = replace(settings, progress=False)
        defaults: Any = replace(settings, epochs=None, batch_size=None, learning_rate=None)
        self._base: Recipe[Any]
        if isinstance(settings, TabularSettings):
            self._base, settings = TabularRecipe(settings), defaults
        else:  # The encoder is fine-tuned only once, so it can be validated on only one fold.
            self._base = TextRecipe(defaults, one_fold=settings.fine_tune)
        super().__init__(settings)
        self._checkpoints = iter(checkpoint_files(checkpoint) if checkpoint else ())

    @cached_property
    def _encoder(self) -> Encoder:
        assert self.settings.encoder is not None
        return as_encoder(self.settings.encoder, None, None)

    def read(self, X: Any, reading: Reading) -> Inputs:
        return self._base.read(X, reading)

    def read_first_part(self, X: Any, reading: Reading) -> Inputs:
        if self.settings.fine_tune:
            raise ValueError(
                "fine_tune=True needs all rows at once; call fit first, and partial_fit then "
                "trains the head and the n-grams of the fine-tuned encoder"
            )
        return self._base.read_first_part(X, reading)

    def create(self, training: TrainingSet, rng: np.random.Generator) -> Untrained:
        encoding, steps, features, folds, groups = self._base.create(training, rng)
        codes = named_codes(training.inputs.encoded(encoding))
        columns = {name: own for name, own in codes.items() if isinstance(own, TextRows)}
        if not columns:
            raise InputError(
                "an encoder reads columns of text, but none was read as text; name one with "
                + option("text")
            )
        embeddings = features.values[FEATURE] = Embeddings([*columns.values()], self._encoder)
        _standardize(embeddings.cached(), rng)
        scaling = {"center": embeddings.center, "gain": embeddings.gain}
        steps = [*steps, node("embed", FEATURE, *columns, "encoder", **scaling)]

        first = next(iter(groups.values()), None)  # Texts without n-grams have no other group.
        assert isinstance(first, GradientGroup | None)
        members = first.network.members if first else int(folds.max()) + 2
        builder, prior = NetworkBuilder(members, rng), training.targets.prior()
        if training.validation == "stream":  # One network, whose parts learn together.
            head = head_network(builder, embeddings.width, prior)
            if first:
                only = first._replace(network=mixed([first.network, head], [1, 1], -prior))
            else:
                only = self._head_group(training, head, members - 1)
            return Untrained(encoding, steps, features, folds, {"stream": only})
        group: MemberGroup
        if self.settings.fine_tune:
            group = self._fine_tuning_group(training)
        else:
            head = head_network(builder, embeddings.width, prior)
            kept = first.config.kept_member if first else members - 1
            group = FrozenEncoderGroup(self._head_group(training, head, kept))
        # The first group stays in the model whatever its share, and its history is the model's.
        own = {"encoder": group}
        groups = own | groups if isinstance(self.settings, TextSettings) else groups | own
        return Untrained(encoding, steps, features, folds, groups)

    def _head_group(self, training: TrainingSet, head: Network, kept: int | None) -> GradientGroup:
        rows = len(training.inputs)
        usual = max(_LEAST_HEAD_STEPS, _HEAD_EPOCHS * rows / _HEAD_BATCH)
        size, steps = self.length(rows, _HEAD_BATCH, usual)
        rate, checks = self.settings.learning_rate or _HEAD_RATE, min(_HEAD_CHECKS, steps)
        config = TrainingConfig(size, steps, checks, rate, warm_cosine, kept_member=kept)
        return GradientGroup(
            head, training.targets, config, lambda _, own, rate, __: [head_optimizer(own, rate)]
        )

    def _fine_tuning_group(self, training: TrainingSet) -> MemberGroup:
        rows = len(training.inputs)
        wanted = _LEAST_TUNING_STEPS * _TUNING_BATCH / rows
        epochs = min(max(wanted, _TUNING_EPOCHS), _MOST_TUNING_EPOCHS)
        size, steps = self.length(rows, _TUNING_BATCH, epochs * max(1, rows / _TUNING_BATCH))
        usual_rate = _TUNING_RATE * min(1, _TUNING_WIDTH / self._encoder.width)
        rate = self.settings.learning_rate or usual_rate
        return FineTuningGroup(training.targets, size, steps, rate, next(self._checkpoints, None))

    # More training, in which the encoder stays as it is

    def config(self, network: Network, steps: list[Node], features: Features) -> TrainingConfig:
        return self._base.config(network, steps, features)

    def optimizers(
        self,
        encoding: Any,
        network: Network,
        parameters: Mapping[str, Parameter],
        rate: float,
        scale: LossScale,
    ) -> list[Optimizer]:
        head = {name: own for name, own in parameters.items() if name.startswith(PREFIX)}
        others = {name: own for name, own in parameters.items() if name not in head}
        return [
            head_optimizer(head, self.settings.learning_rate or _HEAD_RATE),
            *self._base.optimizers(encoding, network, others, rate, scale),
        ]


def checkpoint_files(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Name the files of the first run and of the second, which `holdout="last"` makes."""
    return os.fspath(path), f"{os.fspath(path)}.2"


def _standardize(embeddings: Embeddings, rng: np.random.Generator) -> None:
    """Give the embeddings a mean of 0 and an overall deviation of 1, judging by a sample."""
    units = embeddings.units(rng.permutation(len(embeddings))[:_CENTERING_ROWS])
    # The mean is shrunk, so that even a single row, or equal ones, leave a spread to go by.
    embeddings.center = units.sum(0) / (len(units) + 1)
    spread = math.sqrt(np.square(units - embeddings.center).mean())
    embeddings.gain = 1 / max(_LEAST_SPREAD, spread)
