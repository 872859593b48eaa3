"""Schedules under which the rate rises and falls."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from fastcls.optim.lr_scheduler.base import (
    LRScheduler,
    cosine,
    function_state,
    line,
    restore_function,
)
from fastcls.optim.optimizer import Group, Optimizer

_CURVES = {"cos": cosine, "linear": line}
_MODES = ("triangular", "triangular2", "exp_range")


def _set_momentum(group: Group, momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


class _WithMomentum(LRScheduler):
    """As in PyTorch, `get_lr` also sets the momentum of step `last_epoch`."""

    def _choose_momentum(self, cycle_momentum: bool) -> None:
        defaults = self.optimizer.defaults
        self._require(
            not cycle_momentum or "momentum" in defaults or "betas" in defaults,
            "cycle_momentum",
            cycle_momentum,
            f"False, as {type(self.optimizer).__name__} has no momentum",
        )
        self.cycle_momentum = cycle_momentum


class OneCycleLR(_WithMomentum):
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
        self._choose_momentum(cycle_momentum)
        self.total_steps, self.anneal_strategy = total_steps, anneal_strategy
        # Where each phase starts or ends: the step, and the keys in a parameter group of the rate
        # and the momentum at that step.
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

    def step(self, epoch: int | None = None) -> None:
        if (self.last_epoch + 1 if epoch is None else epoch) > self.total_steps:
            raise ValueError(f"OneCycleLR: all {self.total_steps} steps (total_steps) are taken")
        super().step(epoch)

    def get_lr(self) -> list[float]:
        step, corners, i = min(self.last_epoch, self.total_steps - 1), self._corners, 1
        while step > corners[i][0]:
            i += 1
        (start, rate, momentum), (end, next_rate, next_momentum) = corners[i - 1], corners[i]
        done = (step - start) / (end - start) if end > start else 1.0
        curve, rates = _CURVES[self.anneal_strategy], []
        for group in self.optimizer.param_groups:
            rates.append(curve(group[rate], group[next_rate], done))
            if self.cycle_momentum:
                _set_momentum(group, curve(group[momentum], group[next_momentum], done))
        return rates


class CyclicLR(_WithMomentum):
    """Move the rate from `base_lr` to `max_lr` and back, again and again; momentum the other way.

    "triangular2" halves each cycle's height, and "exp_range" scales it by `gamma ** step`. In their
    place `scale_fn` gives that factor, from the cycle's number or with "iterations" the step's.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        down = step_size_up if step_size_down is None else step_size_down
        self._require(step_size_up > 0, "step_size_up", step_size_up, "positive")
        self._require(down >= 0, "step_size_down", down, "0 or more")
        self._require(mode in _MODES or scale_fn is not None, "mode", mode, f"one of {_MODES}")
        self._require(
            scale_mode in ("cycle", "iterations"),
            "scale_mode",
            scale_mode,
            "'cycle' or 'iterations'",
        )
        self._choose_momentum(cycle_momentum)
        self.step_size_up, self.step_size_down = step_size_up, down
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.max_lrs = self._per_group("max_lr", max_lr)
        self.base_momentums = self._per_group("base_momentum", base_momentum)
        self.max_momentums = self._per_group("max_momentum", max_momentum)
        lows = self._per_group("base_lr", base_lr)
        if last_epoch == -1:
            self._set_rates(lows)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lows

    @property
    def total_size(self) -> int:
        """The steps in a cycle. To change it, set `step_size_up` and `step_size_down`."""
        return self.step_size_up + self.step_size_down

    @property
    def step_ratio(self) -> float:
        """The share of a cycle in which the rate rises."""
        return self.step_size_up / self.total_size

    def _height(self, cycle: float) -> float:
        """Return the share of the way from `base_lr` to `max_lr` that this cycle's peak goes."""
        if self.scale_fn is not None:
            return self.scale_fn(cycle + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5**cycle if self.mode == "triangular2" else 1

    def get_lr(self) -> list[float]:
        up, down = self.step_size_up, self.step_size_down
        cycle, at = divmod(self.last_epoch, up + down)
        share = (at / up if at <= up else 1 - (at - up) / down) * self._height(cycle)
        rates = []
        for i, group in enumerate(self.optimizer.param_groups):
            rates.append(line(self.base_lrs[i], self.max_lrs[i], share))
            if self.cycle_momentum:
                _set_momentum(group, line(self.max_momentums[i], self.base_momentums[i], share))
        return rates

    def state_dict(self) -> dict[str, Any]:
        """Return the state, with the attributes of a callable object but no function."""
        return {**super().state_dict(), "scale_fn": function_state(self.scale_fn)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({k: v for k, v in state_dict.items() if k != "scale_fn"})
        restore_function(self.scale_fn, state_dict["scale_fn"])


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine wave, and then start again from the top.

    The first wave has `T_0` steps, and each is `T_mult` times as long as the one before. `step`
    also takes a fraction, such as `epoch + batch / batches`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self._require(T_0 > 0, "T_0", T_0, "positive")
        self._require(T_mult >= 1, "T_mult", T_mult, "1 or more")
        self._require(eta_min >= 0, "eta_min", eta_min, "0 or more")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def _locate(self, epoch: float) -> None:
        """Set `T_i`, the length of the wave that holds `epoch`, and `T_cur`, the position in it."""
        at, length = epoch, self.T_0
        if self.T_mult == 1:
            at %= length
        while at >= length:
            at, length = at - length, length * self.T_mult
        self.T_cur, self.T_i = at, length

    def step(self, epoch: float | None = None) -> None:
        if epoch is not None or self._is_initial:
            self._locate(self.last_epoch + 1 if epoch is None else epoch)
        else:
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        self.last_epoch = self.last_epoch + 1 if epoch is None else math.floor(epoch)
        self._step_count += 1
        self._set_rates(self.get_lr())

    def get_lr(self) -> list[float]:
        return [cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if "T_cur" not in state_dict:  # some files hold only the step
            self._locate(self.last_epoch)
