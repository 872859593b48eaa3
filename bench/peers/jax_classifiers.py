"""The whole models in JAX, with channels last. Weights have PyTorch's names and layout."""

import itertools
from collections.abc import Mapping
from functools import singledispatch

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn import relu

from bench.peers import jax_models
from bench.workloads.images import LeNet, ResNet, SmallCNN
from bench.workloads.models import MLP, Classifier
from bench.workloads.sequences import LSTMClassifier, TextCNN, Transformer

EPSILON = 1e-5  # of PyTorch's normalization layers


class Layers:
    """The layers of one forward pass. Without a random `key` they are in evaluation mode.

    `strength` scales every dropout rate, so that one compiled step can be checked at 0 and
    timed at 1.
    """

    def __init__(
        self, weights: Mapping[str, Array], key: Array | None = None, strength: Array | float = 1
    ) -> None:
        self.weights, self._key, self._strength = weights, key, strength
        self._draws = itertools.count()

    def linear(self, name: str, x: Array) -> Array:
        return x @ self.weights[f"{name}weight"].T + self.weights[f"{name}bias"]

    def conv(self, name: str, x: Array, stride: int = 1, padding: int = 0) -> Array:
        layouts = ("NHWC", "OIHW", "NHWC") if x.ndim == 4 else ("NWC", "OIW", "NWC")
        strides, pads = [stride] * (x.ndim - 2), [(padding, padding)] * (x.ndim - 2)
        filters = self.weights[f"{name}weight"]
        y = lax.conv_general_dilated(x, filters, strides, pads, dimension_numbers=layouts)
        return y + self.weights.get(f"{name}bias", 0)

    def batch_norm(self, name: str, x: Array) -> Array:
        """The running statistics stay at a mean of 0 and a variance of 1."""
        if self._key is None:
            return self._affine(name, x * (1 + EPSILON) ** -0.5)
        return self._affine(name, jax.nn.standardize(x, (0, 1, 2), epsilon=EPSILON))

    def layer_norm(self, name: str, x: Array) -> Array:
        return self._affine(name, jax.nn.standardize(x, epsilon=EPSILON))

    def dropout(self, x: Array, rate: float) -> Array:
        if self._key is None:
            return x
        key, kept = jax.random.fold_in(self._key, next(self._draws)), 1 - rate * self._strength
        return jnp.where(jax.random.bernoulli(key, kept, x.shape), x / kept, 0)

    def _affine(self, name: str, x: Array) -> Array:
        return x * self.weights[f"{name}weight"] + self.weights[f"{name}bias"]


def _max_pool(x: Array) -> Array:
    window = (1, 2, 2, 1)
    pooled: Array = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")
    return pooled


def _flatten(x: Array) -> Array:
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1)


@singledispatch
def logits(model: Classifier, nn: Layers, x: Array) -> Array:
    raise NotImplementedError(f"{model} is not written in JAX")


@logits.register
def _(model: LeNet, nn: Layers, x: Array) -> Array:
    x = _max_pool(relu(nn.conv("conv1.", x.transpose(0, 2, 3, 1), padding=2)))
    x = _flatten(_max_pool(relu(nn.conv("conv2.", x))))
    return nn.linear("fc3.", relu(nn.linear("fc2.", relu(nn.linear("fc1.", x)))))


@logits.register
def _(model: SmallCNN, nn: Layers, x: Array) -> Array:
    x = relu(nn.conv("2.", relu(nn.conv("0.", x.transpose(0, 2, 3, 1)))))
    x = _flatten(nn.dropout(_max_pool(x), 0.25))
    return nn.linear("10.", nn.dropout(relu(nn.linear("7.", x)), 0.5))


@logits.register
def _(model: ResNet, nn: Layers, x: Array) -> Array:
    x = relu(nn.batch_norm("1.", nn.conv("0.", x.transpose(0, 2, 3, 1), padding=1)))
    for i, (_, _, stride) in enumerate(model.block_shapes(), start=3):
        out = relu(nn.batch_norm(f"{i}.bn1.", nn.conv(f"{i}.conv1.", x, stride, padding=1)))
        out = nn.batch_norm(f"{i}.bn2.", nn.conv(f"{i}.conv2.", out, padding=1))
        if stride > 1:
            x = nn.batch_norm(f"{i}.shortcut.1.", nn.conv(f"{i}.shortcut.0.", x, stride))
        x = relu(out + x)
    return nn.linear(f"{i + 3}.", x.mean((1, 2)))


@logits.register
def _(model: TextCNN, nn: Layers, ids: Array) -> Array:
    x = nn.weights["embedding.weight"][ids]
    pooled = [relu(nn.conv(f"convs.{i}.", x)).max(1) for i in range(len(model.kernels))]
    return nn.linear("head.", nn.dropout(jnp.concatenate(pooled, 1), 0.5))


@logits.register
def _(model: Transformer, nn: Layers, ids: Array) -> Array:
    x = nn.weights["tokens.weight"][ids] + nn.weights["positions.weight"]
    for layer in (f"encoder.layers.{i}." for i in range(model.layers)):
        projected = nn.linear(f"{layer}self_attn.in_proj_", x)
        q, k, v = projected.reshape(*ids.shape, 3, model.heads, -1).transpose(2, 0, 3, 1, 4)
        attention = nn.dropout(jax.nn.softmax(q @ k.mT * q.shape[-1] ** -0.5), 0.1)
        out = nn.linear(
            f"{layer}self_attn.out_proj.", (attention @ v).swapaxes(1, 2).reshape(x.shape)
        )
        x = nn.layer_norm(f"{layer}norm1.", x + nn.dropout(out, 0.1))
        inner = nn.linear(f"{layer}linear1.", x)
        inner = relu(inner) if model.activation == "relu" else jax.nn.gelu(inner, approximate=False)
        out = nn.linear(f"{layer}linear2.", nn.dropout(inner, 0.1))
        x = nn.layer_norm(f"{layer}norm2.", x + nn.dropout(out, 0.1))
    return nn.linear("head.", x.mean(1))


@logits.register
def _(model: MLP, nn: Layers, x: Array) -> Array:
    return jax_models.dense(list(nn.weights.values()), x)


@logits.register
def _(model: LSTMClassifier, nn: Layers, x: Array) -> Array:
    states = jax_models.recurrent("LSTM", list(nn.weights.values())[:4], x.swapaxes(0, 1))
    return nn.linear("head.", states[-1])
