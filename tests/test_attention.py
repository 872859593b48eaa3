"""Attention with random settings against PyTorch, and its dropout, memory and errors."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from harness import (
    ISAS,
    Case,
    Draw,
    Fixed,
    assert_close,
    assert_matches,
    evaluate,
    instruction_set,
    rounded,
    threads,
)

import fastcls
from fastcls import _core
from fastcls.nn import functional as F


def random_attention(seed):
    """Return the arrays and options of a call. Lengths fall on both sides of the blocks' sizes."""
    g = Draw(seed)

    def pick(*choices):
        return choices[g.rng.integers(len(choices))]

    def broadcast(shape):
        return [pick(size, size, 1) for size in shape]

    queries, keys = (pick(1, 2, 7, 33, 64, 65, 73, 150, 270) for _ in range(2))
    width, value_width = pick(1, 3, 16, 20, 64), pick(1, 5, 16, 33)
    leading = pick((), (2,), (1, 1), (2, 2), (2, 1, 2))
    options = {"scale": pick(None, 0.3), "enable_gqa": bool(leading) and pick(False, True)}
    own = (*leading[:-1], 2 * leading[-1]) if options["enable_gqa"] else leading
    arrays = [
        g.normal(*own, queries, width),
        g.normal(*broadcast(leading), keys, width),
        g.normal(*broadcast(leading), keys, value_width),
    ]
    shape = broadcast((*own, queries, keys))[pick(0, len(own)) :]
    kind = pick("none", "causal", "boolean", "padding", "float", "constant")
    options["is_causal"] = kind == "causal"
    if kind == "boolean":
        arrays.append(g.uniform(*shape) < 0.7)
    elif kind == "padding":
        arrays.append(np.arange(keys) < g.integers(keys + 1, *shape[:-2], 1, 1))
    elif kind in ("float", "constant"):
        mask = np.where(g.uniform(*shape) < 0.8, g.normal(*shape), -np.inf)
        arrays.append(mask if kind == "float" else Fixed(mask))
    return rounded(rounded(arrays, np.float32), np.float64), options


def attention_case(**options):
    def function(t, *xs):
        t.manual_seed(5)
        return t.nn.functional.scaled_dot_product_attention(*xs, **options)

    return Case("attention", function, None)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("seed", range(80))
def test_random_settings_match_pytorch(seed):
    arrays, options = random_attention(seed)
    case = attention_case(**options)
    expected = evaluate(torch, case, arrays)
    for dtype in (np.float32, np.float64):
        for isa in ISAS:
            with instruction_set(isa):
                results = evaluate(fastcls, case, rounded(arrays, dtype))
            assert_matches(case, results, expected, dtype, f"{options} {isa}")


@pytest.mark.parametrize("empty", range(5), ids=["batch", "queries", "keys", "width", "values"])
def test_empty_sizes_match_pytorch(empty):
    n, queries, keys, width, value_width = (0 if i == empty else 3 for i in range(5))
    g, case = Draw(0), attention_case()
    arrays = [g.normal(n, *s) for s in [(queries, width), (keys, width), (keys, value_width)]]
    assert_matches(case, evaluate(fastcls, case, arrays), evaluate(torch, case, arrays), np.float64)


def test_a_huge_finite_mask_on_every_key_gives_the_mean_and_its_gradient():
    query, key, value = (fastcls.randn(5, 4, requires_grad=True) for _ in range(3))
    for bias in (-1e9, np.finfo(np.float32).min):
        value.grad = None
        output = F.scaled_dot_product_attention(query, key, value, fastcls.full((5, 5), bias))
        output[0].sum().backward()
        assert_close(output[0].detach(), value.mean(0).detach(), 1e-6)
        assert_close(value.grad, np.full((5, 4), 0.2), 1e-6)


def test_nan_reaches_only_the_queries_that_see_it():
    query, key, value = (fastcls.randn(80, 4) for _ in range(3))
    key[75, 0] = query[3, 1] = np.nan
    output = F.scaled_dot_product_attention(query, key, value, is_causal=True)
    assert output.isnan().all(1).nonzero().flatten().tolist() == [3, 75, 76, 77, 78, 79]


@pytest.mark.parametrize("causal", [False, True])
def test_packed_sequences_give_what_each_gives_alone(causal):
    lengths = np.array([3, 0, 270, 64, 1, 130])
    g, options = Draw(0), (causal, 0.4, 0.0, 0)
    joint, grad = g.normal(1, lengths.sum(), 6, 9).swapaxes(1, 2), g.normal(1, 2, lengths.sum(), 9)

    def both_passes(joint, grad, lengths):
        arguments = joint, None, None, None, lengths, *options
        results = _core.attention(*arguments)
        return results[0], _core.attention_backward(grad, *results, False, *arguments)[0]

    parts = (np.split(x, lengths.cumsum()[:-1], 2) for x in (joint, grad))
    alone = [both_passes(*part, None) for part in zip(*parts, strict=True)]
    for i, packed in enumerate(both_passes(joint, grad, lengths)):
        assert_close(packed, np.concatenate([results[i] for results in alone], 2), 1e-13)


def test_few_long_heads_give_the_same_bits_at_any_thread_count():
    arrays = rounded([Draw(i).normal(2, 400, 8) for i in range(3)], np.float32)
    case, runs = attention_case(dropout_p=0.2, is_causal=True), set()
    for count in (1, 2, 7):
        with threads(count):
            outputs, grads = evaluate(fastcls, case, arrays)
        runs.add(b"".join(array.tobytes() for array in outputs + grads))
    assert len(runs) == 1


def kept_weights(p, shape, dtype=fastcls.float32):
    """Equal scores, and values that are the identity, show what dropout multiplies by."""
    *leading, keys = shape
    query, key = fastcls.zeros(*leading, 1, dtype=dtype), fastcls.zeros(keys, 1)
    return F.scaled_dot_product_attention(query, key, fastcls.eye(keys) * keys, None, p).numpy()


def test_dropout_is_unbiased_and_independent():
    fastcls.manual_seed(0)
    weights = np.stack([kept_weights(0.25, (2, 3, 128, 150)) for _ in range(2)])
    kept = weights > 0
    assert_close(weights[kept], np.full(kept.sum(), 4 / 3), 1e-6)
    noise = (kept - 0.75) / np.sqrt(0.25 * 0.75)
    limit = 4.5 / np.sqrt(noise.size / 2)
    assert abs(noise.mean()) < limit
    for axis, size in enumerate(noise.shape):  # calls, sequences, heads, queries and keys
        for lag in range(1, min(size, 100)):
            assert abs((noise * np.roll(noise, lag, axis)).mean()) < limit, (axis, lag)
    assert not kept_weights(1.0, (5, 5)).any()


def test_dropout_drops_the_same_weights_in_every_dtype_and_instruction_set():
    masks = set()
    for dtype in (fastcls.float32, fastcls.float64):
        for isa in ISAS:
            fastcls.manual_seed(1)
            with instruction_set(isa):
                masks.add((kept_weights(0.5, (2, 70, 80), dtype) > 0).tobytes())
    assert len(masks) == 1


@pytest.mark.parametrize("seed", range(10))
def test_the_gradient_under_dropout_matches_finite_differences(seed):
    arrays, options = random_attention(seed)
    case, step = attention_case(**options, dropout_p=0.3), 1e-6
    squares = Case("squares", lambda t, *xs: case.function(t, *xs).square().sum(), None)
    (value,), grads = evaluate(fastcls, squares, arrays)
    weight = np.random.default_rng(0).standard_normal((), np.float32)  # as `evaluate` draws it
    for i, grad in enumerate(grads):
        direction = Draw(i).normal(*grad.shape)
        ahead, behind = (
            evaluate(fastcls, squares, [*arrays[:i], arrays[i] + shift, *arrays[i + 1 :]])[0][0]
            for shift in (step * direction, -step * direction)
        )
        measured = weight * (ahead - behind) / (2 * step)
        assert (grad * direction).sum() == pytest.approx(measured, rel=1e-5, abs=1e-8 * value)


MEMORY = """
import resource, sys, fastcls
layer = fastcls.nn.TransformerEncoderLayer(8, 1, 8, batch_first=True)
def peak(length):
    x, padding = fastcls.randn({batch}, length, 8), fastcls.rand({batch}, length) < 0.2
    layer(x, {mask}, padding).sum().backward()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 ** (sys.platform != "darwin")
before = peak(64)
print(peak({length}) - before)
"""


@pytest.mark.parametrize(
    ("batch", "length", "mask"), [(1, 6000, "None"), (36, 1000, "fastcls.randn(length, length)")]
)
def test_memory_is_less_than_a_byte_for_each_score(batch, length, mask):
    program = MEMORY.format(batch=batch, length=length, mask=mask)
    assert int(subprocess.check_output([sys.executable, "-c", program])) < batch * length * length


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(4,), (4,), (4,)], {}, "at least 2 dimensions"),
        ([(3, 4), (3, 4), (3, 4)], {"enable_gqa": True}, "at least 3 dimensions"),
        ([(3, 4), (3, 5), (3, 5)], {}, r"\(3, 4\), \(3, 5\) and \(3, 5\).*same width"),
        ([(3, 4), (5, 4), (6, 4)], {}, "same length"),
        ([(4, 3, 4), (2, 3, 4), (2, 3, 4)], {}, "must broadcast"),
        ([(4, 3, 4), (3, 3, 4), (3, 3, 4)], {"enable_gqa": True}, "must divide"),
        ([(3, 4), (5, 4), (5, 4), (5, 3)], {}, r"attn_mask has shape \(5, 3\).*\(3, 5\)"),
        ([(3, 4), (5, 4), (5, 4), (2, 3, 5)], {}, "attn_mask has shape"),
        ([(3, 4), (5, 4), (5, 4)], {"dropout_p": 1.5}, "1.5, but must be from 0 to 1"),
    ],
)
def test_bad_arguments_are_named(shapes, options, message):
    with pytest.raises(ValueError, match=message):
        F.scaled_dot_product_attention(*map(fastcls.zeros, shapes), **options)


def test_integers_are_refused():
    x, ids = fastcls.zeros(3, 3), fastcls.zeros(3, 3, dtype=fastcls.int64)
    with pytest.raises(TypeError, match="attn_mask has dtype int64, but must be bool or float"):
        F.scaled_dot_product_attention(x, x, x, ids)
    with pytest.raises(TypeError, match="query has dtype int64"):
        F.scaled_dot_product_attention(ids, x, x)
