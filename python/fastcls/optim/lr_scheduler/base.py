"""What all schedules share."""

import math
from types import FunctionType, MethodType
from typing import Any

from fastcls.optim.optimizer import Optimizer


class LRScheduler:
    """The base of all schedules. A subclass gives `get_lr`, the rates for step `last_epoch`."""

    _is_initial = False  # true during the step that the constructor takes

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for i, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise ValueError(
                    f"{type(self).__name__}: last_epoch is {last_epoch}, but group {i} has no "
                    "initial_lr to resume from; load the optimizer's state first"
                )
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._begin(last_epoch)

    def _begin(self, last_epoch: int = -1) -> None:
        self.last_epoch, self._step_count = last_epoch, 0  # some subclasses read the count
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule needs a fastcls optimizer, not {type(optimizer)}")
        self.optimizer = optimizer
        self._last_lr = self._rates()

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _scaled(self, factor: float, rates: list[float] | None = None) -> list[float]:
        return [rate * factor for rate in rates or self._rates()]

    def _set_rates(self, rates: list[float]) -> None:
        groups = self.optimizer.param_groups
        if len(rates) != len(groups):
            raise ValueError(
                f"{type(self).__name__} has rates for {len(rates)} parameter groups, "
                f"but the optimizer has {len(groups)}"
            )
        for i, group in enumerate(groups):
            group["lr"] = rates[i]
        self._last_lr = rates

    def _require(self, holds: bool, name: str, value: Any, allowed: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {name} is {value!r}, but must be {allowed}")

    def _per_group(self, name: str, value: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, list | tuple) else [value] * count
        self._require(len(values) == count, name, value, f"one value, or {count}: one per group")
        return values

    def get_lr(self) -> list[float]:
        """Compute each group's next rate. To read the present ones, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def get_last_lr(self) -> list[float]:
        """Return the rate that the last step gave each group."""
        return self._last_lr

    def _rates_from_start(self) -> list[float]:
        """Compute the rates for step `last_epoch` without using the present ones."""
        return self.get_lr()

    def step(self, epoch: int | None = None) -> None:
        """Move on by one step, or jump to step `epoch`, and set the optimizer's rates."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._step_count += 1
        self._set_rates(self.get_lr() if epoch is None else self._rates_from_start())

    def state_dict(self) -> dict[str, Any]:
        """Return the settings and the position. The rates themselves are the optimizer's state.

        As in PyTorch, the values are not copied. The built-in schedules change none in place.
        """
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume. Load the optimizer's state after making the schedule, which sets its rates."""
        for name in state_dict:
            if name == "optimizer" or callable(getattr(type(self), name, None)):
                raise ValueError(f"load_state_dict: {name!r} is no part of a schedule's state")
        vars(self).update(state_dict)


def function_state(function: Any) -> dict[str, Any] | None:
    """Return what can be saved of a schedule's function: the attributes of a callable object."""
    is_code = isinstance(function, FunctionType | MethodType)
    return None if is_code else dict(getattr(function, "__dict__", {}))


def restore_function(function: Any, state: dict[str, Any] | None) -> None:
    """Undo `function_state`."""
    if state:
        vars(function).update(state)


def line(start: float, end: float, done: float) -> float:
    """Go from `start` to `end` in a straight line, as `done` goes from 0 to 1."""
    return start * (1 - done) + end * done


def cosine(start: float, end: float, done: float) -> float:
    """Go from `start` to `end` along half a cosine wave, as `done` goes from 0 to 1."""
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2
