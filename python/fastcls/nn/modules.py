"""The paths below `torch.nn.modules` that scripts import from, such as `modules.loss._Loss`."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from fastcls import nn
from fastcls.compat import stand_in_module

__path__: list[
    str
] = []  # with this, `import fastcls.nn.modules.loss` takes this file for a package

# PyTorch's name for each file, and ours.
_FILES = {
    "activation": ("activation", "attention"),
    "batchnorm": ("normalization",),
    "container": ("container",),
    "conv": ("convolution",),
    "dropout": ("dropout",),
    "flatten": ("shape",),
    "linear": ("linear", "shape"),
    "loss": ("loss",),
    "module": ("module",),
    "normalization": ("normalization",),
    "padding": ("padding",),
    "pooling": ("pooling",),
    "rnn": ("recurrent",),
    "sparse": ("embedding",),
    "transformer": ("transformer",),
}


def _layers(files: Iterable[str]) -> dict[str, type]:
    return {
        name: value
        for file in files
        for name, value in vars(getattr(nn, file)).items()
        if isinstance(value, type) and issubclass(value, nn.Module)
    }


def _repeater(count: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda x: tuple(x if isinstance(x, Iterable) else itertools.repeat(x, count))


for _name, _files in _FILES.items():
    globals()[_name] = stand_in_module(f"nn.modules.{_name}", **_layers(_files))
utils = stand_in_module("nn.modules.utils", _single=_repeater(1), _pair=_repeater(2))


def __getattr__(name: str) -> Any:
    return getattr(nn, name)
