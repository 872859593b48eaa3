"""The int8 kernels, against integer and float64 references."""

import math

import numpy as np
import pytest
from harness import ISAS, guarded, instruction_set, threads

from fastcls import _core
from fastcls.ops.int8 import TABLE_UNIT, pad_columns, round_along, round_for_product

# rows, groups, inputs, outputs
SHAPES = [(1, 1, 1, 1), (2, 3, 5, 7), (5, 1, 64, 16), (7, 2, 65, 83), (10, 1, 700, 410)]
SHAPES += [(3, 1, 130, 33), (4, 2, 31, 130), (401, 1, 33, 20)]
ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": np.vectorize(lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    "tanh": np.tanh,
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def product(
    x, values, scales=None, bias=None, smoothing=None, activation="identity", extra=None, norm=None
):
    scales = np.ones(values.shape[:2], "f4") if scales is None else scales
    bias = np.zeros_like(scales) if bias is None else bias
    packed = guarded(_core.pack_int8(guarded(values)))
    arrays = guarded(x.astype("f4")), packed, guarded(scales), guarded(bias)
    return _core.int8_linear(*arrays, smoothing, activation, extra, norm, 1e-5)


def grouped_product(x, weight):
    groups, _, inputs = weight.shape
    return np.einsum("ngi,goi->ngo", x.reshape(-1, groups, inputs), weight).reshape(len(x), -1)


def rounded_rows(x):
    """Return the integers and the units that the kernel makes of rows, by the format's rule."""
    fine = np.float32(720) / np.abs(x).max(1, keepdims=True)
    spans = pad_columns(np.rint(x * fine), 32).reshape(len(x), -1, 32)
    slack = np.float32(2.85)
    longest = np.sqrt((spans * spans).sum(2).max(1, keepdims=True)) + slack
    factor = fine * np.minimum(np.float32(127) / np.float32(720), (181 - slack) / longest)
    return np.rint(x * factor).astype(np.int64), 1 / factor


def assert_exact(x, values):
    groups, outputs, inputs = values.shape
    integers, units = rounded_rows(x.reshape(-1, inputs))
    sums = grouped_product(integers.reshape(x.shape), values.astype(np.int64))
    expected = sums.astype("f4") * units.reshape(-1, groups).repeat(outputs, 1)
    np.testing.assert_array_equal(product(x, values), expected)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_sums_are_those_of_integers(shape, isa, rng):
    rows, groups, inputs, outputs = shape
    values = round_for_product(rng.standard_t(3, (groups, outputs, inputs)))[0]
    assert_exact(rng.standard_t(3, (rows, groups * inputs)).astype("f4"), values)


def test_no_sum_overflows_where_rows_are_parallel_to_weights(isa, rng):
    """The first `size` inputs of each span are equally large, and the others are 0."""
    patterns = np.array([np.arange(256) % 32 < size for size in range(1, 33)], "f4")
    pairs = np.arange(256) % 16 == 0
    rows = np.vstack([patterns, pairs, rng.choice([-1, 1], (8, 256)), rng.normal(size=(8, 256))])
    rows = np.vstack([rows, -rows]).astype("f4")
    at_the_limits = np.zeros((2, 256), np.int8)
    at_the_limits[0, pairs], at_the_limits[1] = 64, np.resize([-128, -127] + [0] * 30, 256)
    assert_exact(rows, np.vstack([round_for_product(rows)[0], at_the_limits])[None])


@pytest.mark.parametrize("spoiled", [{0: 127, 16: -2}, {32: 100, 33: -110, 35: 104}])
def test_weights_that_could_overflow_are_refused(spoiled, isa):
    values = np.zeros((2, 20, 70), np.int8)
    values[1, 19, list(spoiled)] = list(spoiled.values())
    with pytest.raises(ValueError, match="too large for exact sums"):
        _core.pack_int8(values)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_result_is_close_to_float64s(activation, isa, rng):
    x, weight = rng.normal(3, 1, (9, 2 * 100)), rng.normal(0, 0.1, (2, 37, 100))
    bias, residual = rng.normal(size=(2, 37)).astype("f4"), rng.normal(size=(9, 2 * 37))
    smoothing = np.stack([np.full(200, 3), rng.uniform(0.5, 1.5, 200)])
    y = product(x, *round_for_product(weight), bias, smoothing, activation, residual)
    exact = grouped_product((x - smoothing[0]) * smoothing[1], weight) + bias.ravel()
    errors = y - (ACTIVATIONS[activation](exact) + residual)
    assert np.sqrt(np.mean(errors**2)) < 0.02  # Each rounding is a hundredth of the spread, of 1.
    assert np.abs(errors).max() < 0.08


def test_gelu_is_within_its_stated_error(isa):
    x = np.r_[np.linspace(-7, 7, 3001), -1e30, 1e30].astype("f4")[None]
    y = product(np.zeros((1, 1)), np.zeros((1, x.size, 1), "i1"), bias=x, activation="gelu")
    np.testing.assert_allclose(y, ACTIVATIONS["gelu"](x.astype("f8")), rtol=0, atol=2e-4)


@pytest.mark.parametrize("size", [0, 1e-45, 1e-28, 1e30, 1e37])
def test_rows_of_any_size_keep_their_precision(size, isa, rng):
    x, weight = size * rng.normal(size=(3, 50)), rng.normal(0, 0.1, (1, 5, 50))
    y = product(x, *round_for_product(weight))
    np.testing.assert_allclose(y, x @ weight[0].T, rtol=0, atol=0.05 * size + 1e-32)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_row_that_is_not_finite_gives_nan_and_spoils_no_other(value, activation, isa, rng):
    x, stored = rng.normal(size=(8, 70)), round_for_product(rng.normal(size=(1, 20, 70)))
    expected = product(x, *stored, activation=activation)
    x[1, 0] = x[6, 69] = value
    expected[[1, 6]] = np.nan
    np.testing.assert_array_equal(product(x, *stored, activation=activation), expected)


@pytest.mark.parametrize("groups", [1, 3])
def test_a_row_has_the_same_bits_in_any_batch_on_any_threads_and_instructions(groups, rng):
    x, residual = rng.normal(size=(40, groups * 900)), rng.normal(size=(40, groups * 500))
    stored = round_for_product(rng.normal(0, 0.03, (groups, 500, 900)))
    options = rng.normal(size=(groups, 500)), rng.normal(size=(2, groups * 900)), "gelu"
    expected = product(x, *stored, *options, residual)
    for isa in ISAS:
        for count, rows in [(1, slice(40)), (3, slice(40)), (5, slice(3, 16)), (2, slice(39, 40))]:
            with instruction_set(isa), threads(count):
                y = product(x[rows], *stored, *options, residual[rows])
            np.testing.assert_array_equal(y, expected[rows])


@pytest.mark.parametrize(("rows", "groups"), [(1, 1), (7, 3), (40, 1), (40, 3)])
@pytest.mark.parametrize("count", [1, 3])
def test_a_joined_layer_norm_has_the_bits_of_a_separate_one(rows, groups, count, isa, rng):
    x, stored = (
        rng.normal(size=(rows, groups * 900)),
        round_for_product(rng.normal(size=(groups, 333, 900))),
    )
    norm = guarded(rng.normal(size=(2, groups * 333)).astype("f4"))
    with threads(count):
        expected = _core.layer_norm(product(x, *stored), *norm, 1e-5)[0]
        np.testing.assert_array_equal(product(x, *stored, norm=norm), expected)


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize(("cell", "gates"), [("RNN_TANH", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_is_close_to_float64s(cell, gates, directions, isa, rng):
    sizes, units = np.array([53, 53, 30, 25, 24, 2, 1]), 19
    x = rng.normal(size=(6, 11))[rng.integers(6, size=sizes.sum())]  # The rows repeat.
    weights = [rng.normal(0, 0.15, (directions, gates * units, n)) for n in (11, units)]
    biases, stored = rng.normal(size=(2, directions, gates * units)), []
    for weight, bias in zip(weights, biases, strict=True):
        values, scales = round_for_product(weight)
        stored += guarded(_core.pack_int8(values)), scales, bias
    floats = [array[d] for d in range(directions) for array in (*weights, *biases)]
    with threads(3):
        y = _core.int8_recurrent(cell, guarded(x.astype("f4")), sizes, *stored)
    expected = _core.recurrent(cell, x, sizes, None, None, floats, False)[0]
    np.testing.assert_allclose(y, expected, rtol=0, atol=0.03)
    longest = sizes.cumsum() - sizes
    alone = _core.int8_recurrent(cell, x[longest], np.ones_like(sizes), *stored)
    np.testing.assert_array_equal(alone, y[longest])


@pytest.mark.parametrize("width", [1, 16, 37, 64, 115, 200])
def test_tables_sum_their_rows(width, isa, rng):
    table, ids = rng.normal(size=(30, width)), rng.integers(30, size=(5, 20), dtype="i4")
    ids[0, 0] = 29

    values, scales = round_along(table, 1)
    assert (np.abs(values * scales - table) <= 0.501 * scales).all()
    y = _core.int8_lookup(guarded(pad_columns(values, TABLE_UNIT)), scales.ravel(), ids, width)
    np.testing.assert_allclose(y, (values * scales.astype("f8"))[ids].sum(1), atol=1e-5)

    values, scales = round_along(table, 0)
    heights, bias = rng.normal(size=100).astype("f4"), rng.normal(size=width)
    spans = np.array([[0, 0], [0, 1], [1, 100], [50, 53]])
    stored = guarded(pad_columns(values, TABLE_UNIT)), scales.ravel(), bias
    y = _core.int8_sparse_linear(*stored, guarded(ids.ravel()), heights, spans)
    terms = (values * scales.astype("f8"))[ids.ravel()] * heights[:, None]
    np.testing.assert_allclose(y, [terms[a:b].sum(0) + bias for a, b in spans], atol=2e-5)
