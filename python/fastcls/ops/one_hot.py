"""One-hot rows, and scatter and gather along an axis."""

from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.reductions import sum_to_shape


def one_hot(labels: Array, classes: int, dtype: np.dtype[Any]) -> Array:
    """Return (..., classes) zeros with a one at each label; -1 classes infers their number."""
    return _core.one_hot(labels, classes, memory.ONE[dtype])


def _scatter(
    needs: Needs, out: Array, index: Array, source: Array, axis: int
) -> tuple[Array, Saved]:
    _core.scatter(out, axis, index, source, False)
    return out, (index, source.shape, axis)


def _scatter_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    index, source_shape, axis = saved
    by_out = by_source = None
    if needs[0]:
        by_out = memory.copy(grad)
        _core.scatter(by_out, axis, index, np.zeros((), grad.dtype), False)
    if needs[2]:
        by_source = _core.gather(grad, axis, index)
        if not source_shape:
            by_source = sum_to_shape(by_source, ())
        elif source_shape != index.shape:
            by_source = np.pad(
                by_source, [(0, n - m) for n, m in zip(source_shape, index.shape, strict=True)]
            )
    return by_out, None, by_source


def _spread(x: Array, index: Array, axis: int, shape: tuple[int, ...]) -> Array:
    # Long float32 sums would drift. Along the last axis, the kernel itself adds them in float64.
    long = index.ndim == len(shape) and index.shape[axis] > _core.longest_float32_sum
    drifts = x.dtype.kind != "f" or (long and axis not in (-1, len(shape) - 1))
    sums = memory.zeros(shape, np.dtype(np.float64) if drifts else x.dtype)
    _core.scatter(sums, axis, index, x, True)
    if x.dtype.kind != "f" and abs(sums).max(initial=0) >= 2**53:
        raise ValueError("scatter_add: sums of integers are limited to 2**53")
    return memory.cast(sums, x.dtype)


scatter_ = Op("scatter_", _scatter, _scatter_backward, owns_grads=True)
"""`forward(needs, out, index, source, axis)` writes into `out`."""
gather = Op(
    "gather",
    lambda needs, x, index, axis: (_core.gather(x, axis, index), (index, axis, x.shape)),
    lambda grad, saved, needs: (_spread(grad, *saved), None),
    owns_grads=True,
)
"""`forward(needs, x, index, axis)`"""
spread = Op(
    "scatter_add",
    lambda needs, x, index, axis, shape: (_spread(x, index, axis, shape), (axis, index)),
    lambda grad, saved, needs: (_core.gather(grad, *saved), None),
    owns_grads=True,
)
"""`forward(needs, x, index, axis, shape)`: zeros of `shape`, with `x` added where `index` says."""
