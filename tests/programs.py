"""Runs a few lines under both libraries, and compares the `result` that they leave."""

import copy
import pickle

import pytest
import torch
from harness import assert_close

import fastcls

PRELUDE = """
t.manual_seed(0)
x = t.randn(5, 3, requires_grad=True)
result = []
"""


def run(text, t=fastcls):
    names = {"t": t, "nn": t.nn, "Function": t.autograd.Function, "copy": copy, "pickle": pickle}
    exec(PRELUDE + text, names)
    return names["result"]


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert isinstance(ours, fastcls.Tensor)
        assert ours.requires_grad == theirs.requires_grad
        assert_close(ours.detach(), theirs.detach(), 5e-6)
    elif isinstance(theirs, list | tuple):
        assert type(ours) is type(theirs)
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b)
    else:
        assert ours == theirs


def check(text):
    theirs = run(text, torch)
    assert theirs != []
    assert_same(run(text), theirs)


def cases(**texts):
    return pytest.mark.parametrize("text", texts.values(), ids=texts)
