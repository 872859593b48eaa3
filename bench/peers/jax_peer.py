"""Workloads in JAX, each compiled whole."""

from collections.abc import Sequence
from functools import partial, singledispatch
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bench.peers import jax_models as models
from bench.peers.jax_classifiers import Layers, logits
from bench.peers.jax_models import State, Weights
from bench.peers.weights import named_weights_of, weights_of
from bench.workloads.base import Function, Trial, Workload
from bench.workloads.embedding import Lookup, MeanBags
from bench.workloads.loss import CrossEntropy, LinearCrossEntropy, PointwiseLoss
from bench.workloads.models import (
    CHECKED_STEPS,
    Classifier,
    Inference,
    Prediction,
    ReluStep,
    SequenceStep,
    SigmoidStep,
    TrainingStep,
)
from bench.workloads.one_hot import OneHot
from bench.workloads.recurrent import Cell, Recurrent

# A small model trains in one compiled loop, which is JAX at its best.
# This many steps hide the cost of the call.
STEPS_PER_CALL = 50


@singledispatch
def build(workload: Workload) -> Trial | None:
    """The workload's trial, or None for a sparse update, which JAX does not have."""
    return None


def _trial(function: Function, *arguments: Any) -> Trial:
    compiled, arguments = jax.jit(function), jax.device_put(arguments)
    wait: Function = jax.block_until_ready

    def step() -> Any:
        return wait(compiled(*arguments))

    return Trial(step, lambda: jax.tree.leaves(step()))


def _first_state(weights: Sequence[Any]) -> State:
    """The weights, the optimizer's moments and the number of the step."""
    moments = [(jnp.zeros_like(w), jnp.zeros_like(w)) for w in weights]
    return [jnp.array(w) for w in weights], moments, jnp.float32(1)


def _train_once(workload: TrainingStep, loss: Function, state: State, *batch: Any) -> State:
    """The next state, and the loss."""
    update = partial(getattr(models, workload.optimizer.lower()), rate=workload.learning_rate)
    weights, moments, count = state
    value, gradients = jax.value_and_grad(loss)(weights, *batch)
    updated = [update(*each, count) for each in zip(weights, gradients, moments, strict=True)]
    return ([w for w, _ in updated], [m for _, m in updated], count + 1), value


def _training(workload: TrainingStep, loss: Function) -> Trial:
    @partial(jax.jit, donate_argnums=0)
    def train(state: State, batch: tuple[Array, Array]) -> tuple[State, Array]:
        return jax.lax.scan(
            lambda state, _: _train_once(workload, loss, state, *batch),
            state,
            length=STEPS_PER_CALL,
        )

    batch, state = jax.device_put(workload.inputs()), _first_state(weights_of(workload.model))

    def step() -> Any:
        nonlocal state
        state, losses = train(state, batch)
        return losses.block_until_ready()

    return Trial(step, lambda: list(step()[:CHECKED_STEPS]), repeats=STEPS_PER_CALL)


@build.register
def _(workload: Classifier) -> Trial:
    named = named_weights_of(workload.model)

    def loss(weights: Weights, x: Array, labels: Array, count: Array, strength: Array) -> Array:
        key = jax.random.key(count.astype(int))
        layers = Layers(dict(zip(named, weights, strict=True)), key, strength)
        return models.cross_entropy(logits(workload, layers, x), labels)

    @partial(jax.jit, donate_argnums=0)
    def train(state: State, batch: tuple[Array, Array], strength: Array) -> State:
        return _train_once(workload, loss, state, *batch, state[2], strength)

    batch, state = jax.device_put(workload.inputs()), _first_state(list(named.values()))

    def step(dropout_strength: float = 1.0) -> Any:
        nonlocal state
        state, value = train(state, batch, dropout_strength)
        return value.block_until_ready()

    return Trial(step, lambda: [step(0.0) for _ in range(CHECKED_STEPS)])


@build.register
def _(workload: Inference) -> Trial:
    model = workload.classifier
    named = named_weights_of(model.model)

    def predict(weights: Weights, x: Array) -> Array:
        return logits(model, Layers(dict(zip(named, weights, strict=True))), x)

    return _trial(predict, list(named.values()), model.input())


@build.register
def _(workload: OneHot) -> Trial:
    return _trial(partial(jax.nn.one_hot, num_classes=workload.classes), workload.labels())


@build.register
def _(workload: CrossEntropy) -> Trial:
    return _trial(jax.value_and_grad(models.cross_entropy), *workload.inputs())


@build.register
def _(workload: PointwiseLoss) -> Trial:
    return _trial(jax.value_and_grad(getattr(models, workload.function)), *workload.inputs())


@build.register
def _(workload: LinearCrossEntropy) -> Trial:
    def loss(x: Array, weight: Array, bias: Array, labels: Array) -> Array:
        return models.cross_entropy(models.dense([weight, bias], x), labels)

    return _trial(jax.value_and_grad(loss, argnums=(0, 1, 2)), *workload.inputs())


@build.register
def _(workload: Lookup) -> Trial:
    return _trial(lambda table, ids: table[ids], workload.table(), workload.ids())


@build.register
def _(workload: MeanBags) -> Trial:
    return _trial(lambda table, bags: table[bags].mean(axis=1), workload.table(), workload.bags())


@build.register
def _(workload: Cell) -> Trial:
    def cell(weights: Weights, x: Array, state: Array) -> Array:
        return models.recurrent(workload.kind, weights, x[None], state)[0]

    return _trial(cell, weights_of(workload.model), *workload.inputs())


@build.register
def _(workload: Recurrent) -> Trial:
    def both_ways(weights: Weights, x: Array, upstream: Array) -> list[Array]:
        output, backward = jax.vjp(partial(models.recurrent, workload.kind), weights, x)
        of_weights, of_x = backward(upstream)
        return [output, of_x, *of_weights]

    return _trial(both_ways, weights_of(workload.model), *workload.inputs())


@build.register
def _(workload: SigmoidStep) -> Trial:
    def loss(weights: Weights, x: Array, target: Array) -> Array:
        scores = models.dense(weights, x, jax.nn.sigmoid)
        return models.binary_cross_entropy_with_logits(scores, target)

    return _training(workload, loss)


@build.register
def _(workload: ReluStep) -> Trial:
    def loss(weights: Weights, x: Array, labels: Array) -> Array:
        return models.cross_entropy(models.dense(weights, x), labels)

    return _training(workload, loss)


@build.register
def _(workload: SequenceStep) -> Trial:
    def loss(weights: Weights, ids: Array, labels: Array) -> Array:
        table, gru, head = weights[0], weights[1:5], weights[5:]
        last_state = models.recurrent("GRU", gru, table[ids])[-1]
        return models.cross_entropy(models.dense(head, last_state), labels)

    return _training(workload, loss)


@build.register
def _(workload: Prediction) -> Trial:
    def predict(weights: Weights, x: Array) -> Array:
        return jax.nn.softmax(models.dense(weights, x))

    return _trial(predict, weights_of(workload.model), workload.input())
