"""Makes tensors like a convolution's results, of any shape and dtype."""

import fastcls
from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Op
from fastcls.tensors.record import apply_to


def _forward(needs, x, on_gradient):
    y = memory.empty(x.shape, x.dtype, channels_last=True)
    _core.assign(y, x)
    return y, (on_gradient,)


def _backward(grad, saved, needs):
    saved[0](grad)
    return (grad,)


_LAYER = Op("a layer", _forward, _backward, saves_no_values=True)


def layer(x, on_gradient=lambda grad: None):
    """Return a copy that users take to be row-major. Ours lies in memory with its channels last."""
    if isinstance(x, fastcls.Tensor):
        return apply_to(_LAYER, x, on_gradient)
    return x.clone().contiguous()
