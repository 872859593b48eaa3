"""The rest of a training step: everything around the layers, the loss and the optimizer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from bench.workloads import data
from bench.workloads.base import Cost, Library, Tensor, Trial, Workload
from bench.workloads.data import Array


@dataclass(frozen=True)
class _OnBatch(Workload):
    """An operation on a batch of `rows` x `width`."""

    rows: int
    width: int

    # Arrays of the batch's size that one call must read, and must write.
    passes: ClassVar[tuple[int, int]] = (2, 2)

    def _batch(self, name: str = "x") -> Array:
        return data.centred(name, (self.rows, self.width), self.dtype)

    def _backward(self, lib: Library, function: Callable[[], Tensor], *leaves: Tensor) -> Trial:
        upstream = data.upstream(tuple(function().shape), self.dtype)
        return lib.backward(function, leaves, lib.tensor(upstream))

    def cost(self) -> Cost:
        return Cost(*(count * self.rows * self.width for count in self.passes))


@dataclass(frozen=True)
class Activation(_OnBatch):
    layer: str

    def build(self, lib: Library) -> Trial:
        x = lib.leaf(self._batch())
        return self._backward(lib, partial(getattr(lib.nn, self.layer)(), x), x)


@dataclass(frozen=True)
class Normalization(_OnBatch):
    layer: str

    def build(self, lib: Library) -> Trial:
        layer, x = getattr(lib.nn, self.layer)(self.width), lib.leaf(self._batch())
        return self._backward(lib, partial(layer, x), x, *layer.parameters())


class Dropout(_OnBatch):
    """Libraries draw different masks, so the check is of what holds for any mask."""

    def build(self, lib: Library) -> Trial:
        rate, batch = 0.2, self._batch()
        x, upstream = lib.leaf(batch), data.upstream(batch.shape, self.dtype)
        trial = self._backward(lib, partial(lib.nn.Dropout(rate), x), x)

        def results() -> list[Array]:
            output, gradient = (tensor.detach().numpy() for tensor in trial.results())
            dropped = (output == 0) & (gradient == 0)
            plausible = abs(dropped.mean() - rate) < 5 * np.sqrt(rate * (1 - rate) / batch.size)
            return [
                np.where(dropped, batch / (1 - rate), output),
                np.where(dropped, upstream / (1 - rate), gradient),
                np.array(plausible),
            ]

        return replace(trial, results=results)


class Arithmetic(_OnBatch):
    """x * y + a broadcast row."""

    passes = (3, 3)

    def build(self, lib: Library) -> Trial:
        x, y = lib.leaf(self._batch("x")), lib.leaf(self._batch("y"))
        row = lib.leaf(data.centred("row", (self.width,), self.dtype))
        return self._backward(lib, lambda: x * y + row, x, y, row)


class Mean(_OnBatch):
    """The mean over the batch."""

    passes = (1, 1)

    def build(self, lib: Library) -> Trial:
        x = lib.leaf(self._batch())
        return self._backward(lib, lambda: x.mean(dim=0), x)


class Cat(_OnBatch):
    """Two batches side by side."""

    passes = (4, 4)

    def build(self, lib: Library) -> Trial:
        parts = [lib.leaf(self._batch(name)) for name in "xy"]
        return self._backward(lib, partial(lib.torch.cat, parts, dim=1), *parts)


class Slice(_OnBatch):
    """All columns but the last."""

    passes = (1, 1)

    def build(self, lib: Library) -> Trial:
        x = lib.leaf(self._batch())
        return self._backward(lib, lambda: x[:, :-1], x)


class IndexRows(_OnBatch):
    """x[ids], with repeats."""

    def build(self, lib: Library) -> Trial:
        x = lib.leaf(self._batch())
        ids = lib.tensor(data.integers("ids", (self.rows,), self.rows))
        return self._backward(lib, lambda: x[ids], x)


class Accuracy(_OnBatch):
    passes = (1, 0)

    def build(self, lib: Library) -> Trial:
        logits = lib.tensor(self._batch())
        labels = lib.tensor(data.integers("labels", (self.rows,), self.width))
        return lib.forward(lambda: (logits.argmax(dim=1) == labels).float().mean().item())


class ClipGradNorm(_OnBatch):
    """Three weights of the batch's shape and their biases, with a norm that is always too large."""

    passes = (3, 3)

    def build(self, lib: Library) -> Trial:
        shapes = [(self.rows, self.width), (self.rows,)] * 3
        arrays = [data.centred(f"p{i}", shape, self.dtype) for i, shape in enumerate(shapes)]
        parameters = [lib.leaf(array) for array in arrays]
        for parameter, array in zip(parameters, arrays, strict=True):
            parameter.grad = lib.tensor(array)
        clip, limit = lib.submodule("nn.utils").clip_grad_norm_, 10.0

        def step() -> Tensor:
            nonlocal limit
            limit *= 1 - 1e-5  # below the norm that the last call left
            return clip(parameters, limit)

        return Trial(step, lambda: [step(), *(parameter.grad for parameter in parameters)])


class Epoch(_OnBatch):
    """One shuffled pass of a DataLoader over a TensorDataset, in batches of 64."""

    passes = (1, 1)

    def build(self, lib: Library) -> Trial:
        utils = lib.submodule("utils.data")
        dataset = utils.TensorDataset(lib.tensor(self._batch()), lib.tensor(np.arange(self.rows)))
        loader = utils.DataLoader(dataset, batch_size=64, shuffle=True)

        def step() -> None:
            for _ in loader:
                pass

        def results() -> list[Array]:
            x, positions = (lib.torch.cat(parts).numpy() for parts in zip(*loader, strict=True))
            return [x[np.argsort(positions)]]

        return Trial(step, results)
