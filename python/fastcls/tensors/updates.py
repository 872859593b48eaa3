"""Element-wise functions in place. Floats that are off the tape need no temporary."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from fastcls import _core
from fastcls.tensors import aliasing, elementwise, tape
from fastcls.tensors import tensor as _class
from fastcls.tensors.grad_mode import mode
from fastcls.tensors.promotion import NUMBERS, constant

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

Method: TypeAlias = "Callable[..., Tensor]"


def _is_plain(tensor: Tensor) -> bool:
    return tensor._array.dtype.kind == "f" and not (mode.recording and tensor._node)


def _updating(function: Method, formula: Callable[..., tuple[Any, ...]]) -> Method:
    """Return `function` in place.

    Given the arguments after the tensor, `formula` returns a name and the other operands for
    `_core.update`. An operand of None means that there is no such formula.
    """
    general = aliasing.in_place(function)

    def method(self: Tensor, *args: Any, **options: Any) -> Tensor:
        if not _is_plain(self):
            return general(self, *args, **options)
        name, *operands = formula(*args, **options)
        dtype, arrays = self._array.dtype, [self._array]
        for x in operands:
            if type(x) in NUMBERS:
                arrays.append(constant(x, dtype))
            elif isinstance(x, _class.Tensor) and x._array.dtype == dtype and _is_plain(x):
                arrays.append(x._array)
            else:
                return general(self, *args, **options)
        aliasing.check_writable(general.__name__, self)
        tape.mark_written((_core.update(name, *arrays),))
        return self

    formula.__qualname__ = general.__name__  # which Python names if the arguments do not fit
    return functools.update_wrapper(method, general)


def _scaling(function: Method, name: str, sign: int) -> Method:
    def formula(other: Any, *, alpha: Any = 1) -> tuple[Any, ...]:
        return (name, other) if alpha == 1 else ("add_scaled", other, sign * alpha)

    update = _updating(function, formula)

    @functools.wraps(update)
    def method(self: Tensor, other: Any, *scaled: Tensor, **options: Any) -> Tensor:
        if scaled:  # the old form, add_(alpha, other)
            return update(self, *scaled, alpha=other)
        return update(self, other, **options)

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
neg_: Method = _updating(elementwise.neg, lambda: ("multiply", -1))
abs_: Method = _updating(elementwise.absolute, lambda: ("absolute",))
exp_: Method = _updating(elementwise.exp, lambda: ("exp",))
log_: Method = _updating(elementwise.log, lambda: ("log",))
sqrt_: Method = _updating(elementwise.sqrt, lambda: ("sqrt",))


def activate_(input: Tensor, name: str, a: float = 0.0, b: float = 0.0) -> Tensor:
    """`elementwise.activate`, in place."""
    if not _is_plain(input):
        y = elementwise.relu(input) if name == "relu" else elementwise.activate(input, name, a, b)
        return aliasing.overwrite(name, input, y)
    aliasing.check_writable(name, input)
    _core.activate_in_place(input._array, name, a, b)
    tape.mark_written((input._array,))
    return input


def _activating(name: str) -> Method:
    return elementwise.named(lambda self: activate_(self, name), f"{name}_", f"`{name}`, in place.")


relu_: Method = _activating("relu")
sigmoid_: Method = _activating("sigmoid")
tanh_: Method = _activating("tanh")
