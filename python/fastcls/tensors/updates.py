"""Element-wise functions in place. The common ones update floats with no temporary."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from fastcls import _core
from fastcls.ops import elementwise as elementwise_ops
from fastcls.ops import memory
from fastcls.ops.activation import activation_
from fastcls.tensors import aliasing, elementwise, tape
from fastcls.tensors import tensor as _class
from fastcls.tensors.grad_mode import mode
from fastcls.tensors.promotion import NUMBERS, constant

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

Method: TypeAlias = "Callable[..., Tensor]"


# The formulas whose gradients need none of the values that they overwrite.
_RECORDED = {
    "add": elementwise_ops.add_,
    "subtract": elementwise_ops.subtract_,
    "multiply": elementwise_ops.scale_,
}


def _is_plain(tensor: Tensor) -> bool:
    return tensor._array.dtype.kind == "f" and not (tensor._node and mode.recording)


def _update(name: str, target: Tensor, formula: str, *operands: Any) -> bool:
    """Try the direct update. Return False if it needs a temporary, or an operand is None."""
    if not _is_plain(target):
        return _update_recorded(name, target, formula, *operands)
    dtype, arrays = target._array.dtype, []
    for x in operands:
        if isinstance(x, _class.Tensor) and x._array.dtype == dtype and _is_plain(x):
            arrays.append(x._array)
        elif type(x) in NUMBERS:
            arrays.append(constant(x, dtype)._array)
        else:
            return _update_recorded(name, target, formula, *operands)
    aliasing.check_writable(name, target)
    tape.mark_written((_core.update(formula, target._array, *arrays),))
    return True


def _update_recorded(name: str, target: Tensor, formula: str, *operands: Any) -> bool:
    array = target._array
    if formula not in _RECORDED or array.dtype.kind != "f":
        return False
    [other] = operands
    if type(other) in NUMBERS:
        other = constant(other, array.dtype)
    if not isinstance(other, _class.Tensor) or other._array.dtype != array.dtype:
        return False
    if formula == "multiply" and (other._node or memory.same_owner(other._array, array)):
        return False
    aliasing.write(name, _RECORDED[formula], target, (other,))
    return True


def _updating(function: Method, plan: Callable[..., tuple[Any, ...]]) -> Method:
    """Return `function` in place. `plan` turns its other arguments into a formula and operands."""
    general = aliasing.in_place(function)
    name = plan.__qualname__ = general.__name__  # so that a TypeError from `plan` names the method

    @functools.wraps(general)
    def method(self: Tensor, *args: Any, **options: Any) -> Tensor:
        done = _update(name, self, *plan(*args, **options))
        return self if done else general(self, *args, **options)

    return method


def _scaling(function: Method, formula: str, sign: int) -> Method:
    general = aliasing.in_place(function)
    name = general.__name__

    @functools.wraps(general)
    def method(self: Tensor, other: Any, *scaled: Tensor, alpha: Any = 1) -> Tensor:
        if scaled:  # the old form, add_(alpha, other)
            alpha, [other] = other, scaled
        if alpha == 1:
            done = _update(name, self, formula, other)
        else:
            done = _update(name, self, "add_scaled", other, sign * alpha)
        return self if done else general(self, other, alpha=alpha)

    return method


def _clamp(min: Any = None, max: Any = None) -> tuple[Any, ...]:
    if min is None or max is None:
        return ("minimum", max) if min is None else ("maximum", min)
    return "clamp", min, max


add_: Method = _scaling(elementwise.add, "add", 1)
sub_: Method = _scaling(elementwise.sub, "subtract", -1)
mul_: Method = _updating(elementwise.mul, lambda other: ("multiply", other))
div_: Method = _updating(
    elementwise.div,
    lambda other, *, rounding_mode=None: ("divide", None if rounding_mode else other),
)
lerp_: Method = _updating(elementwise.lerp, lambda end, weight: ("lerp", end, weight))
addcmul_: Method = _updating(
    elementwise.addcmul, lambda tensor1, tensor2, *, value=1: ("addcmul", tensor1, tensor2, value)
)
addcdiv_: Method = _updating(
    elementwise.addcdiv, lambda tensor1, tensor2, *, value=1: ("addcdiv", tensor1, tensor2, value)
)
clamp_: Method = _updating(elementwise.clamp, _clamp)
neg_: Method = _updating(elementwise.neg, lambda: ("negative",))
abs_: Method = _updating(elementwise.absolute, lambda: ("absolute",))
exp_: Method = _updating(elementwise.exp, lambda: ("exp",))
log_: Method = _updating(elementwise.log, lambda: ("log",))
sqrt_: Method = _updating(elementwise.sqrt, lambda: ("sqrt",))


def activate_(input: Tensor, name: str, a: float = 0.0, b: float = 0.0) -> Tensor:
    """`elementwise.activate`, in place."""
    if input._array.dtype.kind != "f":
        y = elementwise.relu(input) if name == "relu" else elementwise.activate(input, name, a, b)
        return aliasing.overwrite(name, input, y)
    if input._node and mode.recording:
        return aliasing.write(name, activation_, input, (), name, a, b)
    aliasing.check_writable(name, input)
    _core.activate_in_place(input._array, name, a, b, ())
    tape.mark_written((input._array,))
    return input


def _activating(name: str) -> Method:
    return elementwise.named(lambda self: activate_(self, name), f"{name}_", f"`{name}`, in place.")


relu_: Method = _activating("relu")
sigmoid_: Method = _activating("sigmoid")
tanh_: Method = _activating("tanh")
