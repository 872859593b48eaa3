"""Learning-rate schedules. Call a schedule's `step` after the optimizer's.

Most schedules scale the rate that they find, so several can act on one optimizer.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType, MethodType
from typing import Any, SupportsFloat

from fastcls.optim.optimizer import Group, Optimizer
from fastcls.tensors.device import missing_name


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
        self.last_epoch = last_epoch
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
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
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
        self._set_rates(self.get_lr() if epoch is None else self._rates_from_start())

    def state_dict(self) -> dict[str, Any]:
        """Return the settings and the position. The rates themselves are the optimizer's state."""
        return {name: copy.copy(value) for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume. Making a schedule can change the rates, so restore the optimizer after that."""
        vars(self).update({name: copy.copy(value) for name, value in state_dict.items()})


_LRScheduler = LRScheduler  # the name that older scripts derive from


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


class LambdaLR(LRScheduler):
    """Set the rate to the first one times `lr_lambda(step)`; one function, or one per group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        """Return the state, with the attributes of callable objects but no functions."""
        attributes = [
            None if isinstance(f, FunctionType | MethodType) else dict(getattr(f, "__dict__", {}))
            for f in self.lr_lambdas
        ]
        return {**super().state_dict(), "lr_lambdas": attributes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(function).update(attributes)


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
        return _line(self.start_factor, self.end_factor, done)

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
        before, now = (_cosine(1, 0, at / self.T_max) for at in (step - 1, step))
        if before == 0:  # the wave rises again, from where there is nothing to scale
            pairs = zip(self._rates(), self.base_lrs, strict=True)
            return [rate + (base - floor) * now for rate, base in pairs]
        return [floor + (rate - floor) * now / before for rate in self._rates()]

    def _rates_from_start(self) -> list[float]:
        return [_cosine(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr`, then lower it almost to 0; momentum goes the opposite way.

    Step it after every batch. Give `total_steps`, or `epochs` and `steps_per_epoch`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR: give total_steps, or epochs and steps_per_epoch")
            self._require(epochs > 0, "epochs", epochs, "positive")
            total_steps = epochs * steps_per_epoch
        peaks = self._per_group("max_lr", max_lr)
        lows = self._per_group("base_momentum", base_momentum)
        highs = self._per_group("max_momentum", max_momentum)
        self._require(total_steps > 0, "total_steps", total_steps, "positive")
        self._require(min(peaks) >= 0, "max_lr", max_lr, "0 or more")
        self._require(0 <= pct_start <= 1, "pct_start", pct_start, "in [0, 1]")
        self._require(div_factor > 0, "div_factor", div_factor, "positive")
        self._require(final_div_factor > 0, "final_div_factor", final_div_factor, "positive")
        self._require(
            anneal_strategy in _CURVES, "anneal_strategy", anneal_strategy, "'cos' or 'linear'"
        )
        self._require(
            not cycle_momentum or "momentum" in optimizer.defaults or "betas" in optimizer.defaults,
            "cycle_momentum",
            cycle_momentum,
            f"False, as {type(optimizer).__name__} has no momentum",
        )
        self.total_steps, self.anneal_strategy = total_steps, anneal_strategy
        self.cycle_momentum = cycle_momentum
        # The corners of the schedule: a step, and the group's keys for its rate and momentum.
        top = pct_start * total_steps - 1
        self._corners = [
            (0, "initial_lr", "max_momentum"),
            (top, "max_lr", "base_momentum"),
            *([(2 * top, "initial_lr", "max_momentum")] if three_phase else []),
            (total_steps - 1, "min_lr", "max_momentum"),
        ]
        if last_epoch == -1:
            for group, peak, low, high in zip(
                optimizer.param_groups, peaks, lows, highs, strict=True
            ):
                first = peak / div_factor
                group.update(initial_lr=first, max_lr=peak, min_lr=first / final_div_factor)
                if cycle_momentum:
                    group.update(base_momentum=low, max_momentum=high)
        super().__init__(optimizer, last_epoch)

    def _now(self, group: Group) -> list[float]:
        """Return the group's rate and, if it is cycled, its momentum."""
        step = min(self.last_epoch, self.total_steps - 1)
        i = next(i for i, corner in enumerate(self._corners) if i and step <= corner[0])
        (start, *before), (end, *after) = self._corners[i - 1 : i + 1]
        done = (step - start) / (end - start) if end > start else 1.0
        keys = list(zip(before, after, strict=True))[: 1 + self.cycle_momentum]
        return [_CURVES[self.anneal_strategy](group[a], group[b], done) for a, b in keys]

    def get_lr(self) -> list[float]:
        return [self._now(group)[0] for group in self.optimizer.param_groups]

    def step(self, epoch: int | None = None) -> None:
        if (self.last_epoch + 1 if epoch is None else epoch) > self.total_steps:
            raise ValueError(f"OneCycleLR: all {self.total_steps} steps (total_steps) are taken")
        super().step(epoch)
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _, momentum = self._now(group)
            if "betas" in group:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` when a metric has not improved for over `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(mode in ("min", "max"), "mode", mode, "'min' or 'max'")
        self._require(0 <= factor < 1, "factor", factor, "in [0, 1)")
        self._require(
            threshold_mode in ("rel", "abs"), "threshold_mode", threshold_mode, "'rel' or 'abs'"
        )
        self._per_group("min_lr", min_lr)
        self.mode, self.factor, self.patience = mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.min_lr, self.eps = cooldown, min_lr, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def _improves(self, value: float) -> bool:
        relative = self.threshold_mode == "rel" and math.isfinite(self.best)
        margin = self.threshold * (abs(self.best) if relative else 1)
        return value < self.best - margin if self.mode == "min" else value > self.best + margin

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take the latest value of the metric, such as a validation loss."""
        value, rates = float(metrics), self._rates()
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for i, floor in enumerate(self._per_group("min_lr", self.min_lr)):
                lower = max(rates[i] * self.factor, floor)
                if rates[i] - lower > self.eps:
                    rates[i] = lower
        self._set_rates(rates)


def _line(start: float, end: float, done: float) -> float:
    return start * (1 - done) + end * done


def _cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


_CURVES = {"cos": _cosine, "linear": _line}


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
