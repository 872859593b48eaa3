"""Weight averaging: a moving average of a network's weights predicts better than the latest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastcls.optim import Optimizer
from fastcls.optim.multi import MultiOptimizer
from fastcls.predictor.network import Network

_INTERVAL = 8  # Steps between updates of the average.


class AveragingOptimizer(MultiOptimizer):
    """Steps `optimizers`, and keeps an exponential moving average over about `horizon` steps.

    Attributes:
        averaged: `network` with the averages in its linear layers. It shares the tables of sparse
            features, since a pass over those would cost more than the steps that it averages.
    """

    def __init__(self, optimizers: Sequence[Optimizer], network: Network, horizon: float) -> None:
        super().__init__(optimizers)
        names = [n for layer in network.layers if layer.type == "linear" for n in layer.inputs[1:]]
        averages = {name: network.weights[name].copy() for name in names}
        self.averaged = Network(network.layers, network.weights | averages)
        self._pairs = [(averages[name], network.weights[name]) for name in names]
        self._horizon, self._steps = horizon, 0

    def step(self, closure: Callable[[], Any] | None = None) -> None:
        super().step()
        self._steps += 1
        if self._steps % _INTERVAL:
            return
        # Early on the horizon is half of the steps so far, so the first weights are soon forgotten.
        horizon = min(self._horizon, (self._steps + _INTERVAL) / 2)
        kept = np.float32(1 - _INTERVAL / max(horizon, _INTERVAL))
        for average, latest in self._pairs:
            average -= latest
            average *= kept
            average += latest
