"""Maxima and means of windows over the last one or two dimensions.

`windows` is `(dims, kernel_size, stride, padding, dilation, ceil_mode)` or, for adaptive pooling,
`(dims, output_size)`. Outputs and gradients have the memory layout of the input.
"""

from typing import Any, TypeAlias

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved

Windows: TypeAlias = tuple[Any, ...]


def _max(needs: Needs, x: Array, windows: Windows, return_indices: bool) -> tuple[Any, Saved]:
    keep = "indices" if return_indices else "positions" if needs[0] else "nothing"
    y, positions, channels_last = _core.max_pool(x, windows, keep)
    return (y, positions) if return_indices else y, (positions, x.shape, channels_last, windows)


def _max_backward(grad: Any, saved: Saved, needs: Needs) -> Grads:
    return (_core.max_pool_backward(grad[0] if type(grad) is list else grad, *saved),)


def _avg(
    needs: Needs, x: Array, windows: Windows, count_include_pad: bool, divisor: int | None
) -> tuple[Array, Saved]:
    y, channels_last = _core.avg_pool(x, windows, count_include_pad, divisor)
    return y, (x.shape, channels_last, windows, count_include_pad, divisor)


def _avg_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    return (_core.avg_pool_backward(grad, *saved),)


max_pool = Op("max pooling", _max, _max_backward, owns_grads=True)
avg_pool = Op("average pooling", _avg, _avg_backward, owns_grads=True, saves_no_values=True)
