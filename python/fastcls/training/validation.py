"""The loss and the metrics over a whole validation set, whatever its order, batches and ranks."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from fastcls import nn
from fastcls.nn.functional import loss as loss_functions
from fastcls.tensors.grad_mode import TRACING, mode, no_grad
from fastcls.tensors.record import to_array, wrap
from fastcls.tensors.tape import Leaf
from fastcls.training import predictions
from fastcls.training.metrics import Metric, RowMean, accuracy, count_correct
from fastcls.training.predictions import Chunk, Layout, Predictions, append_batch
from fastcls.training.ranks import Distributed
from fastcls.training.reduction import RunningValue, divisor_of

_CHUNK_BYTES = 1 << 23  # a rank passes on its outputs when it has this many
_OWN_LOSSES = (nn.loss.__name__, loss_functions.__name__)  # the modules that define them


class _Streamed:
    """A function that is evaluated on each batch, as a mean over its rows."""

    def __init__(self, function: Metric) -> None:
        self.function, self.running = function, RunningValue()

    def update(self, output: Any, target: Any) -> None:
        self.running.add(float(self.function(output, target)), len(target))


class _StreamedLoss(_Streamed):
    """One of fastcls's own losses, whose divisor is read from the tape."""

    def __init__(self, function: Metric) -> None:
        super().__init__(function)
        self._leaf = Leaf()

    def update(self, output: Any, target: Any) -> None:
        mode.recording = TRACING  # after an error, `validate`'s no_grad resets it
        value = self.function(wrap(to_array(output), self._leaf), target)
        mode.recording = False
        self.running.add(value._array.item(), divisor_of(value, target))


class _StreamedAccuracy(_Streamed):
    """`accuracy`, with the loss's `ignore_index`, and its last layer if it has one."""

    def __init__(self, function: Metric, loss: Metric) -> None:
        super().__init__(function)
        options = {**_function_and_options(loss)[1], **_function_and_options(function)[1]}
        self._ignore_index = -100 if (index := options.get("ignore_index")) is None else index
        self._head = loss.linear if isinstance(loss, nn.LinearCrossEntropyLoss) else None

    def update(self, output: Any, target: Any) -> None:
        if self._head is not None:
            output, target = self._head(output).flatten(0, -2), target.reshape(-1)
        correct, decisions = count_correct(output, target, self._ignore_index)
        self.running.total += correct
        self.running.weight += decisions


def _function_and_options(function: Any) -> tuple[Any, Mapping[str, Any]]:
    """Return the function that a module or a `partial` calls, and the options that it gets."""
    if isinstance(function, nn.Module):
        return function.forward, vars(function)
    if isinstance(function, partial) and not function.args:
        return function.func, function.keywords
    return function, {}


def validate(
    model: nn.Module,
    batches: Iterable[Any],
    loss: Metric,
    metrics: Mapping[str, Metric],
    ranks: Distributed,
) -> dict[str, float]:
    """Return "val_loss", and "val_" with the name of each metric, the same on every rank.

    fastcls's own losses and `accuracy` are added up batch by batch. Any other function, such as
    an F1 score, may not be a mean at all, so it is called on the outputs of all rows.
    """
    functions = {f"val_{name}": function for name, function in {**metrics, "loss": loss}.items()}
    streamed: dict[str, _Streamed] = {}
    opaque: dict[str, _Streamed] = {}  # updated only by batches that cannot be kept as arrays
    for name, function in functions.items():
        called = _function_and_options(function)[0]
        if called is accuracy:
            streamed[name] = _StreamedAccuracy(function, loss)
        elif getattr(called, "__module__", None) in _OWN_LOSSES:
            streamed[name] = _StreamedLoss(function)
        else:
            (streamed if isinstance(function, RowMean) else opaque)[name] = _Streamed(function)
    has_rows = False

    def run_model() -> Iterator[dict[Layout, Chunk]]:
        nonlocal has_rows
        chunks: dict[Layout, Chunk] = {}
        held = 0
        for *inputs, target in batches:
            output = model(*inputs)
            has_rows = has_rows or len(target) > 0
            for figure in streamed.values():
                figure.update(output, target)
            if not opaque:
                continue
            if (size := append_batch(chunks, output, target)) is None:
                for figure in opaque.values():
                    figure.update(output, target)
            elif (held := held + size) >= _CHUNK_BYTES:
                yield chunks
                chunks, held = {}, 0
        yield chunks

    model.eval()
    with no_grad(), tempfile.SpooledTemporaryFile(predictions.MEMORY_BYTES) as file:
        kept, own = Predictions(file), run_model()
        while any(gathered := ranks.gather(next(own, {}))):  # ranks may differ in their rows
            for chunks in gathered:
                kept.extend(chunks)
        if not ranks.average(has_rows):
            raise ValueError("fit: validation gave no rows")
        values = kept.evaluate([figure.function for figure in opaque.values()])

    if ranks.rank == 0:  # every rank has the kept rows, but they must count once
        for figure, value in zip(opaque.values(), values, strict=True):
            figure.running.add(value, kept.rows)
    figures = streamed | opaque
    return {name: figures[name].running.result(ranks) for name in functions}


@contextmanager
def evaluating(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Put `modules` in evaluation mode, and afterwards give each submodule its mode back."""
    modes = [(part, part.training) for module in modules for part in module.modules()]
    for part, _ in modes:
        part.training = False
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training
