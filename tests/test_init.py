"""Orthogonal initialisation at sizes that take several blocks of columns."""

import numpy as np
import pytest
from harness import assert_close

import fastcls


@pytest.mark.parametrize("shape", [(200, 200), (300, 70), (33, 500), (40, 4, 3, 3), (0, 5)])
def test_orthogonal_is_the_qr_decomposition_of_its_draws(shape):
    fastcls.manual_seed(1)
    draws = fastcls.randn(shape, dtype=fastcls.float64).flatten(1).numpy()
    wide = draws.shape[0] < draws.shape[1]
    q, r = np.linalg.qr(draws.T if wide else draws)
    q *= 2 * np.sign(r.diagonal())

    fastcls.manual_seed(1)
    weight = fastcls.nn.init.orthogonal_(fastcls.empty(shape, dtype=fastcls.float64), 2)
    assert_close(weight.flatten(1).numpy(), q.T if wide else q, 1e-12)
