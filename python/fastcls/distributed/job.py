"""Setting up a rank: its share of the cores, and ending the job if it fails."""

import sys
import time
from types import TracebackType

from mpi4py import MPI

from fastcls import runtime
from fastcls.distributed.group import Group
from fastcls.machine import usable_cores, usable_cpus

# An abort also discards the output that mpiexec has yet to forward: without this pause, the
# traceback was lost in one run of four.
_FORWARDING_SECONDS = 0.5


def start() -> tuple[int, int]:
    """Return this process's rank, and the number of ranks."""
    world = MPI.COMM_WORLD
    if world.size > 1:
        _abort_on_exception(world)
        _share_cores(world)
        Group.of(world)  # from now on, the others learn of it if this rank exits
    return world.rank, world.size


def _abort_on_exception(world: MPI.Intracomm) -> None:
    """Python would otherwise wait in MPI_Finalize for ranks that are waiting for this one."""
    show, name = sys.excepthook, f"rank {world.rank} of {world.size}"

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            print(f"fastcls: {name} failed, which ends the job", file=sys.stderr)
            show(kind, error, trace)
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(_FORWARDING_SECONDS)
        finally:
            if not MPI.Is_finalized():
                world.Abort(1)

    sys.excepthook = hook


def _share_cores(world: MPI.Intracomm) -> None:
    own = usable_cpus()
    machine = world.Split_type(MPI.COMM_TYPE_SHARED)
    sharers = sum(1 for cores in machine.allgather(own) if cores & own)
    machine.Free()
    share = max(1, usable_cores() // sharers)
    runtime.set_num_threads(min(runtime.get_num_threads(), share))
