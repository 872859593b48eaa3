"""Making tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.tensors import dtypes, layout
from fastcls.tensors import tensor as _class
from fastcls.tensors.device import check_device, device
from fastcls.tensors.record import exact_array, to_array, to_new_array, to_tensor, wrap
from fastcls.tensors.shapes import Size, cast, sizes

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor


_ROW = 2048  # long enough to hide the start of NumPy's loop


class Options(TypedDict, total=False):
    """The keywords that every function here takes."""

    dtype: Any
    device: Any
    requires_grad: bool
    pin_memory: bool
    memory_format: layout.memory_format | None


def make(
    build: Callable[[dtypes.DType], Array],
    default: dtypes.DType,
    /,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: layout.memory_format | None = None,
) -> Tensor:
    """Return `build(dtype)` as a tensor with the given options."""
    check_device(device)
    result = wrap(build(default if dtype is None else dtypes.resolve(dtype)))
    if memory_format is not None and memory_format is not layout.memory_format.preserve_format:
        result = result.contiguous(memory_format=memory_format)
    return result.requires_grad_() if requires_grad else result


def requested_dtype(args: tuple[Any, ...], dtype: Any, place: Any) -> dtypes.DType | None:
    """Read the arguments of `to`: devices are checked, and a dtype is returned if one is named."""
    check_device(place)
    for argument in args:
        if isinstance(argument, str | device):
            check_device(argument)
        elif not (argument is None or isinstance(argument, bool)):  # a bool is non_blocking
            dtype = argument.dtype if isinstance(argument, _class.Tensor) else argument
    return None if dtype is None else dtypes.resolve(dtype)


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """Return a copy of `data`. Python floats become float32; an array keeps its dtype."""
    array = to_new_array(data, options.get("dtype"))
    return make(lambda dtype: array, array.dtype, **options)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """Return `data` as a tensor, sharing its memory and its history where possible."""
    check_device(device)
    if isinstance(data, _class.Tensor):
        return data if dtype is None else cast(data, dtypes.resolve(dtype))
    return wrap(to_array(data, dtype))


def from_numpy(ndarray: Array) -> Tensor:
    """Return a tensor that shares the array's memory. Only a byte-swapped array is copied."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, not {type(ndarray).__name__}")
    array = to_array(ndarray)
    if (
        0 in array.strides
        and array.size
        and any(
            size > 1 and not step for size, step in zip(array.shape, array.strides, strict=True)
        )
    ):  # its elements share memory, so like the result of `expand` it takes no writes
        array = np.broadcast_to(array, array.shape)
    return wrap(array)


def from_dlpack(ext_tensor: Any) -> Tensor:
    """Return a tensor that shares the memory of another library's."""
    return from_numpy(np.from_dlpack(ext_tensor))


def is_tensor(obj: object) -> bool:
    """Return whether `obj` is a fastcls tensor."""
    return isinstance(obj, _class.Tensor)


def empty(*shape: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor whose values are not set."""
    return make(lambda dtype: memory.empty(sizes(shape, size), dtype), dtypes.float32, **options)


def zeros(*shape: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of zeros."""
    return make(lambda dtype: memory.zeros(sizes(shape, size), dtype), dtypes.float32, **options)


def ones(*shape: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of ones."""
    return make(
        lambda dtype: memory.full(sizes(shape, size), memory.ONE[dtype]), dtypes.float32, **options
    )


def full(size: Sequence[int], fill_value: Any, **options: Unpack[Options]) -> Tensor:
    """Return a tensor with one value throughout."""

    def build(dtype: dtypes.DType) -> Array:
        return memory.full(sizes((size,)), exact_array(fill_value, dtype))

    number = fill_value if type(fill_value) in dtypes.OF_PYTHON else np.asarray(fill_value).item()
    return make(build, dtypes.OF_PYTHON.get(type(number), dtypes.float32), **options)


def like(
    function: Callable[..., Tensor], plain: Callable[..., Array] | None = None
) -> Callable[..., Tensor]:
    """Return the form of `function` that takes its shape and dtype from a tensor.

    `plain(shape, dtype, *args)` is a quicker way to the array, for calls without options.
    """

    def made_like(input: Tensor, *args: Any, dtype: Any = None, **options: Any) -> Tensor:
        array = input._array if isinstance(input, _class.Tensor) else to_array(input)
        dtype = array.dtype if dtype is None else dtypes.resolve(dtype)
        if plain and not options:
            return wrap(plain(array.shape, dtype, *args))
        return function(array.shape, *args, dtype=dtype, **options)

    made_like.__name__ = made_like.__qualname__ = f"{function.__name__}_like"
    made_like.__doc__ = f"`{function.__name__}`, with the shape and dtype of `input`."
    return made_like


def new(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return the method form of `function`, which takes its dtype from the tensor."""

    def method(self: Tensor, *args: Any, dtype: Any = None, **options: Any) -> Tensor:
        return function(*args, dtype=self.dtype if dtype is None else dtype, **options)

    method.__name__ = method.__qualname__ = f"new_{function.__name__}"
    return method


class TensorType:
    """A constructor such as `FloatTensor`, which takes data or sizes. It works in `isinstance`.

    A tensor or an array that has its dtype already is shared, not copied.
    """

    def __init__(self, dtype: dtypes.DType) -> None:
        self.dtype = dtype

    def __call__(self, *args: Any, device: Any = None) -> Tensor:
        if args and isinstance(args[0], int | np.integer | Size):
            return zeros(*args, dtype=self.dtype, device=device)
        if len(args) == 1 and isinstance(args[0], _class.Tensor):
            return as_tensor(args[0], self.dtype, device)[...]
        if len(args) == 1 and isinstance(args[0], np.ndarray):
            return as_tensor(args[0], self.dtype, device)
        return tensor(*args or ((),), dtype=self.dtype, device=device)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, _class.Tensor) and value.dtype == self.dtype


empty_like = like(empty, lambda shape, dtype: _core.allocate(shape, memory.ONE[dtype], False))
zeros_like = like(zeros, lambda shape, dtype: _core.allocate(shape, memory.ONE[dtype], True))
ones_like = like(ones, lambda shape, dtype: _core.full(shape, memory.ONE[dtype]))
full_like = like(full, lambda shape, dtype, value: _core.full(shape, exact_array(value, dtype)))


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """Return `start`, `start + step`, ... short of `end`. With one number, count up to it."""
    if end is None:
        start, end = 0, start
    default = dtypes.int64
    if not type(start) is type(end) is type(step) is int:
        start, end, step = (np.asarray(x).item() for x in (start, end, step))
        default = dtypes.float32 if float in map(type, (start, end, step)) else default
    if step == 0 or not math.isfinite(end - start) or (end - start) * step < 0:
        raise ValueError(f"arange: steps of {step} do not lead from {start} to {end}")
    values = _count(start, end, step)
    return make(lambda dtype: values.astype(dtype, copy=False), default, **options)


def _count(start: Any, end: Any, step: Any) -> Array:
    """`numpy.arange`. A long run of integers is made on our threads, as rows and their starts."""
    integers = type(start) is type(end) is type(step) is int
    if not integers or (end - start) // step < 32 * _ROW or max(abs(start), abs(end)) >= 2**62:
        return np.arange(start, end, step)
    count = len(range(start, end, step))
    out, rows = memory.empty((count,), dtypes.int64), count // _ROW
    starts = start + np.arange(rows)[:, None] * (step * _ROW)
    _core.combine("add", starts, np.arange(_ROW) * step, out[: rows * _ROW].reshape(rows, _ROW))
    out[rows * _ROW :] = start + np.arange(rows * _ROW, count) * step
    return out


def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    """Return `steps` evenly spaced numbers from `start` to `end`, both included."""
    start, end, steps = float(start), float(end), operator.index(steps)
    if steps < 0:
        raise ValueError(f"linspace: steps is {steps}, but cannot be negative")
    values = np.arange(steps) * ((end - start) / max(1, steps - 1)) + start
    if steps > 1:
        values[-1] = end
    return make(values.astype, dtypes.float32, **options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a matrix with ones on its diagonal."""
    return make(lambda dtype: np.eye(n, m, dtype=dtype), dtypes.float32, **options)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Return the coordinates of the grid that 1-D tensors span, as expanded views of them."""
    if len(tensors) == 1 and isinstance(tensors[0], list | tuple):
        tensors = tuple(tensors[0])
    vectors = [to_tensor(vector).reshape(-1) for vector in tensors]
    if indexing not in ("ij", "xy"):
        raise ValueError(f"meshgrid: indexing is {indexing!r}, but must be 'ij' or 'xy'")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [len(vectors[axis]) for axis in axes]
    return tuple(
        vector[(..., *[None] * (len(axes) - 1 - axis))].expand(shape)
        for vector, axis in zip(vectors, axes, strict=True)
    )
