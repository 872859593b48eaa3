"""Which calls go to the kernels. All others go to PyTorch's own operation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

# Powers of two from which the kernel won, forward and backward, on two cores of an AMD Zen 5.
THRESHOLDS = {
    "cross_entropy": 2**16,  # logits
    "cross_entropy_targets": 2**12,  # or targets: PyTorch is slow on short rows
    "linear_cross_entropy": 2**11,  # logits
    "binary_cross_entropy_with_logits": 2**14,  # elements
    "binary_cross_entropy": 2**11,
    "mse_loss": 2**17,
    "l1_loss": 2**14,
    "embedding": 2**12,  # ids
    "embedding_bag": 2**11,
    "linear": 2**21,  # multiply-adds, also of an RNNCell
}
"""The least size at which each kernel repays the cost of an `autograd.Function`."""

# A subclass may hold no memory, or give operations another meaning.
_PLAIN = (Tensor, torch.nn.Parameter)
_FLOATS = (torch.float32, torch.float64)
_is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]
_unpack_dual: Callable[[Tensor], Any] = forward_ad.unpack_dual

# The `forward` of each class of `torch.nn`, unless it was replaced before this import. A wrapper
# can copy the name and the module of a function, but not its globals.
_FORWARDS = {
    kind: kind.forward
    for kind in vars(torch.nn).values()
    if isinstance(kind, type)
    and issubclass(kind, torch.nn.Module)
    and getattr(kind.forward, "__globals__", {}).get("__name__") == kind.__module__
}


def size(tensor: object) -> int:
    """Return the number of elements, or -1 while tracing and for anything but a plain tensor."""
    return tensor.numel() if type(tensor) in _PLAIN and not _is_tracing() else -1  # type: ignore[attr-defined]


def readable(tensor: Tensor | None, *dtypes: torch.dtype) -> bool:
    """Whether `tensor` is None, or ordinary memory that holds one of `dtypes`."""
    return tensor is None or (
        type(tensor) in _PLAIN
        and tensor.dtype in dtypes
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_neg())
        and _unpack_dual(tensor).tangent is None
    )


def eager() -> bool:
    """Whether PyTorch is in plain eager mode: no compiler, tracer, autocast or transform."""
    return not (
        torch.compiler.is_compiling()
        or _is_tracing()
        or torch.is_autocast_enabled("cpu")
        # These two have no public form.
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
    )


def suitable(first: Tensor, *others: Tensor | None) -> bool:
    """Whether a kernel can run now on these tensors, all float32 or all float64."""
    if not (eager() and type(first) in _PLAIN and (dtype := first.dtype) in _FLOATS):
        return False
    return all(readable(tensor, dtype) for tensor in (first, *others))


def unpatched(kind: type[torch.nn.Module]) -> bool:
    """Whether `kind.forward` is still PyTorch's own. A kernel would skip any replacement."""
    return kind.forward is _FORWARDS.get(kind)


def constant(*tensors: Tensor | None) -> bool:
    """Whether none of `tensors` wants a gradient. The kernels give a loss's weights none."""
    return not any(tensor is not None and tensor.requires_grad for tensor in tensors)
