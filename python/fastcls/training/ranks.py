"""How `fit` works with other processes, without knowing how they talk."""

import os
import sys
from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

from fastcls.tensors import Tensor

_LAUNCHER_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # Set by MPICH's and Open MPI's mpiexec.


@runtime_checkable
class Distributed(Protocol):
    """An optimizer that averages its gradients with those of other processes, the ranks."""

    @property
    def rank(self) -> int:
        """This process's number. Only rank 0 prints and saves."""

    @property
    def world_size(self) -> int:
        """The number of ranks."""

    def synchronize(self) -> None:
        """Average the gradients now, and not again in the next `step`."""

    def average(self, value: float) -> float:
        """Return the mean of `value` over the ranks, all of which must call this."""

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite `tensors` with those of rank 0. All ranks must call this."""

    def gather(self, value: Any) -> list[Any]:
        """Return each rank's `value`, in their order. All ranks must call this."""


class SingleProcess:
    """The `Distributed` protocol for a run with one process, where nothing is exchanged."""

    rank, world_size = 0, 1

    def synchronize(self) -> None:
        pass

    def average(self, value: float) -> float:
        return value

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        pass

    def gather(self, value: Any) -> list[Any]:
        return [value]


def launched_rank() -> tuple[int, int]:
    """Return this process's rank and the number of ranks. Under `mpiexec`, this starts MPI."""
    is_launched = any(os.environ.get(name, "1") != "1" for name in _LAUNCHER_SIZES)
    if not (is_launched or "fastcls.distributed" in sys.modules):
        return 0, 1
    from fastcls.distributed import rank, world_size

    return rank, world_size


def across_ranks(optimizer: Any) -> tuple[Any, Distributed]:
    """Return an optimizer that works with any other ranks, and the means to talk to them."""
    if launched_rank()[1] == 1:
        return optimizer, SingleProcess()
    from fastcls.distributed import DistributedOptimizer

    shared = DistributedOptimizer(optimizer)
    return shared, shared
