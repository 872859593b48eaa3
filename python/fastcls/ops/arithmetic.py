"""Element-wise arithmetic with broadcasting. The operands of one call have one dtype."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved, quietly
from fastcls.ops.reduction import sum_to_shape

_MINUS_ONE = np.array(-1, np.float32)


def combine(operator: str, a: Array, b: Array, out: Array | None = None) -> Array:
    """Apply "add", "subtract", "multiply", "divide", "maximum" or "minimum"; `out` may be `a`."""
    if a.dtype.kind == "f":
        return _core.combine(operator, a, b, out)
    return np.asarray(getattr(np, operator)(a, b, out=out))


def _negated(x: Array) -> Array:
    return _core.combine("multiply", x, _MINUS_ONE, None)


def _sum_op(operator: str) -> Op:
    def backward(grad: Array, shapes: Saved, needs: Needs) -> Grads:
        by_a = sum_to_shape(grad, shapes[0]) if needs[0] else None
        by_b = sum_to_shape(grad, shapes[1]) if needs[1] else None
        return by_a, _negated(by_b) if by_b is not None and operator == "subtract" else by_b

    return Op(
        operator,
        lambda needs, a, b: (combine(operator, a, b), (a.shape, b.shape)),
        backward,
        light=True,
    )


def _multiply(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    saved = (a if needs[1] else None, b if needs[0] else None, a.shape, b.shape)
    return combine("multiply", a, b), saved


def _multiply_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b, a_shape, b_shape = saved
    return (
        sum_to_shape(combine("multiply", grad, b), a_shape) if needs[0] else None,
        sum_to_shape(combine("multiply", grad, a), b_shape) if needs[1] else None,
    )


def _divide(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    return combine("divide", a, b), (a if needs[1] else None, b, a.shape)


def _divide_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b, a_shape = saved
    share = combine("divide", grad, b)
    by_b = None
    if needs[1]:
        by_b = np.asarray(
            -sum_to_shape(combine("multiply", share, combine("divide", a, b)), b.shape)
        )
    return sum_to_shape(share, a_shape) if needs[0] else None, by_b


def _rule(
    name: str,
    function: Callable[..., Array],
    *slopes: Callable[..., Any],
    from_output: bool = False,
) -> Op:
    """Make an operation from a NumPy function and a slope for each operand.

    A slope is a function of the operands, or of the output. Without slopes the function is flat.
    """

    @quietly
    def forward(needs: Needs, *operands: Array) -> tuple[Array, Saved]:
        y = np.asarray(function(*operands))
        kept = () if not slopes else (y,) if from_output else operands
        return y, (tuple([x.shape for x in operands]), *kept)

    @quietly
    def backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
        grads: list[Array | None] = [None] * len(needs)
        for i, shape in enumerate(saved[0]):
            if needs[i]:
                slope = np.asarray(slopes[i](*saved[1:]) if slopes else 0, grad.dtype)
                # "chain" lets no infinite slope through where the gradient is 0, as under a mask.
                grads[i] = sum_to_shape(_core.combine("chain", slope, grad, None), shape)
        return grads

    return Op(name, forward, backward, fresh=True)


def _share(ahead: Array, own: Array, other: Array) -> Array:
    return np.where(own == other, 0.5, ahead | np.isnan(own) | np.isnan(other))


def _choose(condition: Array, a: Array, b: Array) -> Array:
    return (_core.where if a.dtype.kind == "f" else np.where)(condition, a, b)


def _where(needs: Needs, condition: Array, a: Array, b: Array) -> tuple[Array, Saved]:
    return _choose(condition, a, b), (condition, a.shape, b.shape)


def _where_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    condition, a_shape, b_shape = saved
    zero = np.zeros((), grad.dtype)
    return (
        None,
        sum_to_shape(_choose(condition, grad, zero), a_shape) if needs[1] else None,
        sum_to_shape(_choose(condition, zero, grad), b_shape) if needs[2] else None,
    )


_maximum, _minimum = partial(combine, "maximum"), partial(combine, "minimum")

add = _sum_op("add")
subtract = _sum_op("subtract")
multiply = Op("multiply", _multiply, _multiply_backward, fresh=True)
divide = Op("divide", _divide, _divide_backward, fresh=True)
where = Op("where", _where, _where_backward, fresh=True)

power = _rule(
    "pow",
    np.power,
    lambda a, b: np.where(b == 0, 0, b * a ** (b - 1)),
    lambda a, b: np.where((a == 0) & (b >= 0), 0, a**b * np.log(a)),
)
remainder = _rule("remainder", np.remainder, lambda a, b: 1, lambda a, b: -(a // b))
floor_divide = _rule("floor_divide", np.floor_divide)
maximum = _rule(
    "maximum", _maximum, lambda a, b: _share(a > b, a, b), lambda a, b: _share(b > a, b, a)
)
minimum = _rule(
    "minimum", _minimum, lambda a, b: _share(a < b, a, b), lambda a, b: _share(b < a, b, a)
)
at_least = _rule("clamp", _maximum, np.greater_equal, np.less)
at_most = _rule("clamp", _minimum, np.less_equal, np.greater)
between = _rule(
    "clamp",
    lambda x, low, high: _minimum(_maximum(x, low), high),
    lambda x, low, high: (x >= low) & (x <= high),
    lambda x, low, high: (x < low) & (low < high),
    lambda x, low, high: (x > high) | (high < low),
)
heaviside = _rule("heaviside", lambda x, at_zero: np.heaviside(x, at_zero).astype(x.dtype))

absolute = _rule("abs", np.abs, np.sign)
exp = _rule("exp", np.exp, lambda y: y, from_output=True)
expm1 = _rule("expm1", np.expm1, lambda y: y + 1, from_output=True)
sqrt = _rule("sqrt", np.sqrt, lambda y: 0.5 / y, from_output=True)
log = _rule("log", np.log, lambda x: 1 / x)
log1p = _rule("log1p", np.log1p, lambda x: 1 / (1 + x))
sin = _rule("sin", np.sin, np.cos)
cos = _rule("cos", np.cos, lambda x: -np.sin(x))
sign = _rule("sign", np.sign)
floor = _rule("floor", np.floor)
ceil = _rule("ceil", np.ceil)
rounded = _rule("round", np.round)
