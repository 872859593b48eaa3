"""Runs a case in either library, and compares the results."""

import ctypes
import mmap
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import fastcls
from fastcls import _core

ISAS = _core.available_isas()
# Error over the largest expected magnitude (or 1): a few hundred roundings of each type.
TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}


@dataclass
class Case:
    name: str
    function: Callable
    inputs: Callable
    smooth: bool = True  # its gradient is the derivative of its outputs
    exact: bool = True  # PyTorch's float64 result has float64's precision
    tall: bool = False  # also run with thousands of rows
    wide: bool = False  # also run with thousands of columns


class Fixed(np.ndarray):
    """An input that gets no gradient."""

    def __new__(cls, array):
        return array.view(cls)


class Draw:
    """Seeded inputs."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def normal(self, *shape):
        return self.rng.standard_normal(shape)

    def uniform(self, *shape):
        return self.rng.random(shape)

    def integers(self, high, *shape):
        return self.rng.integers(0, high, shape)

    def skewed(self, high, *shape):
        return (self.rng.zipf(1.5, shape) - 1) % high


def rounded(arrays, dtype):
    """Cast the float arrays."""
    return [np.asanyarray(a).astype(dtype) if a.dtype.kind == "f" else a for a in arrays]


def flattened(outputs):
    if isinstance(outputs, tuple | list):
        return [tensor for output in outputs for tensor in flattened(output)]
    return [outputs]


def differentiable(array):
    return array.dtype.kind == "f" and not isinstance(array, Fixed)


def output_weight(position, shape):
    return np.random.default_rng(position).standard_normal(shape, np.float32)


def evaluate(library, case, arrays, layout=np.array):
    """Return the outputs, then the gradients of a fixed random sum of them, as arrays."""
    tensors = [library.from_numpy(layout(a)).requires_grad_(differentiable(a)) for a in arrays]
    outputs = flattened(case.function(library, *tensors))
    terms = [
        (output * library.from_numpy(np.array(output_weight(i, tuple(output.shape))))).sum()
        for i, output in enumerate(outputs)
        if output.requires_grad
    ]
    if terms:
        sum(terms).backward()
    grads = [
        library.zeros_like(t) if t.grad is None else t.grad for t in tensors if t.requires_grad
    ]
    return [t.detach().numpy() for t in outputs], [grad.numpy() for grad in grads]


def assert_close(actual, expected, tolerance, note=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, note
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, note)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    if not (np.abs(actual - expected) <= tolerance * scale).all():
        np.testing.assert_allclose(actual, expected, 0, tolerance * scale, err_msg=note)


def assert_matches(case, results, expected, dtype, note=""):
    tolerance = TOLERANCE[dtype if case.exact else np.float32]
    for kind, ours, theirs in zip(("output", "gradient"), results, expected, strict=True):
        for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            assert a.dtype == (dtype if b.dtype.kind == "f" else b.dtype), f"{kind} {i} {note}"
            assert_close(a, b, tolerance, f"{kind} {i} {note}")


@contextmanager
def instruction_set(name):
    before = _core.isa()
    _core.select_isa(name)
    try:
        yield
    finally:
        _core.select_isa(before)


@contextmanager
def threads(count):
    before = fastcls.get_num_threads()
    fastcls.set_num_threads(count)
    try:
        yield
    finally:
        fastcls.set_num_threads(before)


_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(array, at_end=True):
    """Copy an array to where it touches a page that faults: just after it, or just before it."""
    page = mmap.PAGESIZE
    inner = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        assert _mprotect(memory.ctypes.data + offset, page, 0) == 0
    start = page + (inner - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
