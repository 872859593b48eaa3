"""Convolution: every algorithm against PyTorch in float64, and the layers around them."""

import random

import numpy as np
import pytest
import torch
from arguments.convolution import ALGORITHMS
from harness import ISAS, TOLERANCE, assert_close, guarded, instruction_set

from fastcls import _core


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
    steps = [1] * 8 + [2] if "winograd" in algorithm else [1, 1, 1, 2, 2, 3]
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
