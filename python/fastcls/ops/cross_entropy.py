"""Cross-entropy over the last axis, on logits or on a linear layer's input.

`cross_entropy.forward(needs, logits, target, weight, ignore_index, reduction, smoothing)`.
`planar_cross_entropy` is the same over axis 1 of (N, C, d1, ...).

`linear_cross_entropy.forward(needs, x, linear_weight, linear_bias, target, weight, ignore_index,
reduction, smoothing)`, whose target gets no gradient.
"""

from functools import partial

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.loss import refuse_weight_gradient, scale_gradients
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.ops.precision import setting


def _target_gradient(
    logits: Array, weight: Array | None, reduction: str, smoothing: float, axis: int
) -> Array:
    rows = max(1, logits.size // logits.shape[axis]) if reduction == "mean" else 1
    factor = np.asarray((smoothing - 1) / rows * (1 if weight is None else weight))
    if axis == 1:
        factor = factor.reshape(-1, *[1] * (logits.ndim - 2))
    return _core.update("chain", _core.softmax(logits, axis, True), factor)


def _forward(
    needs: Needs,
    logits: Array,
    target: Array,
    weight: Array | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
    axis: int = -1,
) -> tuple[Array, Saved]:
    if needs[2]:
        raise refuse_weight_gradient("cross_entropy")
    if needs[1] and not logits.flags.c_contiguous:  # two kernels read them, and each would copy
        logits = memory.copy(logits)
    loss, divisor, by_logits = _core.cross_entropy(
        logits, target, weight, ignore_index, reduction, smoothing, needs, axis == 1
    )
    by_target = _target_gradient(logits, weight, reduction, smoothing, axis) if needs[1] else None
    return loss, (divisor, by_logits, by_target, None)


def _backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    return scale_gradients(grad[..., None] if grad.ndim else grad, saved, needs)


def _planar_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    return scale_gradients(grad[:, None] if grad.ndim else grad, saved, needs)


def _linear_forward(
    needs: Needs,
    x: Array,
    linear_weight: Array,
    linear_bias: Array | None,
    target: Array,
    weight: Array | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> tuple[Array, Saved]:
    if needs[4]:
        raise refuse_weight_gradient("linear_cross_entropy")
    arguments = (x, linear_weight, linear_bias, target, weight, ignore_index, reduction, smoothing)
    # Unreduced rows each get their own incoming gradient, so their logits are formed again then.
    later = reduction == "none"
    bfloat16 = setting.bfloat16
    loss, divisor, *grads = _core.linear_cross_entropy(
        *arguments, None, (0, 0, 0, needs[3]) if later else needs, bfloat16
    )
    return loss, (divisor, *grads, (*arguments, bfloat16) if later else None)


def _linear_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    arguments = saved[-1]
    if arguments is None:
        grads = scale_gradients(grad, saved[:-1], needs)
    else:
        *given, bfloat16 = arguments
        grads = _core.linear_cross_entropy(*given, grad, needs, bfloat16)[2:]  # type: ignore[call-arg]
    return (*grads, None, None)


cross_entropy = Op("cross_entropy", _forward, _backward, owns_grads=True, is_loss=True)
planar_cross_entropy = Op(
    "cross_entropy", partial(_forward, axis=1), _planar_backward, owns_grads=True, is_loss=True
)
linear_cross_entropy = Op(
    "linear_cross_entropy", _linear_forward, _linear_backward, owns_grads=True, is_loss=True
)
