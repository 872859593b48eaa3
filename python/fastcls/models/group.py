"""A group of members: an ensemble of one design, in which member i holds out fold i."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from fastcls.data.targets import Targets
from fastcls.models.averaging import AveragingOptimizer
from fastcls.models.builder import compact
from fastcls.models.module import EnsembleLoader, NetworkModule
from fastcls.models.recipe import LossScale, TrainingConfig
from fastcls.models.validation import Validation
from fastcls.nn.parameter import Parameter
from fastcls.ops.op import Array
from fastcls.optim import Optimizer
from fastcls.optim.lr_scheduler import LambdaLR
from fastcls.optim.multi import MultiOptimizer
from fastcls.predictor.features import Features
from fastcls.predictor.network import Network
from fastcls.training import History, fit
from fastcls.training.early_stopping import EarlyStopping
from fastcls.training.progress import Setting

_OVERFITTED = 0.02  # Training stops when three losses in a row are this far above the best.


class Session(NamedTuple):
    """What a group trains with.

    Attributes:
        folds: For each row of `features`, the member that does not train on it, or -1.
        validation: None if no rows are held out.
        length: The share of the whole run to make, where an earlier run has found the best one.
    """

    features: Features
    folds: Array
    validation: Validation | None
    length: float
    rng: np.random.Generator
    mask_seeds: Iterator[int]
    progress: Setting


class Trained(NamedTuple):
    """A group with its best weights.

    Attributes:
        prior: The logits of the classes' shares, as training drew the rows.
        evidence: The held-out rows' logits less `prior`, if there are such rows.
        length: The share of the whole run that gave these weights.
    """

    network: Network
    prior: Array
    history: History
    evidence: Array | None
    length: float


class MemberGroup(Protocol):
    def train(self, session: Session) -> Trained: ...


class GradientGroup(NamedTuple):
    """A network that `fit` trains. Rows are drawn in proportion to the weights of `targets`."""

    network: Network
    targets: Targets
    config: TrainingConfig
    optimizers: Callable[[Network, Mapping[str, Parameter], float, LossScale], list[Optimizer]]

    def train(self, session: Session) -> Trained:
        network, config, prior = self.network, self.config, self.targets.prior()
        epoch = math.ceil(config.steps / config.checks)
        steps = epoch * config.checks
        features = session.features.select(network.features)
        loader = EnsembleLoader(
            features,
            self.targets,
            session.folds,
            network.members,
            config.batch_size,
            epoch,
            session.rng,
            margin=config.margin,
        )
        module = NetworkModule(network, session.mask_seeds)
        module.use(network, config.lasso)
        scale = loader.loss_scale(config.steps)
        optimizers = self.optimizers(network, module.by_name, config.rate, scale)
        optimizer = MultiOptimizer(optimizers)
        if config.averaging:
            optimizer = AveragingOptimizer(optimizers, network, config.averaging * steps)
            network = optimizer.averaged
        kept = network if config.kept_member is None else network.member(config.kept_member)
        best = session.validation and _BestCheck(
            network, kept, prior, session.validation, config.checks
        )
        history = fit(
            module,
            loader,
            loss=loader.loss,
            optimizer=optimizer,
            epochs=round(config.checks * session.length),
            scheduler=LambdaLR(optimizer, lambda step: config.schedule((step + 0.5) / steps)),
            clip_norm=config.clip_norm,
            callbacks=[best] if best else [],
            progress=session.progress,
        )
        evidence, length = best.restore() if best else (None, session.length)
        return Trained(kept if kept is network else compact(kept), prior, history, evidence, length)


class _BestCheck:
    """A callback that scores the `ensemble` at each of `checks` checks, and keeps the best.

    `kept` is the part of the ensemble whose weights are wanted.
    """

    def __init__(
        self, ensemble: Network, kept: Network, prior: Array, validation: Validation, checks: int
    ) -> None:
        self._ensemble, self._validation, self._checks = ensemble, validation, checks
        self._prior = prior.astype(np.float32)
        self._early_stopping = EarlyStopping(NetworkModule(kept))
        self._losses: list[float] = []
        self._factors: Array | None = None
        self._best: tuple[Array | None, int] = None, checks

    def __call__(self, history: History) -> bool:
        """Return whether the ensemble has overfitted past recovery."""
        validation, stopping, losses = self._validation, self._early_stopping, self._losses
        evidence = validation.logits(self._ensemble) - self._prior
        calibration = validation.calibrate([evidence], self._factors)
        self._factors = calibration.factors
        figures = validation.figures(calibration.apply([evidence]))
        losses.append(loss := validation.loss(figures))
        history.record(**{f"val_{k}".replace("log_loss", "loss"): v for k, v in figures.items()})
        # The weights of the last check stay in place, so they need no copy.
        if loss < stopping.best_loss if len(losses) == self._checks else stopping.update(loss):
            self._best = evidence, len(losses)
        recent = losses[-3:]
        return min(recent) > stopping.best_loss + _OVERFITTED and recent[-1] > recent[0]

    def restore(self) -> tuple[Array | None, float]:
        """Put the best weights in place. Return their evidence, and their share of the run."""
        evidence, check = self._best
        if check < len(self._losses):
            self._early_stopping.restore()
        return evidence, check / self._checks
