"""An optimizer that keeps the ranks' copies of a model equal."""

from collections.abc import Callable, Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
from mpi4py import MPI

from fastcls.distributed.gradients import average_gradients
from fastcls.distributed.group import Group, Purpose
from fastcls.nn.module import Module
from fastcls.optim.optimizer import Optimizer
from fastcls.tensors import Tensor, tape
from fastcls.tensors.grad_mode import enable_grad


def broadcast(tensors: Module | Iterable[Tensor], comm: MPI.Intracomm | None = None) -> None:
    """Overwrite `tensors`, or a module's parameters and buffers, with those of rank 0."""
    if isinstance(tensors, Module):
        tensors = [*tensors.parameters(), *tensors.buffers()]
    _broadcast([tensors] if isinstance(tensors, Tensor) else tensors, Group.of(comm))


def _broadcast(tensors: Iterable[Tensor], group: Group) -> None:
    arrays = [tensor._array for tensor in tensors]
    group.meet(Purpose.BROADCAST)
    layouts = group.all_gather_objects(
        [f"{array.dtype} of shape {array.shape}" for array in arrays]
    )
    for rank, layout in enumerate(layouts):
        for i, (first, own) in enumerate(zip_longest(layouts[0], layout, fillvalue="missing")):
            if own != first:
                raise ValueError(
                    f"the ranks have different models: tensor {i} is {first} on rank 0, "
                    f"but {own} on rank {rank}"
                )
    for array in arrays:
        buffer = np.require(array, requirements=("C", "W"))
        group.broadcast(buffer)
        if group.rank and buffer is not array:
            array[...] = buffer
    tape.mark_written(arrays)


class DistributedOptimizer(Optimizer):
    """Wraps `optimizer` so that each step uses the mean of all ranks' gradients.

    All ranks start from rank 0's parameters, options and optimizer state. `comm` is an mpi4py
    communicator, by default that of all ranks. Every rank must make the same calls of `step`,
    `synchronize`, `average`, `broadcast`, `gather`, `add_param_group` and `load_state_dict`.

    Attributes:
        optimizer: The wrapped optimizer, whose `param_groups` and `state` this one shares.
        rank: This process's number, from 0.
        world_size: The number of ranks.
        gradient_bytes: How much gradient this rank has put into exchanges so far.
    """

    def __init__(self, optimizer: Optimizer, comm: MPI.Intracomm | None = None) -> None:
        if not isinstance(optimizer, Optimizer) or isinstance(optimizer, DistributedOptimizer):
            kind = type(optimizer)
            raise TypeError(
                f"optimizer is a {kind.__module__}.{kind.__name__}, not one of fastcls.optim"
            )
        self.optimizer = optimizer
        self._group = group = Group.of(comm)
        self.rank, self.world_size = group.rank, group.size
        self.gradient_bytes = 0
        # The count of backward passes when gradients were last averaged; None after a step.
        self._averaged_after: int | None = None

        group.meet(Purpose.START)
        _broadcast(self._parameters(), group)
        state = group.all_gather_objects(None if self.rank else optimizer.state_dict())[0]
        if self.rank:
            optimizer.load_state_dict(state)

    def __getattr__(self, name: str) -> Any:
        if name in ("param_groups", "state", "defaults"):
            return getattr(self.optimizer, name)
        raise AttributeError(f"DistributedOptimizer has no attribute {name!r}")

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def synchronize(self) -> None:
        """Average the gradients now, as clipping needs. `step` does so only if this has not."""
        if self.world_size == 1:
            return
        new = self._averaged_after != tape.backward_passes
        if any(self._group.meet(Purpose.STEP, new)):
            self.gradient_bytes += average_gradients(self._parameters(), self._group)
            self._averaged_after = tape.backward_passes

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Call `closure` if there is one, average the gradients, and update the parameters."""
        loss = None if closure is None else enable_grad(closure)()
        self.synchronize()
        self._averaged_after = None
        self.optimizer.step()
        return loss

    def average(self, value: float) -> float:
        """Return the mean of `value` over the ranks, the same bits on each."""
        return sum(self._group.meet(Purpose.AVERAGE, float(value))) / self.world_size

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite `tensors` with those of rank 0."""
        _broadcast(tensors, self._group)

    def gather(self, value: Any) -> list[Any]:
        """Return each rank's `value`, which must pickle, in the ranks' order."""
        self._group.meet(Purpose.GATHER)
        return self._group.all_gather_objects(value)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or set them to zero."""
        self._averaged_after = None
        self.optimizer.zero_grad(set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters, which take rank 0's values."""
        self.optimizer.add_param_group(param_group)
        _broadcast(self.param_groups[-1]["params"], self._group)

    def state_dict(self) -> dict[str, Any]:
        """Return the wrapped optimizer's, so that a checkpoint suits any number of ranks."""
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load the wrapped optimizer's state. A rank that found no checkpoint causes an error."""
        self._group.meet(Purpose.LOAD)
        self.optimizer.load_state_dict(state_dict)

    def __repr__(self) -> str:
        return f"DistributedOptimizer({self.optimizer}, rank {self.rank} of {self.world_size})"
