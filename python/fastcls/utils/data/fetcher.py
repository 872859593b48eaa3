"""Reading the samples of a batch from a data set."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcls.tensors import Tensor
from fastcls.tensors.record import to_array
from fastcls.utils.data.dataset import Dataset, Subset, TensorDataset


def _is_plain(dataset: Any, kind: type[Dataset[Any]]) -> bool:
    """Return whether `dataset` finds its samples just as `kind` does."""
    own_getitem = getattr(type(dataset), "__getitem__", None)
    return own_getitem is kind.__getitem__ and not getattr(dataset, "__getitems__", None)


def _layers(dataset: Any) -> Iterator[Any]:
    while _is_plain(dataset, Subset):
        yield Subset._positions(dataset)
        dataset = dataset.dataset
    yield dataset


class Fetcher:
    """Reads the samples of a batch, from under any plain subsets."""

    def __init__(self, dataset: Any) -> None:
        *self._subsets, self._source = _layers(dataset)
        self.can_gather = _is_plain(self._source, TensorDataset)

    def samples(self, indices: Any) -> Any:
        """Return the list of samples."""
        source = self._source
        for subset in self._subsets:
            indices = [subset[i] for i in indices]
        getitems = getattr(source, "__getitems__", None)
        return getitems(indices) if getitems else [source[i] for i in indices]

    def gather(self, indices: Any) -> list[Tensor]:
        """Return the collated samples of a `TensorDataset`, never making them one by one."""
        ids = to_array(indices)
        for subset in self._subsets:
            if isinstance(subset, np.ndarray):
                ids = subset[ids]
            else:
                ids = np.array([subset[i] for i in ids.tolist()])
        ids = ids.astype(np.int64) if ids.dtype == np.uint8 else ids  # or it would be a mask
        return [tensor[ids] for tensor in self._source.tensors]
