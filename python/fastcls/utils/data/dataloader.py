"""The loader: batches from a data set, in a sampler's order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from fastcls.tensors.generator import Generator
from fastcls.utils.data.collate import default_collate, default_convert
from fastcls.utils.data.dataset import Sample, is_stream
from fastcls.utils.data.fetcher import Fetcher
from fastcls.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    draw_seed,
    index_batches,
)

_BUILT_INTO_SAMPLERS = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last")


class DataLoader(Generic[Sample]):
    """Iterates over `dataset` in batches; with `batch_size=None`, over single samples.

    A seed gives PyTorch's batches. They are made in the calling thread, so the arguments about
    workers and pinned memory are accepted and change nothing.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        streams = is_stream(dataset)
        has_order = shuffle or sampler is not None
        if num_workers < 0:
            raise ValueError(f"DataLoader: num_workers is {num_workers}, but cannot be negative")
        if streams and (has_order or batch_sampler is not None):
            raise ValueError("DataLoader: an IterableDataset takes no shuffle and no sampler")
        if shuffle and sampler is not None:
            raise ValueError("DataLoader: give shuffle or sampler, not both")
        if batch_sampler is not None and (has_order or batch_size != 1 or drop_last):
            raise ValueError(
                "DataLoader: batch_sampler takes the place of batch_size, shuffle, sampler and "
                "drop_last; give it alone"
            )
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")

        if streams:
            sampler = dataset  # whose samples are batched as indices would be
        elif shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(dataset)
        self.dataset, self.drop_last, self.generator = dataset, drop_last, generator
        self.sampler: Any = sampler
        self.batch_size = batch_size if batch_sampler is None else None
        self.batch_sampler: Any = (
            batch_sampler
            if self.batch_size is None
            else BatchSampler(self.sampler, self.batch_size, drop_last)
        )
        self.collate_fn = collate_fn or (
            default_convert if self.batch_sampler is None else default_collate
        )
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.persistent_workers = persistent_workers
        self._has_run = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _BUILT_INTO_SAMPLERS and hasattr(self, "_has_run"):
            raise ValueError(f"DataLoader: {name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    def __iter__(self) -> Iterator[Any]:
        batches = self._batches()
        if not (self.persistent_workers and self._has_run):
            draw_seed(self.generator)  # PyTorch seeds its workers here, and later draws follow it
        self._has_run = True
        return batches

    def _batches(self) -> Iterator[Any]:
        collate, batched = self.collate_fn, self.batch_sampler is not None
        if is_stream(self.dataset):
            return map(collate, self.batch_sampler if batched else self.sampler)
        if not batched:
            return map(collate, map(self.dataset.__getitem__, self.sampler))
        fetcher = Fetcher(self.dataset)
        if fetcher.can_gather and collate is default_collate:
            return map(fetcher.gather, index_batches(self.batch_sampler))
        return map(collate, map(fetcher.samples, self.batch_sampler))

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)


def get_worker_info() -> None:
    """Return None, which tells a data set that it is read whole, by the main process."""
