"""How a tensor leaves fastcls: as a NumPy array, through DLPack, as text, or in a pickle."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls import tensors
from fastcls._core import is_private
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.tensors import dtypes, layout
from fastcls.tensors.grad_mode import mode

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor


def numpy(self: Tensor, *, force: bool = False) -> Array:
    """Return an array that shares this tensor's memory."""
    if self._node is not None and mode.recording and not force:
        raise RuntimeError("this tensor requires a gradient; use tensor.detach().numpy()")
    array = self._array
    return (layout.expose(self) if is_private(array) else array).view()


def as_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    return np.array(self.numpy(), dtype, copy=copy)


def dlpack(self: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
    """Export the memory, or a copy if it is read-only, reversed or unaligned.

    PyTorch aborts on negative strides, and writes to memory that is marked read-only.
    """
    array = self.numpy()
    if not array.flags.behaved or (array.ndim and min(array.strides) < 0):
        if copy is False:
            raise BufferError(
                "__dlpack__: copy is False, but the tensor is read-only, reversed or "
                "unaligned, so only a copy can be exported"
            )
        array, copy = memory.copy(array), None
    return array.__dlpack__(copy=copy, **options)


def describe(self: Tensor) -> str:
    text = np.array2string(
        self._array, precision=4, separator=", ", prefix="tensor(", floatmode="maxprec_equal"
    )
    notes = [f"size={self._array.shape}"] if self._array.size == 0 and self.ndim > 1 else []
    if self.dtype not in (dtypes.float32, dtypes.int64, dtypes.boolean):
        notes.append(f"dtype=fastcls.{self.dtype}")
    if self.requires_grad:
        notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
    return f"tensor({', '.join([text, *notes])})"


def reduce(self: Tensor) -> tuple[Any, ...]:
    """Pickling and copying keep the values, `requires_grad` and a subclass's attributes."""
    kind = tensors.Tensor if isinstance(self, tensors.View) else type(self)
    arguments = kind, layout.expose(self), self.requires_grad
    return tensors.tensor._restore, arguments, getattr(self, "__dict__", None)


def deep_copy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    """Do what `copy` would make of `__reduce__`, in a third of the time."""
    restore, (kind, array, requires_grad), attributes = reduce(self)
    tensor: Tensor = restore(kind, deepcopy(array, memo), requires_grad)
    memo[id(self)] = tensor
    if attributes:
        vars(tensor).update(deepcopy(attributes, memo))
    return tensor
