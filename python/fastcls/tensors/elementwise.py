"""Element-wise functions: arithmetic, comparisons and logic, with broadcasting and promotion."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastcls.ops import arithmetic
from fastcls.ops.activation import activation
from fastcls.ops.op import Op
from fastcls.tensors import aliasing, dtypes, tape
from fastcls.tensors import tensor as _class
from fastcls.tensors.grad_mode import mode
from fastcls.tensors.indexing import boolean_mask, nonzero
from fastcls.tensors.record import apply, exact_array, record, to_array, to_tensor, wrap
from fastcls.tensors.shapes import cast

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_Unary: TypeAlias = "Callable[[Any], Tensor]"
_Binary: TypeAlias = "Callable[[Any, Any], Tensor]"

_NUMBERS = (float, int, bool)
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _operand(value: Any) -> Any:
    if type(value) in _NUMBERS:
        return value
    return value.item() if isinstance(value, (np.number, np.bool_)) else to_tensor(value)


def promote(a: Any, b: Any, floating: bool = False) -> tuple[Tensor, Tensor]:
    """Return two tensors or numbers as tensors of one dtype, a floating one if asked."""
    if isinstance(a, _class.Tensor) and isinstance(b, _class.Tensor):
        dtype = a._array.dtype
        if dtype is b._array.dtype and not (floating and dtype.kind != "f"):
            return a, b
    a, b = _operand(a), _operand(b)
    x = a if type(a) in _NUMBERS else a._array
    y = b if type(b) in _NUMBERS else b._array
    if x is not a and x.dtype.kind == "f" and (y is b or y.dtype == x.dtype):
        dtype = x.dtype
    else:
        dtype = dtypes.result_type(x, y)
        if floating and dtype.kind != "f":
            dtype = dtypes.float32
    return (
        _constant(a, dtype) if x is a else cast(a, dtype),
        _constant(b, dtype) if y is b else cast(b, dtype),
    )


def _constant(value: float, dtype: dtypes.DType) -> Tensor:
    if abs(value) > _FLOAT32_MAX and dtype == dtypes.float32:
        value = math.copysign(math.inf, value)
    return wrap(np.array(value, dtype) if dtype.kind == "f" else exact_array(value, dtype))


def as_float(input: Any) -> Tensor:
    """Return integers and booleans as float32, and floats as they are."""
    input = to_tensor(input)
    return input if input._array.dtype.kind == "f" else cast(input, dtypes.float32)


def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """Return `input + alpha * other`."""
    return apply(arithmetic.add, promote(input, other if alpha == 1 else mul(other, alpha)))


def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """Return `input - alpha * other`."""
    return apply(arithmetic.subtract, promote(input, other if alpha == 1 else mul(other, alpha)))


def mul(input: Any, other: Any) -> Tensor:
    """Return `input * other`."""
    return apply(arithmetic.multiply, promote(input, other))


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Return `input / other`, rounded down ("floor") or towards zero ("trunc") if asked."""
    if rounding_mode is None:
        return apply(arithmetic.divide, promote(input, other, floating=True))
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode != "trunc":
        raise ValueError(f"div: rounding_mode is {rounding_mode!r}, but must be 'floor' or 'trunc'")
    a, b = promote(input, other)
    return floor_divide(absolute(a), absolute(b)) * sign(a) * sign(b)


def updating(operator: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return `function` in place, with no temporary when floats are updated off the tape."""
    general = aliasing.in_place(function)

    def method(self: Tensor, other: Any, *scaled: Tensor, **options: Any) -> Tensor:
        if scaled:  # the old form, add_(alpha, other)
            return general(self, *scaled, alpha=other)
        if not options and self._array.dtype.kind == "f":
            a, b = promote(self, other)
            if a is self and not (mode.recording and (a._node or b._node)):
                aliasing.check_writable(general.__name__, self)
                arithmetic.combine(operator, a._array, b._array, a._array)
                tape.mark_written((a._array,))
                return self
        return general(self, other, **options)

    return functools.update_wrapper(method, general)


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _binary(op: Op, doc: str, divides: bool = False) -> _Binary:
    def function(input: Any, other: Any) -> Tensor:
        a, b = promote(input, other)
        if divides and b._array.dtype.kind != "f" and not b._array.all():
            raise ZeroDivisionError(f"{op.name}: integer division by zero")
        return apply(op, (a, b))

    return _named(function, op.name, doc)


def _unary(op: Op, doc: str, convert: _Unary = as_float) -> _Unary:
    return _named(lambda input: apply(op, (convert(input),)), op.name, doc)


def power(input: Any, exponent: Any) -> Tensor:
    """Return `input ** exponent`."""
    if type(exponent) is int and exponent == 2:
        return square(input)
    return apply(arithmetic.power, promote(input, exponent))


remainder: _Binary = _binary(arithmetic.remainder, "Return `input % other`.", divides=True)
floor_divide: _Binary = _binary(arithmetic.floor_divide, "Return `input // other`.", divides=True)
maximum: _Binary = _binary(arithmetic.maximum, "Return the greater of each pair, or NaN if one is.")
minimum: _Binary = _binary(arithmetic.minimum, "Return the lesser of each pair, or NaN if one is.")

exp: _Unary = _unary(arithmetic.exp, "Return e to the power of each element.")
expm1: _Unary = _unary(arithmetic.expm1, "Return `exp(input) - 1`, exact near 0.")
log: _Unary = _unary(arithmetic.log, "Return the natural logarithm.")
log1p: _Unary = _unary(arithmetic.log1p, "Return `log(1 + input)`, exact near 0.")
sqrt: _Unary = _unary(arithmetic.sqrt, "Return the square root.")
sin: _Unary = _unary(arithmetic.sin, "Return the sine.")
cos: _Unary = _unary(arithmetic.cos, "Return the cosine.")
absolute: _Unary = _unary(arithmetic.absolute, "Return the absolute value.", to_tensor)
sign: _Unary = _unary(arithmetic.sign, "Return -1, 0 or 1, or NaN for NaN.", to_tensor)
floor: _Unary = _unary(arithmetic.floor, "Round down.", to_tensor)
ceil: _Unary = _unary(arithmetic.ceil, "Round up.", to_tensor)


def heaviside(input: Any, values: Any) -> Tensor:
    """The step function: 0 below zero, `values` at zero and 1 above. Its gradient is 0."""
    return apply(arithmetic.heaviside, promote(input, values))


def rounded(input: Any, *, decimals: int = 0) -> Tensor:
    """Round to the nearest, and halves to even."""
    if decimals:
        return rounded(mul(input, 10.0**decimals)) / 10.0**decimals
    return apply(arithmetic.rounded, (input,))


def neg(input: Any) -> Tensor:
    """Return `-input`."""
    return mul(input, -1)


def square(input: Any) -> Tensor:
    """Return `input * input`."""
    return mul(input, input)


def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limit each element to the range from `min` to `max`; one of them may be None."""
    if min is None and max is None:
        raise ValueError("clamp: give min, max or both")
    if min is None or max is None:
        op, bound = (arithmetic.at_most, max) if min is None else (arithmetic.at_least, min)
        return apply(op, promote(input, bound))
    input, high = promote(promote(input, min)[0], max)
    return apply(arithmetic.between, (input, promote(input, min)[1], high))


def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    """Choose from `input` where `condition` holds, else from `other`; alone, say where it holds."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    return apply(arithmetic.where, (boolean_mask("where", condition), *promote(input, other)))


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


def _test(name: str, ufunc: np.ufunc) -> Callable[..., Tensor]:
    def function(*operands: Any) -> Tensor:
        if len(operands) != ufunc.nin:
            raise TypeError(f"{name} takes {ufunc.nin} tensors, but got {len(operands)}")
        arrays = [x if type(x) in _NUMBERS else to_array(x) for x in operands]
        return wrap(np.asarray(ufunc(*arrays)))

    return _named(function, name, f"`numpy.{ufunc.__name__}` of tensors.")


def _comparison(name: str, ufunc: np.ufunc) -> _Binary:
    def function(input: Any, other: Any) -> Tensor:
        if type(other) is int and (array := to_array(input)).dtype.kind in "iu":
            return wrap(np.asarray(ufunc(array, other)))  # exact even if the dtype cannot hold it
        a, b = promote(input, other)
        return wrap(np.asarray(ufunc(a._array, b._array)))

    return _named(function, name, f"Return where `input` is {ufunc.__name__} `other`.")


eq: _Binary = _comparison("eq", np.equal)
ne: _Binary = _comparison("ne", np.not_equal)
lt: _Binary = _comparison("lt", np.less)
le: _Binary = _comparison("le", np.less_equal)
gt: _Binary = _comparison("gt", np.greater)
ge: _Binary = _comparison("ge", np.greater_equal)
logical_and: Callable[..., Tensor] = _test("logical_and", np.logical_and)
logical_or: Callable[..., Tensor] = _test("logical_or", np.logical_or)
logical_not: Callable[..., Tensor] = _test("logical_not", np.logical_not)
bitwise_and: Callable[..., Tensor] = _test("bitwise_and", np.bitwise_and)
bitwise_or: Callable[..., Tensor] = _test("bitwise_or", np.bitwise_or)
bitwise_xor: Callable[..., Tensor] = _test("bitwise_xor", np.bitwise_xor)
bitwise_not: Callable[..., Tensor] = _test("bitwise_not", np.invert)
isnan: Callable[..., Tensor] = _test("isnan", np.isnan)
isinf: Callable[..., Tensor] = _test("isinf", np.isinf)
isfinite: Callable[..., Tensor] = _test("isfinite", np.isfinite)


def equal(input: Any, other: Any) -> bool:
    """Return whether two tensors have the same shape and elements."""
    return np.array_equal(to_array(input), to_array(other))


def isclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Return where `|input - other| <= atol + rtol * |other|`."""
    return wrap(np.asarray(np.isclose(to_array(input), to_array(other), rtol, atol, equal_nan)))


def allclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Return whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan)._array.all())
