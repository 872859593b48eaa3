"""The windows of images as columns. `windows` is as in `ops.pooling`."""

from fastcls import _core
from fastcls.ops.op import Op

unfold = Op(
    "unfold",
    lambda needs, x, windows: (_core.unfold(x, windows), (x.shape, windows)),
    lambda grad, saved, needs: (_core.unfold_backward(grad, *saved),),
    owns_grads=True,
    saves_no_values=True,
)
