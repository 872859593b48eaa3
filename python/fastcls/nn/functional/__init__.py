"""Layers and losses as functions."""

from typing import Any

from fastcls.nn.functional.activation import (
    dropout,
    elu,
    gelu,
    hardsigmoid,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    relu,
    selu,
    silu,
    softmax,
    softplus,
)
from fastcls.nn.functional.embedding import embedding, embedding_bag, one_hot
from fastcls.nn.functional.linear import linear
from fastcls.nn.functional.loss import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    l1_loss,
    linear_cross_entropy,
    mse_loss,
    nll_loss,
)
from fastcls.nn.functional.normalization import batch_norm, cosine_similarity, layer_norm, normalize
from fastcls.tensors.composite import pad
from fastcls.tensors.device import missing_name
from fastcls.tensors.elementwise import sigmoid, tanh

__all__ = [
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "embedding_bag",
    "gelu",
    "hardsigmoid",
    "hardtanh",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "linear_cross_entropy",
    "log_softmax",
    "logsigmoid",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
