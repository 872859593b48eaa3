"""Multi-head attention and the encoder: PyTorch's weights and results, and honouring changes."""

import random

import numpy as np
import pytest
import torch
from harness import ISAS, Draw, assert_close, instruction_set

import fastcls
from fastcls import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*nested.tensor", "ignore:.*mismatched")


def built(t, make, seed):
    t.manual_seed(seed)
    return make(t)


def run(t, module, call, arrays, grad):
    """Return the outputs, then the gradients of the float inputs and of the parameters."""
    xs = {name: t.from_numpy(array.copy()) for name, array in arrays.items()}
    inputs = [x.requires_grad_(grad) for name, x in xs.items() if "mask" not in name]
    with t.set_grad_enabled(grad):
        outputs = [y for y in call(module, **xs) if y is not None]
    if grad:
        sum((y * t.from_numpy(Draw(0).normal(*y.shape))).sum() for y in outputs).backward()
        outputs += [x.grad for x in (*inputs, *module.parameters())]
    return [y.detach().numpy() for y in outputs]


def assert_like_pytorch(make, call, arrays, seed, grad=True):
    theirs, ours = built(torch, make, seed), built(fastcls, make, seed)
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    g, state = Draw(seed), {}
    for name, value in theirs.state_dict().items():
        assert_close(ours.state_dict()[name], value, 1e-6, name)
        state[name] = value.numpy() + g.normal(*value.shape) / 5  # biases start at 0
    for t, module in ((torch, theirs), (fastcls, ours)):
        module.double().load_state_dict({name: t.from_numpy(v) for name, v in state.items()})
    expected = run(torch, theirs, call, arrays, grad)
    with instruction_set(ISAS[seed % len(ISAS)]):
        results = run(fastcls, ours, call, arrays, grad)
    for i, pair in enumerate(zip(results, expected, strict=True)):
        assert_close(*pair, 1e-11, f"result {i}")


def random_masks(rng, batch, heads, queries, keys):
    """Return an attention mask, a padding mask and `is_causal`. Every query sees the first key."""
    g, kind = Draw(rng.getrandbits(32)), rng.choice([None, None, "causal", "shared", "per head"])
    shape = (
        (queries, keys)
        if kind != "per head"
        else (np.prod(batch, dtype=int) * heads, queries, keys)
    )
    mask = ~np.tri(queries, keys, dtype=bool) if kind == "causal" else g.uniform(*shape) < 0.3
    at_ends = np.arange(keys) > g.integers(keys, *batch, 1)
    padding = rng.choice([at_ends, at_ends, g.uniform(*batch, keys) < 0.3])
    mask[..., 0] = padding[..., 0] = False
    if rng.random() < 0.3:
        mask, padding = (np.where(m, -np.inf, 0) for m in (mask, padding))
    return mask if kind else None, rng.choice([padding, padding, None]), kind == "causal"


def present(**arrays):
    return {name: array for name, array in arrays.items() if array is not None}


def sequences(g, batch, batch_first, length, width):
    return g.normal(*batch, length, width) if batch_first else g.normal(length, *batch, width)


@pytest.mark.parametrize("seed", range(100))
def test_random_multihead_attention_matches_pytorch(seed):
    rng, g = random.Random(seed), Draw(seed)
    heads, batch, joint = rng.choice([1, 2, 3]), rng.choice([(), (1,), (3,)]), rng.random() < 0.5
    width, queries = heads * rng.choice([1, 4, 9]), rng.choice([1, 5, 70])
    keys = queries if joint else rng.choice([1, 6, 80])
    flags = ["bias", "add_bias_kv", "add_zero_attn", "batch_first"]
    options = {flag: rng.random() < 0.4 for flag in flags}
    widths = [width if joint else rng.choice([width, width, 5]) for _ in range(2)]
    mask, padding, causal = random_masks(rng, batch, heads, queries, keys)
    arrays = present(attn_mask=mask, key_padding_mask=padding)
    inputs = [("query", queries, width), ("key", keys, widths[0]), ("value", keys, widths[1])]
    for name, *sizes in inputs[: 1 if joint else 3]:
        arrays[name] = sequences(g, batch, options["batch_first"], *sizes)
    asked = {flag: rng.random() < 0.4 for flag in ("need_weights", "average_attn_weights")}

    def make(t):
        return t.nn.MultiheadAttention(
            width, heads, 0.5, kdim=widths[0], vdim=widths[1], **options
        ).eval()

    def call(module, query, **xs):
        xs = {"key": query, "value": query, **xs}
        return module(query, **xs, **asked, is_causal=causal)

    assert_like_pytorch(make, call, arrays, seed)


@pytest.mark.parametrize("seed", range(100))
def test_random_encoders_match_pytorch(seed):
    """Half of the draws predict with settings near those for which padding comes out as zeros."""
    rng, predicts = random.Random(seed), seed % 2 == 1

    def usually():
        return rng.random() < (0.9 if predicts else 0.5)

    heads, batch = 2 if usually() else 3, (4,) if usually() else rng.choice([(), (1,)])
    width, length, hidden = heads * rng.choice([2, 8]), rng.choice([1, 9, 70]), rng.choice([3, 40])
    options = {"batch_first": usually(), "norm_first": not usually(), "bias": usually()}
    nested, final_norm, activation = usually(), rng.random() < 0.5, rng.randrange(6)
    mask, padding, causal = random_masks(rng, batch, heads, length, length)
    mask = None if predicts and usually() else mask
    arrays = present(mask=mask, src_key_padding_mask=padding)
    arrays["src"] = sequences(Draw(seed), batch, options["batch_first"], length, width)
    hint = rng.choice([None, causal and mask is not None])

    def make(t):
        functions = ["relu", "gelu", t.nn.functional.gelu, t.nn.GELU(), t.nn.SiLU(), t.tanh]
        dropout = 0.3 if predicts else 0.0
        layer = t.nn.TransformerEncoderLayer(
            width, heads, hidden, dropout, functions[activation], **options
        )
        norm = t.nn.LayerNorm(width) if final_norm else None
        return t.nn.TransformerEncoder(layer, 2, norm, nested).train(not predicts)

    def call(module, **xs):
        return [module(**xs, is_causal=hint)]

    assert_like_pytorch(make, call, arrays, seed, grad=not predicts or seed % 10 == 1)


PARTS = ["self_attn", "linear1", "dropout", "linear2", "norm1", "norm2", "dropout1", "dropout2"]


def training_pass(layer, x):
    fastcls.manual_seed(3)
    layer.zero_grad()
    return run(fastcls, layer, lambda module, src: [module(src)], {"src": x}, grad=True)


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.GELU(), nn.GELU("tanh"), nn.SiLU()], ids=repr)
@pytest.mark.parametrize("shape", [(3, 12), (5, 61, 12)], ids=str)
def test_fused_blocks_give_what_their_parts_give_under_dropout(activation, shape):
    x = Draw(0).normal(*shape)
    for isa in ISAS:
        layer = nn.TransformerEncoderLayer(12, 2, 300, 0.3, activation, dtype=fastcls.float64)
        with instruction_set(isa):
            fused = training_pass(layer, x)
            for part in (layer.dropout1, layer.dropout2):
                part.register_forward_hook(lambda *_: None)
            for pair in zip(fused, training_pass(layer, x), strict=True):
                assert_close(*pair, 1e-12)


def by_hook(layer, name, seen):
    getattr(layer, name).register_forward_pre_hook(lambda _, xs: seen.append(xs[0].shape))


def spy(method, seen):
    def call(*xs, **options):
        seen.append(next(x for x in xs if isinstance(x, fastcls.Tensor)).shape)
        return method(*xs, **options)

    return call


def by_patch(layer, name, seen):
    owner, name = (layer, name) if name.startswith("_") else (getattr(layer, name), "forward")
    setattr(owner, name, spy(getattr(owner, name), seen))


def by_subclass(layer, name, seen):
    owner, name = (layer, name) if name.startswith("_") else (getattr(layer, name), "forward")
    kind = type(owner)
    owner.__class__ = type("Changed", (kind,), {name: spy(getattr(kind, name), seen)})


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (change, name)
        for change in (by_hook, by_patch, by_subclass)
        for name in [*PARTS, "activation"]
    ]
    + [(change, name) for change in (by_patch, by_subclass) for name in ("_sa_block", "_ff_block")],
)
def test_a_changed_part_is_called_with_the_padded_batch(change, name):
    layer = nn.TransformerEncoderLayer(8, 2, 8, activation=nn.GELU(), batch_first=True)
    encoder, seen = nn.TransformerEncoder(layer, 2).eval(), []
    x, padding = fastcls.randn(3, 5, 8), fastcls.arange(5) >= fastcls.tensor([[5], [0], [2]])
    with fastcls.no_grad():
        packed = encoder(x, src_key_padding_mask=padding)
        change(encoder.layers[1], name, seen)
        assert_close(encoder(x, src_key_padding_mask=padding), packed, 1e-5)
    assert seen == [(3, 5, 8)]
    assert not packed[padding].any()


@pytest.mark.parametrize("batch", [0, 2])
def test_a_batch_without_a_real_token_gives_zeros(batch):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1).eval()
    with fastcls.no_grad():
        output = encoder(
            fastcls.randn(batch, 5, 8), None, fastcls.ones(batch, 5, dtype=fastcls.bool)
        )
    assert_close(output, np.zeros((batch, 5, 8)), 0)


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(5, 2, 8), (5, 8), (5, 8)], {}, "all be 3-D, or all 2-D"),
        ([(5, 2, 8), (5, 2, 6), (5, 2, 8)], {}, r"widths must be \(8, 8, 8\)"),
        ([(5, 2, 8), (5, 2, 8), (4, 2, 8)], {}, "only in width"),
        ([(5, 2, 8), (5, 3, 8), (5, 3, 8)], {}, "dimension 1, the batch"),
        ([(5, 2, 8)] * 3, {"key_padding_mask": (5, 2)}, r"shape \(5, 2\), but must be \(2, 5\)"),
        ([(5, 2, 8)] * 3, {"attn_mask": (2, 5, 5)}, r"must be \(5, 5\) or \(4, 5, 5\)"),
        ([(5, 2, 8)] * 3, {"is_causal": True}, "promise about attn_mask"),
    ],
)
def test_bad_shapes_are_named(shapes, options, message):
    options = {name: v if v is True else fastcls.zeros(v) for name, v in options.items()}
    with pytest.raises(ValueError, match=message):
        nn.MultiheadAttention(8, 2)(*map(fastcls.zeros, shapes), **options)


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="embed_dim is 10 and num_heads is 4"):
        nn.MultiheadAttention(10, 4)
    with pytest.raises(ValueError, match="activation is 'swish', but must be 'relu', 'gelu'"):
        nn.TransformerEncoderLayer(8, 2, activation="swish")
    with pytest.raises(ValueError, match="num_layers is 0"):
        nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 4), 0)
