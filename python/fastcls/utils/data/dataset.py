"""Data sets: collections of samples."""

from __future__ import annotations

import math
import sys
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np

from fastcls.tensors import Tensor
from fastcls.tensors.generator import Generator, default_generator
from fastcls.tensors.record import to_tensor
from fastcls.tensors.sampling import randperm

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """Samples by index. A subclass gives `__getitem__` and `__len__`.

    It may also give `__getitems__(indices)`, which returns the list of a batch's samples.
    """

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__ method")

    def __add__(self, other: Dataset[Sample]) -> ConcatDataset[Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample], Iterable[Sample]):
    """A stream of samples. A subclass gives `__iter__`."""


def is_stream(dataset: Any) -> bool:
    """Return whether `dataset` is an `IterableDataset`, of fastcls or of PyTorch."""
    theirs = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ())
    return isinstance(dataset, (IterableDataset, theirs))


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is row `i` of each tensor. A loader gathers a batch with one call per tensor."""

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(map(to_tensor, tensors))
        lengths = {tensor.shape[:1] for tensor in self.tensors}
        if len(lengths) != 1 or () in lengths:
            raise ValueError(
                f"TensorDataset: the shapes are {[tuple(t.shape) for t in self.tensors]}, "
                "but there must be tensors, all with the same number of rows"
            )

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    # The indices of all parts, if this one is from an unseeded `random_split`. `fit` saves them.
    _unseeded_split: Sequence[list[int]] = ()

    def __init__(self, dataset: Any, indices: Any) -> None:
        if hasattr(indices, "__dlpack__") and np.asarray(indices).dtype.kind == "b":
            raise TypeError("Subset: indices is a mask; give the positions where it is true")
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Sample:
        positions = self._positions()
        if isinstance(index, list):
            return self.dataset[[positions[i] for i in index]]
        return self.dataset[positions[index]]

    def _positions(self) -> Any:
        """Return `indices`, but a tensor as an array: any library's data takes NumPy's integers."""
        indices = self.indices
        return np.asarray(indices) if hasattr(indices, "__dlpack__") else indices

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Sample]):
    """The samples of several data sets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("ConcatDataset: there are no data sets to join")
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> Sample:
        ends = self.cumulative_sizes
        if not -ends[-1] <= index < ends[-1]:
            raise IndexError(f"index is {index}, but the data sets have {ends[-1]} samples")
        index %= ends[-1]
        part = bisect_right(ends, index)
        return self.datasets[part][index - (ends[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Split at random into subsets of the given lengths, or fractions that add up to 1."""
    total, counts = len(dataset), [int(length) for length in lengths]
    are_fractions = math.isclose(sum(lengths), 1)
    are_counts = all(isinstance(length, Integral) for length in lengths) and sum(counts) == total
    if not (are_fractions or are_counts) or min(lengths, default=0) < 0:
        raise ValueError(
            f"random_split: lengths is {list(lengths)}, but must be integers that add up to the "
            f"{total} samples, or fractions that add up to 1, and not negative"
        )
    if not are_counts:
        counts = [math.floor(total * fraction) for fraction in lengths]
        for i in range(total - sum(counts)):
            counts[i % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"random_split: subset {counts.index(0)} is empty", stacklevel=2)
    order = randperm(total, generator=generator).tolist()
    parts = [order[a:b] for a, b in pairwise(accumulate(counts, initial=0))]
    subsets: list[Subset[Any]] = [Subset(dataset, indices) for indices in parts]
    if not (generator or default_generator)._has_manual_seed:
        for subset in subsets:
            subset._unseeded_split = parts
    return subsets
