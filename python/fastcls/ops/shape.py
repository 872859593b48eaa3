"""Operations that keep the values: views, copies and casts."""

from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array, Needs, Op, Saved
from fastcls.ops.reduction import sum_to_shape


def _copy(needs: Needs, x: Array, dtype: np.dtype[Any]) -> tuple[Array, Saved]:
    return memory.copy(x, dtype), (x.dtype,)


reshape = Op(
    "reshape",
    lambda needs, x, shape: (x.reshape(shape), (x.shape,)),
    lambda grad, saved, needs: (grad.reshape(saved[0]),),
    light=True,
)
permute = Op(
    "permute",
    lambda needs, x, axes: (x.transpose(axes), (axes,)),
    lambda grad, saved, needs: (grad.transpose(np.argsort(np.mod(saved[0], grad.ndim))),),
    light=True,
)
transpose = Op(
    "transpose",
    lambda needs, x, a, b: (x.swapaxes(a, b), (a, b)),
    lambda grad, saved, needs: (grad.swapaxes(*saved),),
    light=True,
)
expand = Op(
    "expand",
    lambda needs, x, shape: (_core.broadcast(x, shape), (x.shape,)),
    lambda grad, saved, needs: (sum_to_shape(grad, saved[0]),),
    light=True,
)
copy = Op(
    "copy", _copy, lambda grad, saved, needs: (grad.astype(saved[0], copy=False),), light=True
)
"""A C-contiguous copy with the given dtype."""
