"""Recurrent layers and cells. PyTorch's modules check the arguments and then call these."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fastcls.interop.torch.function import apply
from fastcls.interop.torch.routing import THRESHOLDS, Level, readable, route
from fastcls.ops.recurrent import recurrent

CELLS = ("rnn_tanh", "rnn_relu", "gru", "lstm")


def _states(cell: str, hx: Any) -> Sequence[Tensor]:
    if cell == "lstm" and len(hx) != 2:
        raise ValueError(f"an LSTM's state must be a pair (h, c), but has length {len(hx)}")
    return hx if cell == "lstm" else [hx]


def _suitable(x: Tensor, *others: Tensor | None) -> bool:
    return readable(x) and all(
        other is None or (readable(other) and other.dtype is x.dtype) for other in others
    )


def _reference_step(cell: str, x: Tensor, h: Tensor, c: Tensor | None, *weights: Any) -> Any:
    return getattr(torch, f"{cell}_cell")(x, h if c is None else (h, c), *weights)


def _step(cell: str, x: Tensor, hx: Any, *weights: Tensor | None) -> Any:
    h, c = (*_states(cell, hx), None)[:2]
    inputs = (x, h, c, *(*weights, None, None)[:4])
    if x.dim() != 2 or not _suitable(x, *inputs[1:]):
        return None
    return apply(recurrent, inputs, (cell.upper(), None), partial(_reference_step, cell))


def _reference_layer(
    cell: str, batch_sizes: Tensor | None, x: Tensor, h: Tensor, c: Tensor | None, *all_: Any
) -> Any:
    weights = [weight for weight in all_ if weight is not None]
    has_biases, bidirectional = len(weights) == len(all_), len(all_) > 4
    rest = (h if c is None else (h, c), weights, has_biases, 1, 0.0, True, bidirectional)
    operator = getattr(torch, cell)
    return operator(x, *rest, False) if batch_sizes is None else operator(x, batch_sizes, *rest)


def _layers(
    cell: str,
    x: Tensor,
    batch_sizes: Tensor | None,
    hx: Any,
    weights: Sequence[Any],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
) -> Any:
    """Run a stack of layers on time-major or packed `x`. Returns the output and the last states."""
    first, count = _states(cell, hx), layers * (2 if bidirectional else 1)
    if not (
        x.dim() == (3 if batch_sizes is None else 2)
        and len(weights) == count * (4 if has_biases else 2)  # a projection has more
        and _suitable(x, *first, *weights)
        and all(state.dim() == 3 and len(state) == count for state in first)
    ):
        return None
    if not has_biases:
        pairs = zip(weights[::2], weights[1::2], strict=True)
        weights = [weight for pair in pairs for weight in (*pair, None, None)]
    each, reference = len(weights) // layers, partial(_reference_layer, cell, batch_sizes)
    pieces = [state.chunk(layers) if layers > 1 else (state,) for state in first]
    last = []
    for layer in range(layers):
        if layer and dropout and training:
            x = torch.dropout(x, dropout, training)
        h, c = [*(piece[layer] for piece in pieces), None][:2]
        inputs = (x, h, c, *weights[layer * each : (layer + 1) * each])
        x, *states = apply(recurrent, inputs, (cell.upper(), batch_sizes), reference)
        last.append(states)
    return x, *(last[0] if layers == 1 else map(torch.cat, zip(*last, strict=True)))


def _padded(cell: str, x: Tensor, *rest: Any) -> Any:
    *settings, batch_first = rest
    if not batch_first:
        return _layers(cell, x, None, *settings)
    result = readable(x) and _layers(cell, x.transpose(0, 1).contiguous(), None, *settings)
    return (result[0].transpose(0, 1), *result[1:]) if result else None


def _multiply_adds(x: Tensor, input_weight: Tensor, hidden_weight: Tensor) -> int:
    return x.numel() // max(1, x.shape[-1]) * (input_weight.numel() + hidden_weight.numel())


def _large(x: Tensor, weights: Sequence[Tensor]) -> bool:
    least = THRESHOLDS["recurrent"]
    return not least or _multiply_adds(x, *weights[:2]) >= least


def _enter(cell: str) -> None:
    def large_step(x: Tensor, hx: Any, *weights: Tensor) -> bool:
        if cell in ("gru", "lstm"):
            return _large(x, weights)
        return _multiply_adds(x, *weights[:2]) >= THRESHOLDS["linear"]  # it has no gates to fuse

    for name, large, run in [
        (f"{cell}.input", lambda x, hx, weights, *rest: _large(x, weights), _padded),
        (f"{cell}.data", lambda x, sizes, hx, weights, *rest: _large(x, weights), _layers),
        (f"{cell}_cell", large_step, _step),
    ]:
        route(name, large=large, level=Level.AUTOGRAD)(partial(run, cell))  # type: ignore[arg-type]


for _cell in CELLS:
    _enter(_cell)
