"""Data sets, samplers and the loader that turns them into batches."""

from typing import Any

from fastcls.tensors.device import missing_name
from fastcls.utils.data.collate import default_collate, default_convert
from fastcls.utils.data.dataloader import DataLoader, get_worker_info
from fastcls.utils.data.dataset import (
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from fastcls.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]

_INSTEAD = {
    "DistributedSampler": "divide the data set with fastcls.distributed.shard",
}


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, _INSTEAD.get(name, ""))
