"""Layers, losses and containers, with PyTorch's names, arguments and `state_dict` keys."""

import importlib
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
from fastcls.nn.attention import MultiheadAttention
from fastcls.nn.container import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from fastcls.nn.convolution import Conv1d, Conv2d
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
from fastcls.nn.normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm, RMSNorm
from fastcls.nn.padding import ZeroPad2d
from fastcls.nn.parallel import DataParallel
from fastcls.nn.parameter import Buffer, Parameter
from fastcls.nn.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from fastcls.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from fastcls.nn.shape import Flatten, Identity
from fastcls.nn.transformer import TransformerEncoder, TransformerEncoderLayer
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
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "Conv1d",
    "Conv2d",
    "CrossEntropyLoss",
    "DataParallel",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Embedding",
    "EmbeddingBag",
    "Flatten",
    "GRUCell",
    "GroupNorm",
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
    "MaxPool1d",
    "MaxPool2d",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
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
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "ZeroPad2d",
    "functional",
    "init",
    "utils",
]

_INSTEAD = {
    "LazyLinear": "use Linear, with the number of input features",
    "LazyBatchNorm1d": "use BatchNorm1d, with the number of features",
    "MultiLabelSoftMarginLoss": "use BCEWithLogitsLoss, which has the same mean",
}


def __getattr__(name: str) -> Any:
    if name == "modules":
        return importlib.import_module("fastcls.nn.modules")
    raise missing_name(__name__, name, _INSTEAD.get(name, ""))
