"""Combining the losses of batches into the loss of all their rows.

A batch's loss is a sum divided by something: its rows, its elements, or the class weights of its
labels. The batch must count in proportion to that divisor, which a loss leaves on the tape.
"""

import math
from typing import Any

from fastcls.ops import elementwise
from fastcls.tensors import Tensor
from fastcls.tensors.tape import Node
from fastcls.training.ranks import Distributed

_ARITHMETIC = {
    op.name
    for op in (elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.divide)
}


def divisor_of(loss: Tensor, target: Any) -> float | None:
    """Return the divisor of a batch's loss, or None if it is a sum. Call this before `backward`.

    A formula such as `cross_entropy(...) + penalty` has the divisors of the mean losses in it. One
    without any is taken to be a mean over rows.
    """
    root: Any = loss._node
    if type(root) is Node and root.op.is_loss and root.saved:
        return root.saved[0]
    divisors, nodes, seen = [], [root], set()
    for node in nodes:
        if type(node) is not Node or node in seen:
            continue
        seen.add(node)
        if node.op.name in _ARITHMETIC:
            nodes += node.parents
        elif node.op.is_loss and node.saved and node.saved[0] is not None:
            divisors.append(node.saved[0])
    return sum(divisors) if divisors else len(target)


class RunningValue:
    """The weighted mean of batches' values, or their sum."""

    def __init__(self) -> None:
        self.total = self.weight = 0.0
        self._is_sum = False

    def add(self, value: float, divisor: float | None) -> None:
        """Count a mean that had this divisor, or with None a sum."""
        if divisor:
            self.total += value * divisor
            self.weight += divisor
        elif divisor is None:
            self.total += value
            self._is_sum = True

    def result(self, ranks: Distributed) -> float:
        """Return the value over the batches of all ranks so far, or NaN if nothing counted."""
        total, weight = ranks.average(self.total), ranks.average(self.weight)
        if weight:
            return total / weight
        return total * ranks.world_size if ranks.average(float(self._is_sum)) else math.nan
