"""Layers, losses and containers, with PyTorch's names, arguments and `state_dict` keys."""

from typing import Any

from fastcls.nn import functional, init, utils
from fastcls.nn.activation import (
    ELU,
    GELU,
    GLU,
    SELU,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from fastcls.nn.container import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from fastcls.nn.dropout import Dropout, Dropout1d, Dropout2d
from fastcls.nn.embedding import Embedding, EmbeddingBag
from fastcls.nn.linear import Linear
from fastcls.nn.loss import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    KLDivLoss,
    L1Loss,
    LinearCrossEntropyLoss,
    MSELoss,
    NLLLoss,
)
from fastcls.nn.module import Module
from fastcls.nn.normalization import BatchNorm1d, LayerNorm, RMSNorm
from fastcls.nn.parameter import Parameter
from fastcls.nn.pooling import AdaptiveAvgPool1d, AdaptiveMaxPool1d
from fastcls.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from fastcls.nn.shape import Flatten, Identity
from fastcls.tensors.device import missing_name

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "GRU",
    "LSTM",
    "RNN",
    "SELU",
    "AdaptiveAvgPool1d",
    "AdaptiveMaxPool1d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Embedding",
    "EmbeddingBag",
    "Flatten",
    "GRUCell",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "Identity",
    "KLDivLoss",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LinearCrossEntropyLoss",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "PReLU",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "RMSNorm",
    "RNNBase",
    "RNNCell",
    "RNNCellBase",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "functional",
    "init",
    "utils",
]

_INSTEAD = {
    "DataParallel": "use the model as it is, which runs on all cores",
    "LazyLinear": "use Linear, with the number of input features",
    "LazyBatchNorm1d": "use BatchNorm1d, with the number of features",
    "AvgPool1d": "use functional.avg_pool1d or AdaptiveAvgPool1d",
    "MaxPool1d": "use functional.max_pool1d or AdaptiveMaxPool1d",
    "MultiLabelSoftMarginLoss": "use BCEWithLogitsLoss, which has the same mean",
    "modules": "each layer is in fastcls.nn, and _Loss and _WeightedLoss are in fastcls.nn.loss",
    "parallel": "train on several processes with fastcls.distributed",
}


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, _INSTEAD.get(name, ""))
