"""Element-wise arithmetic with broadcasting. The operands of one call have one dtype.

`evaluate(name, *operands)` runs a formula of `kernels/elementwise.h`, or else the NumPy function
of that name, on our threads and without warnings. `update` writes the result into the first
operand, and `combine(name, a, b, out)` into any array.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastcls import _core
from fastcls._core import evaluate
from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved, quietly
from fastcls.ops.reductions import sum_to_shape


def _zero(like: Array) -> Array:
    return np.zeros((), like.dtype)


def _complement(p: Array) -> Array:
    return evaluate("subtract", memory.ONE[p.dtype], p)


def _successor(x: Array) -> Array:
    return evaluate("add", x, memory.ONE[x.dtype])


def _over(x: Array, numerator: float) -> Array:
    return evaluate("divide", np.array(numerator, x.dtype), x)


def _scaled(own: Array, factor: float) -> Array:
    """Multiply in place an array that nothing else holds."""
    return _core.update("multiply", own, np.array(factor, own.dtype))


def _negated(x: Array) -> Array:
    return evaluate("negative", x)


def _sum_op(operator: str, compute: Callable[..., Array] = evaluate) -> Op:
    def backward(grad: Array, shapes: Saved, needs: Needs) -> Grads:
        by_a = sum_to_shape(grad, shapes[0]) if needs[0] else None
        by_b = sum_to_shape(grad, shapes[1]) if needs[1] else None
        return by_a, _negated(by_b) if by_b is not None and operator == "subtract" else by_b

    return Op(
        operator,
        lambda needs, a, b: (compute(operator, a, b), (a.shape, b.shape)),
        backward,
        saves_no_values=True,
    )


def _multiply(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    saved = (a if needs[1] else None, b if needs[0] else None, a.shape, b.shape)
    return evaluate("multiply", a, b), saved


def _scale_in_place(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    return _core.update("multiply", a, b), (None, b, a.shape, b.shape)


def _multiply_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b, a_shape, b_shape = saved
    return (
        sum_to_shape(evaluate("chain", b, grad), a_shape) if needs[0] else None,
        sum_to_shape(evaluate("chain", a, grad), b_shape) if needs[1] else None,
    )


def _add_scaled(needs: Needs, a: Array, b: Array, c: Array) -> tuple[Array, Saved]:
    return evaluate("add_scaled", a, b, c), (a.shape, b.shape, c)


def _add_scaled_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a_shape, b_shape, c = saved
    by_b = evaluate("multiply", sum_to_shape(grad, b_shape), c) if needs[1] else None
    return sum_to_shape(grad, a_shape) if needs[0] else None, by_b, None


def _divide(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    return evaluate("divide", a, b), (a if needs[1] else None, b, a.shape)


def _divide_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b, a_shape = saved
    share = evaluate("chain_divide", grad, b)
    by_b = None
    if needs[1]:
        by_b = _negated(sum_to_shape(evaluate("chain", evaluate("divide", a, b), share), b.shape))
    return sum_to_shape(share, a_shape) if needs[0] else None, by_b


def _rule(
    name: str,
    function: str | Callable[..., Array],
    *slopes: Callable[..., Any],
    from_output: bool = False,
) -> Op:
    """Make an operation from a function, or its name for `evaluate`, and a slope for each operand.

    A slope is the derivative by one operand, as a function of all operands or, with `from_output`,
    of the output. Without slopes, the gradients are 0.
    """
    compute = partial(evaluate, function) if isinstance(function, str) else function

    def forward(needs: Needs, *operands: Array) -> tuple[Array, Saved]:
        y = compute(*operands)
        if not any(needs):
            return y, ()
        kept = () if not slopes else (y,) if from_output else operands
        return y, (tuple([x.shape for x in operands]), *kept)

    @quietly
    def backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
        grads: list[Array | None] = [None] * len(needs)
        for i, shape in enumerate(saved[0]):
            if needs[i] and slopes:
                grads[i] = _chain(slopes[i](*saved[1:]), grad, shape)
            elif needs[i]:
                grads[i] = memory.zeros(shape, grad.dtype)
        return grads

    return Op(name, forward, backward, owns_grads=True)


def _chain(slope: Any, grad: Array, shape: tuple[int, ...]) -> Array:
    """Return `slope * grad`, summed to `shape`. A `grad` of 0 gives 0 even at an infinite slope."""
    return sum_to_shape(evaluate("chain", memory.cast(np.asarray(slope), grad.dtype), grad), shape)


def _power(needs: Needs, a: Array, b: Array) -> tuple[Array, Saved]:
    y = evaluate("power", a, b) if a.dtype.kind == "f" else np.asarray(np.power(a, b, order="C"))
    return y, (a, b, y if needs[1] else None)


def _power_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    a, b, y = saved
    by_a = by_b = None
    if needs[0]:
        lowered = evaluate("power", a, evaluate("subtract", b, memory.ONE[b.dtype]))
        by_a = _chain(evaluate("chain", lowered, b), grad, a.shape)
    if needs[1]:
        slope = evaluate("multiply", y, evaluate("log", a))
        if np.count_nonzero(a) < a.size:
            slope = np.where((a == 0) & (b >= 0), 0, slope)
        by_b = _chain(slope, grad, b.shape)
    return by_a, by_b


def _trunc_divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return evaluate("trunc_divide", a, b)
    return evaluate("floor_divide", evaluate("subtract", a, evaluate("fmod", a, b)), b)


def _clamp(x: Array, low: Array, high: Array) -> Array:
    if x.dtype.kind == "f":
        return evaluate("clamp", x, low, high)
    return evaluate("minimum", evaluate("maximum", x, low), high)


def _heaviside(x: Array, at_zero: Array) -> Array:
    if x.dtype.kind == "f":
        return evaluate("heaviside", x, at_zero)
    return np.asarray(np.where(x == 0, at_zero, x > 0), order="C")


def _divergence(log_q: Array, p: Array, log_p: Array) -> Array:
    return _core.update("chain", evaluate("subtract", log_p, log_q), p)


def _divergence_slope(log_q: Array, p: Array) -> Array:
    slope = _successor(evaluate("subtract", evaluate("log", p), log_q))
    return _core.where(evaluate("equal", p, _zero(p)), _zero(p), slope, None)


def _divergence_of_logs(needs: Needs, log_q: Array, log_p: Array) -> tuple[Array, Saved]:
    p = evaluate("exp", log_p)
    terms = _divergence(log_q, p, log_p)
    return terms, (p, evaluate("add", terms, p) if needs[1] else None)


def _divergence_of_logs_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    p, slope = saved
    return (
        _core.update("negative", evaluate("chain", p, grad)) if needs[0] else None,
        evaluate("chain", slope, grad) if needs[1] else None,
    )


def _share(ahead: Array, own: Array, other: Array) -> Array:
    return np.where(own == other, 0.5, ahead | np.isnan(own) | np.isnan(other))


def _where(needs: Needs, condition: Array, a: Array, b: Array) -> tuple[Array, Saved]:
    return _core.where(condition, a, b, None), (condition, a.shape, b.shape)


def _where_backward(grad: Array, saved: Saved, needs: Needs) -> Grads:
    condition, a_shape, b_shape = saved
    zero = _zero(grad)
    return (
        None,
        sum_to_shape(_core.where(condition, grad, zero, None), a_shape) if needs[1] else None,
        sum_to_shape(_core.where(condition, zero, grad, None), b_shape) if needs[2] else None,
    )


add = _sum_op("add")
subtract = _sum_op("subtract")
negative = Op(
    "neg",
    lambda needs, x: (evaluate("negative", x), ()),
    lambda grad, saved, needs: (_negated(grad),),
    owns_grads=True,
    saves_no_values=True,
)
multiply = Op("multiply", _multiply, _multiply_backward, owns_grads=True)
divide = Op("divide", _divide, _divide_backward, owns_grads=True)
where = Op("where", _where, _where_backward, owns_grads=True)
power = Op("pow", _power, _power_backward, owns_grads=True)

add_ = _sum_op("add", _core.update)
subtract_ = _sum_op("subtract", _core.update)
scale_ = Op("multiply", _scale_in_place, _multiply_backward, owns_grads=True)
"""These three write into `a`. In `scale_`, `b` gets no gradient and shares no memory with `a`."""

add_scaled = Op("add", _add_scaled, _add_scaled_backward)
"""`a + b * c`, of floats, where `c` gets no gradient."""
addcmul = _rule(
    "addcmul",
    "addcmul",
    lambda *_: 1,
    lambda a, b, c, d: evaluate("multiply", c, d),
    lambda a, b, c, d: evaluate("multiply", b, d),
)
addcdiv = _rule(
    "addcdiv",
    "addcdiv",
    lambda *_: 1,
    lambda a, b, c, d: evaluate("divide", d, c),
    lambda a, b, c, d: _core.update(
        "divide", evaluate("divide", evaluate("multiply", b, _negated(d)), c), c
    ),
)
lerp = _rule(
    "lerp",
    "lerp",
    lambda a, b, c: _complement(c),
    lambda a, b, c: c,
    lambda a, b, c: evaluate("subtract", b, a),
)
prelu = _rule(
    "prelu",
    "prelu",
    lambda x, w: _core.where(evaluate("greater", x, _zero(x)), memory.ONE[x.dtype], w, None),
    lambda x, w: evaluate("minimum", x, _zero(x)),
)
remainder = _rule(
    "remainder", "remainder", lambda a, b: 1, lambda a, b: _negated(evaluate("floor_divide", a, b))
)
floor_divide = _rule("floor_divide", "floor_divide")
trunc_divide = _rule("div", _trunc_divide)
maximum = _rule(
    "maximum", "maximum", lambda a, b: _share(a > b, a, b), lambda a, b: _share(b > a, b, a)
)
minimum = _rule(
    "minimum", "minimum", lambda a, b: _share(a < b, a, b), lambda a, b: _share(b < a, b, a)
)
at_least = _rule("clamp", "maximum", np.greater_equal, np.less)
at_most = _rule("clamp", "minimum", np.less_equal, np.greater)
between = _rule(
    "clamp",
    _clamp,
    partial(evaluate, "within"),
    lambda x, low, high: (x < low) & (low < high),
    lambda x, low, high: (x > high) | (high < low),
)
heaviside = _rule("heaviside", _heaviside)
nan_to_num = _rule("nan_to_num", "nan_to_num", lambda x, *_: evaluate("isfinite", x))
"""`forward(needs, x, nan, infinity, minus infinity)`, where only `x` gets a gradient."""

divergence = _rule(
    "kl_div",
    lambda log_q, p: _divergence(log_q, p, evaluate("log", p)),
    lambda log_q, p: _negated(p),
    _divergence_slope,
)
"""`p * (log(p) - log_q)`, which is 0 where `p` is."""
divergence_of_logs = Op(
    "kl_div", _divergence_of_logs, _divergence_of_logs_backward, owns_grads=True
)
"""The same of `log(p)`."""

absolute = _rule("abs", "absolute", partial(evaluate, "sign"))
exp = _rule("exp", "exp", lambda y: y, from_output=True)
expm1 = _rule("expm1", "expm1", _successor, from_output=True)
sqrt = _rule("sqrt", "sqrt", lambda y: _over(y, 0.5), from_output=True)
reciprocal = _rule(
    "reciprocal", "reciprocal", lambda y: _scaled(evaluate("multiply", y, y), -1), from_output=True
)
rsqrt = _rule("rsqrt", "rsqrt", lambda y: _scaled(evaluate("cube", y), -0.5), from_output=True)
cube = _rule("pow", "cube", lambda x: _scaled(evaluate("multiply", x, x), 3))
logit = _rule("logit", "logit", partial(evaluate, "logit_slope"))
log = _rule("log", "log", partial(evaluate, "reciprocal"))
log2 = _rule("log2", "log2", lambda x: _over(x, math.log2(math.e)))
log10 = _rule("log10", "log10", lambda x: _over(x, math.log10(math.e)))
log1p = _rule("log1p", "log1p", lambda x: _core.update("reciprocal", _successor(x)))
sin = _rule("sin", "sin", partial(evaluate, "cos"))
cos = _rule("cos", "cos", lambda x: _negated(evaluate("sin", x)))
sign = _rule("sign", "sign")
floor = _rule("floor", "floor")
ceil = _rule("ceil", "ceil")
trunc = _rule("trunc", "trunc")
rounded = _rule("round", "rint")
