"""Losses and softmax, forward and backward."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from bench.workloads import data
from bench.workloads.base import INDEX_SIZE, Cost, Library, Trial, Workload
from bench.workloads.data import Array


@dataclass(frozen=True)
class CrossEntropy(Workload):
    rows: int
    classes: int
    weighted: bool = False
    smoothing: float = 0.0
    soft: bool = False

    compilable = True

    def inputs(self) -> tuple[Array, Array]:
        """Logits and targets."""
        shape = (self.rows, self.classes)
        logits = data.centred("logits", shape, self.dtype, bound=4.0)
        if self.soft:
            target = data.unit("target", shape, self.dtype)
            return logits, target / target.sum(axis=1, keepdims=True)
        return logits, data.integers("target", (self.rows,), self.classes)

    def build(self, lib: Library) -> Trial:
        logits, target = self.inputs()
        options: dict[str, Any] = {}
        if self.weighted:
            options["weight"] = lib.tensor(0.5 + data.unit("weight", (self.classes,), self.dtype))
        if self.smoothing:
            options["label_smoothing"] = self.smoothing
        x, loss = lib.leaf(logits), lib.compile(lib.F.cross_entropy)
        return lib.backward(partial(loss, x, lib.tensor(target), **options), [x])

    def cost(self) -> Cost:
        logits = self.rows * self.classes
        return Cost(read=logits + (logits if self.soft else self.rows * INDEX_SIZE), written=logits)


@dataclass(frozen=True)
class PointwiseLoss(Workload):
    """A loss between two arrays of one shape, by its name in nn.functional."""

    function: str
    size: int

    compilable = True

    def inputs(self) -> tuple[Array, Array]:
        """Predictions and targets."""
        x = data.centred("x", (self.size,), self.dtype)
        if self.function == "binary_cross_entropy":
            x = 0.5 + x / 5
        return x, data.integers("target", (self.size,), 2).astype(self.dtype)

    def build(self, lib: Library) -> Trial:
        predictions, target = self.inputs()
        x, loss = lib.leaf(predictions), lib.compile(getattr(lib.F, self.function))
        return lib.backward(partial(loss, x, lib.tensor(target)), [x])

    def cost(self) -> Cost:
        return Cost(read=2 * self.size, written=self.size)


@dataclass(frozen=True)
class Softmax(Workload):
    """softmax or log_softmax over each row."""

    function: str
    rows: int
    classes: int

    def build(self, lib: Library) -> Trial:
        shape = (self.rows, self.classes)
        x = lib.leaf(data.centred("logits", shape, self.dtype))
        upstream = lib.tensor(data.upstream(shape, self.dtype))
        return lib.backward(partial(getattr(lib.F, self.function), x, dim=1), [x], upstream)

    def cost(self) -> Cost:
        logits = self.rows * self.classes
        return Cost(read=2 * logits, written=2 * logits)


@dataclass(frozen=True)
class LinearCrossEntropy(Workload):
    """A linear layer and its loss in one call; `chunked` opts PyTorch into its low-memory path."""

    rows: int
    features: int
    classes: int
    chunked: bool = False

    compilable = True

    def inputs(self) -> tuple[Array, Array, Array, Array]:
        """Input, weight, bias and labels."""
        return (
            data.centred("x", (self.rows, self.features), self.dtype),
            data.weights("weight", (self.classes, self.features), self.dtype),
            data.weights("bias", (self.classes,), self.dtype),
            data.integers("labels", (self.rows,), self.classes),
        )

    def build(self, lib: Library) -> Trial:
        *floats, labels = self.inputs()
        x, weight, bias = leaves = [lib.leaf(array) for array in floats]
        options = {"linear_bias": bias}
        if self.chunked and lib.name == "torch":
            options["options"] = lib.nn.LinearCrossEntropyOptions()
        loss = lib.compile(lib.F.linear_cross_entropy)
        return lib.backward(partial(loss, x, weight, lib.tensor(labels), **options), leaves)

    def cost(self) -> Cost:
        inputs = (self.rows + self.classes) * self.features
        return Cost(inputs, inputs, flops=6 * self.rows * self.features * self.classes)
