"""The random stream, which is PyTorch's, and dropout."""

import copy
import pickle

import numpy as np
import pytest
import torch
from harness import ISAS, assert_close, instruction_set, threads

import fastcls
from fastcls.nn import functional as F


@pytest.mark.parametrize("seed", [0, 7, 2**40 + 1, -3])
@pytest.mark.parametrize(
    "text",
    [
        *[
            "t.rand(70_000)",
            "t.rand(3, dtype=t.float64)",
            "t.randn(3)",
            "t.randn(16)",
            "t.randn(7, 10_001)",
        ],
        *["t.randn(21, dtype=t.float64)", "t.randint(-3, 9, (50,))", "t.randint(2**40, (5,))"],
        *[
            "t.empty(3, dtype=t.long).random_(5)",
            "t.empty(5, 7001).uniform_(-2, 3)",
            "t.empty(9, dtype=t.float64).uniform_(-2, 3)",
            "t.empty(3, 111, dtype=t.float64).normal_(-2, 3)",
            "t.empty(5).normal_(-2, 3)",
            "t.randperm(1000)",
            "t.randperm(1)",
            "t.normal(2.0, 3.0, (20,))",
            "t.bernoulli(t.rand(30))",
        ],
    ],
)
def test_a_seed_gives_pytorchs_numbers(text, seed):
    results = []
    for t in (fastcls, torch):
        t.manual_seed(seed)
        results.append([eval(text, {"t": t}).numpy() for _ in range(2)])
    for ours, theirs in zip(*results, strict=True):
        assert ours.dtype == theirs.dtype
        assert_close(ours, theirs, 1e-6)


def test_a_copied_generator_goes_on_by_itself():
    generator = fastcls.Generator().manual_seed(3)
    fastcls.rand(5, generator=generator)
    twins = generator, copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))
    for restart in (False, True):
        draws = [fastcls.rand(5, generator=g.manual_seed(1) if restart else g) for g in twins]
        assert draws[0].tolist() == draws[1].tolist() == draws[2].tolist()


def test_the_state_restores_every_kind_of_draw():
    def draws():
        return fastcls.randn(1).tolist() + F.dropout(fastcls.rand(50)).tolist()

    draws()
    state, expected = fastcls.get_rng_state(), draws()
    fastcls.manual_seed(99)
    fastcls.set_rng_state(state)
    assert draws() == expected


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_follows_the_weights(replacement):
    picks = fastcls.multinomial(fastcls.tensor([1.0, 0.0, 3.0]).expand(8000, 3), 1, replacement)
    assert (picks.flatten().bincount() / 8000).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.02)


@pytest.mark.parametrize("p", [0.01, 0.3, 0.5, 0.9])
def test_dropout_is_unbiased_and_independent(p):
    x = fastcls.ones(500, 2048, requires_grad=True)
    y = F.dropout(x, p)
    y.sum().backward()
    assert fastcls.equal(x.grad, y)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    noise = 5 / x.numel() ** 0.5
    masks = [(t == 0).numpy().ravel() for t in (y, F.dropout(x, p))]
    assert masks[0].mean() == pytest.approx(p, abs=noise / 2)
    for other in (masks[1], *(np.roll(masks[0], shift) for shift in (1, 2, 16, 2048))):
        assert abs(np.corrcoef(masks[0], other)[0, 1]) < noise


def test_a_dropout_mask_depends_on_the_seed_alone():
    masks = set()
    for isa, count, dtype in zip(
        [*ISAS, *ISAS, *ISAS], (1, 2, 5), ("f4", "f8", "f4"), strict=False
    ):
        fastcls.manual_seed(4)
        with instruction_set(isa), threads(count):
            masks.add((F.dropout(np.ones(100_003, dtype)) == 0).numpy().tobytes())
    assert len(masks) == 1
    assert not F.dropout(fastcls.ones(100), 1.0).any()


def test_uniform_numbers_stay_below_the_end_of_a_narrow_range():
    fastcls.manual_seed(0)
    assert fastcls.empty(1000).uniform_(1e6, 1e6 + 1).max().item() < 1e6 + 1
