"""Convolution: every algorithm against PyTorch in float64, and the layers around them."""

import random
import re

import numpy as np
import pytest
import torch
from arguments.convolution import ALGORITHMS
from harness import ISAS, TOLERANCE, assert_close, guarded, instruction_set, threads

import fastcls
from fastcls import _core, nn
from fastcls.nn import functional as F


def channels_last(array):
    return np.moveaxis(guarded(np.moveaxis(array, 1, -1)), -1, 1)


LAYOUTS = [
    guarded,
    channels_last,
    channels_last,
    lambda array: channels_last(np.concatenate([array, array], 1))[:, array.shape[1] :],
    lambda array: np.flip(channels_last(np.flip(array))),
    lambda array: guarded(np.repeat(array, 2, -1))[..., ::2],
]


class Problem:
    """Arrays and settings. Float32 holds the arrays exactly."""

    def __init__(self, x, weight, stride=(1,), padding=None, dilation=(1,), groups=1, density=1):
        rng = np.random.default_rng(x + weight)
        self.x, self.weight, self.bias = (
            rng.standard_normal(shape, np.float32) for shape in (x, weight, weight[:1])
        )
        self.settings = stride, padding or (0, 0) * (len(x) - 2), dilation, groups
        shape = _core.convolution(self.x, self.weight, None, *self.settings, "identity", True).shape
        self.grad = rng.standard_normal(shape, np.float32) * (rng.random(shape) < density)

    def __repr__(self):
        return f"{self.x.shape} {self.weight.shape} {self.settings}"

    def expected(self):
        stride, padding, dilation, groups = self.settings
        arrays = self.x, self.weight, self.bias
        x, weight, bias = (torch.from_numpy(a).double().requires_grad_() for a in arrays)
        padded = torch.nn.functional.pad(x, padding[2:] + padding[:2])
        y = getattr(torch, f"conv{x.ndim - 2}d")(padded, weight, bias, stride, 0, dilation, groups)
        y.backward(torch.from_numpy(self.grad).double())
        return [t.detach().numpy() for t in (y, x.grad, weight.grad, bias.grad)]

    def results(self, algorithm, dtype=np.float32, layout=channels_last, row_major=False):
        x, weight, grad = (layout(a.astype(dtype)) for a in (self.x, self.weight, self.grad))
        last = row_major, algorithm
        y = _core.convolution(x, weight, self.bias, *self.settings, "identity", *last)
        return y, *_core.convolution_backward(grad, x, weight, *self.settings, [True] * 3, *last)


def random_problem(rng, algorithm):
    """Mostly one that the algorithm takes."""
    pick = rng.choice
    axes = {"winograd_8": 1, "winograd_4x4": 2, "winograd_6x6": 2}.get(algorithm, pick([1, 2, 2]))
    steps = [1] * 8 + [2] if algorithm.startswith(("winograd", "planar")) else [1, 1, 1, 2, 2, 3]
    stride, dilation = (tuple(pick(steps) for _ in range(axes)) for _ in range(2))
    most_taps = 3 if algorithm == "winograd_4x4" else 5 if axes == 2 else 7
    taps = [rng.randint(1, most_taps) for _ in range(axes)]
    padding = tuple(pick([0, 0, 1, 2, 5]) for _ in range(2 * axes))
    padding = pick([padding, (0,) * len(padding)])
    extra = [0, 1, 3, 7, 12] if axes == 2 else [0, 3, 30, 400]
    size = [(k - 1) * d + 1 + pick(extra) for k, d in zip(taps, dilation, strict=True)]
    channels, filters = (pick([1, 2, 3, 6, 16, 19, 32, 70, 128]) for _ in range(2))
    groups = pick([1, 1, 1, 2, 3]) if channels * filters < 1000 else 1
    if algorithm == "depthwise":
        channels, filters, groups = 1, 1, channels
    elif rng.random() < 0.1:  # filters as wide as the image
        channels, groups, taps[-1], dilation = 1, 1, size[-1], (1,) * axes
    x, weight = (pick([1, 2, 5]), groups * channels, *size), (groups * filters, channels, *taps)
    return Problem(x, weight, stride, padding, dilation, groups, pick([0, 0.02, 0.2, 1, 1]))


def assert_all_close(results, expected, dtype, note):
    for name, ours, theirs in zip(("y", "x", "weight", "bias"), results, expected, strict=True):
        assert ours.dtype == dtype
        assert_close(ours, theirs, TOLERANCE[dtype], f"{name} {note}")


@pytest.mark.parametrize("algorithm", ["fastest", *ALGORITHMS])
def test_random_settings_and_layouts_match_pytorch(algorithm):
    for seed in range(60):
        rng = random.Random(f"{algorithm} {seed}")
        problem = random_problem(rng, algorithm)
        expected = problem.expected()
        for isa in ISAS:
            dtype, row_major = rng.choice([np.float32, np.float64]), rng.random() < 0.3
            with instruction_set(isa):
                results = problem.results(
                    algorithm, dtype, lambda a, rng=rng: rng.choice(LAYOUTS)(a), row_major
                )
            assert_all_close(results, expected, dtype, f"{seed} {isa} {problem}")
            for images in results[:2]:
                assert (images if row_major else np.moveaxis(images, 1, -1)).flags.c_contiguous
            assert results[2].flags.c_contiguous


# For each algorithm, a problem that has several blocks, and that it is the fastest for.
TYPICAL = {
    "direct": lambda: Problem((6, 24, 21, 19), (70, 24, 3, 3), (2, 2), (1, 1, 1, 1)),
    "depthwise": lambda: Problem((4, 112, 20, 21), (112, 1, 3, 3), groups=112),
    "planar": lambda: Problem((9, 2, 40, 61), (2, 2, 7, 7)),
    "sparse": lambda: Problem((16, 64, 70), (100, 64, 4), density=0.01),
    "winograd_8": lambda: Problem((16, 64, 70), (100, 64, 4)),
    "winograd_4x4": lambda: Problem((150, 64, 2, 2), (80, 64, 3, 3), padding=(1, 1, 1, 1)),
    "winograd_6x6": lambda: Problem((5, 40, 26, 22), (70, 40, 3, 3)),
}


def bits(arrays):
    return [array.tobytes() for array in arrays]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_is_chosen_where_it_pays(algorithm):
    problem = TYPICAL[algorithm]()
    results = problem.results("fastest")
    assert_all_close(results, problem.expected(), np.float32, problem)
    # Algorithms round differently, so the bits of the weight's gradient tell which one ran.
    chosen = results[2].tobytes()
    assert chosen == problem.results(algorithm)[2].tobytes()
    assert (chosen == problem.results("direct")[2].tobytes()) == (algorithm == "direct")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("row_major", [False, True])
def test_same_bits_at_any_thread_count(algorithm, row_major):
    problem, layout = TYPICAL[algorithm](), guarded if row_major else channels_last
    runs = []
    for count in (1, 2, 3, 7):
        with threads(count):
            runs.append(bits(problem.results(algorithm, np.float32, layout, row_major)))
    assert all(run == runs[0] for run in runs)


def test_what_a_thread_computed_before_does_not_change_a_gradient():
    """A thread has only the 65th filter, and its scratch memory holds NaN from the forward pass."""
    rng = np.random.default_rng(0)
    shapes = (3, 34, 12, 9), (130, 17, 3, 3), (3, 130, 12, 9)
    x, weight, grad = (fastcls.tensor(rng.standard_normal(s, np.float32)) for s in shapes)
    bias = fastcls.full((130,), np.nan)
    runs = []
    for count in (1, 8, 16):
        with threads(count):
            leaf = weight.clone().requires_grad_()
            F.conv2d(x, leaf, bias, padding=1, groups=2).backward(grad)
        runs.append(leaf.grad.numpy().tobytes())
    assert all(run == runs[0] for run in runs)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_large_images_are_cut_into_blocks(algorithm, isa):
    groups = 16 if algorithm == "depthwise" else 1
    size = (9001,) if algorithm == "winograd_8" else (101, 90)
    weight = (16, 16 // groups, *[3] * len(size))
    problem = Problem((1, 16, *size), weight, (1,), (1, 2) * len(size), (1,), groups, 0.3)
    assert_all_close(problem.results(algorithm), problem.expected(), np.float32, problem)


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "sparse"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@np.errstate(invalid="ignore")
def test_a_value_that_is_not_finite_spoils_only_what_it_is_a_term_of(algorithm, value):
    size = (30,) if algorithm == "winograd_8" else (11, 12)
    groups = 4 if algorithm == "depthwise" else 1
    problem = Problem((2, 4, *size), (4, 4 // groups, *[3] * len(size)), groups=groups)
    problem.x[(1, 2, *[5] * (len(size) - 1), 0)] = value
    problem.grad[(0, 1, *[4] * len(size))] = value
    assert_all_close(problem.results(algorithm), problem.expected(), np.float32, problem)


@pytest.mark.parametrize("algorithm", ["winograd_8", "winograd_4x4", "winograd_6x6"])
@pytest.mark.parametrize("channels", [5, 32])
def test_a_window_of_zeros_gives_exactly_the_bias(algorithm, channels, isa):
    size = (41,) if algorithm == "winograd_8" else (13, 15)
    weight = (19, channels, *[3] * len(size))
    problem = Problem((3, channels, *size), weight, padding=(1, 1) * len(size))
    problem.bias[::2] = problem.x[..., 7:] = problem.grad[..., 6:] = 0
    problem.x[(1, -1, *[11] * len(size))] = 1  # one value, in the last channel
    results, expected = problem.results(algorithm), problem.expected()
    assert_all_close(results, expected, np.float32, problem)
    bias = problem.bias.reshape(-1, *[1] * len(size))
    assert (expected[0] == bias).any()
    np.testing.assert_array_equal(results[0] == bias, expected[0] == bias)
    np.testing.assert_array_equal(results[1] == 0, expected[1] == 0)


@pytest.mark.parametrize("needs", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1)])
def test_only_the_wanted_gradients_are_computed(needs):
    problem = Problem((3, 6, 9, 8), (10, 3, 3, 2), groups=2)
    arrays = problem.x, problem.weight, problem.bias
    tensors = [
        fastcls.from_numpy(a).requires_grad_(bool(n)) for a, n in zip(arrays, needs, strict=True)
    ]
    F.conv2d(*tensors, groups=2).backward(fastcls.from_numpy(problem.grad))
    for tensor, expected in zip(tensors, problem.expected()[1:], strict=True):
        if tensor.requires_grad:
            assert_close(tensor.grad.numpy(), expected, TOLERANCE[np.float32])
        else:
            assert tensor.grad is None


def test_taps_that_meet_only_padding_take_no_memory():
    far = 10**6
    x = fastcls.randn(2, 3, 5, 5, requires_grad=True)
    weight = fastcls.randn(4, 3, 3, 3, requires_grad=True)
    y, expected = F.conv2d(x, weight, None, 1, far, far), F.conv2d(x, weight[:, :, 1:2, 1:2])
    grads = [fastcls.autograd.grad(output.sum(), (x, weight)) for output in (y, expected)]
    for ours, theirs in zip((y, *grads[0]), (expected, *grads[1]), strict=True):
        assert_close(ours.detach().numpy(), theirs.detach().numpy(), TOLERANCE[np.float32])


def test_an_empty_batch_gives_gradients_of_zero():
    layer, x = nn.Conv2d(3, 4, 3, stride=2), fastcls.zeros(0, 3, 9, 7, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert (y.shape, x.grad.shape) == ((0, 4, 4, 3), x.shape)
    assert not layer.weight.grad.any()
    assert not layer.bias.grad.any()


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("Conv1d", (4, 6, 3), {}),
        ("Conv1d", (4, 6, 4), {"padding": "same", "dilation": 3, "padding_mode": "reflect"}),
        ("Conv1d", (4, 6, (2,), 2, 1), {"padding_mode": "circular", "bias": False}),
        ("Conv2d", (4, 6, (2, 3)), {"padding": "same", "groups": 2}),
        ("Conv2d", (4, 6, 3, (2, 1), (1, 2)), {"padding_mode": "replicate"}),
        ("Conv2d", (4, 8, 3), {"padding": "valid", "dilation": (2, 1), "groups": 4}),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_layers_match_pytorch(name, arguments, options):
    x = np.random.default_rng(0).standard_normal((2, 4, 11, 9), np.float32)
    x = x if name == "Conv2d" else x[..., 0].copy()
    seen = []
    for library in (fastcls, torch):
        library.manual_seed(3)
        layer = getattr(library.nn, name)(*arguments, **options)
        outputs = [layer(library.from_numpy(sample)) for sample in (x, x[0])]
        sum(y.view(-1)[::2].sum() for y in outputs).backward()
        tensors = *layer.parameters(), *outputs, layer.weight.grad
        seen.append((repr(layer), list(layer.state_dict()), [t.detach().numpy() for t in tensors]))
    assert seen[0][:2] == seen[1][:2]
    for ours, theirs in zip(seen[0][2], seen[1][2], strict=True):
        assert_close(ours, theirs, TOLERANCE[np.float32])


def convolve(x=(1, 4, 5, 5), weight=(6, 4, 3, 3), bias=6, **options):
    return F.conv2d(fastcls.zeros(x), fastcls.zeros(weight), fastcls.zeros(bias), **options)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("(1, 3, 5, 5) has 3 channels, but a weight", lambda: convolve(x=(1, 3, 5, 5))),
        ("takes 4 in each of 2 groups", lambda: convolve(groups=2)),
        ("groups is 4, but must be positive and divide the 6", lambda: convolve(groups=4)),
        ("input has shape (5, 5), but must be (N, C, H, W)", lambda: convolve(x=(5, 5))),
        ("weight has shape (6, 4, 3), but must have 4", lambda: convolve(weight=(6, 4, 3))),
        ("a kernel cannot be empty", lambda: convolve(weight=(6, 4, 0, 3))),
        ("bias has shape (5,)", lambda: convolve(bias=5)),
        ("too small for a kernel of size 3 and dilation 3", lambda: convolve(dilation=3)),
        ("stride is 0, but must be from 1", lambda: convolve(stride=(1, 0))),
        ("padding is -1, but must be from 0", lambda: convolve(padding=-1)),
        ("padding is (1, 1, 1, 1), but must be", lambda: convolve(padding=(1, 1, 1, 1))),
        ("stride is 1.5, but must hold integers", lambda: convolve(stride=1.5)),
        ("'same' needs a stride of 1", lambda: nn.Conv1d(1, 1, 3, 2, "same")),
        ("padding is 'full', but must be", lambda: nn.Conv2d(1, 1, 3, padding="full")),
        ("padding_mode is 'wrap'", lambda: nn.Conv2d(1, 1, 3, padding_mode="wrap")),
        ("groups is 2, but must be positive and divide", lambda: nn.Conv2d(3, 4, 3, groups=2)),
    ],
)
def test_bad_settings_are_refused(message, call):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        call()
