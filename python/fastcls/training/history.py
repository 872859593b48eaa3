"""The record of a run."""

from typing import Any

from fastcls.extras import needs_extra


class History(dict[str, list[float]]):
    """Lists with one entry for each epoch.

    Every run has "step" and "seconds" (both counted from its start), "lr" and "loss". Validation
    adds "val_loss", and "val_" and the name of each metric.
    """

    def record(self, **values: float) -> None:
        """Add one entry to each of the named lists."""
        for name, value in values.items():
            self.setdefault(name, []).append(value)

    def last(self, name: str) -> float:
        """Return the latest entry of a list, or 0 before the first epoch."""
        return self.get(name, [0])[-1]

    @property
    def epochs(self) -> int:
        """The number of epochs that have run."""
        return len(self.get("step", ()))

    @property
    def best_epoch(self) -> int | None:
        """The first epoch, counted from 0, with the least validation loss, if there is one."""
        ranked = [(loss, i) for i, loss in enumerate(self.get("val_loss", ())) if loss == loss]
        return min(ranked)[1] if ranked else None

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses against the step, on `ax` or a new figure, and return the axes."""
        if ax is None:
            with needs_extra("plot"):
                from matplotlib import pyplot
            ax = pyplot.subplots()[1]
        for name, label in (("loss", "training"), ("val_loss", "validation")):
            if name in self:
                ax.plot(self["step"], self[name], marker=".", label=label)
        if (best := self.best_epoch) is not None:
            ax.axvline(self["step"][best], color="gray", linestyle=":", label="best")
        ax.set(xlabel="step", ylabel="loss")
        ax.legend()
        return ax
