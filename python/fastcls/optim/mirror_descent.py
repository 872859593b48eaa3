"""Gradient descent for the tables of the classifiers' sparse layers."""

from typing import Any

from fastcls.ops.op import Array
from fastcls.optim.optimizer import Group, Params
from fastcls.optim.sgd import SGD


class MirrorDescent(SGD):
    """SGD in which a weight w of a sparse layer takes `1 + gain * min(|w|, 2)` times the step.

    That lies between plain and exponentiated gradient descent. It favours a few large weights over
    many small ones, so the few telling words of a long text stand out from the rest.
    """

    def __init__(self, params: Params, lr: float, gain: float) -> None:
        super().__init__(params, lr)
        self.gain = gain

    def _step_from_factors(self, table: Array, rows: Any, grad: Array, group: Group) -> bool:
        rows.descend(table, grad, group["lr"], self.gain)
        return True
