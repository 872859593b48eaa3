"""Tensor functions on special values, every dtype, ties and any layout, beside PyTorch or NumPy."""

import numpy as np
import pytest
import torch
from harness import ISAS, guarded, instruction_set
from hypothesis import given, settings
from hypothesis import strategies as st

import fastcls

DTYPES = ["?", "u1", "i2", "i4", "i8", "f4", "f8"]
SPECIAL = [0, 0.1, 0.3, 0.5, 1, 1.5, 2.5, 3, 1e-20, 7e6, 1e9, 1e17, np.inf]
SPECIAL = np.array([*SPECIAL, *np.negative(SPECIAL), np.nan])

seeds = st.integers(0, 2**16)
shapes = st.lists(st.sampled_from([0, 1, 1, 2, 3, 4, 5, 17, 70]), max_size=4).filter(
    lambda shape: np.prod(shape) < 30_000
)


def assert_same(text, *arrays, zeros_too=False):
    function = eval(f"lambda t, x, y=None: {text}")
    expected = function(torch, *[torch.from_numpy(array.copy()) for array in arrays]).numpy()
    for isa in ISAS:
        with instruction_set(isa):
            actual = function(fastcls, *map(fastcls.tensor, arrays)).numpy()
        np.testing.assert_array_equal(actual, expected, text, strict=True)
        if zeros_too:
            assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def scattered(rng, shape, dtype):
    """Random values with their axes in any order and direction, gaps, and a guard page after."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, -1, 2], len(shape))
    sizes = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    memory = guarded(np.asarray(rng.integers(0, 100, sizes), dtype))
    return memory[(*[slice(None, None, step) for step in steps], ...)].transpose(order.argsort())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "text",
    [
        *["x.floor()", "x.ceil()", "x.round()", "x.trunc()", "x.abs()", "-x", "x.nan_to_num(3.0)"],
        *["x // y", "t.div(x, y, rounding_mode='trunc')", "x.reciprocal()"],
    ],
)
def test_special_values_and_signs_of_zero(text, dtype):
    assert_same(text, *np.meshgrid(*[SPECIAL.astype(dtype)] * 2), zeros_too=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_remainders_are_exact(dtype):
    rng = np.random.default_rng(0)
    y = rng.standard_normal(5000).astype(dtype)
    multiples = y * rng.integers(-(10**6), 10**6, 5000).astype(dtype)
    for a, b in [(multiples, y), np.meshgrid(*[SPECIAL.astype(dtype)] * 2)]:
        with np.errstate(all="ignore"):
            expected = a % b, a // b
        for isa in ISAS:
            with instruction_set(isa):
                x = fastcls.tensor(a)
                np.testing.assert_array_equal([(x % b).numpy(), (x // b).numpy()], expected)


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8"])
@pytest.mark.parametrize(
    "text",
    [
        *["x % y", "x // y", "t.div(x, y, rounding_mode='trunc')", "x.heaviside(y)", "x.sign()"],
        *[
            "x.floor()",
            "x.clamp(-2, 3)",
            "x.sub(y, alpha=2)",
            "x ** 3",
            "x & y",
            "x.where(x > y, y)",
        ],
        *["x.prod(0)", "x.cumprod(1)", "x.amax(0)", "x.median()", "x.tril(-1)", "x.unique()"],
        *["x.index_add(0, y[:, 0].abs().long(), y)", "x.mode(0).values", "x.abs().mode().indices"],
        *["t.isin(x, y)", "t.isin(x, y[:, 0], invert=True)"],
        "x.long().addcmul(x * 20, y * 20)",
    ],
)
def test_integers(text, dtype):
    assert_same(text, *np.meshgrid(np.arange(-5, 6, dtype=dtype), np.array([-3, -1, 1, 2], dtype)))


@pytest.mark.parametrize("shape", [(40, 3), (33, 7), (5, 37), (3, 300), (2, 40_000)])
def test_ties_and_nan_along_either_axis(shape):
    x = np.random.default_rng(0).choice(SPECIAL[:-1], shape).astype("f4")
    x[0, -1] = x[0, 1] = np.nan
    for dim in (0, 1):
        for text in [
            *["x.amax({})", "x.amin({})", "x.median({}).values", "x.topk(1, {}).values"],
            *["x.topk(2, {}, False).values", "x.argsort(dim={}, stable=True)"],
            "x.argsort(dim={}, descending=True, stable=True)",
            "x.nan_to_num(0, 0, 0).long().argsort(dim={}, stable=True)",
        ]:
            assert_same(text.format(dim), x)
    assert_same("t.stack([x.median(), x[1].median(), x.max(), x[1].min()])", x)


@pytest.mark.parametrize(
    "text",
    [
        *["x.prod(0)", "x.cumsum(0)", "x.amax(1)", "x.sort(0).indices", "x.nonzero()", "x[x > 0]"],
        *["x[:, [1]]", "x.flip(0)", "x.roll(1, 0)", "x.repeat_interleave(2, 0)", "x.diagonal()"],
        *["t.nn.functional.pad(x, (1, 0, 1, 1))", "x.unique()", "x.long()", "(x > 0).sum(0)"],
        "t.stack(x.chunk(3))",
    ],
)
def test_empty_tensors(text):
    assert_same(text, np.zeros((0, 3), "f4"))


@settings(max_examples=300)
@given(shapes, st.sampled_from(DTYPES), st.sampled_from(DTYPES), seeds)
def test_copies_and_arithmetic_in_any_layout(shape, source, target, seed):
    rng = np.random.default_rng(seed)
    fewer = [rng.choice([1, size, size]) for size in shape[rng.integers(2) :]]
    a, b = scattered(rng, shape, source), scattered(rng, fewer, source)
    out = scattered(rng, shape, rng.choice([source, target]))
    x, y, z = map(fastcls.from_numpy, (a, b, out))
    with instruction_set(rng.choice(ISAS)):
        for actual, expected in [
            (x.to(out.dtype).clone(), a.astype(out.dtype)),
            (z.copy_(y).clone(), np.broadcast_to(b, shape).astype(out.dtype)),
            (x + y, a + b),
            (x.isfinite(), np.ones(shape, bool)),
            (fastcls.where(x < y, y, x), np.maximum(a, b)),
            ((x > 40).nonzero(), np.argwhere(a > 40)),
        ]:
            np.testing.assert_array_equal(actual.numpy(), expected, strict=True)
        expected = a * b
        x *= y
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize(
    "call",
    [
        *["add_(y, alpha=2)", "sub_(y, alpha=0.5)", "sub_(3)", "mul_(y.double())", "neg_()"],
        *["div_(y)", "div_(y, rounding_mode='floor')", "lerp_(y, 0.9)", "abs_()", "sqrt_()"],
        *["addcmul_(y, y, value=2)", "addcdiv_(x, y)", "exp_()", "log_()", "tanh_()", "relu_()"],
        *["clamp_(1, 2)", "clamp_(max=y)", "clamp_(min=1.5)"],
    ],
)
@pytest.mark.parametrize("part", ["x", "x[:, 1:]", "x[:, ::2]"])
def test_updates_in_place(part, call):
    array = np.random.default_rng(0).uniform(0.5, 3, (5, 40)).astype("f4")

    def updated(t):
        whole = t.tensor(array)
        x = eval(part, {"x": whole})
        assert eval(f"x.{call}", {"x": x, "y": x[0] + 0.25}) is x
        return whole.numpy()

    np.testing.assert_allclose(updated(fastcls), updated(torch), rtol=1e-6, atol=1e-7)


@given(st.integers(1, 9), st.sampled_from(["i8", "f4", "f8"]), st.booleans(), seeds)
def test_the_first_few_are_those_of_a_stable_sort(k, dtype, largest, seed):
    rng = np.random.default_rng(seed)
    x = fastcls.tensor(rng.integers(-50, 50, rng.integers(9, 400, 2)).astype(dtype))
    for dim in (0, 1):
        expected = np.argsort((-x if largest else x).numpy(), dim, stable=True).take(range(k), dim)
        np.testing.assert_array_equal(x.topk(k, dim, largest).indices.numpy(), expected)


def test_casts_keep_subnormal_numbers():
    assert fastcls.tensor([1e-40] * 100_000).numpy().min() == np.float32(1e-40)


def test_tied_medians_and_extremes_share_the_gradient():
    x = fastcls.tensor([1.0, 2, 2, 5, 5], requires_grad=True)
    (x.median() + 2 * x.max()).backward()
    assert x.grad.tolist() == [0, 0.5, 0.5, 1, 1]


def test_a_slice_that_is_picked_many_times_does_not_drift():
    x = fastcls.zeros(2, 3, requires_grad=True)
    (x[:, fastcls.zeros(10**6).long()] * 0.1).sum().backward()
    assert x.grad[:, 0].tolist() == pytest.approx([1e5, 1e5], rel=1e-6)


def test_detach_in_place_ends_the_history():
    x = fastcls.ones(2, requires_grad=True)
    y = x * 3
    assert y.detach_() is y
    (x * y).sum().backward()
    assert (y.requires_grad, y.is_leaf, x.grad.tolist()) == (False, True, [3, 3])


def test_randint_like():
    drawn = fastcls.randint_like(fastcls.zeros(50, 4), 2, 5)
    assert (drawn.shape, drawn.dtype, drawn.unique().tolist()) == ((50, 4), "f4", [2, 3, 4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x[:, [3]]", "index.0. is 3, but that dimension has 3 places"),
        ("x[[-3]]", "is -3, but"),
        ("x[t.ones(3).bool()]", "boolean index did not match"),
        ("x[:0].median()", "no median of no elements"),
        ("x.quantile(1.5)", "from 0 to 1"),
        ("x.roll((1, 1), 0)", "must pair up"),
        ("x.index_add(0, t.tensor([0]), x)", r"must be \(1,\) and \(1, 3\)"),
        ("t.einsum('ij,ij', x, x.T)", "'i' has sizes 2 and 3"),
        ("t.einsum('i->i', x)", "does not describe a tensor of 2 dimensions"),
        ("t.einsum('ij->k', x)", "has a new one"),
        ("t.linalg.norm(x, 2)", "matrix norm of order 2"),
        ("t.nn.utils.rnn.pad_sequence([x, x[:, :1]])", "only their lengths may differ"),
        ("x + torch.ones(3, requires_grad=True)", "this is a PyTorch tensor"),
        ("t.nn.functional.pad(x, (2, -4))", "cuts off more than"),
        ("x.transpose(0.5, 1)", "cannot be interpreted as an integer"),
        ("x & x", "not defined for dtype float32"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises((ValueError, IndexError, TypeError), match=message):
        eval(text, {"t": fastcls, "torch": torch, "x": fastcls.ones(2, 3)})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rows", [7, 1000, 100_003])
def test_a_constant_column_has_no_spread(rows, dtype):
    x = fastcls.tensor([0.1, 0.7, 1234.567], dtype=dtype).repeat(rows, 1)
    assert x.std(0).tolist() == x.T.contiguous().var(1).tolist() == [0, 0, 0]


def test_a_norm_below_one_has_no_slope_at_zero():
    x = fastcls.tensor([0.0, 4, -1], requires_grad=True)
    x.norm(0.5).backward()
    assert x.grad.tolist() == pytest.approx([0, 1.5, -3])


@pytest.mark.parametrize("text", ["w / x", "w * x.log()", "x.log() * w"])
def test_no_infinite_slope_gets_through_a_mask(text):
    x, w = fastcls.tensor([0.0, 1], requires_grad=True), fastcls.ones(2, requires_grad=True)
    fastcls.where(x > 0, eval(text, {"x": x, "w": w}), 0).sum().backward()
    assert x.grad[0] == w.grad[0] == 0
    assert x.grad[1].abs() == 1


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("distinct", [1, 3, 300, 10**9])
def test_the_median_of_a_long_line_is_where_a_stable_sort_puts_it(distinct, dtype):
    x = (np.random.default_rng(0).integers(0, distinct, (1000, 5)) - distinct // 2).astype(dtype)
    expected = x.argsort(0, stable=True)[499]
    np.testing.assert_array_equal(fastcls.tensor(x).median(0).indices, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (70, 3), (2, 3, 5, 4), (2, 0, 3)])
def test_triangles_and_rows_side_by_side(shape, dtype):
    x = scattered(np.random.default_rng(0), shape, dtype)
    for diagonal in (-(2**62), -69, -2, 0, 1, 3, 69, 2**62):
        assert_same(f"t.stack([x.tril({diagonal}), x.triu({diagonal})], -1)", x)
    assert_same("t.cat([x, x[..., :1].clone(), x[..., :0], x], -1)", x)
