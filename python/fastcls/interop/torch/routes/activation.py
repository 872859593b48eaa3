"""Softmax and GELU. PyTorch's simpler activations already run at the speed of memory.

`log_softmax` has no route. Large cross-entropies have their own, and small ones would pay for it.
"""

from typing import Any

from fastcls import _core
from fastcls.interop.torch.host import in_format
from fastcls.interop.torch.routing import elements, route
from fastcls.ops.op import Array

_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}
_CACHED_BYTES = 2**19


@route("_softmax", large=elements("softmax"))
def _softmax(x: Array, dim: int, half_to_float: bool) -> Array | None:
    return None if half_to_float else in_format(_core.softmax(x, dim, False), False)


@route("_softmax_backward_data", large=elements("softmax"))
def _softmax_backward(grad: Array, y: Array, dim: int, input_dtype: Any) -> Array:
    return in_format(_core.softmax_backward(grad, y, dim, False), False)


def _row_major(x: Array) -> bool:
    """Whether the strides are those of a new tensor, which the result would otherwise copy."""
    return x.flags.c_contiguous and (1 not in x.shape or in_format(x, False) is x)


@route("gelu", large=elements("gelu"))
def _gelu(x: Array, approximate: str = "none") -> Array | None:
    if not (_row_major(x) and approximate in _GELUS):
        return None
    return _core.activate(x, _GELUS[approximate], 0, 0, (False,))[0]


@route("gelu_backward", large=elements("gelu"))
def _gelu_backward(grad: Array, x: Array, approximate: str = "none") -> Array | None:
    if not (_row_major(grad) and _row_major(x) and approximate in _GELUS and grad.shape == x.shape):
        return None
    if approximate == "none" and x.nbytes > _CACHED_BYTES:
        return None  # PyTorch has a vector kernel for this one, which makes one pass and not two
    _, slope = _core.activate(x, _GELUS[approximate], 0, 0, (True,))
    return _core.combine("multiply", slope, grad, slope)
