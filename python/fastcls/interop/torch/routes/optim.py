"""Optimizers. A kernel makes one pass over memory, where PyTorch makes one for each term.

Each route has the parameters of the function NAME in `torch.optim.NAME`, which `step` calls for
each group of parameters. The optimizer's class, hooks and state stay PyTorch's.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastcls import _core
from fastcls.interop.torch.host import HOST
from fastcls.interop.torch.routing import FLOATS, PLAIN, THRESHOLDS, Level, route

Tensors = list[Tensor]

# The kernels take subnormal moments for zero. Beside an `eps` of this size that changes nothing.
_LEAST_EPS = 1e-12
_NUMBERS = frozenset((bool, int, float, np.float64))  # a setting may also be a tensor, or missing
_COMMON = ("lr", "weight_decay", "maximize")  # the settings that every kernel takes first
_OTHER_FORMS = ("foreach", "fused", "capturable", "differentiable")


def _optimizer(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def large(parameters: Tensors, *rest: Any) -> bool:
        return len(parameters) >= THRESHOLDS["optimizer"]

    return route(name, large=large, level=Level.OPTIMIZER)


def _update(
    kernel: Callable[..., None],
    columns: list[Tensors],
    steps: Tensors,
    options: dict[str, Any],
    *names: str,
) -> bool | None:
    """Run `kernel` on `columns`: the parameters, their gradients, and each kind of state.

    `names` are the options that the kernel takes after the common ones.
    """
    parameters, grads, *states = columns
    changed = [*chain(parameters, *states, steps)]
    settings = tuple(map(options.get, _COMMON + names))
    if (
        torch.is_grad_enabled()
        or not (parameters and parameters[0].is_cpu and parameters[0].dtype in FLOATS)
        or any(map(options.get, _OTHER_FORMS))
        or not (options.get("grad_scale") is options.get("found_inf") is None)
        or not _NUMBERS.issuperset(map(type, settings))
        or options.get("eps", 1) < _LEAST_EPS
        or not PLAIN.issuperset(map(type, changed + grads))
        or any(map(Tensor.is_neg, grads))
    ):
        return None
    HOST.step(kernel, columns, steps, settings)
    torch.autograd.graph.increment_version(changed)
    return True


@_optimizer("sgd")
def _sgd(parameters: Tensors, grads: Tensors, buffers: Any, **options: Any) -> Any:
    # Before the first step the buffers are None, so PyTorch takes that step and makes them.
    columns = [parameters, grads, *([buffers] if options.get("momentum") else [])]
    return _update(_core.sgd, columns, [], options, "momentum", "dampening", "nesterov")


@_optimizer("adam")
def _adam(*arguments: Tensors, **options: Any) -> Any:
    """AdamW comes here too."""
    parameters, grads, means, squares, maxima, steps = arguments
    columns = [parameters, grads, means, squares, *([maxima] if options.get("amsgrad") else [])]
    options["lazy"] = False
    names = ("beta1", "beta2", "eps", "amsgrad", "decoupled_weight_decay", "lazy")
    return _update(_core.adam, columns, steps, options, *names)


@_optimizer("adadelta")
def _adadelta(*arguments: Tensors, **options: Any) -> Any:
    *columns, steps = arguments
    return _update(_core.adadelta, columns, steps, options, "rho", "eps")


@_optimizer("adagrad")
def _adagrad(*arguments: Tensors, **options: Any) -> Any:
    *columns, steps = arguments
    return _update(_core.adagrad, columns, steps, options, "lr_decay", "eps")


@_optimizer("rmsprop")
def _rmsprop(*arguments: Tensors, **options: Any) -> Any:
    parameters, grads, squares, means, buffers, steps = arguments
    columns = [parameters, grads, squares]
    columns += [buffers] if options.get("momentum") else []
    columns += [means] if options.get("centered") else []
    return _update(_core.rmsprop, columns, steps, options, "alpha", "eps", "momentum", "centered")
