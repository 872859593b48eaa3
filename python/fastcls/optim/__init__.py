"""Optimizers and learning-rate schedules."""

from typing import Any

from fastcls.optim import lr_scheduler
from fastcls.optim.adadelta import Adadelta
from fastcls.optim.adagrad import Adagrad
from fastcls.optim.adam import Adam, AdamW, SparseAdam
from fastcls.optim.adamax import Adamax
from fastcls.optim.muon import Muon
from fastcls.optim.optimizer import Optimizer
from fastcls.optim.radam import RAdam
from fastcls.optim.rmsprop import RMSprop
from fastcls.optim.sgd import SGD
from fastcls.tensors.device import missing_name

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "SparseAdam",
    "lr_scheduler",
]

_INSTEAD = {
    "LBFGS": "take some hundreds of Adam's steps on the whole batch",
    "NAdam": "use Adam, AdamW or RAdam",
}


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, _INSTEAD.get(name, ""))
