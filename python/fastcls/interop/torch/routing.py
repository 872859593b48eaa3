"""What a route is, and which calls take one. All others go to PyTorch's own operation."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fastcls.interop.torch.host import HOST, hide_from_compiler

THRESHOLDS = {
    # multiply-adds
    "matmul": 0,
    "linear": 2**21,
    "convolution": 0,
    "attention": 2**21,
    "attention_with_dropout": 2**16,
    "recurrent": 0,
    # elements of the input
    "pooling": 2**13,
    "batch_norm": 2**14,
    "group_norm": 2**20,
    "layer_norm": 2**16,
    "softmax": 2**16,
    "gelu": 0,
    "dropout": 2**13,
    "cross_entropy": 2**16,
    "linear_cross_entropy": 2**11,  # logits
    "binary_cross_entropy_with_logits": 2**14,
    "binary_cross_entropy": 2**11,
    "mse_loss": 2**17,
    "l1_loss": 2**14,
    # others
    "cross_entropy_targets": 2**12,  # an alternative to "cross_entropy", for short rows
    "embedding": 2**12,  # ids
    "embedding_bag": 2**11,  # ids
    "embedding_gradient": 2**16,  # ids times the width
    "optimizer": 0,  # parameter tensors in a group
}
"""The least size from which each kind of call runs on the kernels."""

DECLINED = (ValueError, TypeError, IndexError, AttributeError, OverflowError, MemoryError)
"""What a route raises, before it has written anything, for a call that it cannot take.

That includes calls with bad arguments, so that PyTorch raises its own error.
"""

# A subclass may hold no memory, or give operations another meaning.
PLAIN = frozenset((Tensor, torch.nn.Parameter))
FLOATS = (torch.float32, torch.float64)

_has_names: Any = getattr(Tensor, "has_names", None)  # in older versions of PyTorch

Function = TypeVar("Function", bound=Callable[..., Any])
_is_compiling, _is_tracing = torch.compiler.is_compiling, torch._C._is_tracing


class Level(Enum):
    """Where a route takes over from PyTorch."""

    KERNEL = auto()
    """An operator below autograd, which goes on to do everything else. `run` takes arrays."""
    AUTOGRAD = auto()
    """An operator together with its gradient. `run` takes tensors."""
    MODULE = auto()
    """The same, but only for `accelerate` and the functions: `enable` has finer routes."""
    OPTIMIZER = auto()
    """The Python function that updates a group of parameters. `run` takes tensors."""


_OPTIMIZER = Level.OPTIMIZER  # an enum is slow to look a member up in


@dataclass(frozen=True, slots=True)
class Route:
    """A way to run one of PyTorch's operations on the kernels.

    Attributes:
        name: The operator in `torch.ops.aten` with its overload, or the module in `torch.optim`.
        level: Where it takes over.
        large: Whether a call with these positional arguments reaches its threshold.
        run: Takes the operation's arguments. Returns its result, or None to decline the call.
        takes_indices: Whether a `KERNEL` route has tensors of integers among its arguments.
    """

    name: str
    level: Level
    large: Callable[..., bool]
    run: Callable[..., Any]
    takes_indices: bool = False

    def in_front_of(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that tries a `KERNEL` route, and leaves other calls to `original`."""

        def large_and_unnamed(*arguments: Any) -> bool:
            named = any(type(x) is Tensor and _has_names(x) for x in arguments)
            return not named and self.large(*arguments)

        large = large_and_unnamed if _has_names else self.large
        hide_from_compiler(large)
        hide_from_compiler(self.run)
        alike = "floats" if self.takes_indices else "all"
        return HOST.operator(FLOATS, large, self.run, DECLINED, original, alike)

    def attempt(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Try a route of any other level. Returns None if PyTorch should make the call."""
        try:
            if self.level is _OPTIMIZER:
                if self.large(*arguments) and eager():
                    return self.run(*arguments, **options)
            elif (
                type(first := arguments[0]) in PLAIN
                and not (_is_compiling() or _is_tracing())  # these would record the comparison
                and self.large(*arguments)
                and first.is_cpu
                and eager()
            ):
                return self.run(*arguments, **options)
        except DECLINED as error:
            if type(error) not in DECLINED:  # the program's own, from a handler of signals
                raise
        return None


ROUTES: dict[str, Route] = {}
"""The table of routes by name, which the modules of the package `routes` fill."""


def route(
    *names: str,
    large: Callable[..., bool],
    level: Level = Level.KERNEL,
    takes_indices: bool = False,
) -> Callable[[Function], Function]:
    """Return a decorator that enters a function in `ROUTES` as the `run` of each name."""

    def enter(run: Function) -> Function:
        ROUTES.update({name: Route(name, level, large, run, takes_indices) for name in names})
        return run

    return enter


def elements(threshold: str) -> Callable[..., bool]:
    """Return a `large` that counts the elements of the first argument."""
    return lambda first, *rest: first.numel() >= THRESHOLDS[threshold]


class _Thread(threading.local):
    bypassing = False


_thread = _Thread()


@contextmanager
def bypass() -> Iterator[None]:
    """Within the block, PyTorch's own autograd records all that this thread computes."""
    before, _thread.bypassing = _thread.bypassing, True
    try:
        yield
    finally:
        _thread.bypassing = before


def eager() -> bool:
    """Whether PyTorch is in plain eager mode, where nothing watches or changes its operations."""
    return not (
        _thread.bypassing
        or _is_tracing()
        or torch.is_autocast_enabled("cpu")
        # These have no public form.
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
    )


def readable(tensor: Tensor | None) -> bool:
    """Whether `tensor` is None, or ordinary memory that holds its values as they are."""
    return tensor is None or (
        type(tensor) in PLAIN
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_neg())
        and not (_has_names and _has_names(tensor))
        and torch._C._has_storage(tensor)  # a batched gradient has none
    )


def constant(*tensors: Tensor | None) -> bool:
    """Whether none of `tensors` wants a gradient. The kernels give a loss's weights none."""
    return not any(tensor is not None and tensor.requires_grad for tensor in tensors)
