"""Dropout: `forward(needs, x, p, seed)`. The seed decides the mask, so none is stored."""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(needs: Needs, x: Array, p: float, seed: int) -> tuple[Array, Saved]:
    return _core.dropout(x, p, seed), (p, seed)


def _in_place(needs: Needs, x: Array, p: float, seed: int) -> tuple[Array, Saved]:
    _core.dropout_in_place(x, p, seed)
    return x, (p, seed)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    return (_core.dropout(grad, *saved),)


dropout = Op("dropout", _forward, _backward, owns_grads=True, saves_no_values=True)
dropout_ = Op("dropout", _in_place, _backward, owns_grads=True, saves_no_values=True)
"""The same, written into `x`."""
