"""Keeping the weights with the lowest validation loss, and knowing when to stop."""

import copy
import math
from collections.abc import Iterable, Mapping
from operator import index
from typing import Any

from fastcls.training.state import Stateful


class EarlyStopping:
    """Remembers the lowest loss so far, and a copy of the weights that gave it.

    Args:
        modules_or_state: A module, anything else with `state_dict` and `load_state_dict`, or a
            list of such objects.
        patience: `should_stop` becomes true after this many updates without a lower loss. With
            None it never does.

    Attributes:
        best_loss: The lowest loss so far. It starts at infinity.
        epochs_since_best: The number of updates since the one that gave `best_loss`.
    """

    def __init__(
        self, modules_or_state: Stateful | Iterable[Stateful], patience: int | None = None
    ) -> None:
        is_single = isinstance(modules_or_state, Stateful)
        self._parts: list[Any] = [modules_or_state] if is_single else list(modules_or_state)  # type: ignore[arg-type]
        self.patience = patience
        self.best_loss = math.inf
        self.epochs_since_best = 0
        self._best_states: list[Any] | None = None

    @property
    def should_stop(self) -> bool:
        """Whether `patience` has run out."""
        return self.patience is not None and self.epochs_since_best >= self.patience

    def update(self, loss: float) -> bool:
        """Return whether `loss` is the lowest so far, and if so keep a copy of the weights."""
        if not loss < self.best_loss:  # NaN is never the best
            self.epochs_since_best += 1
            return False
        self._best_states = None  # so that two copies never exist at once
        self._best_states = copy.deepcopy([part.state_dict() for part in self._parts])
        self.best_loss, self.epochs_since_best = float(loss), 0
        return True

    def restore(self) -> None:
        """Load the best weights. Nothing changes if no update has kept any."""
        if self._best_states is not None:
            for part, state in zip(self._parts, self._best_states, strict=True):
                part.load_state_dict(copy.deepcopy(state))  # a module may keep its extra state

    def state_dict(self) -> dict[str, Any]:
        """Return the best loss, its weights, and the number of updates since."""
        return {
            "best_loss": self.best_loss,
            "epochs_since_best": self.epochs_since_best,
            "best_states": self._best_states,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from what `state_dict` returned."""
        self.best_loss = float(state_dict["best_loss"])
        self.epochs_since_best = index(state_dict["epochs_since_best"])
        self._best_states = state_dict["best_states"]
