"""Learning-rate schedules. Call a schedule's `step` after the optimizer's."""

from typing import Any

from fastcls.optim.lr_scheduler.base import LRScheduler
from fastcls.optim.lr_scheduler.combined import ChainedScheduler, SequentialLR
from fastcls.optim.lr_scheduler.cycles import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from fastcls.optim.lr_scheduler.decay import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from fastcls.optim.lr_scheduler.plateau import ReduceLROnPlateau
from fastcls.tensors.device import missing_name

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_LRScheduler = LRScheduler  # the name that older scripts derive from


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
