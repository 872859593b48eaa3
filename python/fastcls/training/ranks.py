"""How `fit` works with other processes, without knowing how they talk."""

from typing import Protocol, runtime_checkable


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


class Alone:
    """The only rank."""

    rank, world_size = 0, 1

    def synchronize(self) -> None:
        pass

    def average(self, value: float) -> float:
        return value
