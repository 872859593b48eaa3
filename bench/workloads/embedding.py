"""Embedding tables: lookups, bags, and a lookup with its gradient and update."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bench.workloads import data
from bench.workloads.base import INDEX_SIZE, Cost, Library, Tensor, Trial, Workload
from bench.workloads.data import Array

LEARNING_RATE = 0.01


@dataclass(frozen=True)
class _Table(Workload):
    """`count` ids into a table of `rows` x `width`."""

    count: int
    rows: int
    width: int
    skewed: bool = field(default=True, kw_only=True)

    def ids(self) -> Array:
        draw = data.zipf if self.skewed else data.integers
        return draw("ids", (self.count,), self.rows)

    def table(self) -> Array:
        return data.weights("weight", (self.rows, self.width), self.dtype)

    def _touched_rows(self) -> int:
        return len(np.unique(self.ids()))

    def _cost_in_rows(self, read: int, written: int) -> Cost:
        return Cost(read * self.width + self.count * INDEX_SIZE, written * self.width)


@dataclass(frozen=True)
class Lookup(_Table):
    """nn.Embedding, forward."""

    def build(self, lib: Library) -> Trial:
        layer = lib.seeded(lib.nn.Embedding(self.rows, self.width), self.dtype)
        return lib.forward(partial(layer, lib.tensor(self.ids())))

    def cost(self) -> Cost:
        return self._cost_in_rows(read=self._touched_rows(), written=self.count)


@dataclass(frozen=True)
class MeanBags(_Table):
    """nn.EmbeddingBag, forward, over bags of `bag` ids; `bag` divides `count`."""

    bag: int

    def bags(self) -> Array:
        return self.ids().reshape(-1, self.bag)

    def build(self, lib: Library) -> Trial:
        layer = lib.seeded(lib.nn.EmbeddingBag(self.rows, self.width, mode="mean"), self.dtype)
        return lib.forward(partial(layer, lib.tensor(self.bags())))

    def cost(self) -> Cost:
        return self._cost_in_rows(read=self._touched_rows(), written=self.count // self.bag)


@dataclass(frozen=True)
class EmbeddingStep(_Table):
    """Lookup, backward and one step of SGD, Adam or SparseAdam."""

    optimizer: str
    sparse: bool = False

    def build(self, lib: Library) -> Trial:
        layer = lib.seeded(lib.nn.Embedding(self.rows, self.width, sparse=self.sparse), self.dtype)
        optimizer = lib.optimizer(self.optimizer, layer, LEARNING_RATE)
        ids = lib.tensor(self.ids())
        upstream = lib.tensor(data.upstream((self.count, self.width), self.dtype))

        def step() -> None:
            optimizer.zero_grad()
            layer(ids).backward(upstream)
            optimizer.step()

        def results() -> list[Tensor]:
            step()
            return [layer.weight]

        return Trial(step, results)

    def cost(self) -> Cost:
        updated = self.rows if self.optimizer == "Adam" else self._touched_rows()
        tables = 1 if self.optimizer == "SGD" else 3  # the weights, and Adam's two moments
        rows = self.count + tables * updated
        return self._cost_in_rows(read=rows, written=rows)
