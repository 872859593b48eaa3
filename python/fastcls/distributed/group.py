"""The ranks of a communicator, and exchanges among them that fail instead of hanging."""

import atexit
import enum
import os
import time
from typing import Any

import numpy as np
from mpi4py import MPI

from fastcls.ops import memory
from fastcls.ops.op import Array

_KEY = MPI.Comm.Create_keyval()  # under which a communicator holds its Group
_EXIT_POLL_SECONDS = 0.002
_groups: list["Group"] = []


class Purpose(enum.Enum):
    """Why a rank has come to a meeting, in the words that an error uses."""

    START = "is making a DistributedOptimizer"
    BROADCAST = "is in broadcast"
    STEP = "is averaging gradients"
    AVERAGE = "is averaging a metric"
    GATHER = "is gathering the ranks' states"
    LOAD = "is loading the optimizer's state"
    EXIT = "has exited"


_PURPOSES = list(Purpose)


class Group:
    """A private copy of a communicator.

    MPI pairs collective calls by their order alone, so ranks that disagree would hang or mix up
    their data. Every exchange therefore opens with `meet`, which has one size for all purposes.
    """

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        self._own, self._all = np.empty(2), np.empty((self.size, 2))
        self._failure: str | None = None

    @classmethod
    def of(cls, comm: MPI.Intracomm | None) -> "Group":
        """Return the group of `comm`, or of all ranks. The first call for each is collective."""
        comm = communicator(comm)
        group: Any = comm.Get_attr(_KEY)
        if group is None:
            group = cls(comm)
            comm.Set_attr(_KEY, group)
            _groups.append(group)
        return group

    def _arrive(self, purpose: Purpose, value: float) -> MPI.Request:
        self._own[:] = _PURPOSES.index(purpose), value
        return self.comm.Iallgather(self._own, self._all)

    def meet(self, purpose: Purpose, value: float = 0.0) -> list[float]:
        """Wait for every rank, check that all have this `purpose`, and return their values."""
        if self._failure is None:
            _wait(self._arrive(purpose, value))
            codes, values = self._all.T.tolist()
            for rank, code in enumerate(codes):
                if (other := _PURPOSES[int(code)]) is not purpose:
                    self._failure = (
                        f"rank {self.rank} {purpose.value}, but rank {rank} {other.value}. All "
                        "ranks must make the same calls and take the same number of steps; "
                        "fastcls.distributed.shard divides data so that they do"
                    )
                    break
            else:
                return values
        raise RuntimeError(self._failure)

    def add_up(self, array: Array) -> None:
        """Replace `array` with its sum over the ranks."""
        _wait(self.comm.Iallreduce(MPI.IN_PLACE, array))

    def stack(self, array: Array) -> Array:
        """Return every rank's `array`, all of one shape, along a new first axis."""
        stacked = np.empty((self.size, *array.shape), array.dtype)
        _wait(self.comm.Iallgather(array, stacked))
        return stacked

    def join(self, array: Array, sizes: list[int]) -> Array:
        """Return every rank's 1-D `array`, of these `sizes`, end to end."""
        joined = memory.empty((sum(sizes),), array.dtype)
        _wait(self.comm.Iallgatherv(array, (joined, sizes)))
        return joined


def communicator(comm: MPI.Intracomm | None) -> MPI.Intracomm:
    """Return `comm`, checked, or the communicator of all ranks."""
    if comm is None:
        return MPI.COMM_WORLD
    if not isinstance(comm, MPI.Intracomm):
        raise TypeError(f"comm is a {type(comm).__name__}, not an mpi4py.MPI.Intracomm")
    return comm


def _wait(request: MPI.Request) -> None:
    # MPI's own wait spins through its time slice, even on a core that a slower rank needs.
    while not request.Test():
        os.sched_yield()


@atexit.register
def _leave() -> None:
    """Attend one last meeting of each group, so that a rank that expects more gets an error."""
    if not MPI.Is_finalized():
        requests = [group._arrive(Purpose.EXIT, 0) for group in _groups if not group._failure]
        while not MPI.Request.Testall(requests):
            time.sleep(_EXIT_POLL_SECONDS)
