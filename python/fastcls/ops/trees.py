"""The sum of the leaves that a row reaches in decision trees."""

from typing import Any

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(
    needs: Needs, leaves: Array, x: Array, numbers: int, nodes: Any, binary: bool
) -> tuple[Array, Saved]:
    features, thresholds, children = nodes
    return _core.predict_trees(x, numbers, features, thresholds, children, leaves, binary), ()


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    """Give the leaves no gradient, so that further training of a model leaves its trees alone."""
    return (None,)


trees = Op("trees", _forward, _backward, owns_grads=True, saves_no_values=True)
