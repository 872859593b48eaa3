"""Comparisons and logic, element by element. They have no gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls._core import evaluate
from fastcls.tensors import dtypes
from fastcls.tensors.elementwise import Binary, Unary, named
from fastcls.tensors.promotion import promote
from fastcls.tensors.record import to_array, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_FEW_TESTS = 8  # for up to this many test elements, comparing with each is quicker than np.isin


def _comparison(name: str, ufunc: str) -> Binary:
    def function(input: Any, other: Any) -> Tensor:
        if type(other) is int and (array := to_array(input)).dtype.kind in "iu":
            try:
                return wrap(evaluate(ufunc, array, np.array(other, array.dtype)))
            except OverflowError:  # NumPy is exact even if the dtype cannot hold the number
                return wrap(np.asarray(getattr(np, ufunc)(array, other), order="C"))
        a, b = promote(input, other)
        return wrap(evaluate(ufunc, a._array, b._array))

    return named(function, name, f"Return where `input` is {ufunc} `other`.")


def _bitwise(name: str) -> Binary:
    def function(input: Any, other: Any) -> Tensor:
        a, b = promote(input, other)
        return wrap(evaluate(name, a._array, b._array))

    return named(function, name, f"`numpy.{name}` of booleans or integers.")


def _logical(name: str) -> Callable[..., Tensor]:
    def function(*operands: Any) -> Tensor:
        return wrap(evaluate(name, *[to_array(x, dtypes.boolean) for x in operands]))

    return named(function, name, f"`numpy.{name}` of tensors.")


def _test(name: str) -> Unary:
    return named(lambda input: wrap(evaluate(name, to_array(input))), name, f"`numpy.{name}`")


eq: Binary = _comparison("eq", "equal")
ne: Binary = _comparison("ne", "not_equal")
lt: Binary = _comparison("lt", "less")
le: Binary = _comparison("le", "less_equal")
gt: Binary = _comparison("gt", "greater")
ge: Binary = _comparison("ge", "greater_equal")
logical_and: Binary = _logical("logical_and")
logical_or: Binary = _logical("logical_or")
logical_xor: Binary = _logical("logical_xor")
logical_not: Unary = _logical("logical_not")
bitwise_and: Binary = _bitwise("bitwise_and")
bitwise_or: Binary = _bitwise("bitwise_or")
bitwise_xor: Binary = _bitwise("bitwise_xor")
bitwise_not: Unary = _test("bitwise_not")
isnan: Unary = _test("isnan")
isinf: Unary = _test("isinf")
isfinite: Unary = _test("isfinite")


def isin(elements: Any, test_elements: Any, *, invert: bool = False) -> Tensor:
    """Return where `elements` are among `test_elements`, or with `invert` where they are not."""
    a, b = promote(elements, test_elements)
    if 0 < b._array.size <= _FEW_TESTS:
        found = functools.reduce(logical_or, [eq(a, value) for value in b.detach().reshape(-1)])
        return logical_not(found) if invert else found
    return wrap(np.asarray(np.isin(a._array, b._array, invert=invert), order="C"))


def equal(input: Any, other: Any) -> bool:
    """Return whether two tensors have the same shape and elements."""
    return np.array_equal(to_array(input), to_array(other))


def isclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Return where `|input - other| <= atol + rtol * |other|`."""
    close = np.isclose(to_array(input), to_array(other), rtol, atol, equal_nan)
    return wrap(np.asarray(close, order="C"))


def allclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Return whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan)._array.all())
