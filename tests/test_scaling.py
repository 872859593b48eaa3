"""How work is cut for teams larger than this machine, as bench/scaling.py reckons it."""

from contextlib import contextmanager

import numpy as np
import pytest
from harness import threads

import fastcls
from fastcls import _core, nn


@contextmanager
def reckoned(count):
    """Cut work for `count` threads, but run it on this one. Gives a count of the regions."""
    with threads(count):
        _core._reckon(True)
        try:
            yield lambda: _core._reckoned()[0]
        finally:
            _core._reckon(False)


def starting_cost(call):
    """The modelled nanoseconds for starting the call's regions, which grow with the team."""
    before = _core._reckoned()[4]
    call()
    return _core._reckoned()[4] - before


def test_a_reckoned_call_gives_the_same_bits():
    layer, x = nn.TransformerEncoderLayer(64, 4, 128).eval(), fastcls.randn(40, 24, 64)
    with threads(1):
        expected = layer(x)
    with reckoned(16) as regions:
        assert fastcls.equal(layer(x), expected)
        assert regions() > 0
    assert _core._reckoned() == (0, 0, 0, 0, 0)


def test_an_error_in_a_reckoned_region_leaves_the_reckoning_usable():
    x = fastcls.ones(200, 200)
    with reckoned(8) as regions:
        with pytest.raises(IndexError):
            nn.functional.one_hot(np.arange(100_000), 2)
        before = regions()
        assert (x @ x == 200).all()
        assert regions() > before


def test_a_large_team_is_not_woken_for_what_two_threads_would_share():
    x = fastcls.ones(64, 80)
    for count, expected in ((2, 1), (64, 0)):
        with reckoned(count) as regions:
            x @ fastcls.ones(80, 80)
            assert regions() == expected


def test_the_team_shrinks_for_small_work_and_grows_back_for_large():
    small, large = fastcls.ones(112, 112), fastcls.ones(700, 700)
    with reckoned(64):
        for _ in range(3):
            whole = starting_cost(lambda: large @ large)
        costs = [starting_cost(lambda: small @ small) for _ in range(3000)]
        assert costs[0] == whole
        assert 0 < np.median(costs[-1000:]) < whole / 2
        costs = [starting_cost(lambda: large @ large) for _ in range(40)]
        assert costs[-1] == whole
