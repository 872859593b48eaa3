"""Products in bfloat16, against float64 products of rounded operands.

After `_force_bfloat16`, the baseline and AVX2 kernels imitate the instructions.
"""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from harness import guarded, threads
from routed import routed
from tiny_encoders import TEXTS, make_model

import fastcls
from fastcls import _core
from fastcls.nn import functional as F
from fastcls.nn.functional.linear import dropout_linear
from fastcls.ops.attention import self_attention
from fastcls.ops.recurrent import recurrent as recurrent_op
from fastcls.preprocessing import TextEmbedder
from fastcls.pretrained import load_encoder
from fastcls.tensors.record import apply

FLOAT32_SUMS = 2e-6  # of the largest value; rounding the operands gives a thousand times that


@pytest.fixture
def forced():
    _core._force_bfloat16(True)
    yield
    _core._force_bfloat16(False)


@pytest.fixture
def each_isa(isa, forced):
    if not _core.has_fast_bfloat16():
        pytest.skip("this processor has AVX-512 without bfloat16")


@pytest.fixture
def one_isa(forced):
    before = _core.isa()
    if not _core.has_fast_bfloat16():
        _core.select_isa("avx2")
    yield
    _core.select_isa(before)


@contextmanager
def pytorchs_convolutions_in_bfloat16():
    settings = torch.backends.mkldnn.conv
    before, settings.fp32_precision = settings.fp32_precision, "bf16"
    try:
        yield
    finally:
        settings.fp32_precision = before


@contextmanager
def matmul_precision(library, name):
    library.set_float32_matmul_precision(name)
    try:
        yield
    finally:
        library.set_float32_matmul_precision("highest")


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def upstream(shape):
    """The gradient of an output."""
    return floats(*shape, seed=1) if shape else np.ones((), np.float32)


def rounded(x):
    """An array or a torch tensor, rounded to bfloat16, as a tensor of float64."""
    return (
        (torch.tensor(np.array(x)) if isinstance(x, np.ndarray) else x).float().bfloat16().double()
    )


class Rounded(torch.autograd.Function):
    """`apply(product, a, b)`, where each of the three products gets rounded operands."""

    @staticmethod
    def forward(ctx, product, a, b):
        ctx.product, ctx.operands = product, (rounded(a), rounded(b))
        return product(*ctx.operands)

    @staticmethod
    def backward(ctx, grad):
        return None, *torch.func.vjp(ctx.product, *ctx.operands)[1](rounded(grad))


def rounded_linear(x, weight, bias):
    return Rounded.apply(torch.nn.functional.linear, x, weight) + bias


def run(function, arrays, context=None):
    """The output and the gradients in fastcls. The backward pass is outside the context."""
    leaves = [fastcls.from_numpy(array).requires_grad_() for array in arrays]
    with context or fastcls.autocast("cpu"):
        output = function(*leaves)
    output.backward(fastcls.tensor(upstream(output.shape), dtype=output.dtype))
    return [output.detach().numpy(), *(leaf.grad.numpy() for leaf in leaves)]


def reference(function, arrays):
    leaves = [torch.tensor(np.array(x), dtype=torch.float64, requires_grad=True) for x in arrays]
    output = function(*leaves)
    output.backward(torch.tensor(upstream(output.shape)).double())
    return [output.detach().numpy(), *(leaf.grad.numpy() for leaf in leaves)]


def assert_close(actual, expected):
    for own, wanted in zip(actual, map(np.asarray, expected), strict=True):
        assert own.dtype == np.float32
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(own, wanted, rtol=0, atol=FLOAT32_SUMS * largest)


def assert_rounded_alike(actual, expected, unrounded):
    """For chains of products, where a value near a tie may round the other way."""
    for own, wanted, exact in zip(actual, expected, unrounded, strict=True):
        assert np.linalg.norm(own - wanted) < 0.25 * np.linalg.norm(exact - wanted)


def same_bits(first, second):
    return all(a.tobytes() == b.tobytes() for a, b in zip(first, second, strict=True))


LAYOUTS = {
    "rows": guarded,
    "columns": lambda x: guarded(np.ascontiguousarray(x.T)).T,
    "reversed": lambda x: guarded(x[::-1].copy(), at_end=False)[::-1],
}


@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", LAYOUTS)
def test_matmul_in_every_layout(each_isa, left, right):
    shapes = [(151, 33, 131), (199, 545, 67), (301, 95, 41), (133, 2111, 129), (127, 65, 1101)]
    shapes += [(25, 831, 200), (97, 21, 128), (400, 64, 32)]  # near the least that gain
    for m, k, n in shapes:
        a, b = floats(m, k), floats(k, n)
        product = _core.matmul(LAYOUTS[left](a), LAYOUTS[right](b), True)
        assert_close([product], [rounded(a) @ rounded(b)])


def test_rounding_is_to_nearest_even_and_flushes_subnormal_numbers(each_isa):
    bits = [0x3F808000, 0x3F818000, 0x3F808001, 0x3F807FFF, 0x7F7FFFFF, 0x7F800001, 0xFFFFFFFF]
    bits += [0x007FFFFF, 0x00800000, 0xFF800000, 0xBF818000]
    values = np.array(bits, np.uint32).view(np.float32)
    expected = np.where(np.abs(values) < 2.0**-126, 0, rounded(values).numpy())
    for depth in (0, 31, 62):  # the two halves of a pair, and the odd one out
        a, b = np.zeros((160, 63), np.float32), np.zeros((63, 160), np.float32)
        a[: len(bits), depth], b[depth] = values, 1
        for product in (_core.matmul(a, b, True), _core.matmul(b.T, a.T, True).T):
            np.testing.assert_array_equal(product[: len(bits), 7], expected)


@pytest.mark.parametrize("special", [None, np.nan, np.inf, -np.inf])
def test_linear(each_isa, special):
    arrays = [floats(163, 145), floats(139, 145), floats(139)]
    if special:
        arrays[0][-1, -1] = arrays[1][3, 5] = special
    assert_close(run(F.linear, arrays), reference(rounded_linear, arrays))


def test_linear_with_its_epilogue(each_isa):
    arrays = [floats(163, 145), floats(139, 145), floats(139), floats(163, 139)]
    actual = run(lambda x, w, b, r: dropout_linear(x, w, b, 0.0, "identity", r), arrays)
    assert_close(actual, reference(lambda x, w, b, r: rounded_linear(x, w, b) + r, arrays))


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(29, 384, 70), (103, 791, 131)])
def test_a_packed_layer_gives_a_row_the_same_bits_in_any_batch(each_isa, rows, inputs, outputs):
    x, weight, bias = floats(rows, inputs), floats(outputs, inputs), floats(outputs)
    residual, layer = floats(rows, outputs), (weight, _core.pack_weight(weight, True), bias)
    found = _core.packed_linear(x, *layer, residual, "relu", True)
    product = (rounded(x) @ rounded(weight).T).numpy()
    assert_close([found], [np.maximum(product + bias, 0) + residual])
    for own in (slice(1), slice(2, 7), slice(5, None)):
        with threads(3):
            part = _core.packed_linear(x[own], *layer, residual[own], "relu", True)
        assert same_bits([part], [found[own]])


def test_gelu_of_a_packed_layer_is_within_its_stated_error(each_isa):
    bias = np.append(np.linspace(-9, 9, 2001), [np.inf, np.nan]).astype(np.float32)
    x, weight = floats(3, 128), np.zeros((len(bias), 128), np.float32)
    found = _core.packed_linear(
        x, weight, _core.pack_weight(weight, True), bias, None, "gelu", True
    )
    expected = bias * torch.special.ndtr(torch.tensor(bias).double()).numpy()
    np.testing.assert_allclose(found, np.tile(expected, (3, 1)), rtol=0, atol=2e-4)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    make_model(folder := tmp_path_factory.mktemp("encoder"), width=96)
    return load_encoder(folder)


def test_an_encoder_follows_autocast_on_all_its_threads(each_isa, encoder):
    texts = [" ".join(TEXTS)[:length] for length in range(0, 400, 10)]
    exact = encoder.embed(texts)
    with fastcls.autocast("cpu"), threads(2):
        together = encoder.embed(texts)
        assert same_bits(together, [encoder.embed(text) for text in texts])
    errors = np.linalg.norm(together - exact, axis=1) / np.linalg.norm(exact, axis=1)
    assert FLOAT32_SUMS < errors.min() <= errors.max() < 0.03
    assert same_bits(encoder.embed(texts), exact)


def test_estimators_keep_their_encoder_in_float32(one_isa, encoder):
    model = fastcls.TextClassifier(encoder=encoder, epochs=1).fit(TEXTS[:4], [0, 1, 0, 1])
    calls = model.predict_proba, TextEmbedder(encoder).fit(TEXTS).transform
    expected = [call(TEXTS) for call in calls]
    with fastcls.autocast("cpu"):
        assert same_bits([call(TEXTS) for call in calls], expected)


def test_a_stack_of_products(each_isa):
    arrays = [floats(2, 147, 141), floats(2, 141, 143)]
    expected = reference(lambda a, b: Rounded.apply(torch.matmul, a, b), arrays)
    assert_close(run(fastcls.matmul, arrays), expected)


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_linear_cross_entropy(each_isa, reduction):
    arrays, target = [floats(163, 145), floats(139, 145) / 8, floats(139)], np.arange(163) % 139

    def unfused(linear):
        return lambda *all: torch.nn.functional.cross_entropy(
            linear(*all), torch.tensor(target), reduction=reduction
        )

    def fused(x, weight, bias):
        labels = fastcls.tensor(target)
        return F.linear_cross_entropy(x, weight, labels, linear_bias=bias, reduction=reduction)

    expected, exact = (
        reference(unfused(linear), arrays)
        for linear in (rounded_linear, torch.nn.functional.linear)
    )
    assert_rounded_alike(run(fused, arrays), expected, exact)


def convolutions(x, weight, bias, grad, *settings):
    y = _core.convolution(x, weight, bias, *settings, "identity", False, "bfloat16", True)
    grads = _core.convolution_backward(
        grad, x, weight, *settings, (1, 1, 1), False, "bfloat16", True
    )
    return [y, *grads]


@pytest.mark.parametrize("seed", range(24))
def test_convolution(each_isa, seed):
    rng = np.random.default_rng(seed)

    def pick(*values):
        return int(rng.choice(values))

    axes, groups = pick(1, 2, 2), pick(1, 1, 2)
    sizes = [pick(5, 6, 9, 20) for _ in range(2)] if axes == 2 else [pick(5, 8, 601)]
    x = floats(pick(1, 3), groups * pick(1, 3, 16, 33, 70), *sizes)
    weight = floats(
        groups * pick(1, 7, 16, 67), x.shape[1] // groups, *[pick(1, 2, 3) for _ in sizes]
    )
    stride, dilation = ([pick(1, 1, 2) for _ in sizes] for _ in range(2))
    settings = stride, [pick(0, 1, 2) for _ in sizes], dilation, groups
    if seed % 3 == 0:
        x[0, -1, ..., -1] = [np.inf, np.nan][seed % 2]
    convolve = getattr(torch, f"conv{axes}d")
    arrays = x, weight, floats(len(weight))

    def function(x, weight, bias):
        y = Rounded.apply(lambda x, w: convolve(x, w, None, *settings), x, weight)
        return y + bias.view(-1, *[1] * axes)

    expected = reference(function, arrays)
    grad = upstream(expected[0].shape)
    assert_close(
        convolutions(guarded(x), guarded(weight), arrays[2], guarded(grad), *settings), expected
    )
    x, grad = (np.moveaxis(guarded(np.moveaxis(a, 1, -1).copy()), -1, 1) for a in (x, grad))
    assert_close(convolutions(x, weight, arrays[2], grad, *settings), expected)


def test_autocast_switches_a_convolution_that_gains(each_isa):
    arrays = [floats(4, 128, 24, 24), floats(256, 128, 1, 1)]
    expected = reference(lambda x, w: Rounded.apply(torch.conv2d, x, w), arrays)
    assert_close(run(F.conv2d, arrays), expected)


def recurrent(kind):
    cell = "RNN_TANH" if kind == "RNN" else kind
    return lambda x, *weights: apply(recurrent_op, (x, None, None, *weights), cell, None)[0]


def recurrent_reference(kind, linear):
    def function(x, weight_ih, weight_hh, bias_ih, bias_hh):
        h = c = x.new_zeros(x.shape[1], weight_hh.shape[1])
        outputs = []
        for step in x:
            given, hidden = linear(step, weight_ih, bias_ih), linear(h, weight_hh, bias_hh)
            if kind == "LSTM":
                i, f, g, o = (given + hidden).chunk(4, 1)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                h = o.sigmoid() * c.tanh()
            elif kind == "GRU":
                r, z, _ = (given + hidden).sigmoid().chunk(3, 1)
                h = torch.lerp((given.chunk(3, 1)[2] + r * hidden.chunk(3, 1)[2]).tanh(), h, z)
            else:
                h = (given + hidden).tanh()
            outputs.append(h)
        return torch.stack(outputs)

    return function


def recurrent_arrays(kind, hidden, batch=49, inputs=131):
    gates = hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    weights = [floats(gates, inputs) / 12, floats(gates, hidden, seed=2) / 12]
    return [floats(3, batch, inputs), *weights, floats(gates), floats(gates, seed=2)]


# The last has weights so large that they are shared among the threads, and prefetched.
@pytest.mark.parametrize(
    ("kind", "hidden"), [("RNN", 141), ("GRU", 67), ("LSTM", 67), ("LSTM", 385)]
)
def test_recurrent(each_isa, kind, hidden):
    arrays = recurrent_arrays(kind, hidden, 49 if hidden < 200 else 47)
    expected, exact = (
        reference(recurrent_reference(kind, linear), arrays)
        for linear in (rounded_linear, torch.nn.functional.linear)
    )
    assert_rounded_alike(run(recurrent(kind), arrays), expected, exact)
    arrays[0][1, 5, -1] = np.nan
    spoiled = np.isnan(run(recurrent(kind), arrays)[0])
    assert spoiled[1:, 5].all()
    assert spoiled.sum() == 2 * hidden


def test_a_recurrent_layer_reads_arrays_without_a_contiguous_axis(each_isa):
    arrays = recurrent_arrays("GRU", 67)
    spread = [np.stack([array, array], -1)[..., 0] for array in arrays]
    assert same_bits(run(recurrent("GRU"), spread)[:2], run(recurrent("GRU"), arrays)[:2])


def attention_reference(query, key, value, grad, causal, cast):
    """Both passes over one block of keys, whose weights are rounded before they are normalized."""
    scale = np.float32(query.shape[-1] ** -0.5)
    query, key, value = map(cast, (query * scale, key, value))
    scores = query @ key.mT
    if causal:
        scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=bool).triu(1), -np.inf)
    weights = (scores - scores.amax(-1, True)).exp()
    output = cast(weights) @ value / weights.sum(-1, True)
    weights /= weights.sum(-1, True)
    sums = (output * torch.tensor(grad)).sum(-1, True)
    by_scores = cast(weights * (cast(grad) @ value.mT - sums))
    grads = by_scores @ key * float(scale), by_scores.mT @ query, cast(weights).mT @ cast(grad)
    return [each.numpy() for each in (output, *grads)]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys", "width"), [(64, 64, 32), (131, 71, 45), (47, 53, 65)])
def test_attention(each_isa, queries, keys, width, causal):
    arrays = [floats(2, 2, n, width, seed=i + 2) for i, n in enumerate((queries, keys, keys))]
    actual = run(lambda *all: F.scaled_dot_product_attention(*all, is_causal=causal), arrays)
    expected, exact = (
        attention_reference(*arrays, upstream(arrays[0].shape), causal, cast)
        for cast in (rounded, lambda x: torch.as_tensor(x).double())
    )
    assert_rounded_alike(actual, expected, exact)


def test_attention_over_several_blocks_with_a_mask_and_a_nan(each_isa):
    arrays = [floats(1, 2, n, 33, seed=i) for i, n in enumerate((129, 145, 145))]
    mask = np.where(floats(129, 145) > 1, -np.inf, 0).astype(np.float32)
    arrays[0][0, 1, 100, -1] = np.nan

    def attend(*all):
        return F.scaled_dot_product_attention(*all, fastcls.tensor(mask))

    for own, full in zip(run(attend, arrays), run(attend, arrays, nullcontext()), strict=True):
        np.testing.assert_allclose(own, full, atol=0.02)
        assert not np.allclose(own, full, atol=1e-4, equal_nan=True)


def test_packed_sequences_with_dropout(each_isa):
    def attend(x):
        return apply(self_attention, (x,), np.array([90, 1, 0, 131, 64]), 2, 0.2, 7)

    arrays = [floats(286, 3 * 2 * 32)]
    for own, full in zip(run(attend, arrays), run(attend, arrays, nullcontext()), strict=True):
        assert 1e-4 < np.linalg.norm(own - full) / np.linalg.norm(full) < 1e-2


CALLS = {
    "linear": (F.linear, [floats(301, 545), floats(259, 545), floats(259)]),
    "matmul": (fastcls.matmul, [floats(131, 2300), floats(2300, 133)]),
    "convolution": (F.conv2d, [floats(4, 128, 15, 15), floats(256, 128, 1, 1)]),
    "attention": (
        F.scaled_dot_product_attention,
        [floats(1, 3, 150, 40, seed=i) for i in range(3)],
    ),
    "small recurrent": (recurrent("GRU"), recurrent_arrays("GRU", 67)),
    "large recurrent": (recurrent("LSTM"), recurrent_arrays("LSTM", 200, 13)),
}


@pytest.mark.parametrize("name", CALLS)
def test_same_bits_at_any_thread_count(one_isa, name):
    results = []
    for count in (1, 2, 5):
        with threads(count):
            results.append(run(*CALLS[name]))
    assert all(same_bits(results[0], other) for other in results[1:])
    assert not same_bits(results[0][:1], run(*CALLS[name], nullcontext())[:1])


@pytest.mark.parametrize("name", CALLS)
def test_medium_is_autocast_and_float64_is_untouched(one_isa, name):
    function, arrays = CALLS[name]
    assert same_bits(
        run(function, arrays, matmul_precision(fastcls, "medium")), run(function, arrays)
    )
    arrays = [array.astype(np.float64) for array in arrays]
    assert same_bits(run(function, arrays), run(function, arrays, nullcontext()))


@pytest.mark.parametrize("name", CALLS)
def test_a_processor_that_does_not_gain_keeps_float32(name):
    same = same_bits(run(*CALLS[name]), run(*CALLS[name], nullcontext()))
    assert same != fastcls.config()["bfloat16"]


def test_a_backward_pass_keeps_the_precision_of_its_forward_pass(one_isa):
    function, arrays = CALLS["linear"]
    with fastcls.autocast("cpu"):
        inside = run(function, arrays, fastcls.autocast("cpu", enabled=False))
    assert same_bits(inside, run(function, arrays, nullcontext()))


@pytest.mark.parametrize("shape", [(16, 768, 256), (512, 16, 512), (512, 512, 10), (1, 512, 512)])
def test_a_shape_that_does_not_gain_keeps_float32(one_isa, shape):
    a, b = floats(*shape[:2]), floats(*shape[1:])
    assert same_bits([_core.matmul(a, b, True)], [_core.matmul(a, b)])


def rounds():
    """Whether a product on this thread uses bfloat16 now."""
    a = fastcls.full((160, 160), 1 + 2**-10)
    return (a @ a)[0, 0].item() == 160


def test_the_switches(one_isa):
    assert not rounds()
    for context in (
        fastcls.autocast("cuda"),
        fastcls.autocast("cpu", enabled=False),
        fastcls.autocast("cpu", dtype=fastcls.float16),
        fastcls.cuda.amp.autocast(),
        matmul_precision(fastcls, "high"),
    ):
        with context:
            assert not rounds()
            assert not fastcls.is_autocast_enabled("cpu")
    with fastcls.amp.autocast(device_type="cpu", dtype=copy.deepcopy(fastcls.bfloat16)):
        assert fastcls.is_autocast_cpu_enabled()
        assert not fastcls.is_autocast_enabled()
        with fastcls.autocast("cuda", enabled=False):
            assert rounds()
        with pytest.raises(KeyError, match="False"), fastcls.cpu.amp.autocast(enabled=False):
            raise KeyError(rounds())
        assert rounds()
    assert fastcls.autocast("cpu")(rounds)()
    assert not rounds()


def test_autocast_belongs_to_a_thread_and_medium_to_all(one_isa):
    with ThreadPoolExecutor(1) as pool:
        with fastcls.autocast("cpu"):
            assert not pool.submit(rounds).result()
        with matmul_precision(fastcls, "medium"), fastcls.autocast("cpu", enabled=False):
            assert fastcls.get_float32_matmul_precision() == "medium"
            assert rounds()
            assert pool.submit(rounds).result()
        assert not pool.submit(rounds).result()


def test_refusals():
    with pytest.raises(ValueError, match="'low', but must be one of 'highest'"):
        fastcls.set_float32_matmul_precision("low")
    assert fastcls.get_float32_matmul_precision() == "highest"
    with pytest.raises(TypeError, match="keep float32"):
        fastcls.ones(2).to(fastcls.bfloat16)
    assert fastcls.ones(2).dtype != fastcls.bfloat16


@pytest.mark.whole_model
def test_estimators_ignore_the_switches(one_isa):
    rng = np.random.default_rng(0)
    X = ["".join(rng.choice(list("abcdef"), 6)) for _ in range(60)]
    y = [int("a" in text) for text in X]

    def probabilities():
        model = fastcls.SequenceClassifier(hidden_size=96, epochs=1, random_state=0)
        predictor = pickle.loads(pickle.dumps(model.fit(X, y).partial_fit(X, y).predictor()))
        return model.predict_proba(X), predictor.predict_proba(X)

    expected = probabilities()
    for context in (fastcls.autocast("cpu"), matmul_precision(fastcls, "medium")):
        with context:
            assert same_bits(probabilities(), expected)
            assert rounds()


@pytest.mark.parametrize("name", ["linear", "convolution", "attention", "small recurrent"])
def test_routes_follow_pytorchs_precision_and_not_ours(one_isa, name):
    def gru(x, *weights):
        return torch.gru(x, x.new_zeros(1, 49, 67), weights, True, 1, 0.0, True, False, False)[0]

    function = {
        "linear": torch.nn.functional.linear,
        "convolution": torch.conv2d,
        "attention": torch.nn.functional.scaled_dot_product_attention,
        "small recurrent": gru,
    }[name]

    def in_pytorch(context):
        leaves = [torch.tensor(array, requires_grad=True) for array in CALLS[name][1]]
        with routed(), context:
            output = function(*leaves)
            output.backward(torch.tensor(upstream(output.shape)))
        return [output.detach().numpy(), leaves[0].grad.numpy()]

    full = in_pytorch(nullcontext())
    assert same_bits(in_pytorch(fastcls.autocast("cpu")), full)
    switch = matmul_precision(torch, "medium")
    if name == "convolution":
        assert same_bits(in_pytorch(switch), full)
        switch = pytorchs_convolutions_in_bfloat16()
    assert_rounded_alike(in_pytorch(switch), run(*CALLS[name])[:2], full)
