"""Recurrent layers. The batch is about n and the hidden size about d."""

from itertools import product

from cases.table import case, label, with_parameters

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
