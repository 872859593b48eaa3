"""Samplers: the order in which a loader visits a data set. A seed gives PyTorch's order."""

from collections.abc import Iterable, Iterator, Sized
from itertools import chain, islice
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np

from fastcls.ops.op import Array
from fastcls.tensors import dtypes
from fastcls.tensors.creation import as_tensor
from fastcls.tensors.generator import Generator, default_generator
from fastcls.tensors.sampling import multinomial

Index = TypeVar("Index", covariant=True)

_RUN = 1 << 12  # indices made at a time, so that the first batch does not wait for all
_SHARED_RUN = 32  # as many as PyTorch draws at a time from a generator that others may share
_idle: list[Generator] = []  # kept for reuse: making one takes longer than a small epoch


def draw_seed(generator: Generator | None = None) -> int:
    """Draw a seed for another generator."""
    return int((generator or default_generator).bits(1, wide=True)[0]) % 2**63


def _positive(owner: object, name: str, value: Any) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or value <= 0:
        raise ValueError(
            f"{type(owner).__name__}: {name} is {value!r}, but must be a positive integer"
        )
    return int(value)


class Sampler(Generic[Index]):
    """The base of all samplers. A subclass gives `__iter__`, and `__len__` if it can."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__ method")


class _ArraySampler(Sampler[int]):
    """A sampler that makes its indices as arrays, which a loader slices into batches."""

    def _runs(self) -> Iterator[Array]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(run.tolist() for run in self._runs())


class SequentialSampler(_ArraySampler):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def _runs(self) -> Iterator[Array]:
        count = len(self)
        for start in range(0, count, _RUN):
            yield np.arange(start, min(start + _RUN, count))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(_ArraySampler):
    """`num_samples` indices in a random order; by default every index once."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement is {replacement!r}, not True or False")
        if len(data_source) == 0:
            raise ValueError("RandomSampler: the data set is empty")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._count = None if num_samples is None else _positive(self, "num_samples", num_samples)

    @property
    def num_samples(self) -> int:
        return self._count or len(self.data_source)

    def _runs(self) -> Iterator[Array]:
        if self.generator is not None:
            yield from self._draw(self.generator)
            return
        try:
            own = _idle.pop()
        except IndexError:
            own = Generator()
        yield from self._draw(own.manual_seed(draw_seed()))
        _idle.append(own)

    def _draw(self, generator: Generator) -> Iterator[Array]:
        size, count, is_shared = len(self.data_source), len(self), generator is self.generator
        if self.replacement:
            run = _SHARED_RUN if is_shared else _RUN
            for start in range(0, count, run):
                yield generator.integers(min(run, count - start), 0, size)
            return
        for _ in range(count // size):
            yield generator.permutation(size)
        if is_shared or count % size:  # PyTorch draws this one even if it uses none of it
            yield generator.permutation(size)[: count % size]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a random order."""

    def __init__(self, indices: Any, generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        indices = self.indices
        order = (self.generator or default_generator).permutation(len(indices))
        if hasattr(indices, "__array__"):
            yield from np.asarray(indices)[order].tolist()
        else:
            for i in order.tolist():
                yield indices[i]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(_ArraySampler):
    """`num_samples` indices, each drawn in proportion to its weight."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = as_tensor(weights, dtypes.float64)
        if self.weights.ndim != 1:
            raise ValueError(
                f"WeightedRandomSampler: weights has shape {self.weights.shape}, but must be 1-D"
            )
        self.num_samples = _positive(self, "num_samples", num_samples)
        self.replacement, self.generator = replacement, generator

    def _runs(self) -> Iterator[Array]:
        yield multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).numpy()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Lists of `batch_size` items of `sampler`. `drop_last` leaves out a last, shorter one."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler: Any = sampler
        self.batch_size = _positive(self, "batch_size", batch_size)
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        items = iter(self.sampler)
        while batch := list(islice(items, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + (rest > 0 and not self.drop_last)


# The `__iter__` methods that give the indices of `_runs`. A subclass that overrides them may not.
_OWN_ORDERS = (_ArraySampler.__iter__, SequentialSampler.__iter__)


def index_batches(batch_sampler: Any) -> Iterable[Any]:
    """Return the batches of `batch_sampler`, as slices of arrays where that gives the same."""
    if (
        type(batch_sampler) is BatchSampler
        and getattr(type(batch_sampler.sampler), "__iter__", None) in _OWN_ORDERS
    ):
        return _slices(
            batch_sampler.sampler._runs(), batch_sampler.batch_size, batch_sampler.drop_last
        )
    return batch_sampler


def _slices(runs: Iterator[Array], size: int, drop_last: bool) -> Iterator[Array]:
    waiting: list[Array] = []
    count = 0
    for run in runs:
        waiting.append(run)
        count += len(run)
        if count >= size:
            joined = np.concatenate(waiting)
            whole, count = divmod(count, size)
            yield from joined[: whole * size].reshape(whole, size)
            waiting = [joined[whole * size :]]
    if count and not drop_last:
        yield np.concatenate(waiting)
