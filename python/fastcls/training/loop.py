"""The training loop."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from numbers import Integral
from time import perf_counter
from typing import Any, Literal, TypeAlias

import numpy as np

from fastcls.nn.module import Module
from fastcls.nn.utils import clip_grad_norm_
from fastcls.optim.lr_scheduler import ReduceLROnPlateau
from fastcls.tensors import Tensor
from fastcls.tensors.grad_mode import enable_grad, no_grad
from fastcls.tensors.record import to_array
from fastcls.training.batches import make_loaders
from fastcls.training.early_stopping import EarlyStopping
from fastcls.training.history import History
from fastcls.training.progress import Progress, Setting
from fastcls.training.ranks import Distributed, SingleProcess
from fastcls.training.state import State, generators_of

Measure: TypeAlias = Callable[[Any, Any], Any]


def fit(
    model: Module,
    data: Any,
    *,
    loss: Measure,
    optimizer: Any,
    epochs: int,
    batch_size: int | None = None,
    shuffle: bool | None = None,
    validation: Any = None,
    metrics: Mapping[str, Measure] | None = None,
    patience: int | None = None,
    scheduler: Any = None,
    scheduler_interval: Literal["step", "epoch"] = "step",
    clip_norm: float | None = None,
    callbacks: Iterable[Callable[[History], object]] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Setting = None,
) -> History:
    """Train `model` to lower `loss(model(x), y)`, and leave it in evaluation mode.

    Args:
        data: A tuple `(x, y)` of arrays, tensors or memory maps, or a loader of such batches.
            With `(x1, x2, y)` the model is called with both inputs.
        loss: Returns a batch's mean loss.
        optimizer: If it is `Distributed`, each rank passes its own share of the data.
        epochs: The most passes over the data, counting those of a resumed run.
        batch_size: For arrays; 64 by default.
        shuffle: For arrays; by default each epoch takes the rows in a new order.
        validation: More data in the same forms, or a share of the rows to hold out, such as 0.1.
        metrics: Functions like `loss`, by name, to evaluate on the validation data.
        patience: Stop after so many epochs without a lower validation loss. However the run ends,
            the model then gets the weights of its best epoch.
        scheduler: From `optim.lr_scheduler`.
        scheduler_interval: When the scheduler steps. `ReduceLROnPlateau` always does so after an
            epoch, on the validation loss if there is one.
        clip_norm: The limit of the gradients' joint norm.
        callbacks: Each is called with the history after every epoch. A true result ends the run.
        checkpoint: A file to replace after every epoch. If it exists, the run resumes from it.
        progress: True or False for a bar, or a function to call with the fraction that is done.
            By default a run of over a second shows a bar, on a terminal or in a notebook.

    Raises:
        FloatingPointError: A batch's loss, or the validation loss, is NaN or infinite. That batch
            has not changed the weights.
    """
    _check_counts(epochs=epochs, batch_size=batch_size, patience=patience)
    if validation is None and (metrics or patience):
        raise ValueError(f"fit: {'metrics' if metrics else 'patience'} needs validation data")
    if scheduler_interval not in ("step", "epoch"):
        raise ValueError(
            f"fit: scheduler_interval is {scheduler_interval!r}, but must be 'step' or 'epoch'"
        )
    ranks = optimizer if isinstance(optimizer, Distributed) else SingleProcess()
    early_stopping = EarlyStopping(model, patience)
    state = State(model, optimizer, scheduler, generators_of(data), early_stopping)
    if checkpoint is not None and os.path.exists(checkpoint):
        state.load(checkpoint, ranks)
    elif checkpoint is not None and not os.path.isdir(os.path.dirname(checkpoint) or "."):
        raise FileNotFoundError(f"fit: the folder of the checkpoint {checkpoint} does not exist")
    training, validation = make_loaders(data, validation, batch_size, shuffle, state.split_seed)
    ranks.broadcast([*model.parameters(), *model.buffers()])  # the optimizer may hold only some
    history, callbacks = state.history, list(callbacks)
    on_plateau = isinstance(scheduler, ReduceLROnPlateau)
    each_step = scheduler if scheduler_interval == "step" and not on_plateau else None
    started = perf_counter() - state.last("seconds")

    bar = Progress(progress if ranks.rank == 0 else False, epochs)
    try:
        while state.epochs_done < epochs and not early_stopping.should_stop:
            figures = _train(state, training, loss, each_step, clip_norm, ranks, bar)
            ranks.broadcast(model.buffers())  # so that all validate the model that is saved
            if validation is not None:
                figures |= _validate(model, validation, {**(metrics or {}), "loss": loss}, ranks)
                if not math.isfinite(figures["val_loss"]):
                    raise FloatingPointError(
                        f"fit: the validation loss is {figures['val_loss']} after epoch "
                        f"{state.epochs_done + 1}; look in the validation data for NaN, infinity "
                        "or a batch whose targets are all ignored, or else lower the learning rate"
                    )
            history.record(**figures, seconds=perf_counter() - started)
            if patience:
                early_stopping.update(figures["val_loss"])
            if on_plateau:
                scheduler.step(figures.get("val_loss", figures["loss"]))
            elif scheduler is not None and each_step is None:
                scheduler.step()
            votes = [bool(callback(history)) for callback in callbacks]
            state.save(checkpoint, ranks)
            if ranks.average(float(any(votes))) > 0:
                break
        bar.finish(state.epochs_done, _latest_losses(history))
    finally:
        bar.close()
    if patience:
        early_stopping.restore()
    model.eval()
    return history


def _check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if (count is not None or name == "epochs") and not (
            isinstance(count, Integral) and int(count) > 0
        ):
            raise ValueError(f"fit: {name} is {count!r}, but must be a positive integer")


def _latest_losses(history: History) -> dict[str, float]:
    return {name: values[-1] for name, values in history.items() if name.endswith("loss")}


def _train(
    state: State,
    batches: Iterable[Any],
    loss: Measure,
    scheduler: Any,
    clip_norm: float | None,
    ranks: Distributed,
    bar: Progress,
) -> dict[str, float]:
    """Run one epoch, and return its entries of the history."""
    model, optimizer = state.model.train(), state.optimizer
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    rate, earlier = optimizer.param_groups[0]["lr"], int(state.last("step"))
    expected = _length(batches) or earlier / max(1, state.epochs_done) or math.inf
    total, rows, steps = 0.0, 0, 0
    with enable_grad():
        for *inputs, target in batches:
            optimizer.zero_grad()
            value = loss(model(*inputs), target)
            number = value.item()
            steps += 1
            if not math.isfinite(number):
                step = earlier + steps
                raise FloatingPointError(
                    f"fit: the loss is {number} at step {step}, in epoch {state.epochs_done + 1}: "
                    + _likely_cause(state, inputs, target, step)
                )
            value.backward()
            if clip_norm is not None:
                ranks.synchronize()
                clip_grad_norm_(parameters, clip_norm)
            optimizer.step()
            if scheduler is not None:
                scheduler.step()
            size = len(target)
            total += number * size
            rows += size
            if perf_counter() >= bar.due:
                shown = _latest_losses(state.history) | {"loss": total / max(1, rows)}
                bar.show(state.epochs_done + min(1, steps / expected), shown)
    return {"step": earlier + steps, "lr": rate, **_means("data", {"loss": total}, rows, ranks)}


def _length(batches: Iterable[Any]) -> int | None:
    try:
        return len(batches) if isinstance(batches, Sized) else None
    except TypeError:  # a loader over a stream
        return None


def _validate(
    model: Module, batches: Iterable[Any], measures: Mapping[str, Measure], ranks: Distributed
) -> dict[str, float]:
    model.eval()
    totals, rows = {f"val_{name}": 0.0 for name in measures}, 0
    with no_grad():
        for *inputs, target in batches:
            output = model(*inputs)
            for name, measure in measures.items():
                totals[f"val_{name}"] += float(measure(output, target)) * len(target)
            rows += len(target)
    return _means("validation", totals, rows, ranks)


def _means(name: str, totals: dict[str, float], rows: int, ranks: Distributed) -> dict[str, float]:
    rows_each = ranks.average(float(rows))
    if not rows_each:
        raise ValueError(f"fit: {name} gave no rows")
    return {key: ranks.average(total) / rows_each for key, total in totals.items()}


def _likely_cause(state: State, inputs: Sequence[Any], target: Any, step: int) -> str:
    def broken(value: Any) -> bool:
        return isinstance(value, Tensor | np.ndarray) and not np.isfinite(to_array(value)).all()

    if any(map(broken, inputs)):
        return "the batch's input holds NaN or infinity; fill or drop those values"
    if broken(target):
        return "the batch's target holds NaN or infinity; drop those rows"
    if step == 1:
        return (
            "no weight has been updated yet, so look at the first weights, for a logarithm or a "
            "division of 0, or for a batch whose targets are all ignored"
        )
    rate = state.optimizer.param_groups[0]["lr"]
    return (
        f"the data is finite, so training has probably diverged; lower the learning rate from "
        f"{rate:g}, scale the inputs or pass clip_norm"
    )
