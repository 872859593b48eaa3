"""Optimizers. On a CPU PyTorch makes a pass over memory for each term of a formula, and these one.

Each route has the parameters of a function `_single_tensor_NAME` in `torch.optim.NAME`. The
optimizer's class, hooks and state stay PyTorch's.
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
from fastcls.ops.op import Array

Tensors = list[Tensor]

# The kernels take subnormal moments for zero. Beside an `eps` of this size that changes nothing.
_LEAST_EPS = 1e-12
_NUMBERS = frozenset((bool, int, float, np.float64))  # a setting may also be a tensor


def _optimizer(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def large(parameters: Tensors, *rest: Any) -> bool:
        return len(parameters) >= THRESHOLDS["optimizer"]

    return route(name, large=large, level=Level.OPTIMIZER)


def _update(
    kernel: Callable[..., None],
    columns: list[Tensors],
    steps: Tensors,
    options: dict[str, Any],
    *settings: Any,
) -> bool | None:
    """Run `kernel` on `columns`: the parameters, their gradients, and each kind of state."""
    parameters, grads, *states = columns
    settings = (options["lr"], options["weight_decay"], options["maximize"], *settings)
    if (
        torch.is_grad_enabled()  # as under differentiable=True
        or not (parameters and parameters[0].is_cpu and parameters[0].dtype in FLOATS)
        or options.get("capturable")
        or options.get("eps", 1) < _LEAST_EPS
        or not _NUMBERS.issuperset(map(type, settings))
        or not PLAIN.issuperset(map(type, chain(*columns, steps)))
        or not all(map(torch._C._has_storage, grads))  # a sparse one has none
        or any(map(Tensor.is_neg, grads))
    ):
        return None
    HOST.call(_run, (kernel, columns, steps, settings), {}, "none", False)
    torch.autograd.graph.increment_version([*chain(parameters, *states, steps)])
    return True


def _run(
    kernel: Callable[..., None], columns: list[list[Array]], steps: list[Array], settings: Any
) -> None:
    # SGD counts no steps. Its kernel only needs to know that this is not the first.
    counts = [step.item() + 1 for step in steps] or [2] * len(columns[0])
    parameters, *others = columns
    dtypes = [array.dtype for array in parameters]
    if any([array.dtype for array in column] != dtypes for column in others):
        raise TypeError("a gradient or a state does not have the dtype of its parameter")
    for i, parameter in enumerate(parameters):
        if not parameter.flags.c_contiguous:  # the kernel is fastest along the order of memory
            order = sorted(range(parameter.ndim), key=parameter.strides.__getitem__, reverse=True)
            for column in columns:
                column[i] = column[i].transpose(order)
    entries = list(zip(*columns[:2], [None] * len(counts), counts, *columns[2:], strict=True))
    kernel(entries, *settings)
    for step, count in zip(steps, counts, strict=False):
        step.fill(count)


def _unscaled(scaling: tuple[Any, ...]) -> bool:
    """Whether `grad_scale` and `found_inf` are None, as PyTorch demands of an unfused step."""
    return all(item is None for item in scaling)


@_optimizer("sgd")
def _sgd(parameters: Tensors, grads: Tensors, buffers: Any, *scaling: Any, **options: Any) -> Any:
    # Before the first step the buffers are None, so PyTorch takes that step and makes them.
    columns = [parameters, grads, *([buffers] if options["momentum"] != 0 else [])]
    settings = options["momentum"], options["dampening"], options["nesterov"]
    return _update(_core.sgd, columns, [], options, *settings) if _unscaled(scaling) else None


@_optimizer("adam")
def _adam(*arguments: Any, **options: Any) -> Any:
    """AdamW comes here too."""
    amsgrad, steps = options["amsgrad"], arguments[5]
    if not _unscaled(arguments[6:]):
        return None
    settings = [options[name] for name in ("beta1", "beta2", "eps")]
    settings += [amsgrad, options["decoupled_weight_decay"], False]
    return _update(_core.adam, [*arguments[: 5 if amsgrad else 4]], steps, options, *settings)


@_optimizer("adadelta")
def _adadelta(*arguments: Tensors, **options: Any) -> Any:
    *columns, steps = arguments
    return _update(_core.adadelta, columns, steps, options, options["rho"], options["eps"])


@_optimizer("adagrad")
def _adagrad(*arguments: Any, **options: Any) -> Any:
    *columns, steps = arguments[:4]
    if not _unscaled(arguments[4:]):
        return None
    return _update(_core.adagrad, columns, steps, options, options["lr_decay"], options["eps"])


@_optimizer("rmsprop")
def _rmsprop(*arguments: Tensors, **options: Any) -> Any:
    *columns, means, buffers, steps = arguments
    columns += [buffers] * (options["momentum"] > 0) + [means] * options["centered"]
    settings = [options[name] for name in ("alpha", "eps", "momentum", "centered")]
    return _update(_core.rmsprop, columns, steps, options, *settings)
