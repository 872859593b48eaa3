"""Inputs on which the obvious formula gives a wrong number."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcls as torch
from fastcls import nn
from fastcls.nn import functional as F

pytestmark = pytest.mark.usefixtures("isa")

INF, NAN, LN2 = math.inf, math.nan, math.log(2)
TINY = math.log1p(math.exp(-20))
ULPS = 4e-7


def leaf(values):
    return torch.tensor(values, requires_grad=True)


def row(values, width):
    """One row of logits, padded with classes that have no probability."""
    return leaf([values + [-INF] * (width - len(values))])


both_layouts = pytest.mark.parametrize("width", [3, 100])


@both_layouts
@pytest.mark.parametrize(
    "loss",
    [
        lambda x: F.cross_entropy(x, [0]),
        lambda x: F.cross_entropy(x, F.one_hot([0], x.size(1)).float()),
        lambda x: F.nll_loss(F.log_softmax(x, 1), [0]),
        lambda x: -F.log_softmax(x, 1)[0, 0],
    ],
)
def test_small_losses_and_their_gradients_are_exact(loss, width):
    x = row([20.0, 0.0], width)
    value = loss(x)
    value.backward()
    assert value.item() == pytest.approx(TINY, rel=ULPS, abs=0)
    assert x.grad[0, :3].tolist() == pytest.approx([-TINY, TINY, 0], rel=2e-6, abs=0)


@pytest.mark.parametrize(("logit", "target"), [(-20.0, 0.0), (20.0, 1.0)])
def test_small_binary_losses_are_exact(logit, target):
    x = leaf([logit])
    loss = F.binary_cross_entropy_with_logits(x, [target])
    loss.backward()
    assert loss.item() == pytest.approx(TINY, rel=ULPS, abs=0)
    assert abs(x.grad.item()) == pytest.approx(TINY, rel=ULPS, abs=0)
    assert F.binary_cross_entropy([1e-9], [0.0]).item() == pytest.approx(1e-9, rel=ULPS, abs=0)


def test_small_values_of_composed_functions_are_exact():
    assert torch.logsumexp(torch.tensor([0.0, -20.0]), 0).item() == pytest.approx(
        TINY, rel=1e-6, abs=0
    )
    loss = F.linear_cross_entropy([[1.0]], [[20.0], [0.0]], [0])
    assert loss.item() == pytest.approx(TINY, rel=ULPS, abs=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 6e-7), (np.float64, 2e-15)])
@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (torch.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (torch.tanh, np.tanh),
        (lambda x: F.softplus(x, threshold=100), lambda x: np.log1p(np.exp(x))),
        (F.elu, lambda x: np.where(x > 0, x, np.expm1(x))),
    ],
)
def test_activations_keep_relative_precision(function, reference, dtype, tolerance):
    sizes = np.geomspace(1e-20, 80, 5000)
    x = np.concatenate([-sizes, sizes]).astype(dtype)
    np.testing.assert_allclose(
        function(torch.from_numpy(x)), reference(x.astype(np.longdouble)), tolerance
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log2", "log10", "log1p"])
def test_exponentials_and_logarithms_over_the_whole_range(name, dtype):
    limits = np.finfo(dtype)
    sizes = np.geomspace(float(limits.smallest_subnormal), float(limits.max) / 2, 4000)
    powers = np.linspace(0, 1.2, 4000) * math.log(limits.max)  # past overflow and underflow
    near_one = 1 + np.concatenate([sizes, -sizes])
    special = [0, 1, limits.max, INF, NAN]
    x = np.concatenate([sizes, powers, near_one, special]).astype(dtype)
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype(dtype)
    actual = getattr(torch, name)(torch.from_numpy(x)).numpy()
    np.testing.assert_allclose(actual, expected, 3 * limits.eps, limits.smallest_subnormal)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def test_logarithms_of_whole_powers_are_whole():
    assert torch.tensor([2.0**i for i in range(-149, 128)]).log2().tolist() == [*range(-149, 128)]
    for dtype, count in [(torch.float32, 11), (torch.float64, 23)]:
        powers = torch.tensor([10.0**i for i in range(count)], dtype=dtype)
        assert powers.log10().tolist() == [*range(count)]


@both_layouts
def test_zero_times_infinity_in_soft_targets(width):
    x = row([0.0, 0.0], width)
    loss = F.cross_entropy(x, F.one_hot([0], width).float())
    loss.backward()
    assert loss.item() == pytest.approx(LN2)
    assert x.grad[0].tolist() == [-0.5, 0.5] + [0] * (width - 2)


def test_zero_times_infinity_elsewhere():
    x = leaf([-INF, INF, -INF])
    losses = F.binary_cross_entropy_with_logits(x, [0.0, 1.0, 1.0], reduction="none")
    losses.sum().backward()
    assert losses.tolist() == [0, 0, INF]
    assert x.grad.tolist() == [0, 0, -1]
    assert F.binary_cross_entropy_with_logits([-INF], [1.0], weight=[0.0]).item() == 0
    assert F.cross_entropy([[0.0, -INF]], [1], weight=[1.0, 0.0], reduction="sum").item() == 0
    assert F.nll_loss([[0.0, -INF]], [1], weight=[1.0, 0.0], reduction="sum").item() == 0


@pytest.mark.parametrize(
    "function", [F.silu, F.gelu, lambda x: F.gelu(x, "tanh"), F.softplus, F.mish, F.hardswish]
)
def test_gated_activations_have_limits(function):
    x = leaf([-INF, INF, -1e30, 1e30])
    y = function(x)
    y.backward(torch.ones(4))
    assert y.tolist() == [0, INF, 0, np.float32(1e30)]
    assert x.grad.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 12), (np.float64, 37)])
def test_gelu_keeps_its_digits_far_into_the_tail(dtype, reach):
    x = np.linspace(-reach, reach, 2001, dtype=dtype)
    expected = np.array([v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()])
    # Rounding x * x, or x over the root of 2, moves the result by that many units.
    allowed = np.finfo(dtype).eps * (4 + 2 * x * x) * abs(expected)
    assert (abs(F.gelu(torch.from_numpy(x)).numpy() - expected) <= allowed).all()


@both_layouts
@pytest.mark.parametrize("junk", [-INF, INF, NAN])
@pytest.mark.parametrize(
    "loss",
    [
        F.cross_entropy,
        lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1),
        lambda x, y: F.cross_entropy(x, y, reduction="none").sum() * 3,
        lambda x, y: F.cross_entropy(x, [0, 0], reduction="none")[0],
        lambda x, y: F.nll_loss(F.log_softmax(x, 1), y),
    ],
)
def test_ignored_rows_do_not_leak(loss, junk, width):
    x = leaf([[0.5] * width, [junk] * width])
    value = loss(x, [1, -100])
    value.backward()
    assert math.isfinite(value.item())
    assert x.grad[1].tolist() == [0] * width
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_ignored_rows_do_not_leak_into_a_fused_linear_layer(reduction):
    x, weight, bias = (
        leaf([[1.0, 2.0], [NAN, INF]]),
        leaf([[1.0, 0.0], [0.0, 1.0]]),
        leaf([0.0, 0.0]),
    )
    F.linear_cross_entropy(
        x, weight, [0, -100], linear_bias=bias, reduction=reduction
    ).sum().backward()
    assert x.grad[1].tolist() == [0, 0]
    assert weight.grad.isfinite().all()
    assert bias.grad.isfinite().all()


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("arguments", [([-100, -100],), ([0, 0], [0.0, 1.0])])
def test_nothing_to_average(loss, arguments):
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    value = loss(x, *arguments)
    value.backward()
    assert math.isnan(value.item())
    assert not x.grad.any()


@both_layouts
def test_large_logits(width):
    x = row([3e8, 3e8], width)
    assert F.cross_entropy(x, [0]).item() == pytest.approx(LN2)
    assert F.log_softmax(x, 1)[0, 0].item() == pytest.approx(-LN2)


@pytest.mark.parametrize("width", [2, 19, 100])
@pytest.mark.parametrize(
    "function",
    [
        *[
            F.relu,
            F.leaky_relu,
            F.elu,
            F.selu,
            F.gelu,
            F.silu,
            F.softplus,
            F.hardtanh,
            F.hardsigmoid,
            F.hardswish,
            F.mish,
        ],
        *[torch.sigmoid, torch.tanh, torch.sign, torch.max, torch.min, torch.norm],
        lambda x: torch.heaviside(x, torch.tensor(0.5)),
        lambda x: x.max(1).values,
        lambda x: x.topk(2).values,
        lambda x: x.clamp(0, 1),
        lambda x: torch.maximum(torch.zeros(1), x),
        lambda x: F.softmax(x, 1)[:, 0],
        lambda x: F.log_softmax(x, 1)[:, 0],
        lambda x: F.cross_entropy(x, [0]),
        lambda x: F.dropout(x, 0.99),
        lambda x: F.layer_norm(x, x.shape[1:])[:, 0],
        lambda x: F.embedding_bag([list(range(x.size(1)))], x.T, mode="max"),
        *[
            lambda x, loss=loss: loss(x, torch.zeros_like(x))
            for loss in (
                F.l1_loss,
                F.mse_loss,
                F.binary_cross_entropy,
                F.binary_cross_entropy_with_logits,
            )
        ],
        lambda x: nn.Sequential(nn.Linear(x.size(1), 3), nn.ReLU())(x),
        lambda x: nn.RNNCell(x.size(1), 3, nonlinearity="relu")(x),
        lambda x: nn.GRU(x.size(1), 3)(x)[0],
        lambda x: nn.LSTM(x.size(1), 3)(x)[0],
    ],
)
def test_nan_comes_out(function, width):
    x = torch.full((1, width), 0.5)
    x[0, -1] = NAN
    assert function(x).isnan().any()


MILLION = 1_000_000


def tenths(*shape):
    return torch.full(shape, 0.1)


def gradient_of(parameter, function):
    parameter.requires_grad = True
    output = function(parameter)
    output.backward(tenths(*output.shape))
    return parameter.grad


@pytest.mark.parametrize(
    "total",
    [
        lambda ids: gradient_of(torch.zeros(3, 2), lambda w: F.embedding(ids, w))[0],
        lambda ids: gradient_of(torch.zeros(3, 2), lambda w: F.embedding_bag(ids[:, None], w))[0],
        lambda ids: gradient_of(torch.zeros(3), lambda w: w[ids])[0],
        lambda ids: gradient_of(torch.zeros(3, 2), lambda w: w[ids, ids])[0, 0],
        lambda ids: gradient_of(torch.zeros(3), lambda w: w.gather(0, ids))[0],
        lambda ids: gradient_of(torch.zeros(2), lambda b: torch.zeros(MILLION, 2) + b),
        lambda ids: gradient_of(
            torch.zeros(2), lambda b: F.linear(torch.ones(MILLION, 1), torch.ones(2, 1), b)
        ),
        lambda ids: gradient_of(torch.zeros(2, 2), lambda w: F.linear(torch.ones(MILLION, 2), w)),
        lambda ids: F.embedding_bag(ids[None], tenths(1, 2), mode="sum"),
        lambda ids: tenths(MILLION).sum(),
        lambda ids: tenths(MILLION, 2).sum(0),
        lambda ids: tenths(2, MILLION).sum(1),
        lambda ids: tenths(MILLION).cumsum(0)[-1],
        lambda ids: tenths(MILLION) @ torch.ones(MILLION),
        lambda ids: F.l1_loss(tenths(MILLION), torch.zeros(MILLION), reduction="sum"),
        lambda ids: F.nll_loss(-tenths(MILLION, 1), ids, reduction="sum"),
        lambda ids: F.cross_entropy(torch.zeros(MILLION, 2), ids, reduction="sum") / LN2 / 10,
    ],
)
def test_long_sums_do_not_drift(total):
    np.testing.assert_allclose(total(torch.zeros(MILLION, dtype=torch.long)), 100_000, 1e-5)


def test_many_classes_do_not_drift():
    x = torch.zeros(1, 100_000)
    x[0, 0] = 2.3
    assert F.softmax(x, 1).double().sum().item() == pytest.approx(1, rel=2e-6)


def test_normalisation_with_a_large_mean():
    x = torch.tensor([[1e4 - 1, 1e4 + 1] * 50])
    np.testing.assert_allclose(F.layer_norm(x, (100,)).abs(), 1, 1e-4)
    np.testing.assert_allclose(F.batch_norm(x.T, None, None, training=True).abs(), 1, 1e-4)


@pytest.mark.parametrize("shape", [(1, 77), (1000, 2)])
def test_normalisation_of_a_constant(shape):
    x = torch.full(shape, 2019.3)
    assert not F.layer_norm(x, shape[1:]).any()
    assert not F.batch_norm(x.reshape(-1, 1), None, None, training=True).any()


@pytest.mark.parametrize("dim", [0, 1])
def test_logsumexp_of_infinities(dim):
    x = torch.tensor([[-INF, -INF], [INF, 0], [-INF, 0], [NAN, -INF], [INF, NAN]])
    np.testing.assert_equal((x if dim else x.T).logsumexp(dim).tolist(), [-INF, INF, 0, NAN, NAN])


def test_a_masked_branch_passes_no_nan_back():
    x = leaf([0.0, 4.0])
    torch.where(x > 0, x.sqrt() + x.log(), 0.0).sum().backward()
    assert x.grad.tolist() == [0, 0.5]


def test_the_norm_of_huge_gradients_is_finite():
    x = leaf([0.0, 0.0])
    x.grad = torch.tensor([3e30, 4e30])
    assert nn.utils.clip_grad_norm_(x, 1.0).item() == pytest.approx(5e30)
    assert x.grad.tolist() == pytest.approx([0.6, 0.8])


@given(
    st.lists(st.integers(0, 100), min_size=1, max_size=12),
    st.integers(1, 20),
    st.randoms(use_true_random=True),
)
def test_merged_rows_for_any_mix_of_rare_and_frequent_ids(counts, width, random):
    ids = np.repeat(np.arange(len(counts)), counts)
    random.shuffle(ids)
    grad = np.arange(len(ids) * width, dtype=np.float32).reshape(-1, width) % 97  # sums are exact
    table = torch.zeros(len(counts), width, requires_grad=True)
    F.embedding(torch.from_numpy(ids), table, padding_idx=0).backward(grad)
    expected = np.zeros(table.shape, np.float32)
    np.add.at(expected, ids, grad * (ids != 0)[:, None])
    assert np.array_equal(table.grad.numpy(), expected)
