"""The table of cases: each operation, written once for PyTorch and fastcls.

A case is a name, `function(library, *tensors)`, and `inputs(draw, n, d)`, which makes arrays for
about n rows and d columns. Float arrays get gradients unless they are `Fixed`.
"""

from functools import partial
from itertools import product

import numpy as np
from harness import Case, Fixed

CASES = []


def case(name, function, inputs=lambda g, n, d: [g.normal(n, d)], **options):
    CASES.append(Case(name, function, inputs, **options))


def functional(name, *args, **options):
    return lambda t, *xs: getattr(t.nn.functional, name)(*xs, *args, **options)


def label(name, options):
    return "-".join([name, *(f"{key}={value}" for key, value in options.items())])


def pair(g, n, d):
    return [g.normal(n, d), g.normal(n, d)]


def positive(g, n, d):
    return [g.uniform(n, d) + 0.5]


def cube(g, n, d):
    return [g.normal(n, 3, d)]


# Activations and softmax

for name, options in [
    *((name, {}) for name in ["sigmoid", "tanh", "relu", "selu", "silu", "gelu", "hardsigmoid"]),
    ("gelu", {"approximate": "tanh"}),
    ("leaky_relu", {"negative_slope": 0.2}),
    ("elu", {"alpha": 0.7}),
    ("softplus", {}),
    ("softplus", {"beta": 2.0, "threshold": 30.0}),
    ("hardtanh", {"min_val": -0.5, "max_val": 2.0}),
]:
    # PyTorch's hardsigmoid has a float32 1/6 in its float64 gradient.
    exact = name != "hardsigmoid"
    case(
        label(name, options),
        functional(name, **options),
        lambda g, n, d: [g.normal(n, d) * 4],
        exact=exact,
    )

for name in ["softmax", "log_softmax"]:
    case(name, functional(name, dim=-1), lambda g, n, d: [g.normal(n, d) * 4], wide=True)
    for dim in [0, 1]:
        case(f"{name}-dim={dim}", functional(name, dim=dim), cube)
case("relu-inplace", lambda t, x: t.nn.functional.relu(x * 2, inplace=True))
case("silu-inplace", lambda t, x: t.nn.functional.silu(x * 2, inplace=True))
for name in ["relu6", "hardswish", "mish"]:
    for inplace in [False, True]:
        case(
            f"{name}-inplace={inplace}",
            lambda t, x, call=(name, inplace): functional(*call)(t, x * 4),
            exact=name != "hardswish",
        )
case("glu", functional("glu", 1), lambda g, n, d: [g.normal(n, 2 * d)])
case("prelu", functional("prelu"), lambda g, n, d: [g.normal(n, d), g.normal(1)])
case("prelu-channels", functional("prelu"), lambda g, n, d: [g.normal(n, 3, d), g.normal(3)])

# Compositions: pooling, RMS norm and divergence

for kind in ["avg", "max"]:
    for name, size in [(f"{kind}_pool1d", 2), (f"adaptive_{kind}_pool1d", 1)]:
        case(name, functional(name, size), lambda g, n, d: [g.normal(n, 3, d + 1)])
    name = f"adaptive_{kind}_pool1d"
    case(f"{name}-thirds", functional(name, (3,)), lambda g, n, d: [g.normal(n, 3 * d)])
case(
    "rms_norm",
    lambda t, x, w: t.nn.functional.rms_norm(x, w.shape, w, 1e-3),
    lambda g, n, d: [g.normal(n, 3, d), g.normal(3, d)],
)
for options in [{"reduction": "batchmean"}, {"reduction": "sum", "log_target": True}]:
    case(
        label("kl_div", options),
        functional("kl_div", **options),
        lambda g, n, d: [g.normal(n, d), g.uniform(n, d) + 0.1],
    )
case(
    "kl_div-zeros",
    functional("kl_div", reduction="none"),
    lambda g, n, d: [g.normal(n, d), Fixed(g.normal(n, d).clip(0))],
)

# Products

case(
    "linear",
    functional("linear"),
    lambda g, n, d: [g.normal(n, d), g.normal(d + 2, d), g.normal(d + 2)],
    tall=True,
)
case(
    "linear-narrow",
    functional("linear"),
    lambda g, n, d: [g.normal(n, d), g.normal(2, d), g.normal(2)],
    tall=True,
    wide=True,
)
case("linear-3d", functional("linear"), lambda g, n, d: [g.normal(2, n, d), g.normal(5, d)])
case("linear-1d", functional("linear"), lambda g, n, d: [g.normal(d), g.normal(n, d), g.normal(n)])
for name, left, right in [
    ("matrices", "n d", "d n"),
    ("vectors", "d", "d"),
    ("matrix-vector", "n d", "d"),
    ("vector-stack", "n", "2 n d"),
    ("stacks", "3 n d", "3 d 5"),
    ("stack-matrix", "3 n d", "d 5"),
    ("broadcast", "2 1 n d", "3 d 2"),
]:
    case(
        f"matmul-{name}",
        lambda t, a, b: a @ b,
        lambda g, n, d, shapes=(left, right): [
            g.normal(*[{"n": n, "d": d}.get(size) or int(size) for size in shape.split()])
            for shape in shapes
        ],
    )
case(
    "matmul-transposed",
    lambda t, a, b: a.T @ b.T,
    lambda g, n, d: [g.normal(d, n), g.normal(n + 1, d)],
)


def with_parameters(t, module, values):
    """Make `values` the module's parameters, in order, so that gradients reach them."""
    for (name, _), value in zip(list(module.named_parameters()), values, strict=True):
        owner = module
        *path, last = name.split(".")
        for part in path:
            owner = getattr(owner, part)
        delattr(owner, last)
        setattr(owner, last, value)
    return module


for name in ["ReLU", "Sigmoid", "Tanh"]:
    case(
        f"linear-fused-{name}",
        lambda t, x, *values, name=name: with_parameters(
            t, t.nn.Sequential(t.nn.Linear(1, 1), getattr(t.nn, name)()), values
        )(x),
        lambda g, n, d: [g.normal(n, d), g.normal(d + 1, d) / d**0.5, g.normal(d + 1)],
    )

# Losses


def labelled(g, n, d):
    labels = g.integers(d, n)
    labels[1::5] = -100
    return [g.normal(n, d) * 3, labels]


def weighted(inputs):
    return lambda g, n, d: [*inputs(g, n, d), Fixed(g.uniform(d) + 0.1)]


def soft(g, n, d):
    return [g.normal(n, d) * 3, g.uniform(n, d) / d]


def probabilities(g, n, d):
    return [g.uniform(n, d) * 0.98 + 0.01, g.uniform(n, d) * 0.98 + 0.01]


def logits(g, n, d):
    return [g.normal(n, d) * 4, g.uniform(n, d) * 0.98 + 0.01]


def linear_loss(t, x, weight, bias, target, class_weight=None, **options):
    options |= {"weight": class_weight}
    return t.nn.functional.linear_cross_entropy(x, weight, target, linear_bias=bias, **options)


def linear_labelled(g, n, d):
    return [g.normal(n, 9), g.normal(d, 9), g.normal(d), labelled(g, n, d)[1]]


for reduction in ["mean", "sum", "none"]:
    reduced = {"reduction": reduction}
    for smoothing, (kind, inputs) in product(
        [0.0, 0.2], {"labels": labelled, "soft": soft}.items()
    ):
        options = {**reduced, "label_smoothing": smoothing}
        loss = functional("cross_entropy", **options)
        case(label(f"cross_entropy-{kind}", options), loss, inputs, wide=True, tall=True)
        case(label(f"cross_entropy-{kind}-weight", options), loss, weighted(inputs))
    case(label("nll_loss", reduced), functional("nll_loss", **reduced), labelled, tall=True)
    case(label("nll_loss-weight", reduced), functional("nll_loss", **reduced), weighted(labelled))
    for name in ["cross_entropy", "nll_loss"]:
        loss = functional(name, **reduced)
        case(
            label(f"{name}-3d", reduced),
            loss,
            lambda g, n, d: [g.normal(n, d, 3), g.integers(d, n, 3)],
        )
        case(
            label(f"{name}-unbatched", reduced), loss, lambda g, n, d: [g.normal(d), g.integers(d)]
        )
    case(
        label("cross_entropy-4d-soft", reduced),
        functional("cross_entropy", **reduced),
        lambda g, n, d: [g.normal(2, d, n, 2), g.uniform(2, d, n, 2)],
    )
    case(
        label("linear_cross_entropy", reduced),
        partial(linear_loss, **reduced),
        linear_labelled,
        wide=True,
    )
    case(
        label("linear_cross_entropy-options", reduced),
        partial(linear_loss, label_smoothing=0.1, **reduced),
        weighted(linear_labelled),
    )
    for name, inputs in [
        ("mse_loss", pair),
        ("l1_loss", pair),
        ("binary_cross_entropy", probabilities),
        ("binary_cross_entropy_with_logits", logits),
    ]:
        case(label(name, reduced), functional(name, **reduced), inputs, tall=True)
    case(
        label("binary_cross_entropy-weight", reduced),
        functional("binary_cross_entropy", **reduced),
        weighted(probabilities),
    )
    case(
        label("binary_cross_entropy_with_logits-weights", reduced),
        lambda t, x, y, w, p, reduced=reduced: t.nn.BCEWithLogitsLoss(w, pos_weight=p, **reduced)(
            x, y
        ),
        lambda g, n, d: [*logits(g, n, d), Fixed(g.normal(n, 1)), Fixed(g.uniform(d) * 3)],
    )
    case(
        label("mse_loss-weight", reduced),
        lambda t, x, y, w, reduced=reduced: t.nn.functional.mse_loss(x, y, weight=w, **reduced),
        lambda g, n, d: [*pair(g, n, d), Fixed(g.uniform(n, d) + 0.1)],
    )
case(
    "cross_entropy-ignore_index",
    functional("cross_entropy", ignore_index=0, reduction="sum"),
    lambda g, n, d: [g.normal(n, d), g.integers(d, n)],
)

# One-hot, scatter and embeddings

case("one_hot", functional("one_hot"), lambda g, n, d: [g.integers(d, n)], tall=True)
case("one_hot-2d", functional("one_hot", 300), lambda g, n, d: [g.integers(300, n, 3)])
for dim in [0, 1, -1]:
    case(
        f"scatter-dim={dim}",
        lambda t, x, index, source, dim=dim: x.clone().scatter_(dim, index, source),
        lambda g, n, d, dim=dim: [
            *cube(g, n, d),
            g.uniform(n, 3, d).argsort(dim)[:, :2],
            g.normal(n, 2, d),
        ],
    )
    case(
        f"gather-dim={dim}",
        lambda t, x, index, dim=dim: x.gather(dim, index),
        lambda g, n, d, dim=dim: [*cube(g, n, d), g.integers((n, 3, d)[dim], n, 2, d)],
    )
case(
    "scatter-number",
    lambda t, x, index: x.scatter(1, index, 1.5),
    lambda g, n, d: [g.normal(n, d), g.integers(d, n, 2)],
    tall=True,
)


def lookup(g, n, d):
    return [g.skewed(n + 2, n, 7), g.normal(n + 2, d)]


def bags(g, n, d):
    offsets = np.sort(g.integers(5 * n + 1, n))
    offsets[0] = 0
    return [g.skewed(n + 2, 5 * n), g.normal(n + 2, d), offsets]


case("embedding", functional("embedding"), lookup, tall=True)
case(
    "embedding-large-table",
    functional("embedding"),
    lambda g, n, d: [g.integers(5000, n), g.normal(5000, 2)],
    tall=True,
)
case("embedding-padding", functional("embedding", padding_idx=0), lookup, smooth=False, tall=True)
case(
    "embedding-tied",
    lambda t, ids, w: t.nn.functional.linear(t.nn.functional.embedding(ids[:, 0], w), w),
    lookup,
)
case(
    "embedding-twice",
    lambda t, ids, w: t.nn.functional.embedding(ids, w) * t.nn.functional.embedding(ids.flip(0), w),
    lookup,
)
case("embedding-computed", lambda t, ids, w: t.nn.functional.embedding(ids, w * 2), lookup)
for mode in ["sum", "mean", "max"]:
    case(f"embedding_bag-{mode}", functional("embedding_bag", mode=mode), bags, tall=True)
    case(f"embedding_bag-{mode}-2d", functional("embedding_bag", mode=mode), lookup)
    case(
        f"embedding_bag-{mode}-padding", functional("embedding_bag", mode=mode, padding_idx=0), bags
    )
    case(
        f"embedding_bag-{mode}-long",
        functional("embedding_bag", mode=mode),
        lambda g, n, d: [g.skewed(n, 2, 700), g.normal(n, d)],
    )
case(
    "embedding_bag-weights",
    lambda t, ids, w, offsets, each: t.nn.functional.embedding_bag(
        ids, w, offsets, mode="sum", per_sample_weights=each, padding_idx=1
    ),
    lambda g, n, d: [*bags(g, n, d), g.normal(5 * n)],
)
case(
    "embedding_bag-last-offset",
    functional("embedding_bag", include_last_offset=True),
    lambda g, n, d: [*bags(g, n, d)[:2], np.array([0, n, n, 5 * n])],
)

# Recurrent layers. The batch is about n and the hidden size about d.

STEPS, INPUTS = 4, 5
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent_weights(g, kind, d, layers=1, directions=1, bias=True):
    rows = GATES[kind] * d
    return [
        g.normal(*shape) / (shape[-1] + 1) ** 0.5
        for layer, _ in product(range(layers), range(directions))
        for shape in [(rows, directions * d if layer else INPUTS), (rows, d), *[(rows,)] * 2 * bias]
    ]


def recurrent_case(kind, form, given_state=False, **options):
    layers, directions = options.get("num_layers", 1), 1 + options.get("bidirectional", False)
    count = given_state * (2 if kind == "LSTM" else 1)

    def inputs(g, n, d):
        batch = () if "unbatched" in form else (n,)
        steps = () if "cell" in form else (STEPS,)
        x = g.normal(*(batch + steps if options.get("batch_first") else steps + batch), INPUTS)
        stack = () if "cell" in form else (layers * directions,)
        states = [g.normal(*stack, *batch, d) for _ in range(count)]
        weights = recurrent_weights(g, kind, d, layers, directions, options.get("bias", True))
        return [x, g.integers(STEPS, n) + 1, *states, *weights]

    def function(t, x, lengths, *rest):
        states, weights = rest[:count], rest[count:]
        module = getattr(t.nn, kind + ("Cell" if "cell" in form else ""))
        layer = module(INPUTS, weights[1].shape[1], dtype=x.dtype, **options)
        with_parameters(t, layer, weights)
        state = None if not states else states if kind == "LSTM" else states[0]
        if "cell" in form:
            return layer(x, state)
        if form != "packed":
            return layer(x, state)
        rnn, first = t.nn.utils.rnn, options.get("batch_first", False)
        output, last = layer(rnn.pack_padded_sequence(x, lengths, first, False), state)
        return rnn.pad_packed_sequence(output, first, -1.0, STEPS + 1), last

    case(label(f"{kind}-{form}-state={given_state}", options), function, inputs)


for kind in GATES:
    for given_state in [False, True]:
        recurrent_case(kind, "cell", given_state)
        recurrent_case(kind, "padded", given_state)
        recurrent_case(kind, "packed", given_state, bidirectional=True, num_layers=1 + given_state)
    recurrent_case(kind, "unbatched-cell", True, bias=False)
    recurrent_case(kind, "unbatched", True, bidirectional=True)
    recurrent_case(kind, "padded", True, num_layers=2, batch_first=True, bias=False)
    recurrent_case(kind, "packed", batch_first=True)
recurrent_case("RNN", "padded", True, nonlinearity="relu")
recurrent_case("RNN", "cell", True, nonlinearity="relu")


def ragged(g, n, d):
    return [g.normal(length, d) for length in (n, n + 2, 1)]


case("pad_sequence", lambda t, *xs: t.nn.utils.rnn.pad_sequence(xs, padding_value=2.0), ragged)
case(
    "pad_sequence-left",
    lambda t, *xs: t.nn.utils.rnn.pad_sequence(xs, True, padding_side="left"),
    ragged,
)
case("pack_sequence", lambda t, *xs: tuple(t.nn.utils.rnn.pack_sequence(xs, False)), ragged)

# Normalisation

case(
    "layer_norm",
    lambda t, x, w, b: t.nn.functional.layer_norm(x, w.shape, w, b),
    lambda g, n, d: [g.normal(n, d + 3) + 3, g.normal(d + 3), g.normal(d + 3)],
    tall=True,
    wide=True,
)
case(
    "layer_norm-2d",
    lambda t, x, w: t.nn.functional.layer_norm(x, w.shape, w),
    lambda g, n, d: [g.normal(n, 4, d), g.normal(4, d)],
)
case(
    "layer_norm-plain",
    lambda t, x: t.nn.functional.layer_norm(x, x.shape[-1:]),
    lambda g, n, d: [g.normal(n, d + 3)],
)


def batch_norm(t, x, weight, bias, mean, variance, training):
    mean, variance = mean.clone(), variance.clone()
    return (
        t.nn.functional.batch_norm(x, mean, variance, weight, bias, training, 0.3),
        mean,
        variance,
    )


for training, extra in product([False, True], [(), (3,)]):
    case(
        f"batch_norm-training={training}-{2 + len(extra)}d",
        partial(batch_norm, training=training),
        lambda g, n, d, extra=extra: [
            g.normal(n + 4, d, *extra) + 3,
            g.normal(d),
            g.normal(d),
            Fixed(g.normal(d)),
            Fixed(g.uniform(d) + 0.5),
        ],
        tall=True,
        smooth=not training,  # the running statistics move with x, yet have no gradient
    )
case(
    "batch_norm-plain",
    functional("batch_norm", None, None, training=True),
    lambda g, n, d: [g.normal(n + 4, d)],
)
case("normalize", functional("normalize"), lambda g, n, d: [g.normal(n, d + 1)])
