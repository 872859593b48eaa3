"""One recurrent layer, in one or both directions.

`forward(needs, x, h0, c0, *parameters, cell, batch_sizes)`. `cell` is "RNN_TANH", "RNN_RELU", "GRU"
or "LSTM". Each direction has four parameters: weight_ih, weight_hh, bias_ih and bias_hh. Biases and
states may be None.

| x | batch_sizes | states | outputs |
|---|---|---|---|
| (T, B, I) | None | (directions, B, H) | y, h and, for the LSTM, c |
| packed (R, I) | (T,) | (directions, B, H) | the same |
| one step (B, I) | None | (B, H) | h, or (h, c) for the LSTM |
"""

from typing import Any

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.precision import setting


def _forward(
    needs: Needs, x: Array, h0: Array | None, c0: Array | None, *rest: Any
) -> tuple[Any, Saved]:
    parameters, cell, batch_sizes = rest[:-2], rest[-2], rest[-1]
    bfloat16 = setting.bfloat16
    y, h, c, trace = _core.recurrent(cell, x, batch_sizes, h0, c0, parameters, any(needs), bfloat16)
    saved = (cell, x, batch_sizes, parameters, trace, bfloat16)
    if y is h:
        return h if c is None else (h, c), saved
    return (y, h) if c is None else (y, h, c), saved


def _backward(grad: Any, saved: Saved, needs: Needs) -> Grads:
    cell, x, batch_sizes, parameters, trace, bfloat16 = saved
    grads = grad if isinstance(grad, list) else [grad]
    one_step = x.ndim == 2 and batch_sizes is None
    by_y, by_h, by_c = [None, *grads, None][:3] if one_step else [*grads, None][:3]
    return _core.recurrent_backward(
        cell, x, batch_sizes, parameters, trace, by_y, by_h, by_c, needs, bfloat16
    )


recurrent = Op("a recurrent layer", _forward, _backward, owns_grads=True)
