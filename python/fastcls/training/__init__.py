"""The training loop, `fit`, and what it takes and returns."""

from fastcls.training.early_stopping import EarlyStopping
from fastcls.training.history import History
from fastcls.training.loop import fit
from fastcls.training.metrics import RowMean, accuracy
from fastcls.training.ranks import Distributed

__all__ = ["Distributed", "EarlyStopping", "History", "RowMean", "accuracy", "fit"]
