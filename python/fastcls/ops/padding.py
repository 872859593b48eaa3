"""Padding, which keeps its input's memory layout."""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(
    needs: Needs, x: Array, amounts: tuple[int, ...], mode: str, value: Array
) -> tuple[Array, Saved]:
    y, channels_last = _core.pad(x, amounts, mode, value)
    return y, (amounts, mode, channels_last)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    return (_core.pad_backward(grad, *saved),)


pad = Op("pad", _forward, _backward, owns_grads=True, saves_no_values=True)
