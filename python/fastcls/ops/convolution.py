"""Convolution: `forward(needs, x, weight, bias, stride, padding, dilation, groups, activation)`.

`x` is (N, C, L) or (N, C, H, W). `stride`, `padding` and `dilation` hold one number, or one for
each axis; `padding` may also hold two for each, before and after it. The activation is "identity",
"sigmoid", "tanh" or "relu", and runs while the output is in cache. The output is channels last.
"""

from collections.abc import Sequence

from fastcls import _core
from fastcls.ops.memory import ONE
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.precision import setting


def _forward(
    needs: Needs,
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    activation: str,
) -> tuple[Array, Saved]:
    settings = (stride, padding, dilation, groups)
    bfloat16 = setting.bfloat16
    y = _core.convolution(x, weight, bias, *settings, activation, False, "fastest", bfloat16)
    row_major = needs[0] and x.flags.c_contiguous  # the input's gradient gets the input's layout
    if needs[0] and not needs[1]:  # a frozen layer needs only the shape of its input
        x = _core.broadcast(ONE[y.dtype], x.shape)
    kept = None if activation == "identity" else y
    return y, (x, weight, kept, settings, activation, row_major, bfloat16)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    x, weight, y, settings, activation, row_major, bfloat16 = saved
    if y is not None:
        grad = _core.activate_backward(grad, y, activation, 0.0, 0.0)
    stride, padding, dilation, groups = settings
    return _core.convolution_backward(
        grad,
        x,
        weight,
        stride,
        padding,
        dilation,
        groups,
        needs,
        bool(row_major),
        "fastest",
        bfloat16,
    )


convolution = Op("convolution", _forward, _backward, owns_grads=True)
