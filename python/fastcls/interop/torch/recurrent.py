"""PyTorch's recurrent layers and cells, as `accelerate` leaves them."""

from functools import partial
from typing import Any

import torch
from torch import nn

from fastcls.interop.torch.functional import attempt
from fastcls.interop.torch.routes.recurrent import CELLS
from fastcls.interop.torch.subclass import subclass


def _layers(name: str, *arguments: Any) -> Any:
    overload = "input" if isinstance(arguments[3], bool) else "data"  # has_biases, or the weights
    return attempt(f"{name}.{overload}", *arguments) or getattr(torch, name)(*arguments)


def _step(name: str, *arguments: Any) -> Any:
    state = attempt(name, *arguments)
    return getattr(torch, name)(*arguments) if state is None else state


_FUNCTIONS = {cell: partial(_layers, cell) for cell in CELLS}
_FUNCTIONS |= {f"{cell}_cell": partial(_step, f"{cell}_cell") for cell in CELLS}

CLASSES = RNN, GRU, LSTM, RNNCell, GRUCell, LSTMCell = [
    subclass(kind, __name__, **_FUNCTIONS)
    for kind in (nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell)
]
