"""Schedules made of other schedules."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from fastcls.optim.lr_scheduler.base import LRScheduler
from fastcls.optim.lr_scheduler.plateau import ReduceLROnPlateau
from fastcls.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        self._schedulers = list(schedulers)
        self._require(bool(self._schedulers), "schedulers", schedulers, "one schedule or more")
        for i, part in enumerate(self._schedulers):
            where = f"{type(self).__name__}: schedulers[{i}]"
            if not isinstance(part, LRScheduler):
                raise TypeError(f"{where} is a {type(part).__name__}, not a schedule")
            if isinstance(part, ReduceLROnPlateau):
                raise ValueError(f"{where} needs a metric at each step, so step it by itself")
            optimizer = optimizer or part.optimizer
            if part.optimizer is not optimizer:
                raise ValueError(f"{where} belongs to another optimizer")
            self._attach(optimizer)
        self.last_epoch = 0

    def _rewind(self) -> None:
        """Go back to the initial rates, which the constructors of the schedules have changed."""
        self.last_epoch = 0
        self._set_rates([group["initial_lr"] for group in self.optimizer.param_groups])

    def state_dict(self) -> dict[str, Any]:
        """Return the position, and the state of each part."""
        return {**super().state_dict(), "_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        parts, states = self._schedulers, state_dict["_schedulers"]
        if len(states) != len(parts):
            raise ValueError(
                f"load_state_dict: there are {len(states)} schedules, not {len(parts)}"
            )
        super().load_state_dict({**state_dict, "_schedulers": parts})
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)


class SequentialLR(_Combined):
    """Follow one schedule after another. Each of `milestones` is the step where the next starts."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        self._milestones, count = list(milestones), len(self._schedulers) - 1
        self._require(
            len(self._milestones) == count and self._milestones == sorted(self._milestones),
            "milestones",
            milestones,
            f"{count} ascending steps: one for each schedule after the first",
        )
        self._begin(last_epoch)

    def _begin(self, last_epoch: int = -1) -> None:
        self._rewind()
        self._schedulers[bisect_right(self._milestones, 0)]._begin()
        self._last_lr = self._rates()
        for _ in range(last_epoch + 1):
            self.step()

    def step(self) -> None:  # type: ignore[override]
        """Move on by one step."""
        self.last_epoch += 1
        i = bisect_right(self._milestones, self.last_epoch)
        part = self._schedulers[i]
        if i == 0 or self._milestones[i - 1] != self.last_epoch:
            part.step()
        elif isinstance(part, _Combined):
            part._begin()
        else:
            part.step(0)
        self._last_lr = part.get_last_lr()


class ChainedScheduler(_Combined):
    """Step all of `schedulers`, in order, at every step."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)

    def _begin(self, last_epoch: int = -1) -> None:
        self._rewind()
        for part in self._schedulers:
            part._begin()
        self._last_lr = self._rates()

    def step(self) -> None:  # type: ignore[override]
        """Move on by one step."""
        self.last_epoch += 1
        for part in self._schedulers:
            part.step()
        self._last_lr = self._rates()
