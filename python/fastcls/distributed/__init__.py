"""Data-parallel training over MPI, for a script that `mpiexec -n N python train.py` starts.

Every rank must import this module. That starts MPI, divides each machine's cores among its ranks,
and makes an uncaught exception on any rank end the job.
"""

from fastcls.extras import needs_extra

with needs_extra("mpi"):
    from fastcls.distributed import job as _job
    from fastcls.distributed.optimizer import DistributedOptimizer, broadcast
    from fastcls.distributed.sharding import shard

__all__ = ["DistributedOptimizer", "broadcast", "rank", "shard", "world_size"]

rank, world_size = _job.start()
