"""What an operation is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Needs: TypeAlias = Sequence[object]
"""One entry per input array: true if its gradient is wanted."""
Saved: TypeAlias = tuple[Any, ...]
Grads: TypeAlias = Sequence[Any]

quietly = np.errstate(all="ignore")
"""Decorates NumPy code: as in PyTorch, infinities and NaN arise without a warning."""


@dataclass(frozen=True, slots=True)
class Op:
    """A differentiable operation.

    Attributes:
        name: What errors call it.
        forward: `(needs, *arrays, *options) -> (output, saved)`. The output may be a tuple.
        backward: `(grad, saved, needs) -> one gradient per array`, each an array, a `RowGradient`
            or None. For a tuple of outputs `grad` is a list, with None for the unused ones.
        owns_grads: No two gradients share memory with each other or with `grad`, so a caller may
            keep and change them. They may be arrays in `saved`.
        passes_grad: There is one gradient, and it is `grad`, a view of it or a new array. So a
            caller that may keep `grad` may keep the result.
        saves_no_values: `saved` holds no input or output values, only such things as shapes. So it
            is not freed, and backward may run again without `retain_graph`.
        is_loss: `saved[0]` is what the output's sum was divided by, or None if it is no mean.
            `fit` reads that from the tape, to combine the losses of batches.
    """

    name: str
    forward: Callable[..., tuple[Any, Saved]]
    backward: Callable[[Any, Saved, Needs], Grads]
    owns_grads: bool = False
    saves_no_values: bool = False
    is_loss: bool = False
    passes_grad: bool = False
