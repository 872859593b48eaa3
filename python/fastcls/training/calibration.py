"""Temperature scaling: the one divisor of the logits that makes their probabilities honest."""

from fastcls.ops.op import Array
from fastcls.training.metrics import log_loss

_GRID_RATIO = (
    1.07  # Between neighbouring temperatures. A finer grid gains under 0.0005 of log loss.
)
_GRID_LIMIT = 35  # Grid points on either side of 1, which reach a factor of 10.


class TemperatureScaling:
    """Searches a geometric grid of temperatures, starting from the one that it found last."""

    def __init__(self) -> None:
        self._grid_index = 0

    def fit(self, logits: Array, labels: Array, weights: Array | None = None) -> float:
        """Return the temperature with the least log loss on these held-out rows."""
        # As in Platt's method, n right answers promise no better than one error in n + 2.
        smoothing = 1 / (len(logits) + 2)

        def loss_at(index: int) -> float:
            return log_loss(logits / _GRID_RATIO**index, labels, weights, smoothing)

        # The loss has a single minimum, so walking downhill finds it.
        start = self._grid_index
        least = loss_at(start)
        for direction in (1, -1):
            while abs(index := self._grid_index + direction) <= _GRID_LIMIT:
                if not (loss := loss_at(index)) < least:
                    break
                least, self._grid_index = loss, index
            if self._grid_index != start:
                break
        return _GRID_RATIO**self._grid_index
