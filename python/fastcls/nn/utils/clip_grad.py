"""Limits on gradients. An embedding's gradient stays as rows."""

import math
from collections.abc import Iterable

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, quietly
from fastcls.ops.rows import RowGradient
from fastcls.tensors import Tensor, dtypes
from fastcls.tensors.record import wrap
from fastcls.tensors.tape import mark_written


def _gradient_values(parameters: Tensor | Iterable[Tensor]) -> list[Array]:
    arrays = []
    for parameter in [parameters] if isinstance(parameters, Tensor) else dict.fromkeys(parameters):
        grad = None if parameter._leaf is None else parameter._leaf.grad
        if type(grad) is np.ndarray:
            arrays.append(grad)
        elif grad is not None:
            arrays.append(grad.values if type(grad) is RowGradient else grad._array)
    return arrays


@quietly
def _norm(arrays: list[Array], order: float) -> float:
    norms = [np.linalg.norm(a.ravel().astype(np.float64), order) for a in arrays if a.size]
    return float(np.linalg.norm(norms, order)) if norms else 0.0


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return what it was."""
    if not max_norm >= 0:
        raise ValueError(f"clip_grad_norm_: max_norm is {max_norm}, but cannot be negative")
    arrays = _gradient_values(parameters)
    order = float(norm_type)
    norm = math.sqrt(_core.sum_of_squares(arrays)) if order == 2 else _norm(arrays, order)
    if error_if_nonfinite and not math.isfinite(norm):
        raise RuntimeError(f"clip_grad_norm_: the norm of the gradients is {norm}")
    if not (factor := float(max_norm) / (norm + 1e-6)) >= 1:
        scale = np.array(factor)
        for array in arrays:
            _core.combine("multiply", array, scale, array)
        mark_written(arrays)
    dtype = arrays[0].dtype if arrays else dtypes.float32
    return wrap(np.array(math.inf if norm > 3.4e38 and dtype == dtypes.float32 else norm, dtype))


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Limit each element of the gradients to the range from `-clip_value` to `clip_value`."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value is {clip_value}, but cannot be negative")
    arrays = _gradient_values(parameters)
    for array in arrays:
        array.clip(-clip_value, clip_value, out=array)
    mark_written(arrays)
