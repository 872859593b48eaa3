"""Showing how far a run is."""

import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeAlias

Setting: TypeAlias = bool | Callable[[float], object] | None

_QUIET_SECONDS = 1.0  # a run that ends sooner needs no bar
_REFRESH_SECONDS = 0.1


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """A bar over the epochs, or calls to a function with the fraction that is done.

    `due` is the time at which the loop should next call `show`, so most steps only read the clock.
    """

    def __init__(self, setting: Setting, epochs: int, title: str = "fit") -> None:
        self._report = setting if callable(setting) else None
        self._epochs, self._title = epochs, title
        self._bar: Any = None
        if setting is None:
            self.due = perf_counter() + _QUIET_SECONDS if _is_watched() else float("inf")
        else:
            self.due = 0.0 if setting else float("inf")

    def show(self, epochs_done: float, figures: dict[str, float]) -> None:
        self.due = perf_counter() + _REFRESH_SECONDS
        if self._report:
            self._report(epochs_done / self._epochs)
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            layout = "{l_bar}{bar}| [{elapsed}<{remaining}{postfix}]"
            self._bar = tqdm(
                desc=self._title, total=self._epochs, initial=epochs_done, bar_format=layout
            )
        self._bar.set_postfix(figures, refresh=False)
        self._bar.update(epochs_done - self._bar.n)

    def finish(self, epochs_done: int, figures: dict[str, float]) -> None:
        if self._report or self._bar is not None:
            self.show(epochs_done, figures)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
