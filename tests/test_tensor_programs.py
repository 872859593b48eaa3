"""Random programs run here and in PyTorch, and may differ only as docs/pytorch.md says.

FASTCLS_PROGRAMS sets how many programs are run.
"""

import os
import random
import re
from collections import deque

import numpy as np
import pytest
import torch
from layouts import layer
from tensor_programs import Writer, only_claims_a_gradient

import fastcls

PROGRAMS = int(os.environ.get("FASTCLS_PROGRAMS", 600))
LINES = 14

# Our errors for what the manual lists under "Refused, where PyTorch goes on".
REFUSED = [
    "uint8 index is ambiguous|an index has dtype float|is out of bounds for axis",
    "does not fit in u?int|out of bounds for u?int",
    "read-only or expanded",
    "was changed in place after the forward pass",
    "view of a leaf that requires a gradient, or of a tensor that was detached",
]
# PyTorch's errors for what it lists under "Accepted, where PyTorch refuses".
ACCEPTED = [
    "view size is not compatible",
    "tensors used as indices must be",
    "Can't detach views in-place",
    "cannot be interpreted as an integer|can be converted to an index|can't assign a numpy",
    "Index put requires the source and destination dtypes match",
    "value cannot be converted to type float without overflow",
    "with (a|two) bool tensors? is not|on a bool tensor|not implemented for 'Bool'|Boolean inputs",
    "refer to a single memory location",
    "created in no_grad mode|function that returns multiple views",
    "has been modified by an inplace operation|returned an invalid gradient",
    "has been detached in-place|moved into the graph interior",
]


class Run:
    """The variables of a program in one library."""

    def __init__(self, library, lines):
        self.library = library
        shared = np.arange(6, dtype=np.float32).reshape(2, 3)
        self.names = {"t": library, "np": np, "deque": deque, "shared": shared, "layer": layer}
        for line in lines:
            assert self.execute(line) is None

    @property
    def tensors(self):
        return {name: value for name, value in self.names.items() if name[0] == "x"}

    def execute(self, line):
        """Run a line, and return its error if it has one."""
        known = self.tensors
        try:
            exec(line, self.names)
            for name, x in self.tensors.items():
                _ = x.grad_fn  # PyTorch refuses some views only once it looks at their history
                if name not in known:
                    self.names[name] = self.row_major(x, known.values())
        except (RuntimeError, ValueError, IndexError, TypeError, OverflowError) as error:
            return error
        return None

    def row_major(self, x, others):
        """PyTorch lays out a new tensor like its inputs, where ours is always row-major."""
        if self.library is fastcls or x.is_contiguous():
            return x
        places = [other.untyped_storage().data_ptr() for other in others]
        is_new = x.untyped_storage().data_ptr() not in places
        if not is_new or np.shares_memory(values(x), self.names["shared"]):
            return x
        return x.contiguous()


def values(x):
    """Unlike `numpy()`, this leaves a channels-last tensor where it is."""
    return x._array if isinstance(x, fastcls.Tensor) else x.detach().numpy()


def assert_close(ours, theirs, what):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), what
    if not np.array_equal(ours, theirs, equal_nan=True):
        assert ours.dtype.kind == "f", f"{what}: {ours} is not {theirs}"
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, err_msg=what)


def differs_as_listed(ours, theirs, lines):
    """Whether PyTorch's tensors are in a state that the manual lists as deliberately different."""
    hides_writes = any(".data" in line or "shared" in line for line in lines)
    for name, x in theirs.tensors.items():
        if x.requires_grad and not x.is_floating_point():
            return True
        if x._base is None:
            continue
        if not ours.names[name].requires_grad:
            if hides_writes and x.requires_grad and not x._base.requires_grad:
                return True
        elif only_claims_a_gradient(x):
            rebuilt = "AsStrided" in type(x.grad_fn).__name__
            if rebuilt or hides_writes or not x._base.requires_grad:
                return True
    return False


def is_mistaken_for_a_leaf(error, run, lines):
    """PyTorch refuses writes amid views once their base is detached or one of them is a leaf."""
    return "leaf Variable" in str(error) and any(
        (x.requires_grad and not x._base.requires_grad)
        or any(f"{name}.requires_grad_()" in line for line in lines)
        for name, x in run.tensors.items()
        if x._base is not None
    )


def compare(ours, theirs):
    a, b = ours.tensors, theirs.tensors
    for name in b:
        assert_close(values(a[name]), values(b[name]), name)
        assert strides(a[name]) == strides(b[name]), f"{name}.stride()"
        assert a[name].is_contiguous() == b[name].is_contiguous(), f"{name}.is_contiguous()"
        if a[name].requires_grad or not only_claims_a_gradient(b[name]):
            assert a[name].requires_grad == b[name].requires_grad, f"{name}.requires_grad"
            assert a[name].is_leaf == b[name].is_leaf, f"{name}.is_leaf"
    assert_close(ours.names["shared"], theirs.names["shared"], "shared")
    assert aliases(ours) == aliases(theirs), "aliases"


def strides(x):
    """The strides that matter: of dimensions with several elements."""
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1 and x.numel()]


def aliases(run):
    """How the newest tensor is related to each other one: the same object, or the same memory."""
    *older, newest = run.tensors.values()
    array = values(newest)
    return np.shares_memory(array, run.names["shared"]), [
        (x is newest, np.shares_memory(array, values(x))) for x in older
    ]


def compare_gradients(ours, theirs):
    for name, x in theirs.tensors.items():
        if x.is_leaf:
            a, b = ours.names[name].grad, x.grad
            assert (a is None) == (b is None), f"{name}.grad is {a}, not {b}"
            if a is not None:
                # PyTorch's has NaN for 0 times infinity, and its shape may predate a `squeeze_`.
                expected = values(b).reshape(x.shape)
                found = np.where(np.isnan(expected), expected, values(a))
                assert_close(found, expected, f"{name}.grad")


def backward_line(rng, tensors):
    floats = [name for name, x in tensors.items() if x.is_floating_point()]
    terms = [
        f"({x} * t.arange(1, {x}.numel() + 1).view({x}.shape)).sum()"
        for x in rng.sample(floats, min(len(floats), 3))
    ]
    return f"({' + '.join(['t.zeros((), requires_grad=True)', *terms])}).backward()"


def is_listed(error, patterns):
    return any(re.search(pattern, str(error)) for pattern in patterns)


def check_program(seed, lines, images):
    """Append to `lines` each line that both libraries run, and compare them after each."""
    rng = random.Random(seed)
    writer = Writer(rng, images)
    ours, theirs = Run(fastcls, []), Run(torch, [])
    for step in range(LINES + 1):
        last = step == LINES
        lines.append(backward_line(rng, theirs.tensors) if last else writer.line(theirs.tensors))
        our_error, their_error = ours.execute(lines[-1]), theirs.execute(lines[-1])
        if our_error and not their_error:
            assert is_listed(our_error, REFUSED), f"only fastcls raises {our_error!r}"
        if their_error and not our_error:
            mistaken = is_mistaken_for_a_leaf(their_error, theirs, lines)
            assert mistaken or is_listed(their_error, ACCEPTED), (
                f"only PyTorch raises {their_error!r}"
            )
        if our_error or their_error or differs_as_listed(ours, theirs, lines):
            lines.pop()
            ours, theirs = Run(fastcls, lines), Run(torch, lines)
        else:
            compare(ours, theirs)
    compare_gradients(ours, theirs)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("part", range(4))
def test_random_programs_agree_with_pytorch(part, images):
    for seed in range(part, PROGRAMS // (2 if images else 1), 4):
        lines = []
        try:
            check_program(seed, lines, images)
        except AssertionError as error:
            error.add_note("\n".join([f"Program {seed}:", *lines]))
            raise
