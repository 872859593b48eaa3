"""Every case, against PyTorch and finite differences, on every instruction set and thread count."""

import re

import numpy as np
import pytest
import torch
from cases import CASES
from harness import (
    ISAS,
    Draw,
    assert_matches,
    differentiable,
    evaluate,
    guarded,
    instruction_set,
    output_weight,
    rounded,
    threads,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import fastcls

# Around one and two vectors, either side of the short-row limit, and enough work for threads.
SMALL = [(1, 1), (2, 3), (7, 8), (15, 17), (16, 16), (17, 33), (33, 64), (5, 65)]
LARGE = (131, 150)
TALL, WIDE = (4500, 5), (3, 4500)
NARROW = [(211, 1), (211, 2), (43, 4)]  # where products and cells put a row in each lane

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def large_sizes(case):
    narrow = NARROW if re.match("RNN|GRU|LSTM|linear|matmul", case.name) else []
    return [LARGE, *[TALL] * case.tall, *[WIDE] * case.wide, *narrow]


def inputs(case, size, seed=0):
    """Inputs that float32 holds exactly, so that one float64 reference serves both types."""
    return rounded(rounded(case.inputs(Draw(seed), *size), np.float32), np.float64)


@every_case
def test_matches_pytorch(case):
    for size in SMALL + large_sizes(case):
        arrays = inputs(case, size)
        expected = evaluate(torch, case, arrays)
        for dtype in (np.float32, np.float64):
            for isa in ISAS:
                with instruction_set(isa):
                    results = evaluate(fastcls, case, rounded(arrays, dtype))
                assert_matches(case, results, expected, dtype, f"{size} {dtype} {isa}")


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.smooth], ids=lambda case: case.name
)
def test_matches_finite_differences(case):
    step = 1e-6
    for size in [(2, 3), (17, 9), (3, 70)]:
        arrays = inputs(case, size)
        draw = Draw(1)
        directions = [draw.uniform(*a.shape) - 0.5 if differentiable(a) else None for a in arrays]

        def value(shift, arrays=arrays, directions=directions):
            moved = [
                a if v is None else np.asarray(a + shift * v)
                for a, v in zip(arrays, directions, strict=True)
            ]
            outputs, _ = evaluate(fastcls, case, moved)
            return sum((y * output_weight(i, y.shape)).sum() for i, y in enumerate(outputs))

        for isa in ISAS:
            with instruction_set(isa):
                _, grads = evaluate(fastcls, case, arrays)
                measured = (value(step) - value(-step)) / (2 * step)
            moving = [v for v in directions if v is not None]
            slope = sum((grad * v).sum() for grad, v in zip(grads, moving, strict=True))
            assert slope == pytest.approx(measured, rel=1e-5, abs=1e-5), f"{size} {isa}"


@every_case
def test_same_bits_at_any_thread_count(case):
    for size in large_sizes(case):
        arrays = rounded(inputs(case, size), np.float32)
        runs = []
        for count in (1, 2, 3, 7):
            with threads(count):
                outputs, grads = evaluate(fastcls, case, arrays)
            runs.append([array.tobytes() for array in outputs + grads])
        assert all(run == runs[0] for run in runs), size


def reversed_axes(array):
    return np.flip(guarded(np.flip(array))) if array.ndim else guarded(array)


def every_other(array):
    if array.ndim == 0:
        return guarded(array)
    return guarded(np.repeat(array, 2, -1))[..., 1::2]


def padded_rows(array):
    if array.ndim == 0:
        return guarded(array)
    return guarded(np.concatenate([array[..., :1], array], -1))[..., 1:]


def unaligned(array):
    memory = guarded(np.zeros(array.nbytes + 1, np.uint8), at_end=False)
    copy = memory[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def read_only(array):
    copy = guarded(array, at_end=False)
    copy.flags.writeable = False
    return copy


LAYOUTS = [
    guarded,
    read_only,
    reversed_axes,
    every_other,
    padded_rows,
    unaligned,
    lambda array: guarded(array.T).T,
    lambda array: array.astype(array.dtype.newbyteorder()),
]


@every_case
@settings(max_examples=6)
@given(
    size=st.tuples(st.integers(1, 40), st.integers(1, 80)),
    dtype=st.sampled_from([np.float32, np.float64]),
    isa=st.sampled_from(ISAS),
    seed=st.integers(0, 2**16),
)
def test_any_shape_and_layout_between_guard_pages(case, size, dtype, isa, seed):
    arrays = inputs(case, size, seed)
    expected = evaluate(torch, case, arrays)
    rng = np.random.default_rng([seed, *case.name.encode()])
    for layout in (guarded, lambda array: LAYOUTS[rng.integers(len(LAYOUTS))](array)):
        with instruction_set(isa):
            results = evaluate(
                fastcls,
                case,
                rounded(arrays, dtype),
                lambda a, layout=layout: layout(np.asarray(a)),
            )
        assert_matches(case, results, expected, dtype)
