"""PyTorch as the host of the kernels: they read its tensors, and it allocates their results."""

from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch._C._dynamo import eval_frame, guards

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array

DTYPES: dict[np.dtype[Any], torch.dtype] = {own: getattr(torch, own.name) for own in memory.ONE}

# `torch.empty_strided` without the dispatcher, as the code that torch.compile generates calls it.
_empty_strided = guards._empty_strided_cpu  # type: ignore[attr-defined]

HOST = _core._Host(torch.Tensor, torch._C._to_dlpack, _empty_strided, DTYPES, torch.get_num_threads)
"""`HOST.call(function, arguments, options, alike, keep_subnormals)`; see bindings/host.cpp."""


# `torch.backends.mkldnn.matmul.fp32_precision`, without its frames of Python.
_get_precision = torch._C._get_fp32_precision_getter


def allows_bfloat16(kind: str = "matmul") -> bool:
    """Whether PyTorch lets this kind of operation use bfloat16: "matmul" or "conv".

    Its matmul precision "medium" sets only the first.
    """
    return _get_precision("mkldnn", kind) == "bf16"


def is_channels_last(x: Array) -> bool:
    """Whether PyTorch gives the results of an operation on images `x` the channels-last format.

    It does if the strides rise from the channels through the columns and rows to the batch.
    """
    if x.ndim != 4:
        return False
    (_, channels, rows, columns), (by_image, by_channel, by_row, by_column) = x.shape, x.strides
    return (
        0 < by_channel * channels <= by_column
        and by_column * columns <= by_row
        and by_channel < by_row * rows <= by_image
    )


def in_order(array: Array, order: tuple[int, ...]) -> Array:
    """Return a new `array`, or a copy of it, dense with its axes in `order` from the innermost."""
    shape, strides, step = array.shape, [0] * array.ndim, 1
    for axis in order:
        strides[axis] = step
        step *= shape[axis]
    if [stride * array.itemsize for stride in strides] == list(array.strides):
        return array
    result = HOST.array(_empty_strided(shape, tuple(strides), DTYPES[array.dtype]))
    _core.assign(result, array)
    return result


def in_format(array: Array | None, channels_last: bool) -> Any:
    """Return a kernel's result with exactly the strides of one of PyTorch's two memory formats."""
    if array is None:
        return None
    if channels_last:
        return in_order(array, (1, 3, 2, 0))
    if array.flags.c_contiguous and 1 not in array.shape:
        return array
    return in_order(array, tuple(reversed(range(array.ndim))))


def hide_from_compiler(function: Any) -> None:
    """Keep torch.compile from tracing a function that PyTorch calls, or anything that it calls."""
    assert isinstance(function, FunctionType)
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
