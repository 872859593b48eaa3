"""Recurrent layers at sizes where their kernel changes its schedule."""

import numpy as np
import pytest
import torch
from harness import assert_close, threads

import fastcls

# kind, steps, batch, inputs, hidden, how many distinct input rows (None: all), packed
SIZES = {
    "segments of small weights": ("LSTM", 90, 50, 8, 48, None, False),
    "segments of large weights": ("GRU", 300, 14, 40, 150, None, False),
    "weights larger than a core's cache": ("LSTM", 3, 11, 8, 387, None, True),
    "segments of packed rows": ("GRU", 160, 60, 26, 64, 9, True),
    "one sequence": ("LSTM", 200, 1, 32, 32, 5, False),
    "repeated rows": ("RNN", 12, 30, 33, 67, 40, False),
    "repeated rows and large weights": ("LSTM", 20, 7, 64, 130, 12, False),
    "one repeated row": ("GRU", 8, 20, 50, 24, 1, False),
    "too few repeats to use": ("GRU", 8, 40, 26, 24, 150, False),
}


def run(t, size, dtype):
    """Return the outputs, with and without a tape, and every gradient of a bidirectional layer."""
    kind, steps, batch, inputs, hidden, distinct, packed = size
    rng = np.random.default_rng(0)
    layer = getattr(t.nn, kind)(inputs, hidden, bidirectional=True, dtype=getattr(t, dtype))
    state = {
        name: t.from_numpy(rng.uniform(-0.1, 0.1, tuple(value.shape)).astype(dtype))
        for name, value in layer.state_dict().items()
    }
    layer.load_state_dict(state)
    rows = rng.normal(size=(steps * batch, inputs)).astype(dtype)
    if distinct:
        rows = rows[rng.integers(distinct, size=len(rows))]
    x = t.from_numpy(rows.reshape(steps, batch, inputs)).requires_grad_()
    lengths = t.from_numpy(-np.sort(-rng.integers(1, steps + 1, batch)))

    def forward():
        given = t.nn.utils.rnn.pack_padded_sequence(x, lengths) if packed else x
        output, last = layer(given)
        return output.data if packed else output, last[1] if kind == "LSTM" else last

    outputs = forward()
    weights = [t.from_numpy(rng.normal(size=tuple(y.shape)).astype(dtype)) for y in outputs]
    sum((y * weight).sum() for y, weight in zip(outputs, weights, strict=True)).backward()
    with t.no_grad():
        untaped = forward()
    gradients = [x.grad, *(parameter.grad for parameter in layer.parameters())]
    return [tensor.detach().numpy() for tensor in (*outputs, *untaped, *gradients)]


@pytest.mark.parametrize("name", SIZES)
def test_matches_pytorch(name):
    expected = run(torch, SIZES[name], "float64")
    for dtype, tolerance in [("float64", 1e-12), ("float32", 2e-5)]:
        for ours, theirs in zip(run(fastcls, SIZES[name], dtype), expected, strict=True):
            assert_close(ours, theirs, tolerance)


@pytest.mark.whole_model
@pytest.mark.parametrize("name", SIZES)
def test_same_bits_at_any_thread_count(name):
    results = []
    for count in (1, 2, 5):
        with threads(count):
            results.append(run(fastcls, SIZES[name], "float64"))
    for result in results[1:]:
        assert all(map(np.array_equal, result, results[0]))


def test_rows_that_differ_in_their_last_bit_stay_apart(isa):
    x = np.ones((256, 40), np.float32)
    x[:, 0] = 1e6  # hides the other columns from the hash
    x[1::2, 39] = np.nextafter(np.float32(1), np.float32(2))
    cell = fastcls.nn.RNNCell(40, 64, bias=False, nonlinearity="relu")
    with fastcls.no_grad():
        cell.weight_ih.zero_()[:, 39] = 1
        np.testing.assert_array_equal(cell(fastcls.from_numpy(x))[:, 0].numpy(), x[:, 39])


def test_the_gradient_of_a_row_that_repeats_often_does_not_drift():
    cell = fastcls.nn.RNNCell(32, 64)
    for parameter in cell.parameters():
        fastcls.nn.init.zeros_(parameter)
    (cell(fastcls.ones(50_000, 32)) * 0.1).sum().backward()
    np.testing.assert_allclose(cell.weight_ih.grad.numpy(), 5000, rtol=1e-5)
