"""From padded batches of token ids to what the layers of sequences and of encoders read.

Long sequences are cut, and long texts split into windows, in the graph: a caller only tokenizes.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcls.data.schema import AS_GIVEN
from fastcls.data.sequences import EMPTY, FIRST_TOKEN, UNKNOWN, SequenceEncoding
from fastcls.data.tokens import Tokenizer
from fastcls.predictor.onnx.builder import FLOAT, INT64, Builder, size_of

INPUTS = {
    "input_ids": "token ids, padded at either end",
    "attention_mask": "1 for a token, 0 for padding",
}


class Padded(NamedTuple):
    """Rows of `ids` (N, T), of which the first `lengths` (N, 1) count and have the `mask` true."""

    ids: str
    lengths: str
    mask: str


def add_inputs(g: Builder) -> dict[str, str]:
    for name, meaning in INPUTS.items():
        g.add_input(name, INT64, ["rows", "tokens"], meaning)
    return {name: name for name in INPUTS}


def sequence_metadata(encoding: SequenceEncoding) -> dict[str, str]:
    return {
        "vocabulary": json.dumps(list(enumerate(encoding.tokens, FIRST_TOKEN))),
        "strip": json.dumps(encoding.schema.cleaning != AS_GIVEN),
    }


def tokenizer_metadata(tokenizer: Tokenizer) -> dict[str, str]:
    definition = json.loads(tokenizer.definition) | {"truncation": None, "padding": None}
    return {
        "tokenizer": json.dumps(definition, ensure_ascii=False, separators=(",", ":")),
        "prefix": tokenizer.prefix,
        "lowercase": json.dumps(tokenizer.lowercase),
    }


def unpadded(g: Builder, batch: dict[str, str]) -> Padded:
    """Move each row's tokens to its start, and drop the columns that no row fills."""
    ids, mask = (g.Pad(batch[name], [0, 0, 0, 1]) for name in INPUTS)  # so that there is a column
    starts, lengths = g.ArgMax(mask, axis=1), g.ReduceSum(mask, [1])
    return _choose(g, ids, lengths, lambda steps: g.Add(steps, starts))


def _choose(g: Builder, ids: str, lengths: str, places: Callable[[str], str]) -> Padded:
    """Return rows of these `lengths`, whose step t has the token in the column `places(t)`."""
    steps = g.Range(0, g.Max(g.ReduceMax(lengths, keepdims=0), 1), 1)
    mask = g.Less(steps, lengths)
    chosen = g.GatherElements(ids, g.Where(mask, places(steps), 0), axis=1)
    return Padded(g.Where(mask, chosen, UNKNOWN), lengths, mask)


def sequences(g: Builder, rows: Padded, max_length: int | None) -> Padded:
    """Do what `SequenceEncoding.encode` does with an empty sequence and with a long one."""
    ids = g.Where(g.Equal(rows.lengths, 0), EMPTY, rows.ids)
    lengths = g.Max(rows.lengths, 1)
    if max_length is None:
        return _choose(g, ids, lengths, lambda steps: steps)
    kept, head = g.Min(lengths, max_length), -(-max_length // 2)
    skipped = g.Sub(lengths, kept)
    return _choose(g, ids, kept, lambda t: g.Where(g.Less(t, head), t, g.Add(t, skipped)))


def sum_over_windows(
    g: Builder, texts: Padded, tokenizer: Tokenizer, encode: Callable[[Padded], str]
) -> str:
    """Cut texts into windows as `Tokenizer` does, and add up the vectors that `encode` gives."""
    opening_ids, prefix_ids, closing_ids = tokenizer.framing
    opening, closing = g.Expand(len(opening_ids), g.Shape(texts.lengths)), len(closing_ids)
    if prefix_ids:  # Its tokens open each window, up to any that merged with the text.
        expected = np.array([*prefix_ids, -1])
        padded = g.Pad(texts.ids, [0, 0, 0, len(opening_ids) + len(expected)])
        found = g.Gather(padded, len(opening_ids) + np.arange(len(expected)), axis=1)
        opening = g.Add(opening, g.ArgMin(g.Cast(g.Equal(found, expected), to=FLOAT), axis=1))
    rest = g.Sub(g.Sub(texts.lengths, opening), closing)
    room = g.Sub(tokenizer.max_length - closing, opening)
    counts = g.Max(g.Div(g.Sub(g.Add(rest, room), 1), room), 1)

    slots = g.Range(0, g.ReduceMax(counts, keepdims=0), 1)
    is_window = g.Less(slots, counts)
    windows = g.NonZero(is_window)
    text, index = g.Gather(windows, 0), g.Unsqueeze(g.Gather(windows, 1), [1])
    opening, rest, count = (g.Gather(value, text) for value in (opening, rest, counts))
    start, end = (g.Div(g.Mul(rest, i), count) for i in (index, g.Add(index, 1)))
    body_end = g.Add(opening, g.Sub(end, start))

    def places(steps: str) -> str:
        shift = g.Where(g.Less(steps, body_end), start, g.Sub(rest, g.Sub(end, start)))
        return g.Where(g.Less(steps, opening), steps, g.Add(steps, shift))

    vectors = encode(_choose(g, g.Gather(texts.ids, text), g.Add(body_end, closing), places))
    # A slot with no window reads one more row, of zeros.
    firsts = g.CumSum(counts, 0, exclusive=1)
    rows = g.Where(is_window, g.Add(firsts, slots), size_of(g, vectors, 0))
    return g.ReduceSum(g.Gather(g.Pad(vectors, [0, 0, 1, 0]), rows), [1], keepdims=0)
