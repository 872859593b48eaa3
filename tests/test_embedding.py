"""Embedding tables in memory that fastcls did not allocate."""

import numpy as np
import pytest
import torch
from harness import assert_close

import fastcls


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("width", "stride"), [(64, 64), (144, 144), (70, 80)])
def test_bags_have_the_same_bits_wherever_the_table_starts(width, stride, dtype, isa):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50, width)).astype(dtype)
    ids, offsets = rng.integers(50, size=400), np.array([0, 1, 30, 30])

    def bags(t, table):
        arguments = map(t.from_numpy, (ids, table, offsets))
        return t.nn.functional.embedding_bag(*arguments, mode="mean").numpy()

    expected = bags(fastcls, values)
    assert_close(expected, bags(torch, values), 1e-6)
    memory = np.empty(51 * stride, dtype)
    for start in range(16):
        table = memory[start : start + 50 * stride].reshape(50, stride)[:, :width]
        table[:] = values
        np.testing.assert_array_equal(bags(fastcls, table), expected)
