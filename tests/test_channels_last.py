"""Channels-last results behave like PyTorch's contiguous ones, and keep their layout unseen.

Random programs on such tensors are in test_tensor_programs.py.
"""

import copy
import gc
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from cases import CASES
from harness import ISAS, Draw, assert_close, evaluate, flattened, instruction_set, threads
from layouts import layer

import fastcls
from fastcls import _core, nn
from fastcls.nn import functional as F

SHAPE = (3, 5, 4, 6)


def images(library=fastcls, shape=SHAPE, dtype="f4", seed=0):
    return library.from_numpy((3 * Draw(seed).normal(*shape)).astype(dtype))


def is_hidden(x):
    return _core.is_private(x._array) and _core.has_channels_innermost(x._array)


def run(text, library, **names):
    return eval(text, {"t": library, "F": library.nn.functional, **names})


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if any(a.ndim > 2 for a in case.inputs(Draw(0), 5, 9))],
    ids=lambda case: case.name,
)
def test_no_case_can_tell_the_layout(case):
    seen = []

    def through(prepare):
        def function(library, *inputs):
            outputs = flattened(case.function(library, *map(prepare, inputs)))
            seen.append([y.is_contiguous() for y in outputs])
            return outputs

        outputs, grads = evaluate(fastcls, replace(case, function=function), arrays)
        return outputs + grads

    arrays = case.inputs(Draw(0), 5, 9)
    for ours, expected in zip(through(layer), through(fastcls.clone), strict=True):
        assert_close(ours, expected, 1e-12)
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    "text",
    [
        *["x.sum(0)", "x.amax(2)", "x.cumsum(0)", "x.prod(3)", "x.all(0)", "x.any(2, True)"],
        *["x.abs() ** x.abs()", "t.heaviside(x, x)", "x < 2**70", "t.isclose(x, x)", "x.argmax(0)"],
        *[
            "t.isin(x, t.arange(20))",
            "x.median(0)[1]",
            "x.sort(2)[0]",
            "x.max(2)[1]",
            "x.mode(0)[0]",
        ],
        *["(x > 0).sum(0)", "x.flip(0)", "x[[1, 0]]", "t.bucketize(x, t.arange(3))", "x // 2"],
        *["t.bernoulli((x > 0).float())", "t.stack([x, x], 2)", "x.repeat(1, 1, 1, 1)"],
    ],
)
def test_results_of_integers_look_row_major(text):
    found, expected = (run(text, fastcls, x=f(images(dtype="i8"))) for f in (layer, fastcls.clone))
    assert found.is_contiguous()
    assert found.numpy().flags.c_contiguous
    assert fastcls.equal(found, expected)


@pytest.mark.parametrize("shape", [SHAPE, (2, 19, 33, 9), (2, 40, 7), (4, 3, 23, 17)])
@pytest.mark.parametrize(
    "text",
    [
        *[f"F.{name}(x)" for name in ("relu", "gelu", "hardswish")],
        *[f"F.{name}(x, inplace=True)" for name in ("relu", "relu6", "leaky_relu", "silu", "elu")],
        *["x.sigmoid_()", "x.clone()", "x.double()"],
        *["x + y", "y + x", "x.add_(y)", "x.sub_(y.sum(0))", "x.mul_(y.detach())", "x.mul_(3)"],
        *["x * y.mean(-1, True)", "x / (y * y + 1)", "t.where(x > y, x, 0)", "x.clamp(-1, 1)"],
        *["t.cat([x, y, x], 1)", "t.cat([y, x], 0)", "t.cat([x, y], -1)", "x[:, 1:, ::2] * 2"],
        *["x - x.mean(tuple(range(2, x.ndim)), True)", "x - x.amax(-1, True)"],
        *["x - x.max(2, True)[0]", "x.unsqueeze(3).squeeze(3).relu()", "x.chunk(2, 1)[0].tanh()"],
    ],
)
def test_the_layout_is_kept_forward_and_backward(text, shape):
    for other in (layer, lambda y: y):
        results, grads = [], []
        for library in (fastcls, torch):
            a, b = (images(library, shape, seed=seed).requires_grad_() for seed in (0, 1))
            y = run(text, library, x=layer(a, grads.append), y=other(b))
            assert library is torch or (is_hidden(y) and y.is_contiguous())
            y.backward(layer(images(library, tuple(y.shape), seed=2)).to(y.dtype))
            results.append([y.detach(), a.grad, b if b.grad is None else b.grad])
        assert _core.has_channels_innermost(*grads)
        for ours, theirs in zip(*results, strict=True):
            assert_close(ours.detach(), theirs.detach(), 2e-5)


@pytest.mark.parametrize(
    "text",
    [
        *["x.permute(0, 2, 3, 1)", "x[:, :, ::2, ::2]", "x[1]", "x.flatten(2)", "x.unsqueeze(1)"],
        *["x.detach()", "x.data", "x.chunk(2, 1)[1]", "x.view(3, 5, 2, 12)", "x.unfold(2, 2, 2)"],
        *["x.flatten(2).transpose(1, 2)[:, 3:]", "x[:, 2].data[1]"],
    ],
)
def test_views_cost_no_copy_and_follow_a_later_one(text):
    x, theirs = layer(images()), images(torch)
    memory = x._array
    view, expected = run(text, fastcls, x=x), run(text, torch, x=theirs)
    assert x._array is memory
    for exposed in (False, True):
        assert view.is_contiguous() == expected.is_contiguous()
        assert view.stride() == expected.stride()
        view.mul_(2), expected.mul_(2)
        assert_close(x.tolist(), theirs, 0)
        assert is_hidden(x) != exposed
        assert view.numpy().strides == expected.numpy().strides


@pytest.mark.parametrize(
    "text",
    [
        *["x.numpy()", "np.asarray(x)", "np.from_dlpack(x)", "x.view(-1, 24 * 5)", "x.flatten()"],
        *["t.nn.Parameter(x, False)", "t.Tensor(x).view(-1)", "t.empty(0).set_(x)"],
        *["t.as_tensor(x).reshape(3, -1)", "x.contiguous().ravel()"],
    ],
)
def test_what_shares_memory_is_row_major_and_writable(text):
    x = layer(images())
    earlier = x[:, 1]
    shared = run(text, fastcls, x=x, np=np)
    shared[...] *= 2
    assert np.asarray(shared).flags.c_contiguous
    assert fastcls.equal(x, images() * 2)
    assert fastcls.equal(earlier, images()[:, 1] * 2)


@pytest.mark.parametrize("shape", [SHAPE, (1, 3, 4)])
def test_copies_and_files_are_row_major(shape, tmp_path):
    def reloaded(x):
        fastcls.save(x, tmp_path / "x")
        return fastcls.load(tmp_path / "x")

    for twin in (copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), reloaded):
        y = twin(layer(images(shape=shape)))
        assert y.numpy().flags.c_contiguous
        assert fastcls.equal(y, images(shape=shape))


@pytest.mark.parametrize("before", [False, True])
def test_a_change_to_saved_values_is_seen_across_the_copy(before):
    y = layer(images().requires_grad_()).tanh()
    with fastcls.no_grad():
        if before:
            y.mul_(2)
        flat = y.view(3, -1)
        if not before:
            flat.mul_(2)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_neither_copy_outlives_its_tensors():
    gc.disable()
    try:
        x = layer(images().requires_grad_()).relu()
        view, old = x[0], weakref.ref(x._array)
        new = weakref.ref(x.view(-1)._array.base)
        del x, view
        assert old() is None
        assert new() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_an_image_can_be_optimized(kind):
    results = []
    for library in (fastcls, torch):
        x = layer(images(library)).requires_grad_()
        optimizer = getattr(library.optim, kind)([x], lr=0.1)
        for _ in range(3):
            (x * x).sum().backward()
            library.nn.utils.clip_grad_norm_([x], 50.0)
            optimizer.step()
        assert x.grad.view(-1).is_contiguous()
        results.append(x.detach())
    assert_close(*results, 1e-5)


@pytest.mark.parametrize("shape", [SHAPE, (3, 6, 41, 37), (2, 2100, 3), (700, 3, 2)])
@pytest.mark.parametrize("inplace", [False, True])
def test_a_dropout_mask_does_not_depend_on_the_layout(shape, inplace):
    masks = set()
    for prepare, count in [(fastcls.clone, 1), (layer, 1), (layer, 3), (fastcls.clone, 3)]:
        for isa in ISAS:
            fastcls.manual_seed(0)
            x = fastcls.ones(shape, requires_grad=True)
            with threads(count), instruction_set(isa):
                y = F.dropout(prepare(x), 0.5, inplace=inplace)
                assert is_hidden(y) == (prepare is layer)
                y.backward(fastcls.ones(shape))
            masks |= {y.detach().numpy().tobytes(), x.grad.numpy().tobytes()}
    assert len(masks) == 1
    assert y.mean().item() == pytest.approx(1, abs=4 / y.numel() ** 0.5)
    assert not fastcls.equal(y[0], y[1])


def test_dropout_of_channels_keeps_the_layout():
    for inplace in (False, True):
        y = nn.Dropout2d(inplace=inplace)(layer(fastcls.ones(SHAPE, requires_grad=True)))
        assert is_hidden(y)
        assert fastcls.equal(y.amax((2, 3)), y.amin((2, 3)))
    assert nn.Dropout2d()(fastcls.ones(9, 9)).unique().tolist() == [0, 2]


@pytest.mark.parametrize(
    "text",
    [
        "x.contiguous(memory_format=t.channels_last)",
        "x.to('cpu', t.float64, memory_format=t.channels_last)",
        "x.to(memory_format=t.channels_last).contiguous()",
        "x.clone(memory_format=t.channels_last)",
        "x.mT.clone(memory_format=t.contiguous_format)",
        "t.ones_like(x, memory_format=t.channels_last)",
        "t.zeros_like(x, memory_format=t.preserve_format)",
    ],
)
def test_memory_formats_are_pytorchs(text):
    theirs = run(text, torch, x=images(torch))
    for x in (images(), layer(images())):
        ours = run(text, fastcls, x=x)
        assert ours.stride() == theirs.stride()
        assert ours.is_contiguous(memory_format=fastcls.channels_last) == theirs.is_contiguous(
            memory_format=torch.channels_last
        )
        assert_close(ours, theirs, 0)


def test_a_wrong_memory_format_is_refused():
    with pytest.raises(ValueError, match="channels_last is for 4-D tensors, but this one is 2-D"):
        fastcls.ones(2, 3).contiguous(memory_format=fastcls.channels_last)
    with pytest.raises(TypeError, match="memory_format is 'nhwc'"):
        images().clone(memory_format="nhwc")
