"""Dropout. `bernoulli_` itself stays PyTorch's, so a program's own draws do not change."""

from typing import Any

import torch
from torch import Tensor

from fastcls.interop.torch.function import apply
from fastcls.interop.torch.routing import FLOATS, THRESHOLDS, Level, readable, route
from fastcls.ops import random


def draw_seed() -> int:
    """Return the seed of a mask, from the generator that `torch.manual_seed` sets."""
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


@route(
    "dropout",
    large=lambda x, p, training: training and x.numel() >= THRESHOLDS["dropout"],
    level=Level.AUTOGRAD,
)
def _dropout(x: Tensor, p: float, training: bool) -> Any:
    if not (0 < p < 1 and x.dtype in FLOATS and readable(x)):
        return None
    if x.is_contiguous():
        return _drop(x, p)
    # The result keeps the order of the axes in memory.
    order = sorted(range(x.dim()), key=x.stride().__getitem__, reverse=True)
    if not (rows := x.permute(order)).is_contiguous():
        return None
    return _drop(rows, p).permute([order.index(axis) for axis in range(x.dim())])


def _drop(x: Tensor, p: float) -> Any:
    options = (p, draw_seed())

    def reference(x: Tensor) -> Tensor:
        return x * apply(random.dropout, (x.new_ones(x.shape),), options, torch.clone)

    return apply(random.dropout, (x,), options, reference)
