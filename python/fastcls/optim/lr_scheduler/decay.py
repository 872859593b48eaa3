"""Schedules without cycles. Most multiply the current rate, so several can be chained."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fastcls.optim.lr_scheduler.base import (
    LRScheduler,
    cosine,
    function_state,
    line,
    restore_function,
)
from fastcls.optim.optimizer import Optimizer


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, "step_size", step_size, "positive")
        self._require(gamma >= 0, "gamma", gamma, "0 or more")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._scaled(self.gamma if due else 1)

    def _rates_from_start(self) -> list[float]:
        return self._scaled(self.gamma ** (self.last_epoch // self.step_size), self.base_lrs)


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each of the steps in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self._require(gamma >= 0, "gamma", gamma, "0 or more")
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones[self.last_epoch])

    def _rates_from_start(self) -> list[float]:
        passed = sum(step <= self.last_epoch for step in self.milestones.elements())
        return self._scaled(self.gamma**passed, self.base_lrs)


class ExponentialLR(LRScheduler):
    """Multiply the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self._require(gamma >= 0, "gamma", gamma, "0 or more")
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(1 if self._is_initial else self.gamma)

    def _rates_from_start(self) -> list[float]:
        return self._scaled(self.gamma**self.last_epoch, self.base_lrs)


class _ByFunctions(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the state, with the attributes of callable objects but no functions."""
        return {**super().state_dict(), "lr_lambdas": list(map(function_state, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            restore_function(function, state)


class LambdaLR(_ByFunctions):
    """Set the rate to the first one times `lr_lambda(step)`; one function, or one per group."""

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]


class MultiplicativeLR(_ByFunctions):
    """Multiply the rate by `lr_lambda(step)` at every step; one function, or one per group."""

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        pairs = zip(self._rates(), self.lr_lambdas, strict=True)
        return [rate * factor(self.last_epoch) for rate, factor in pairs]


class ConstantLR(LRScheduler):
    """Scale the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 <= factor <= 1, "factor", factor, "in [0, 1]")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0 < self.total_iters:
            return self._scaled(self.factor)
        if self._is_initial or self.last_epoch != self.total_iters:
            return self._rates()
        return self._scaled(1 / self.factor) if self.factor else self._rates_from_start()

    def _rates_from_start(self) -> list[float]:
        return self._scaled(self.factor if self.last_epoch < self.total_iters else 1, self.base_lrs)


class PolynomialLR(LRScheduler):
    """Scale the first rate by `(1 - step / total_iters) ** power`, down to 0."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self._require(total_iters > 0, "total_iters", total_iters, "positive")
        self._require(power >= 0, "power", power, "0 or more")
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        left = self.total_iters - self.last_epoch
        if self._is_initial or left < 0:
            return self._rates()
        return self._scaled((left / (left + 1)) ** self.power)

    def _rates_from_start(self) -> list[float]:
        left = max(0, 1 - self.last_epoch / self.total_iters)
        return self._scaled(left**self.power, self.base_lrs)


class LinearLR(LRScheduler):
    """Scale the rate by a factor that goes from `start_factor` to `end_factor` in a line."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, "start_factor", start_factor, "in (0, 1]")
        self._require(0 <= end_factor <= 1, "end_factor", end_factor, "in [0, 1]")
        self._require(total_iters >= 0, "total_iters", total_iters, "0 or more")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        done = step / self.total_iters if step < self.total_iters else 1
        return line(self.start_factor, self.end_factor, done)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        if step == 0:
            return self._scaled(self.start_factor)
        if self._is_initial or step > self.total_iters:
            return self._rates()
        return self._scaled(self._factor(step) / self._factor(step - 1))

    def _rates_from_start(self) -> list[float]:
        return self._scaled(self._factor(self.last_epoch), self.base_lrs)


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine wave of `T_max` steps."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(T_max > 0, "T_max", T_max, "positive")
        self._require(eta_min >= 0, "eta_min", eta_min, "0 or more")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        step, floor = self.last_epoch, self.eta_min
        before, now = (cosine(1, 0, at / self.T_max) for at in (step - 1, step))
        if before == 0:  # at the bottom of the wave, no factor could raise the rate again
            pairs = zip(self._rates(), self.base_lrs, strict=True)
            return [rate + (base - floor) * now for rate, base in pairs]
        return [floor + (rate - floor) * now / before for rate in self._rates()]

    def _rates_from_start(self) -> list[float]:
        return [cosine(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]
