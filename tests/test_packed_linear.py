"""A linear layer with a packed weight, against float64 and for any number of rows."""

import numpy as np
import pytest
from harness import threads
from numpy.testing import assert_allclose, assert_array_equal

from fastcls import _core


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [(0, 3, 5), (2, 0, 3), (3, 4, 0), (7, 200, 1), (9, 31, 17), (29, 384, 70), (103, 790, 131)],
)
def test_packed_linear(isa, rows, inputs, outputs):
    rng = np.random.default_rng(rows)
    shapes = (rows, inputs), (outputs, inputs), outputs, (rows, outputs)
    x, weight, bias, residual = (rng.standard_normal(shape, np.float32) for shape in shapes)
    layer = weight, _core.pack_weight(weight), bias
    found = _core.packed_linear(x, *layer, residual, "relu")
    expected = np.maximum(x.astype(np.float64) @ weight.T + bias, 0) + residual
    assert_allclose(found, expected, atol=1e-5 * inputs**0.5 + 1e-6)
    for own in (slice(1), slice(2, 7), slice(5, None)):
        with threads(3):
            assert_array_equal(
                _core.packed_linear(x[own], *layer, residual[own], "relu"), found[own]
            )


def test_a_packed_weight_of_another_layer_is_refused():
    weight = np.ones((20, 4), np.float32)
    with pytest.raises(ValueError, match="the packed weight"):
        _core.packed_linear(weight, weight, _core.pack_weight(weight[:3]), None, None, "identity")
