"""The schedule that follows a metric."""

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from fastcls.optim.lr_scheduler.base import LRScheduler
from fastcls.optim.optimizer import Optimizer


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
        self._set_min_lr(min_lr)
        self.mode, self.factor, self.patience = mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def _set_min_lr(self, min_lr: Any) -> None:
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "min_lr" in state_dict:  # some files hold the constructor's argument
            self._set_min_lr(state_dict["min_lr"])
        super().load_state_dict({k: v for k, v in state_dict.items() if k != "min_lr"})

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
            if len(self.min_lrs) != len(rates) and self.default_min_lr is not None:
                self._set_min_lr(self.default_min_lr)  # the optimizer has gained a group
            for i, floor in enumerate(self._per_group("min_lrs", self.min_lrs)):
                lower = max(rates[i] * self.factor, floor)
                if rates[i] - lower > self.eps:
                    rates[i] = lower
            self._set_rates(rates)
        self._last_lr = rates
