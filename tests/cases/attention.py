"""Attention and the transformer's encoder."""

import numpy as np

from cases.table import case, functional, label, with_parameters

attention = "scaled_dot_product_attention"


def heads(g, n, d, shapes=("2 2 n d", "2 2 s d", "2 2 s v")):
    sizes = {"n": n, "d": d, "s": n + 2, "v": d // 2 + 1}
    return [g.normal(*[sizes.get(size) or int(size) for size in s.split()]) for s in shapes]


for options in [{}, {"is_causal": True, "scale": 0.1}]:
    case(label("attention", options), functional(attention, **options), heads)
case(
    "attention-boolean-mask",
    functional(attention),
    lambda g, n, d: [*heads(g, n, d), g.uniform(2, 1, n, n + 2) < 0.6],
)
case(
    "attention-padding",
    functional(attention),
    lambda g, n, d: [*heads(g, n, d), np.arange(n + 2) < g.integers(n + 3, 2, 1, 1, 1)],
)
case(
    "attention-float-mask-broadcast",
    functional(attention),
    lambda g, n, d: heads(g, n, d, ("2 1 n d", "2 s d", "s v", "2 n s")),
)
case(
    "attention-grouped",
    functional(attention, enable_gqa=True),
    lambda g, n, d: heads(g, n, d, ("4 n d", "2 s d", "1 s v")),
)


def layer_case(name, make, call, lengths):
    """The weights are inputs too. Layers are 4 to 8 wide, since each size multiplies the time."""

    def inputs(g, n, d):
        import fastcls

        width = 4 + 2 * (d % 3)
        weights = [g.normal(*p.shape) / 3 for p in make(fastcls.nn, width).parameters()]
        return [g.normal(length(n), 2, width) for length in lengths] + weights

    def function(t, *xs):
        module = with_parameters(t, make(t.nn, xs[0].shape[-1]), xs[len(lengths) :])
        return call(module, *xs[: len(lengths)])

    case(name, function, inputs)


layer_case(
    "MultiheadAttention",
    lambda nn, width: nn.MultiheadAttention(width, 2),
    lambda module, query, key: module(query, key, key),
    [lambda n: n, lambda n: n + 1],
)
for options in [{"activation": "gelu"}, {"norm_first": True}]:
    layer_case(
        label("TransformerEncoderLayer", options),
        lambda nn, width, options=options: nn.TransformerEncoderLayer(width, 2, 19, 0, **options),
        lambda module, x: module(x),
        [lambda n: n],
    )
