"""The training loop."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from numbers import Integral
from time import perf_counter
from typing import Any, Literal

import numpy as np

from fastcls.nn.module import Module
from fastcls.nn.utils import clip_grad_norm_
from fastcls.optim.lr_scheduler import ReduceLROnPlateau
from fastcls.tensors import Tensor
from fastcls.tensors.generator import default_generator
from fastcls.tensors.grad_mode import enable_grad
from fastcls.tensors.record import to_array
from fastcls.training.batches import make_loaders, without_single_rows
from fastcls.training.checkpoint import Checkpoint
from fastcls.training.early_stopping import EarlyStopping
from fastcls.training.history import History
from fastcls.training.metrics import Metric
from fastcls.training.progress import Progress, Setting
from fastcls.training.ranks import Distributed, SingleProcess
from fastcls.training.reduction import RunningValue, divisor_of
from fastcls.training.state import Weights
from fastcls.training.validation import evaluating, validate


def fit(
    model: Module,
    data: Any,
    *,
    loss: Metric,
    optimizer: Any,
    epochs: int,
    batch_size: int | None = None,
    shuffle: bool | None = None,
    validation: Any = None,
    metrics: Mapping[str, Metric] | None = None,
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
        loss: A module or a function that returns a batch's loss. It may have weights of its own.
        optimizer: If it is `Distributed`, each rank passes its own share of the data.
        epochs: The most passes over the data, counting those of a resumed run.
        batch_size: For arrays; 64 by default.
        shuffle: For arrays; by default each epoch takes the rows in a new order.
        validation: More data in the same forms, or a share of the rows to hold out, such as 0.1.
        metrics: Functions like `loss`, by name, to evaluate on all the validation rows.
        patience: Stop after so many epochs without a lower validation loss. However the run ends,
            the model, the loss and all that the optimizer trains get their best epoch's weights.
        scheduler: From `optim.lr_scheduler`.
        scheduler_interval: When the scheduler steps. `ReduceLROnPlateau` always does so after an
            epoch, on the validation loss if there is one.
        clip_norm: The limit of the gradients' joint norm.
        callbacks: Each is called with the history after every epoch. A true result ends the run.
        checkpoint: A file to replace after every epoch. If it exists, the run resumes from it.
            The checkpoint of a run with other data or other settings raises ValueError.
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
    weights, callbacks = Weights(model, loss, optimizer), list(callbacks)
    early_stopping = EarlyStopping(weights, patience)
    # The held-out rows have a seed of their own, so choosing them draws no random numbers.
    file = Checkpoint(checkpoint, ranks, split_seed=default_generator.initial_seed() % 2**32 + 1)
    training, validation = make_loaders(data, validation, batch_size, shuffle, file.split_seed)
    history, stopped = History(), False
    if saves := ranks.average(float(checkpoint is not None)) > 0:
        loaders = {"data": training, "validation": validation}
        history, stopped = file.attach(
            weights, loss, optimizer, scheduler, early_stopping, loaders, callbacks
        )
    ranks.broadcast(weights.parameters() + weights.buffers())  # the optimizer may hold only some
    on_plateau = isinstance(scheduler, ReduceLROnPlateau)
    each_step = scheduler if scheduler_interval == "step" and not on_plateau else None
    started = perf_counter() - history.last("seconds")

    bar = Progress(progress if ranks.rank == 0 else False, epochs)
    try:
        while history.epochs < epochs and not (stopped or early_stopping.should_stop):
            figures = _train(
                weights, training, loss, optimizer, each_step, clip_norm, history, ranks, bar
            )
            ranks.broadcast(weights.buffers())  # so that all validate the model that is saved
            if validation is not None:
                with evaluating(weights.loss_modules):
                    figures |= validate(model, validation, loss, metrics or {}, ranks)
                if not math.isfinite(figures["val_loss"]):
                    raise FloatingPointError(
                        f"fit: the validation loss is {figures['val_loss']} after epoch "
                        f"{history.epochs + 1}; look in the validation data for NaN, infinity "
                        "or targets that are all ignored, or else lower the learning rate"
                    )
            history.record(**figures, seconds=perf_counter() - started)
            if patience:
                early_stopping.update(figures["val_loss"])
            if on_plateau:
                scheduler.step(figures.get("val_loss", figures["loss"]))
            elif scheduler is not None and each_step is None:
                scheduler.step()
            votes = [bool(callback(history)) for callback in callbacks]
            stopped = ranks.average(float(any(votes))) > 0
            if saves:
                file.save(history, stopped)
        bar.finish(history.epochs, _latest_losses(history))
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
    weights: Weights,
    batches: Iterable[Any],
    loss: Metric,
    optimizer: Any,
    scheduler: Any,
    clip_norm: float | None,
    history: History,
    ranks: Distributed,
    bar: Progress,
) -> dict[str, float]:
    """Run one epoch, and return its entries of the history."""
    model = weights.model.train()
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    rate, earlier = optimizer.param_groups[0]["lr"], int(history.last("step"))
    expected = _length(batches) or earlier / max(1, history.epochs) or math.inf
    if weights.has_batch_norm:
        batches = without_single_rows(batches)
    running, steps = RunningValue(), 0
    # A small model's step takes microseconds, so what it calls is looked up once.
    forward, criterion = model.__call__, loss.__call__ if isinstance(loss, Module) else loss
    zero_grad, update, record = optimizer.zero_grad, optimizer.step, running.add
    isfinite, has_bar = math.isfinite, bar.due < math.inf
    with enable_grad():
        for *inputs, target in batches:
            zero_grad()
            value = criterion(forward(*inputs), target)
            try:
                number = value._array.item()
            except (AttributeError, ValueError):
                raise ValueError(f"fit: the loss must be a tensor of one number: {value}") from None
            steps += 1
            divisor = divisor_of(value, target)
            # A batch whose targets are all ignored has a loss of NaN, but a gradient of 0.
            if not isfinite(number) and divisor != 0:
                step = earlier + steps
                raise FloatingPointError(
                    f"fit: the loss is {number} at step {step}, in epoch {history.epochs + 1}: "
                    + _likely_cause(optimizer, inputs, target, step)
                )
            record(number, divisor)
            value.backward()
            if clip_norm is not None:
                ranks.synchronize()
                clip_grad_norm_(parameters, clip_norm)
            update()
            if scheduler is not None:
                scheduler.step()
            if has_bar and perf_counter() >= bar.due:
                shown = _latest_losses(history) | {"loss": running.result(SingleProcess())}
                bar.show(history.epochs + min(1, steps / expected), shown)
    if math.isnan(mean := running.result(ranks)) or not ranks.average(steps):
        raise ValueError("fit: data gave no rows, or only rows whose targets the loss ignores")
    return {"step": earlier + steps, "lr": rate, "loss": mean}


def _length(batches: Iterable[Any]) -> int | None:
    try:
        return len(batches) if isinstance(batches, Sized) else None
    except TypeError:  # a loader over a stream
        return None


def _likely_cause(optimizer: Any, inputs: Sequence[Any], target: Any, step: int) -> str:
    def broken(value: Any) -> bool:
        return isinstance(value, Tensor | np.ndarray) and not np.isfinite(to_array(value)).all()

    if any(map(broken, inputs)):
        return "the batch's input holds NaN or infinity; fill or drop those values"
    if broken(target):
        return "the batch's target holds NaN or infinity; drop those rows"
    if step == 1:
        return (
            "no weight has been updated yet, so look at the first weights, or for a logarithm "
            "or a division of 0"
        )
    rate = optimizer.param_groups[0]["lr"]
    return (
        f"the data is finite, so training has probably diverged; lower the learning rate from "
        f"{rate:g}, scale the inputs or pass clip_norm"
    )
