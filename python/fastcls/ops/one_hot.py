"""One-hot rows, and scatter and gather along an axis."""

from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.indexing import add_at
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def one_hot(labels: Array, classes: int, dtype: np.dtype[Any]) -> Array:
    """Return (..., classes) zeros with a one at each label; -1 classes infers their number."""
    return _core.one_hot(labels, classes, memory.ONE[dtype])


def along_axis(name: str, shape: tuple[int, ...], axis: int, index: Array) -> tuple[Array, ...]:
    """Return the NumPy index of the elements that `index` names along `axis`."""
    axis = np.lib.array_utils.normalize_axis_index(axis, len(shape), name)
    if index.ndim != len(shape) or any(
        own > size
        for i, (own, size) in enumerate(zip(index.shape, shape, strict=True))
        if i != axis
    ):
        raise ValueError(f"{name}: index of shape {index.shape} does not fit in shape {shape}")
    _core.check_indices(name, index, shape[axis])
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:axis], index.astype(np.int64, copy=False), *grid[axis + 1 :])


def _scatter(
    needs: Needs, out: Array, index: Array, source: Array, axis: int
) -> tuple[Array, Saved]:
    _core.scatter(out, axis, index, source)
    return out, (index, source.shape, axis)


def _scatter_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    index, source_shape, axis = saved
    by_out = by_source = None
    if needs[0]:
        by_out = memory.copy(grad)
        _core.scatter(by_out, axis, index, np.zeros((), grad.dtype))
    if needs[2]:
        taken = grad[along_axis("scatter_", grad.shape, axis, index)]
        by_source = memory.zeros(source_shape, grad.dtype)
        by_source[tuple(map(slice, index.shape)) if source_shape else ...] = (
            taken if source_shape else taken.sum(dtype=np.float64)
        )
    return by_out, None, by_source


def _gather(needs: Needs, x: Array, index: Array, axis: int) -> tuple[Array, Saved]:
    key = along_axis("gather", x.shape, axis, index)
    return x[key], (key, x.shape)


def _spread(needs: Needs, x: Array, index: Array, axis: int, shape: Any) -> tuple[Array, Saved]:
    if x.shape != index.shape:
        raise ValueError(f"scatter_add: index of shape {index.shape} does not fit in src")
    key = along_axis("scatter_add", shape, axis, index)
    return _gather_backward(x, (key, shape), needs)[0], (key,)


def _gather_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    key, shape = saved
    return add_at(shape, np.asarray(np.ravel_multi_index(key, shape)), grad), None


scatter_ = Op("scatter_", _scatter, _scatter_backward, fresh=True)
"""`forward(needs, out, index, source, axis)` writes into `out`."""
gather = Op("gather", _gather, _gather_backward, fresh=True)
spread = Op("scatter_add", _spread, lambda grad, saved, needs: (grad[saved[0]], None), fresh=True)
"""`forward(needs, x, index, axis, shape)`: zeros of `shape`, with `x` added where `index` says."""
