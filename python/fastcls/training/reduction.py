"""Combining the losses of batches into the loss of all their rows.

A batch's loss is a sum divided by something: its rows, its elements, or the class weights of its
labels. The batch must count in proportion to that divisor.
"""

import copy
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fastcls import nn
from fastcls.nn import functional as F
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.record import to_array
from fastcls.training.metrics import RowMean
from fastcls.training.ranks import Distributed, SingleProcess

_CLASSIFICATION_LOSSES = (
    F.cross_entropy,
    F.nll_loss,
    nn.CrossEntropyLoss.forward,
    nn.NLLLoss.forward,
    nn.LinearCrossEntropyLoss.forward,
)
_ELEMENTWISE_LOSSES = (
    F.binary_cross_entropy,
    F.binary_cross_entropy_with_logits,
    F.kl_div,
    F.l1_loss,
    F.mse_loss,
    nn.BCELoss.forward,
    nn.BCEWithLogitsLoss.forward,
    nn.KLDivLoss.forward,
    nn.L1Loss.forward,
    nn.MSELoss.forward,
)
_PENDING_BYTES = 1 << 17  # weighing the labels of many batches at once keeps a step cheap


class RunningMean:
    """The mean of batches' values, each weighted by its number of rows."""

    def __init__(self) -> None:
        self.total = self.weight = 0.0

    def add(self, value: float, output: Any, target: Any) -> None:
        """Count one batch."""
        if rows := len(target._array if type(target) is Tensor else target):
            self.total += value * rows
            self.weight += rows

    def ignores(self, output: Any, target: Any) -> bool:
        """Whether a batch has nothing to average, so that its loss is NaN and its gradient 0."""
        return False

    def so_far(self) -> float:
        """Return the value over this rank's batches, to show. This leaves `result` as it is."""
        return copy.copy(self).result(SingleProcess())

    def result(self, ranks: Distributed) -> float:
        """Return the value over the batches of all ranks so far, or NaN if nothing counted."""
        total, weight = ranks.average(self.total), ranks.average(self.weight)
        return total / weight if weight else math.nan


class _RunningSum(RunningMean):
    def add(self, value: float, output: Any, target: Any) -> None:
        self.total += value

    def result(self, ranks: Distributed) -> float:
        return ranks.average(self.total) * ranks.world_size


class _ElementMean(RunningMean):
    def add(self, value: float, output: Any, target: Any) -> None:
        if size := output._array.size:
            self.total += value * size
            self.weight += size


class _LabelMean(_ElementMean):
    """Weights a batch by the class weights of its labels that are not ignored."""

    def __init__(self, class_weights: Tensor | None, ignore_index: int) -> None:
        super().__init__()
        self._class_weights, self._ignore_index = class_weights, ignore_index
        # The batches that wait to be weighed: their losses and their labels.
        self._values: list[float] = []
        self._labels: list[bytes] = []
        self._dtype: Any = None
        self._bytes = 0

    def add(self, value: float, output: Any, target: Any) -> None:
        labels = target._array if type(target) is Tensor else to_array(target)
        if labels.dtype is not self._dtype or self._bytes >= _PENDING_BYTES:
            if labels.ndim == output.ndim:  # class probabilities, of which every row counts
                super().add(value, output, target)
                return
            self._add_pending()
            self._dtype = labels.dtype
        if data := labels.tobytes():  # a copy, since a loader may reuse its arrays
            self._values.append(value)
            self._labels.append(data)
            self._bytes += len(data)

    def _weights_of(self, labels: Array) -> Array:
        counted = labels != self._ignore_index
        if self._class_weights is None:
            return counted
        weights = to_array(self._class_weights).astype(float)
        return weights.take(labels) if counted.all() else weights.take(labels * counted) * counted

    def _add_pending(self) -> None:
        if not self._values:
            return
        sizes = np.fromiter(map(len, self._labels), np.intp) // self._dtype.itemsize
        each = self._weights_of(np.frombuffer(b"".join(self._labels), self._dtype))
        if each.dtype == bool and each.all():
            weights = sizes
        else:
            weights = np.add.reduceat(each, sizes.cumsum() - sizes, dtype=float)
        self.total += float((np.where(weights == 0, 0, self._values) * weights).sum())
        self.weight += float(weights.sum())
        self._values, self._labels, self._bytes = [], [], 0

    def ignores(self, output: Any, target: Any) -> bool:
        labels = to_array(target)
        return labels.ndim != output.ndim and not self._weights_of(labels).any()

    def result(self, ranks: Distributed) -> float:
        self._add_pending()
        return super().result(ranks)


def function_and_options(function: Any) -> tuple[Any, Mapping[str, Any]]:
    """Return the function that a module or a `partial` calls, and the options that it gets."""
    if isinstance(function, nn.Module):
        forward = function.forward
        return getattr(forward, "__func__", forward), vars(function)
    if isinstance(function, partial) and not function.args:
        return function.func, function.keywords
    return function, {}


def ignore_index_of(loss: Any) -> int:
    """Return the label that `loss` leaves out, as far as it shows one."""
    index = function_and_options(loss)[1].get("ignore_index")
    return -100 if index is None else index


def running_loss(loss: Any) -> RunningMean | None:
    """Return what combines the batch values of `loss`, or None if its divisor is unknown."""
    function, options = function_and_options(loss)
    reduction = options.get("reduction", "mean")
    if isinstance(loss, RowMean):
        return RunningMean()
    if function not in _CLASSIFICATION_LOSSES + _ELEMENTWISE_LOSSES:
        return None
    if options.get("size_average") is False or reduction == "sum":
        return _RunningSum()
    if function in _CLASSIFICATION_LOSSES:
        return _LabelMean(options.get("weight"), ignore_index_of(loss))
    return RunningMean() if reduction == "batchmean" else _ElementMean()
