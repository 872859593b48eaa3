"""The matrix product at sizes that take several blocks, in each layout and way of packing."""

import itertools

import numpy as np
import pytest
from harness import ISAS, TOLERANCE, Draw, assert_close, guarded, instruction_set, threads

from fastcls import _core

SHAPES = [
    *((rows, 300, 290) for rows in (7, 8, 16, 32)),  # few rows, for which the product is transposed
    *((rows, 70, 83) for rows in (49, 50, 55, 97, 266)),  # rows that are left over from a group
    (301, 530, 620),  # several blocks of depth and of columns
    (300, 9, 2100),
    (2400, 40, 70),  # several blocks of rows
    (290, 2100, 3),  # slices of depth
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_layout_matches_numpy_with_the_same_bits_on_any_threads(shape, dtype):
    m, k, n = shape
    a, b = Draw(0).normal(m, k).astype(dtype), Draw(1).normal(k, n).astype(dtype)
    expected = np.einsum("mk,kn->mn", a, b, dtype=np.float64)
    layouts = [(guarded(x), guarded(x.T).T) for x in (a, b)]
    for isa, operands in itertools.product(ISAS, itertools.product(*layouts)):
        with instruction_set(isa), threads(1):
            product = _core.matmul(*operands)
            with threads(3):
                assert _core.matmul(*operands).tobytes() == product.tobytes()
        assert_close(product, expected, TOLERANCE[dtype])
