"""Plans which modules of a `Sequential` run as one kernel call.

Those are a `Linear` or a convolution with its activation, and a batch norm with its ReLU. At
prediction a batch norm is also folded into the convolution before it, and in training a ReLU
between a convolution and max pooling moves behind the pooling.

A fused module's `forward` is not called, so a plan must notice every hook and every way of patching
it. Looking up each module's method on every call would slow a small network by a sixth. Instead a
plan holds three cheaper things to check: `members.replacements`, the methods of the fused classes,
and the `__dict__` of each fused module.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from fastcls.nn import members
from fastcls.nn.activation import ReLU, Sigmoid, Tanh
from fastcls.nn.convolution import Conv1d, Conv2d
from fastcls.nn.functional.normalization import batch_norm
from fastcls.nn.linear import Linear
from fastcls.nn.module import Module, is_plain
from fastcls.nn.normalization import BatchNorm1d, BatchNorm2d
from fastcls.nn.pooling import MaxPool1d, MaxPool2d
from fastcls.ops import memory
from fastcls.tensors import Tensor
from fastcls.tensors.grad_mode import mode
from fastcls.tensors.record import to_array, wrap

Step: TypeAlias = tuple[list[Any], Any, Any, str | None]
"""What to call, the `__dict__` of a `Linear` and of its activation, and the activation's name.

`Sequential.forward` runs a `Linear` itself, since one more call would slow a small network. The
name is None for every other step, and "identity" for a `Linear` by itself.
"""

Plan: TypeAlias = tuple[int, list[tuple[type[Module], Any]], Iterable[Step]]
"""`members.replacements` at the time, each fused class with its `forward`, and the steps."""

_ACTIVATIONS: dict[Any, str] = {ReLU: "relu", Sigmoid: "sigmoid", Tanh: "tanh"}
_NORM_AFTER: dict[Any, type[Module]] = {Conv1d: BatchNorm1d, Conv2d: BatchNorm2d}
_MAX_POOLS = (MaxPool1d, MaxPool2d)
_FUSABLE = {Linear, *_ACTIVATIONS, *_MAX_POOLS, *_NORM_AFTER, *_NORM_AFTER.values()}

# Folding rescales the weights on every call, so that no copy of them can go stale. It pays once
# there are this many outputs, plus so many for each weight.
_OUTPUTS_TO_FOLD, _OUTPUTS_PER_WEIGHT = 400_000, 8

_INPUTS_TO_POOL_FIRST = 10_000  # with fewer, two more calls cost more than the smaller ReLU saves


class _Group:
    """Modules that `run` stands in for, as long as none of them is given its own `forward`."""

    def __init__(self, modules: Sequence[Module], run: Callable[[Any], Tensor]) -> None:
        self._modules, self._run = modules, run

    def __call__(self, input: Any) -> Any:
        for module in self._modules:
            if "forward" in module.__dict__:
                break
        else:
            return self._run(input)
        for module in self._modules:
            input = module(input)
        return input


def make_plan(modules: Iterable[Module]) -> Plan:
    """Group modules into steps. One that is of a subclass, patched or hooked is never fused."""
    layers = list(modules)
    kinds = [type(m) if type(m) in _FUSABLE and is_plain(m, type(m)) else None for m in layers]
    steps: list[Step] = []
    fused: set[Any] = set()
    start = 0
    while start < len(layers):
        count, step = _first_step(layers[start : start + 3], *kinds[start : start + 3])
        if step is not None:
            fused.update(kinds[start : start + count])
        steps.append(step or ([layers[start]], None, None, None))
        start += count
    return members.replacements, [(kind, kind.forward) for kind in fused], steps


def _first_step(
    layers: list[Any], first: Any, second: Any = None, third: Any = None
) -> tuple[int, Step | None]:
    """Return how many of `layers`, which are of these kinds, run together, and their step."""
    activation = _ACTIVATIONS.get(second)
    if first is Linear:
        if activation is None:
            return 1, (layers[:1], vars(layers[0]), (), "identity")
        return 2, (layers[:2], vars(layers[0]), vars(layers[1]), activation)
    if first in _NORM_AFTER and second is _NORM_AFTER[first]:
        count = 3 if third is ReLU else 2
        run = partial(_convolve_and_normalize, layers[0], layers[1], third is ReLU)
    elif first in _NORM_AFTER and second is ReLU and third in _MAX_POOLS:
        count, run = 3, partial(_convolve_and_pool, layers[0], layers[2])
    elif first in _NORM_AFTER and activation is not None:
        count, run = 2, partial(layers[0]._activated, activation=activation)
    elif first in _NORM_AFTER.values() and second is ReLU:
        count, run = 2, partial(layers[0]._normalize, relu=True)
    else:
        return 1, None
    return count, ([_Group(layers[:count], run)], None, None, None)


def _convolve_and_pool(convolution: Any, pool: Any, input: Any) -> Any:
    # ReLU commutes with a maximum, and its gradient costs less on the pooled values. It does not
    # commute with the indices, nor with a dilated window that covers nothing but padding.
    is_faster = mode.recording and to_array(input).size >= _INPUTS_TO_POOL_FIRST
    if not is_faster or pool.return_indices or pool.dilation != 1:
        return pool.forward(convolution._activated(input, "relu"))
    # The ReLU saves its output, so return a copy: callers may change a pooling's output in place.
    return pool.forward(convolution.forward(input)).relu().clone()


def _convolve_and_normalize(convolution: Any, norm: Any, relu: bool, input: Any) -> Tensor:
    if mode.recording or norm.training or not _is_worth_folding(convolution, norm, input):
        return norm._normalize(convolution.forward(input), relu)
    # The norm scales and shifts each filter's output, so it can scale the filter and move its bias.
    filters, count = convolution.weight._array, norm.num_features
    zeros = wrap(memory.zeros((count,), filters.dtype))
    by_channel = wrap(filters.reshape(1, count, -1))
    weight = batch_norm(by_channel, zeros, norm.running_var, norm.weight, eps=norm.eps)
    bias = zeros if convolution.bias is None else convolution.bias
    bias = batch_norm(
        bias[None], norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps
    )
    activation = "relu" if relu else "identity"
    return convolution._conv_forward(input, weight.view(filters.shape), bias[0], activation)


def _is_worth_folding(convolution: Any, norm: Any, input: Any) -> bool:
    """Return whether folding gives the layers' result, and saves more time than it takes."""
    x, filters, variance = to_array(input), convolution.weight._array, norm.running_var
    if variance is None or norm.running_mean is None or variance.dtype != filters.dtype:
        return False
    if x.ndim != filters.ndim or norm.num_features != len(filters):
        return False
    positions = len(x) * math.prod(x.shape[2:]) // max(1, math.prod(convolution._setting("stride")))
    return positions * len(filters) > _OUTPUTS_TO_FOLD + _OUTPUTS_PER_WEIGHT * filters.size
