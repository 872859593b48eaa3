"""Muon against PyTorch's."""

import inspect

import numpy as np
import pytest
import torch
from harness import assert_close, threads

import fastcls
from fastcls.optim.muon import GroupedMuon

OPTIONS = [
    {},
    {"nesterov": False, "momentum": 0.5, "weight_decay": 0, "adjust_lr_fn": "original"},
    {"ns_steps": 3, "adjust_lr_fn": "match_rms_adamw"},
    {"ns_steps": 12, "ns_coefficients": (1.5, -0.5, 0.0), "eps": 1e3},
    {"ns_steps": 0},
]
SHAPES = [(70, 19), (19, 70), (33, 33), (1, 5)]


def train(t, shape, dtype, options, optimizer=None):
    """Return what four steps on fixed gradients add to a transposed parameter."""
    rng = np.random.default_rng(0)
    start, *grads = rng.normal(size=(5, *shape)).astype(np.float32).astype(dtype)
    parameter = t.nn.Parameter(t.from_numpy(start.copy("F")))
    optimizer = (optimizer or t.optim.Muon)([parameter], lr=0.1, **options)
    for grad in grads:
        parameter.grad = t.from_numpy(grad)
        optimizer.step()
    return parameter.detach().numpy() - start


def test_has_the_signature_of_pytorch():
    ours, theirs = (inspect.signature(t.optim.Muon).parameters.values() for t in (fastcls, torch))
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_matches_pytorch_without_its_rounding(options, dtype, tolerance, isa, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    for shape in SHAPES:
        expected = train(torch, shape, np.float64, options)
        assert_close(train(fastcls, shape, dtype, options), expected, tolerance)


@pytest.mark.parametrize("shape", SHAPES)
def test_is_within_the_rounding_of_pytorch(shape):
    ours, theirs = (train(t, shape, np.float32, {}) for t in (fastcls, torch))
    assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs)


def test_updates_each_member_of_a_group_alone_at_any_thread_count():
    start, grad = np.random.default_rng(0).normal(size=(2, 3, 300, 64)).astype(np.float32)

    def stepped(optimizer, index):
        parameter = fastcls.nn.Parameter(fastcls.tensor(start[index]))
        parameter.grad = fastcls.tensor(grad[index])
        optimizer([parameter], lr=0.1).step()
        return parameter.detach().numpy()

    alone = [stepped(fastcls.optim.Muon, i) for i in range(3)]
    for count in (1, 3):
        with threads(count):
            np.testing.assert_array_equal(stepped(GroupedMuon, ...), alone)


def test_takes_an_embedding_and_resumes_from_the_state_of_pytorch(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    start = np.random.default_rng(0).normal(size=(40, 6))

    def step(t, table, optimizer):
        optimizer.zero_grad()
        t.nn.functional.embedding(t.tensor([3, 9, 3]), table).square().sum().backward()
        optimizer.step()
        return table.detach().numpy()

    theirs = torch.nn.Parameter(torch.tensor(start))
    their_optimizer = torch.optim.Muon([theirs], lr=0.1)
    ours = fastcls.nn.Parameter(fastcls.tensor(step(torch, theirs, their_optimizer)))
    optimizer = fastcls.optim.Muon([ours])
    optimizer.load_state_dict(their_optimizer.state_dict())
    assert_close(step(fastcls, ours, optimizer), step(torch, theirs, their_optimizer), 1e-10)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3,), {}, "must be a matrix"),
        ((3, 3), {"adjust_lr_fn": "rms"}, "adjust_lr_fn is 'rms'"),
        ((3, 3), {"ns_coefficients": (1, 2)}, "three numbers"),
        ((3, 3), {"ns_steps": 100}, "ns_steps is 100"),
    ],
)
def test_refuses(shape, options, message):
    with pytest.raises(ValueError, match=message):
        train(fastcls, shape, np.float32, options)
