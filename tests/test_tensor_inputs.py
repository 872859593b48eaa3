"""How Python and NumPy values are read: as indices, as data, and in casts."""

import enum
from collections import deque

import numpy as np
import pytest
import torch
from test_tensor import described

import fastcls

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Label(enum.IntEnum):
    CAT = 3


def test_a_list_of_index_lists_names_cells():
    x, rows, cols = fastcls.zeros(3, 3), [0, 1], [2, 0]
    x[[rows, cols]] = -1
    assert x.tolist() == [[0, 0, -1], [-1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "text",
    [
        *["x[[[0, 1], [2, 0]]]", "x[[np.array([0]), np.array([1])]]", "x[[slice(2), None, 1]]"],
        *["x[[t.tensor(0), t.tensor(1)]]", "x[[[0]] * 32]", "x[[0, 1]]", "x[[[0, 1]],]"],
        *["t.tensor([0, np.float64(1700000001.5)])", "t.tensor([np.float32(1), 0.1])"],
        *["t.tensor([np.int64(1), 0.1])", "t.tensor([0.5, t.tensor([0.1], dtype=t.float64)])"],
        *["t.tensor([[0.5], np.array([0.1])])", "t.tensor([np.int32(1), np.float32(0.5)])"],
        *["t.tensor(deque([0.1]))", "t.tensor([Label.CAT, True])", "t.Tensor(x)"],
        *["t.tensor([2**53 + 1, 0.5], dtype=t.long)", "t.tensor([np.float16(1), 0.1])"],
        *["x.byte().any(0)", "x.byte().all()", "-x.byte()", "(x > 1).square()", "(x > 1) ** True"],
        *["x[0].bincount(x[1])", "x[0, 0].transpose(0, -1)", "(x > 1).add(x > 4, alpha=2)"],
    ],
)
def test_matches_pytorch(text):
    names = {"np": np, "deque": deque, "Label": Label}
    ours, theirs = (
        eval(text, {**names, "t": t, "x": t.arange(9).view(3, 3)}) for t in (fastcls, torch)
    )
    assert described(ours) == described(theirs)


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("int64", [-(2**63)] * 3 + [2**31 + 256, -300, 1]),
        ("int32", [-(2**31)] * 4 + [-300, 1]),
        ("int16", [0, 0, 0, 0, -300, 1]),
        ("uint8", [0, 0, 0, 0, 212, 1]),
    ],
)
def test_floats_that_do_not_fit_cast_as_in_pytorch_on_x86(source, target, expected, isa):
    x = fastcls.tensor([np.nan, np.inf, -np.inf, 2**31 + 256, -300.7, 1.9] * 20, dtype=source)
    assert x.to(dtype=target).tolist() == expected * 20
    assert fastcls.zeros(120, dtype=target).copy_(x).tolist() == expected * 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x[np.array([1, 0, 1], np.uint8)]", "uint8 index is ambiguous"),
        ("x[list(np.array([1, 0, 1], np.uint8))] = 0", "uint8 index is ambiguous"),
        ("x[t.tensor(1).byte()]", "uint8 index is ambiguous"),
        ("x[t.zeros(0).bool()]", r"a mask has shape \(0,\)"),
        ("x[0] = np.float64('nan')", "nan does not fit in int64"),
        ("t.tensor([1.0, np.nan], dtype=t.int32)", "NaN"),
        ("t.tensor([np.float64(300)], dtype=t.uint8)", "300"),
        ("t.tensor([-1, 2**63])", "too large"),
        ("t.tensor([1, 'a'])", "a tensor holds numbers"),
        ("t.tensor([1, None])", "a tensor holds numbers"),
        ("loop = []; loop += [loop, loop]; t.tensor(loop)", "at most 64 dimensions"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises((ValueError, IndexError, TypeError, OverflowError), match=message):
        exec(text, {"t": fastcls, "np": np, "x": fastcls.arange(3)})


def test_a_masked_assignment_drops_leading_dimensions_of_one():
    x = fastcls.arange(3)
    x[x > 0] = fastcls.tensor([[7, 8]])
    assert x.tolist() == [0, 7, 8]
