"""Pooling, normalisation, padding and unfold against PyTorch, with settings drawn at random."""

import math
import random

import numpy as np
import pytest
import torch
from harness import (
    ISAS,
    Case,
    Fixed,
    assert_close,
    assert_matches,
    evaluate,
    guarded,
    instruction_set,
    rounded,
    threads,
)

import fastcls
from fastcls import _core, nn
from fastcls.nn import functional as F

CHANNELS = [1, 2, 3, 6, 8, 16, 19, 70]


def channels_last(array):
    if array.ndim < 3:
        return guarded(array)
    return np.moveaxis(guarded(np.moveaxis(array, 1, -1)), -1, 1)


def compare(rng, function, arrays, note):
    """Check outputs and gradients in both layouts, for a dtype and instruction set at random."""
    case = Case("", function, None)
    arrays = rounded(rounded(arrays, np.float32), np.float64)
    expected = evaluate(torch, case, arrays)
    for layout in (guarded, channels_last):
        dtype, isa = rng.choice([np.float32, np.float64]), rng.choice(ISAS)
        with instruction_set(isa), np.errstate(invalid="ignore"):
            results = evaluate(fastcls, case, rounded(arrays, dtype), layout)
            assert_matches(case, results, expected, dtype, f"{note} {layout.__name__} {isa}")


def compare_function(rng, name, x, *args, **options):
    def function(t, x):
        return getattr(t.nn.functional, name)(x, *args, **options)

    compare(rng, function, [x], f"{name} {x.shape} {args} {options}")


def draws(count):
    for seed in range(count):
        yield random.Random(seed), np.random.default_rng(seed)


def image(rng, numbers, sizes):
    leading = rng.choice([(), (1,), (2,), (5,)])
    return numbers.standard_normal((*leading, rng.choice(CHANNELS), *sizes))


def with_ties(rng, numbers, x):
    x = np.round(x * rng.choice([1, 100]))
    for value in rng.choice([[], [], [-math.inf], [math.nan, math.inf]]):
        x[numbers.random(x.shape) < rng.choice([0.02, 0.7])] = value
    return x


def sliding(rng, dims, dilated):
    """Return kernel_size, stride, padding, dilation and the input's sizes."""
    axes = []
    for _ in range(dims):
        kernel = rng.choice([1, 2, 2, 3, 3, 4, 5, 18])
        padding, dilation = rng.randint(0, kernel // 2), rng.choice([1, 1, 2, 3]) if dilated else 1
        least = max(dilation, (kernel - 1) * dilation + 1 - 2 * padding)
        stride = rng.choice([1, 2, 3, kernel, kernel])
        axes.append((kernel, stride, padding, dilation, least + rng.choice([0, 1, 2, 5, 12, 23])))
    return zip(*axes, strict=True)


@pytest.mark.parametrize("dims", [1, 2])
def test_max_pooling(dims):
    for rng, numbers in draws(120):
        *windows, sizes = sliding(rng, dims, True)
        x = with_ties(rng, numbers, image(rng, numbers, sizes))
        options = {"ceil_mode": rng.random() < 0.5, "return_indices": rng.random() < 0.4}
        compare_function(rng, f"max_pool{dims}d", x, *windows, **options)


@pytest.mark.parametrize("dims", [1, 2])
def test_average_pooling(dims):
    for rng, numbers in draws(100):
        *windows, _, sizes = sliding(rng, dims, False)
        flags = [rng.random() < 0.5, rng.random() < 0.5, rng.choice([None, None, 3])][: dims + 1]
        compare_function(rng, f"avg_pool{dims}d", image(rng, numbers, sizes), *windows, *flags)


@pytest.mark.parametrize("dims", [1, 2])
def test_adaptive_pooling(dims):
    for rng, numbers in draws(80):
        lengths = [1, 4, 7, 13, 20] if dims == 2 else [1, 7, 62, 100, 300]
        x = image(rng, numbers, [rng.choice(lengths) for _ in range(dims)])
        counts = [1, 2, 3, 7, 9, *[None] * (dims == 2)]
        size = rng.choice([1, tuple(rng.choice(counts) for _ in range(dims))])
        compare_function(rng, f"adaptive_avg_pool{dims}d", x, size)
        x = with_ties(rng, numbers, x)
        compare_function(rng, f"adaptive_max_pool{dims}d", x, size, rng.random() < 0.4)


@pytest.mark.parametrize("shape", [(2, 3, 9001), (1, 1, 70001), (2, 5, 90, 130), (1, 2, 300, 260)])
def test_pooling_of_large_images(shape):
    rng, numbers = next(draws(1))
    x, dims = numbers.standard_normal(shape), len(shape) - 2
    compare_function(rng, f"max_pool{dims}d", x, 3, 2, 1, 2)
    compare_function(rng, f"max_pool{dims}d", x, 2, return_indices=True)
    compare_function(rng, f"avg_pool{dims}d", x, 3, 2, 1)
    for size in (1, (1, 2)[-dims:]):
        compare_function(rng, f"adaptive_max_pool{dims}d", x, size)
        compare_function(rng, f"adaptive_avg_pool{dims}d", x, size)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "windows", [(2, 2), (2, 1), (3, 2), (4, 1, 0, 3), (3, 1, 1), (2, 2, 0, 1, True)]
)
def test_max_pooling_along_long_sequences_without_a_gradient(windows, dtype):
    x = np.random.default_rng(0).standard_normal((2, 3, 151)).astype(dtype)
    x[0, 1, 7], x[1, 2, -2] = math.nan, math.nan
    expected = torch.nn.functional.max_pool1d(torch.from_numpy(x), *windows)
    np.testing.assert_array_equal(F.max_pool1d(fastcls.tensor(x), *windows), expected)


def test_a_window_of_padding_alone_has_no_maximum():
    for return_indices in (False, True):
        x = fastcls.ones(2, 3, 2, requires_grad=True)
        y = F.max_pool1d(x, 2, 1, 1, 3, return_indices=return_indices)
        if return_indices:
            y, indices = y
            assert (indices == -1).all()
        y.sum().backward()
        assert (y == -math.inf).all()
        assert not x.grad.any()


@pytest.mark.parametrize("layout", [guarded, channels_last])
def test_long_means_do_not_drift(layout, isa):
    x = fastcls.from_numpy(layout(np.full((1, 2, 10**6), 0.1, np.float32)))
    for size in (1, 2):
        np.testing.assert_allclose(F.adaptive_avg_pool1d(x, size), 0.1, 1e-5)


def test_max_pooling_saves_a_byte_for_each_output():
    x = np.zeros((2, 3, 32, 32), np.float32)
    for kernel, dtype in [(2, np.uint8), (16, np.uint8), (17, np.int64)]:
        y, positions, _ = _core.max_pool(x, (2, kernel, None, 0, 1, False), "positions")
        assert (positions.shape, positions.dtype) == (y.shape, dtype)


def test_unfold():
    for rng, numbers in draws(40):
        kernel, stride, padding, dilation, sizes = sliding(rng, 2, True)
        x = numbers.standard_normal((*rng.choice([(), (2,)]), 3, *sizes))
        compare_function(rng, "unfold", x, kernel, dilation, padding, stride)


def test_unfold_writes_zeros_where_ceil_mode_passes_the_edge():
    _core.unfold(np.ones((1, 4, 4)), (2, 2, 2, 0, 1, False))  # leaves ones in a cached buffer
    y = _core.unfold(np.ones((1, 3, 3)), (2, 2, 2, 0, 1, True))
    assert y.tolist() == [[1, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding(mode):
    for rng, numbers in draws(50):
        dims = rng.choice([1, 2, 2, 3])
        x = image(rng, numbers, [rng.randint(4, 11) for _ in range(dims)])
        dims += mode == "constant" and rng.random() < 0.5 and x.shape[-dims - 1] > 2
        amounts = [rng.choice([-1, 0, 0, 1, 2, 3]) for _ in range(2 * dims)]
        compare_function(rng, "pad", x, amounts, mode, 1.5 if mode == "constant" else None)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "i8"])
def test_padding_of_integers(dtype):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for mode, numpy_mode in [("constant", "constant"), ("circular", "wrap")]:
        y = F.pad(x, (1, 2), mode).numpy()
        np.testing.assert_array_equal(
            y, np.pad(x, [(0, 0), (0, 0), (1, 2)], numpy_mode), strict=True
        )


def normalized_input(rng, numbers, channels):
    pixels = rng.choice([(), (1,), (3,), (4, 4), (7, 7), (17, 19), (50, 47)])
    samples = rng.choice([5, 16, 41, 700 if len(pixels) < 2 else 3])
    if samples * channels * math.prod(pixels) > 60_000:
        samples = 2 if math.prod(pixels) > 16 else 16
    x = numbers.standard_normal((samples, channels, *pixels)) * 2 + 3
    return [x, *numbers.standard_normal((rng.choice([0, 1, 2, 2]), channels))]


def test_batch_norm():
    for rng, numbers in draws(100):
        channels, training = rng.choice(CHANNELS), rng.random() < 0.7
        arrays = normalized_input(rng, numbers, channels)

        def function(t, mean, variance, x, *affine, training=training):
            running = mean.clone(), variance.clone()
            return t.nn.functional.batch_norm(x, *running, *affine, training=training), running

        running = [Fixed(numbers.random(channels) + 0.5) for _ in range(2)]
        compare(rng, function, running + arrays, f"{arrays[0].shape} {training}")


def test_group_norm():
    for rng, numbers in draws(100):
        groups = rng.choice([1, 2, 3, 8])
        arrays = normalized_input(rng, numbers, groups * rng.choice([1, 2, 5, 8]))
        if arrays[0][0].size >= 5 * groups:  # the variance of fewer values is often tiny

            def function(t, x, *affine, groups=groups):
                return t.nn.functional.group_norm(x, groups, *affine)

            compare(rng, function, arrays, f"{arrays[0].shape} {groups}")


@pytest.mark.parametrize("layout", [guarded, channels_last])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("shape", [(9, 6, 5, 7), (20, 19, 3, 3)])
def test_batch_norm_with_a_fused_relu(layout, training, shape):
    numbers = np.random.default_rng(0)
    x, grad = numbers.standard_normal((2, *shape), np.float32)
    x[0, 1, 0, 0] = math.nan
    affine = numbers.standard_normal((2, shape[1]), np.float32)
    runs = []
    for fused in (False, True):
        layer = nn.BatchNorm2d(shape[1]).train(training)
        layer.weight, layer.bias = (nn.Parameter(fastcls.tensor(values)) for values in affine)
        input = fastcls.from_numpy(layout(x)).requires_grad_()
        y = layer._normalize(input, True) if fused else layer(input).relu()
        y.backward(fastcls.from_numpy(grad))
        runs.append([y.detach(), input.grad, layer.weight.grad, layer.bias.grad])
    for separate, fused in zip(*runs, strict=True):
        np.testing.assert_array_equal(fused, separate)


@pytest.mark.parametrize("layout", [guarded, channels_last])
@pytest.mark.parametrize(("mean", "first"), [(1e4, 1e4), (0, 300), (1e4, 0)])
def test_statistics_with_a_large_mean_or_an_outlier(layout, mean, first):
    x = np.random.default_rng(0).normal(mean, 1, (1, 3, 100_000)).astype(np.float32)
    x[..., 0] = first
    exact = x.astype(np.float64)
    for _, means, inverse in [
        _core.batch_norm(layout(x), None, None, None, None, True, 0.1, 0.0, False),
        _core.group_norm(layout(x), None, None, 3, 0.0),
        _core.layer_norm(layout(x), None, None, 0.0),
    ]:
        assert_close(means.ravel(), exact.mean(-1).ravel(), 1e-6)
        np.testing.assert_allclose(inverse.ravel(), 1 / exact.std(-1).ravel(), 5e-6)


def test_running_statistics_of_another_dtype_or_stride_are_updated():
    x = fastcls.tensor([[1.0, 10.0], [3.0, 30.0]])
    mean, variance = fastcls.zeros(2, dtype=fastcls.float64), fastcls.zeros(4)
    F.batch_norm(x, mean, variance[::2], training=True, momentum=0.5)
    assert (mean.tolist(), variance.tolist()) == ([1, 10], [1, 0, 100, 0])


LAYERS = [
    *[
        "MaxPool2d(2)",
        "MaxPool2d((3, 2), 2, 1, 2, ceil_mode=True)",
        "AvgPool2d(3, 2, 1, True, False)",
    ],
    *["AvgPool2d(2, divisor_override=3)", "AdaptiveAvgPool2d((None, 2))", "AdaptiveMaxPool2d(3)"],
    *["MaxPool1d(3, 2, return_indices=True)", "AvgPool1d(3, padding=1)", "AdaptiveAvgPool1d(4)"],
    *["AdaptiveMaxPool1d(2, True)", "ZeroPad2d(1)", "ZeroPad2d((0, 1, 2, -1))"],
    *["BatchNorm2d(6)", "BatchNorm2d(6, 0.1, None, False)", "BatchNorm1d(6, bias=False)"],
    *[
        "BatchNorm2d(6, track_running_stats=False)",
        "GroupNorm(2, 6)",
        "GroupNorm(3, 6, 0.1, False)",
    ],
]


def layer_input(source, samples, channels, size):
    shape = (samples, channels, size, size + 1)[: 3 if "1d" in source else 4]
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("source", LAYERS)
def test_layers_follow_pytorch(source):
    def function(t, x):
        layer = eval(source, vars(t.nn))
        outputs = [layer(x), layer(2 * x), layer.eval()(x)]
        seen.append((repr(layer), list(layer.state_dict())))
        return outputs, list(layer.state_dict().values())

    seen, case = [], Case(source, function, None)
    arrays = [layer_input(source, 4, 6, 9)]
    assert_matches(case, evaluate(fastcls, case, arrays), evaluate(torch, case, arrays), np.float32)
    assert seen[0] == seen[1]


@pytest.mark.parametrize("source", LAYERS)
def test_layers_take_an_empty_batch(source):
    x = layer_input(source, 0, 6, 9)
    case = Case(source, lambda t, x: eval(source, vars(t.nn))(x), None)
    assert_matches(case, evaluate(fastcls, case, [x]), evaluate(torch, case, [x]), np.float32)


@pytest.mark.parametrize("layout", [guarded, channels_last])
@pytest.mark.parametrize("source", LAYERS)
def test_layers_give_the_same_bits_at_any_thread_count(source, layout):
    case = Case(source, lambda t, x: eval(source, vars(t.nn))(x), None)
    x, runs = layer_input(source, 7, 6, 2000 if "1d" in source else 45), []
    for count in (1, 2, 5):
        with threads(count):
            outputs, grads = evaluate(fastcls, case, [x], layout)
        runs.append([array.tobytes() for array in outputs + grads])
    assert runs[0] == runs[1] == runs[2]


def test_layer_norm_prints_as_in_pytorch():
    assert repr(nn.LayerNorm(4, bias=False)) == repr(torch.nn.LayerNorm(4, bias=False))


def test_kernels_keep_the_layout():
    x, windows = channels_last(np.ones((2, 4, 6, 6), np.float32)), (2, 2, None, 0, 1, False)
    y, positions, last = _core.max_pool(x, windows, "positions")
    padded, _ = _core.pad(x, (1, 1, 1, 1), "reflect", np.zeros(()))
    normalized, *statistics = _core.group_norm(x, None, None, 2, 1e-5)
    for array in [
        *[y, _core.max_pool_backward(np.array(y, order="C"), positions, x.shape, last, windows)],
        _core.avg_pool(x, windows, True, None)[0],
        _core.avg_pool_backward(y, x.shape, last, windows, True, None),
        *[padded, _core.pad_backward(padded, (1, 1, 1, 1), "reflect", last), normalized],
        _core.group_norm_backward(x, x, None, *statistics, 2, [True])[0],
        _core.batch_norm(x, None, None, None, None, True, 0.1, 1e-5, False)[0],
    ]:
        assert np.moveaxis(array, 1, -1).flags.c_contiguous


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "F.max_pool2d(x[0, 0], 2)",
            r"max_pool2d: input has shape \(4, 5\), but must be \(N, C, H",
        ),
        ("F.avg_pool1d(x, 2)", r"avg_pool1d: .* must be \(N, C, L\) or \(C, L\)"),
        ("F.max_pool2d(x, 5)", "kernel_size is 5, so a window spans 5, but .* has only 4"),
        ("F.max_pool2d(x, 3, dilation=2)", "a window spans 5"),
        ("F.max_pool2d(x, (2, 2, 2))", r"kernel_size is \(2, 2, 2\), but .* a tuple of 2"),
        ("F.max_pool2d(x, 2.0)", "kernel_size is 2.0, but must hold integers"),
        ("F.avg_pool2d(x, 2, 0)", "stride is 0, but must be from 1"),
        ("F.avg_pool2d(x, 3, padding=2)", "padding is 2, but must be at most half of kernel_size"),
        ("F.avg_pool2d(x, 2, divisor_override=0)", "divisor_override is 0"),
        ("F.adaptive_avg_pool2d(x, -1)", "adaptive_avg_pool2d: output_size is -1"),
        ("F.adaptive_max_pool2d(x[:, :, :0], 1)", "windows would be empty"),
        ("F.max_pool2d(x.long(), 2)", "float32 or float64"),
        ("F.unfold(x, 5)", "unfold: kernel_size is 5"),
        ("F.pad(x, (1, 1, 1))", "at most 4 pairs"),
        ("F.pad(x, (1, 1), 'edge')", "mode"),
        ("F.pad(x, (5, 0), 'reflect')", "mode 'reflect' can add at most 4"),
        ("F.pad(x, (0, 6), 'circular')", "mode 'circular' can add at most 5"),
        ("F.pad(x[..., :0], (0, 1), 'replicate')", "mode 'replicate' can add at most 0"),
        ("F.pad(x, (1, 1), 'reflect', 2.0)", "value is 2.0, but mode 'reflect' takes none"),
        ("nn.BatchNorm2d(4)(x)", r"BatchNorm2d: input has shape .*, not \(N, 4, H, W\)"),
        ("nn.BatchNorm1d(3)(x)", r"not \(N, 3\) or \(N, 3, L\)"),
        ("F.batch_norm(x, None, None)", "give running_mean and running_var"),
        ("nn.GroupNorm(2, 3)", "num_groups is 2, but must be positive and divide"),
        ("F.group_norm(x, 2)", "num_groups is 2, but must be positive and divide the 3 channels"),
        ("nn.GroupNorm(1, 4)(x)", r"has 3 channels, but weight has shape \(4,\)"),
    ],
)
def test_bad_arguments_are_refused(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        eval(source, {"F": F, "nn": nn, "x": fastcls.zeros(2, 3, 4, 5)})
