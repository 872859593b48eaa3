"""Element-wise arithmetic, with broadcasting and promotion."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastcls.ops import elementwise
from fastcls.ops.activation import activation
from fastcls.ops.op import Op
from fastcls.tensors import dtypes
from fastcls.tensors import tensor as _class
from fastcls.tensors.indexing import boolean_mask, nonzero
from fastcls.tensors.promotion import (
    NUMBERS,
    apply_promoted,
    apply_three,
    as_float,
    constant,
    promote,
)
from fastcls.tensors.record import apply, apply_to, record, to_tensor

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

Unary: TypeAlias = "Callable[[Any], Tensor]"
Binary: TypeAlias = "Callable[[Any, Any], Tensor]"

_GREATEST = {dtype: float(np.finfo(dtype).max) for dtype in (dtypes.float32, dtypes.float64)}


def _add_scaled(a: Tensor, b: Tensor, alpha: Any) -> Tensor:
    if a._array.dtype.kind != "f" or type(alpha) not in NUMBERS:
        return add(a, mul(b, bool(alpha) if a._array.dtype.kind == "b" else alpha))
    return apply_three(elementwise.add_scaled, a, b, constant(alpha, a._array.dtype))


def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """Return `input + alpha * other`."""
    if alpha == 1:
        return apply_promoted(elementwise.add, input, other)
    a, b = promote(input, other)
    return _add_scaled(a, b, alpha)


def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """Return `input - alpha * other`."""
    if alpha == 1:
        return apply_promoted(elementwise.subtract, input, other)
    a, b = promote(input, other)
    return _add_scaled(a, b, -alpha) if a._array.dtype.kind == "f" else sub(a, mul(b, alpha))


def mul(input: Any, other: Any) -> Tensor:
    """Return `input * other`."""
    return apply_promoted(elementwise.multiply, input, other)


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Return `input / other`, rounded down ("floor") or towards zero ("trunc") if asked."""
    if rounding_mode is None:
        return apply_promoted(elementwise.divide, input, other, True)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"div: rounding_mode is {rounding_mode!r}, but must be 'floor' or 'trunc'")
    return (floor_divide if rounding_mode == "floor" else _trunc_divide)(input, other)


def _apply_to_floats(op: Op, *operands: Any) -> Tensor:
    """Apply an operation to tensors and numbers, of the floating dtype that they promote to."""
    first = as_float(operands[0])
    for operand in operands[1:]:
        if type(operand) not in NUMBERS:
            first = promote(first, operand)[0]
    return apply(op, [first, *[promote(first, operand)[1] for operand in operands[1:]]])


def _promote_three(input: Any, second: Any, third: Any) -> tuple[Tensor, Tensor, Tensor]:
    a, b = promote(input, second)
    wider, c = promote(a, third)
    return wider, b if wider is a else promote(wider, second)[1], c


def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """Return `input + weight * (end - input)`, exact at weights of 0 and 1."""
    a, b, c = _promote_three(as_float(input), end, weight)
    return apply_three(elementwise.lerp, a, b, c)


def addcmul(input: Any, tensor1: Any, tensor2: Any, *, value: float = 1) -> Tensor:
    """Return `input + value * tensor1 * tensor2`."""
    if type(value) not in NUMBERS or not to_tensor(input).is_floating_point():
        return add(input, mul(promote(input, tensor1)[1], tensor2), alpha=value)
    return _apply_to_floats(elementwise.addcmul, input, tensor1, tensor2, value)


def addcdiv(input: Any, tensor1: Any, tensor2: Any, *, value: float = 1) -> Tensor:
    """Return `input + value * tensor1 / tensor2`."""
    return _apply_to_floats(elementwise.addcdiv, input, tensor1, tensor2, float(value))


def named(function: Any, name: str, doc: str) -> Any:
    """Set the public name and docstring of a generated function."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _binary(op: Op, doc: str) -> Binary:
    return named(lambda input, other: apply_promoted(op, input, other), op.name, doc)


def _division(op: Op, doc: str) -> Binary:
    def function(input: Any, other: Any) -> Tensor:
        a, b = promote(input, other)
        if b._array.dtype.kind != "f" and np.count_nonzero(b._array) < b._array.size:
            raise ZeroDivisionError(f"{op.name}: integer division by zero")
        return apply(op, (a, b))

    return named(function, op.name, doc)


def _unary(op: Op, doc: str, convert: Unary = as_float) -> Unary:
    return named(lambda input: apply_to(op, convert(input)), op.name, doc)


def _rounding(op: Op, doc: str) -> Unary:
    def function(input: Any) -> Tensor:
        input = to_tensor(input)
        return apply_to(op, input) if input._array.dtype.kind == "f" else input.clone()

    return named(function, op.name, doc)


remainder: Binary = _division(elementwise.remainder, "Return `input % other`.")
floor_divide: Binary = _division(elementwise.floor_divide, "Return `input // other`.")
_trunc_divide = _division(elementwise.trunc_divide, "Divide, and round towards zero.")
maximum: Binary = _binary(elementwise.maximum, "Return the greater of each pair, or NaN if one is.")
minimum: Binary = _binary(elementwise.minimum, "Return the lesser of each pair, or NaN if one is.")

exp: Unary = _unary(elementwise.exp, "Return e to the power of each element.")
expm1: Unary = _unary(elementwise.expm1, "Return `exp(input) - 1`, exact near 0.")
log: Unary = _unary(elementwise.log, "Return the natural logarithm.")
log2: Unary = _unary(elementwise.log2, "Return the logarithm to base 2.")
log10: Unary = _unary(elementwise.log10, "Return the logarithm to base 10.")
log1p: Unary = _unary(elementwise.log1p, "Return `log(1 + input)`, exact near 0.")
sqrt: Unary = _unary(elementwise.sqrt, "Return the square root.")
rsqrt: Unary = _unary(elementwise.rsqrt, "Return `1 / sqrt(input)`.")
reciprocal: Unary = _unary(elementwise.reciprocal, "Return `1 / input`.")
sin: Unary = _unary(elementwise.sin, "Return the sine.")
cos: Unary = _unary(elementwise.cos, "Return the cosine.")
absolute: Unary = _unary(elementwise.absolute, "Return the absolute value.", to_tensor)
sign: Unary = _unary(elementwise.sign, "Return -1, 0 or 1, or NaN for NaN.", to_tensor)
floor: Unary = _rounding(elementwise.floor, "Round down.")
ceil: Unary = _rounding(elementwise.ceil, "Round up.")
trunc: Unary = _rounding(elementwise.trunc, "Round towards zero.")
_round = _rounding(elementwise.rounded, "Round to the nearest integer.")


_QUICK_POWERS: dict[float, Op] = {
    3: elementwise.cube,
    0.5: elementwise.sqrt,
    -0.5: elementwise.rsqrt,
    -1: elementwise.reciprocal,
}


def power(input: Any, exponent: Any) -> Tensor:
    """Return `input ** exponent`."""
    a, b = promote(input, exponent)
    if type(exponent) in NUMBERS:
        if exponent == 2:
            return square(a)
        if exponent == 1 and a._array.dtype.kind == "b":
            return a.clone()
        if exponent in _QUICK_POWERS and a._array.dtype.kind == "f":
            return apply_to(_QUICK_POWERS[exponent], a)
    return apply(elementwise.power, (a, b))


def heaviside(input: Any, values: Any) -> Tensor:
    """The step function: 0 below zero, `values` at zero and 1 above. Its gradient is 0."""
    return apply_promoted(elementwise.heaviside, input, values)


def rounded(input: Any, *, decimals: int = 0) -> Tensor:
    """Round to the nearest, and halves to even."""
    if decimals:
        return rounded(mul(input, 10.0**decimals)) / 10.0**decimals
    return _round(input)


def neg(input: Any) -> Tensor:
    """Return `-input`."""
    return apply_to(elementwise.negative, input)


def square(input: Any) -> Tensor:
    """Return `input * input`."""
    y = apply_promoted(elementwise.multiply, input, input)
    return y.long() if y._array.dtype is dtypes.boolean else y


def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limit each element to the range from `min` to `max`; one of them may be None."""
    if min is None and max is None:
        raise ValueError("clamp: give min, max or both")
    if min is None or max is None:
        op, bound = (elementwise.at_most, max) if min is None else (elementwise.at_least, min)
        return apply_promoted(op, input, bound)
    input, low, high = _promote_three(input, min, max)
    return apply_three(elementwise.between, input, low, high)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """Undo `sigmoid`, after clamping to the range from `eps` to `1 - eps` if that is given."""
    p = as_float(input) if eps is None else clamp(as_float(input), eps, 1 - eps)
    return apply_to(elementwise.logit, p)


def nan_to_num(
    input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN, and infinities: by default with the greatest and least finite numbers."""
    input = to_tensor(input)
    dtype = input._array.dtype
    if dtype.kind != "f":
        return input.clone()
    most = _GREATEST[dtype]
    values = nan or 0.0, most if posinf is None else posinf, -most if neginf is None else neginf
    return apply(elementwise.nan_to_num, (input, *[constant(float(v), dtype) for v in values]))


def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    """Choose from `input` where `condition` holds, else from `other`; alone, say where it holds."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    return apply_three(elementwise.where, boolean_mask("where", condition), *promote(input, other))


def activate(input: Any, name: str, a: float = 0.0, b: float = 0.0) -> Tensor:
    """Apply one of the activations of `ops.activation`. Integers become float32."""
    if not isinstance(input, _class.Tensor) or input._array.dtype.kind != "f":
        input = as_float(input)
    parents = (input._node,)
    y, saved = activation.forward(parents, input._array, name, a, b)
    return record(activation, parents, y, saved)


def sigmoid(input: Any) -> Tensor:
    """Return `1 / (1 + exp(-input))`."""
    return activate(input, "sigmoid")


def tanh(input: Any) -> Tensor:
    """Return the hyperbolic tangent."""
    return activate(input, "tanh")


def relu(input: Any) -> Tensor:
    """Return `max(input, 0)`. NaN stays NaN."""
    input = to_tensor(input)
    if input._array.dtype.kind != "f":
        return clamp(input, 0)
    return activate(input, "relu")
