"""Dropout: `forward(needs, x, p, seed)`. The seed decides the mask, so none is stored."""

from fastcls import _core
from fastcls.ops.op import Op

dropout = Op(
    "dropout",
    lambda needs, x, p, seed: (_core.dropout(x, p, seed), (p, seed)),
    lambda grad, saved, needs: (_core.dropout(grad, *saved),),
    owns_grads=True,
    saves_no_values=True,
)
