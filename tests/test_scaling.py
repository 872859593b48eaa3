"""How work is cut for teams larger than this machine, as bench/scaling.py reckons it."""

from contextlib import contextmanager
from functools import partial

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


def product(side, vectors):
    """A product that is some vectors wide, so that it costs the same on each instruction set."""
    lanes = {"avx512": 16, "avx2": 8}.get(_core.isa(), 4)
    return partial(fastcls.mm, fastcls.ones(side, side), fastcls.ones(side, vectors * lanes))


def test_a_large_team_is_not_woken_for_what_two_threads_would_share():
    for count, expected in ((2, 1), (64, 0)):
        with reckoned(count) as regions:
            product(72, 10)()
            assert regions() == expected


def test_the_team_shrinks_for_small_work_and_grows_back_for_large():
    small, large = product(112, 14), product(700, 88)
    with reckoned(64):
        whole = starting_cost(large)
        costs = [starting_cost(small) for _ in range(3000)]
        assert costs[0] == whole
        assert 0 < np.median(costs[-1000:]) < whole / 2
        costs = [starting_cost(large) for _ in range(20)]
        assert costs[-1] > whole / 2


def boosted_trees(members, outputs):
    rng = np.random.default_rng(0)
    bins = rng.integers(256, size=(6, 30_000), dtype=np.uint8)
    targets = (bins[0] // 90 == np.arange(outputs)[:, None]).astype(np.float32)
    weights = rng.random((members, 30_000), np.float32)
    logits = np.zeros((members, *targets.shape), np.float32)
    options = 3, 20, 0.3, 0.2, 9000, 5, 3, 1, 0
    return _core.boost_trees(bins, 4, targets, outputs > 1, weights, logits, *options)


def grouped_layer(groups):
    rng = np.random.default_rng(0)
    x, weight = (rng.random(s, np.float32) - 0.5 for s in [(700, groups * 90), (groups, 90, 72)])
    y = _core.grouped_linear(x, weight, weight[:, 0], True, 0.2, 5)
    return y, *_core.grouped_linear_backward(y[::-1], x, weight, y, 0.2, 0.1, True)


def muon_step(*shape):
    weight, grad, buffer = np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float32)
    _core.muon(weight, grad, buffer, 0.1, 0.9, 0.9, True, (3.4445, -4.775, 2.0315), 4, 1e-7)
    return weight, buffer


def convolution_gradients(channels, filters, kernel, groups=1, pooled=False):
    fastcls.manual_seed(0)
    layer = nn.Conv2d(channels, filters, kernel, groups=groups)
    y = layer(fastcls.randn(6, channels, 14, 14))
    (y.amax((2, 3)) if pooled else y).square().sum().backward()
    return layer.weight.grad.numpy(), layer.bias.grad.numpy()


def convolution_by(algorithm, channels, filters, taps, row_major):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((8, 14, 14, channels), np.float32).transpose(0, 3, 1, 2)
    weight = rng.standard_normal((filters, channels, taps, taps), np.float32)
    grad = rng.standard_normal((8, filters, 15 - taps, 15 - taps), np.float32)
    x = np.ascontiguousarray(x) if row_major else x
    needs = [False, True, True]
    return _core.convolution_backward(
        grad, x, weight, [1], [0], [1], 1, needs, row_major, algorithm
    )[1:]


def deep_product(rows, depth, cols):
    fastcls.manual_seed(0)
    return [(fastcls.randn(depth, rows).T @ fastcls.randn(depth, cols)).numpy()]


def recurrent_gradients(batch, bidirectional):
    fastcls.manual_seed(0)
    layer = nn.LSTM(16, 208, bidirectional=bidirectional)
    y, _ = layer(fastcls.randn(4, batch, 16))
    y.square().sum().backward()
    return y.detach().numpy(), *(each.grad.numpy() for each in layer.parameters())


def counted_ngrams(most):
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnop    "), (9000, 60))
    index = _core.NgramIndex(np.empty(0, np.uint64), np.empty(0, np.float32), 2)
    return index.count_new(letters.view("U60").ravel().tolist(), 2, most)


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        *[(boosted_trees, sizes) for sizes in [(1, 1), (2, 3)]],
        *[(grouped_layer, [groups]) for groups in (1, 3)],
        *[(muon_step, shape) for shape in [(128, 128), (2, 400, 125), (110, 150), (300, 280)]],
        (convolution_gradients, (64, 200, 3)),
        (convolution_gradients, (40, 150, 2)),
        (convolution_gradients, (128, 100, 5, 1, True)),
        (convolution_gradients, (192, 192, 5, 192)),
        *[
            (convolution_by, (algorithm, channels, filters, 3, row_major))
            for algorithm, filters in [("direct", 40), ("winograd_6x6", 64), ("sparse", 40)]
            for channels, row_major in [(64, False), (50, True)]
        ],
        (convolution_by, ("planar", 50, 6, 3, True)),
        *[(deep_product, sizes) for sizes in [(70, 4100, 130), (3, 2100, 900)]],
        *[(recurrent_gradients, options) for options in [(25, False), (40, True)]],
        *[(counted_ngrams, [most]) for most in (5000, 1 << 20)],
    ],
)
def test_large_teams_share_the_work_and_give_the_same_bits(call, arguments):
    with threads(1):
        expected = [each.tobytes() for each in call(*arguments)]
    for count in (3, 7, 16, 40):
        with reckoned(count) as regions:
            assert [each.tobytes() for each in call(*arguments)] == expected
            assert regions() > 0
    with threads(3):
        assert [each.tobytes() for each in call(*arguments)] == expected


@pytest.mark.parametrize("weighted", [False, True])
def test_a_training_row_gets_the_statistics_of_the_other_folds(weighted):
    rng = np.random.default_rng(0)
    rows, bounds, shares = 3000, np.array([0, 7, 1507, 1547]), np.float32([0.3, 0.2])
    cells = rng.integers(np.diff(bounds)[:, None], size=(3, rows), dtype=np.int32)
    folds, columns = rng.integers(5, size=rows), rng.integers(3, size=rows)
    weights = rng.random(rows) if weighted else None
    own = (columns[:, None] == [1, 2]) * 1.0
    own = np.column_stack((np.ones(rows), own)) * (weights[:, None] if weighted else 1)
    places = (cells + bounds[:-1, None]).T

    def tally(chosen):
        counts = np.zeros((bounds[-1], 3))
        np.add.at(counts, places[chosen], own[chosen, None])
        return counts, np.bincount(places[chosen].ravel(), minlength=bounds[-1])

    expected = np.empty((rows, 9), np.float32)
    for fold in range(5):
        counts, sizes = tally(folds != fold)
        counts[sizes < 2] = 0
        expected[folds == fold] = _core.cell_statistics(places[folds == fold], counts, shares)
    for count in (1, 2, 16):
        with reckoned(count):
            found = _core.out_of_fold_statistics(
                cells, bounds, folds, 5, 2, columns, weights, shares
            )
        for actual, wanted in zip(found, (*tally(folds >= 0), expected), strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-6)
