"""PyTorch's layers, losses and optimizers as JAX functions of weights in PyTorch's layout."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Weights = Sequence[Array]
State = Any


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def binary_cross_entropy_with_logits(logits: Array, target: Array) -> Array:
    return (jax.nn.softplus(logits) - logits * target).mean()


def mse_loss(x: Array, target: Array) -> Array:
    return jnp.square(x - target).mean()


def dense(weights: Weights, x: Array, activation: Callable[[Array], Array] = jax.nn.relu) -> Array:
    """Linear layers with an activation between them."""
    weight, bias, *later = weights
    x = x @ weight.T + bias
    return dense(later, activation(x), activation) if later else x


def _rnn(from_input: Array, from_state: Array, h: Array, c: Array) -> tuple[Array, Array]:
    return jnp.tanh(from_input + from_state), c


def _gru(from_input: Array, from_state: Array, h: Array, c: Array) -> tuple[Array, Array]:
    (xr, xz, xn), (hr, hz, hn) = jnp.split(from_input, 3, -1), jnp.split(from_state, 3, -1)
    reset, update = jax.nn.sigmoid(xr + hr), jax.nn.sigmoid(xz + hz)
    return (1 - update) * jnp.tanh(xn + reset * hn) + update * h, c


def _lstm(from_input: Array, from_state: Array, h: Array, c: Array) -> tuple[Array, Array]:
    i, f, g, o = jnp.split(from_input + from_state, 4, -1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


_GATES = {"RNN": _rnn, "GRU": _gru, "LSTM": _lstm}


def recurrent(kind: str, weights: Weights, x: Array, start: Array | None = None) -> Array:
    """The state after each step of a sequence, with the input's product hoisted out of the loop."""
    w_ih, w_hh, b_ih, b_hh = weights

    def step(state: State, from_input: Array) -> tuple[State, Array]:
        h, c = state
        h, c = _GATES[kind](from_input, h @ w_hh.T + b_hh, h, c)
        return (h, c), h

    if start is None:
        start = jnp.zeros((x.shape[1], w_hh.shape[1]))
    return jax.lax.scan(step, (start, start), x @ w_ih.T + b_ih)[1]


def sgd(weight: Array, gradient: Array, moments: State, _: Array, rate: float) -> State:
    return weight - rate * gradient, moments


def adam(weight: Array, gradient: Array, moments: State, count: Array, rate: float) -> State:
    mean = 0.9 * moments[0] + 0.1 * gradient
    square = 0.999 * moments[1] + 0.001 * gradient**2
    scale = jnp.sqrt(square / (1 - 0.999**count)) + 1e-8
    return weight - rate / (1 - 0.9**count) * mean / scale, (mean, square)
