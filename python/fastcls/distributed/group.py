"""The ranks of a communicator, and exchanges among them that fail instead of hanging."""

import atexit
import enum
import os
import pickle
import time
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from mpi4py import MPI

from fastcls.ops import memory
from fastcls.ops.op import Array

_KEY = MPI.Comm.Create_keyval()  # under which a communicator holds its Group
_EXIT_POLL_SECONDS = 0.002
# Before version 4, MPI counts in 32-bit integers, so larger arrays travel in pieces.
_MAX_MESSAGE_BYTES = 1 << 30
_groups: list["Group"] = []


class Purpose(enum.Enum):
    """The collective operation that a rank is starting, in the words that an error uses."""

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
    their data. Every exchange therefore opens with `meet`, a barrier that compares their purposes.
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

    def all_reduce(self, array: Array) -> None:
        """Replace a C-contiguous `array` with its sum over the ranks."""
        for piece in _pieces(array):
            _wait(self.comm.Iallreduce(MPI.IN_PLACE, piece))

    def broadcast(self, array: Array, root: int = 0) -> None:
        """Overwrite a C-contiguous `array` with that of rank `root`."""
        for piece in _pieces(array):
            _wait(self.comm.Ibcast(piece, root))

    def all_gather(self, array: Array) -> Array:
        """Return every rank's small `array`, all of one shape, along a new first axis."""
        stacked = np.empty((self.size, *array.shape), array.dtype)
        _wait(self.comm.Iallgather(array, stacked))
        return stacked

    def concatenate(self, array: Array, sizes: list[int]) -> Array:
        """Return every rank's 1-D `array`, of these `sizes`, end to end."""
        joined = memory.empty((sum(sizes),), array.dtype)
        if joined.nbytes <= _MAX_MESSAGE_BYTES:
            _wait(self.comm.Iallgatherv(array, (joined, sizes)))
            return joined
        for rank, (start, end) in enumerate(pairwise(accumulate(sizes, initial=0))):
            if rank == self.rank:
                joined[start:end] = array
            self.broadcast(joined[start:end], rank)
        return joined

    def all_gather_objects(self, value: Any) -> list[Any]:
        """Return a copy of every rank's `value`, which must pickle."""
        own = np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)
        sizes = self.all_gather(np.array([own.size], np.int64)).ravel().tolist()
        joined, bounds = self.concatenate(own, sizes), pairwise(accumulate(sizes, initial=0))
        return [pickle.loads(joined[start:end].data) for start, end in bounds]


def _pieces(array: Array) -> Iterator[Array]:
    flat, step = array.reshape(-1), _MAX_MESSAGE_BYTES // array.itemsize
    return (flat[start : start + step] for start in range(0, flat.size, step))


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
    """Tell each group that this rank is exiting, so that a rank that waits for it gets an error."""
    if not MPI.Is_finalized():
        requests = [group._arrive(Purpose.EXIT, 0) for group in _groups if not group._failure]
        while not MPI.Request.Testall(requests):
            time.sleep(_EXIT_POLL_SECONDS)
