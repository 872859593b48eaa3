"""Hides from users that images lie in memory with their channels last.

Layers such as convolution return (N, C, H, W) arrays whose memory is ordered (N, H, W, C). That
memory is *private*: its tensor must behave like a row-major one. Views of it share it for as long
as they can. When the difference would show, as in `numpy()` or `view(N, -1)`, `expose` moves the
tensor and all of its views to a row-major copy.

Code that only reads or writes `tensor._array` needs none of this. Code that keeps the array, or
hands it to a user, takes it from `expose`.
"""

from __future__ import annotations

import enum
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import ref

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastcls._core import addresses, is_private
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.tensors import tape

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_lock = threading.RLock()  # so that two threads do not move one tensor to two copies


class memory_format(enum.Enum):
    """The order of a tensor's elements in memory. Layers are as fast on either."""

    contiguous_format = enum.auto()
    channels_last = enum.auto()
    preserve_format = enum.auto()


def wants_channels_last(name: str, wanted: memory_format | None, ndim: int) -> bool:
    """Check a `memory_format` argument."""
    if wanted is not None and type(wanted) is not memory_format:
        raise TypeError(
            f"{name}: memory_format is {wanted!r}, but must be contiguous_format, channels_last "
            "or preserve_format"
        )
    if wanted is memory_format.channels_last and ndim != 4:
        raise ValueError(f"{name}: channels_last is for 4-D tensors, but this one is {ndim}-D")
    return wanted is memory_format.channels_last


class Sharers:
    """The living tensors over one private array, `root`, which users take to be row-major."""

    __slots__ = ("root", "tensors")

    def __init__(self, tensor: Tensor) -> None:
        self.root = tensor._array
        # Python reuses the ids of freed tensors, so entries for those do not pile up.
        self.tensors = {id(tensor): ref(tensor)}

    def holds(self, array: Array) -> bool:
        return array is self.root or (is_private(array) and memory.same_owner(array, self.root))

    def row_major_layout(self, view: Array) -> tuple[int, list[int]]:
        """Return the offset and strides that a view of `root` would have if that were row-major."""
        if not view.size:
            return 0, [0] * view.ndim
        start = addresses(view)[0] - addresses(self.root)[1]
        offset, strides = self._row_major_offset(start), []
        following = view.itemsize  # the stride that would continue the later axes
        for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
            strides.append(
                self._row_major_offset(start + stride) - offset if size > 1 else following
            )
            following = size * strides[-1]
        return offset, strides[::-1]

    def _row_major_offset(self, offset: int) -> int:
        """Map an element's distance from the lowest byte of `root` to its distance in a copy."""
        root, index = self.root, 0
        coordinates = [0] * root.ndim
        for axis in sorted(range(root.ndim), key=lambda axis: -abs(root.strides[axis])):
            if root.shape[axis] > 1 and (stride := root.strides[axis]):
                steps, offset = divmod(offset, abs(stride))
                coordinates[axis] = steps if stride > 0 else root.shape[axis] - 1 - steps
        for size, coordinate in zip(root.shape, coordinates, strict=True):
            index = index * size + coordinate
        return index * root.itemsize


def _sharers(tensor: Tensor) -> Sharers | None:
    found: Sharers | None = getattr(tensor, "_sharers", None)
    return found if found and found.holds(tensor._array) else None


def share(source: Tensor, view: Tensor) -> Tensor:
    """Note that `view` was made of the private memory of `source`, and return it."""
    with _lock:
        source._sharers = view._sharers = sharers = _sharers(source) or Sharers(source)
        sharers.tensors[id(view)] = ref(view)
    return view


def expose(tensor: Tensor) -> Array:
    """Return the tensor's array, once it has the layout that users are told of."""
    if is_private(tensor._array):
        with _lock:
            if is_private(tensor._array):
                _move(tensor)
    return tensor._array


def _move(tensor: Tensor) -> None:
    sharers = _sharers(tensor)
    root = sharers.root if sharers else tensor._array
    copy = memory.copy(root)
    moving = [tensor]
    if sharers:
        living = [reference() for reference in sharers.tensors.values()]
        moving = [x for x in living if x is not None and _sharers(x) is sharers]
    tape.pass_history(root, copy)  # nodes that saved the old memory must notice later writes
    for each in moving:
        old = each._array
        if sharers and old is not root:
            each._array = np.ndarray(old.shape, old.dtype, copy, *sharers.row_major_layout(old))
        else:
            each._array = copy if old.flags.writeable else copy.view()
        if not old.flags.writeable:
            each._array.flags.writeable = False
        each._sharers = None


def apparent(tensor: Tensor) -> Array:
    """Return an array with the strides that users are told of. Its elements must not be read."""
    array = tensor._array
    if not is_private(array):
        return array
    strides = (_sharers(tensor) or Sharers(tensor)).row_major_layout(array)[1]
    return as_strided(array, strides=strides, writeable=False)


def is_contiguous(tensor: Tensor, *, memory_format: memory_format | None = None) -> bool:
    """Return whether the elements are in row-major order, or in that of `memory_format`."""
    array = tensor._array
    if is_private(array):
        sharers = _sharers(tensor)
        if memory_format is None and (sharers is None or array is sharers.root):
            return True
        array = apparent(tensor)
    if memory_format is not None and wants_channels_last("is_contiguous", memory_format, 4):
        return array.ndim == 4 and array.transpose(0, 2, 3, 1).flags.c_contiguous
    return array.flags.c_contiguous


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Array:
    """Reshape a private tensor's array. The result is a view just if a row-major one's would be."""
    if not (is_contiguous(tensor) or _view(apparent(tensor), shape) is not None):
        return memory.copy(tensor._array).reshape(shape)
    view = _view(tensor._array, shape)
    return expose(tensor).reshape(shape) if view is None else view


def _view(array: Array, shape: Sequence[int]) -> Array | None:
    try:
        return array.reshape(shape, copy=False)
    except ValueError:
        return None
