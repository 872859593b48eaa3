"""Pooling along the last dimension of (N, C, L) or (C, L), in windows that do not overlap."""

from collections.abc import Sequence

from fastcls.tensors import Tensor
from fastcls.tensors.device import refuse_options
from fastcls.tensors.record import to_tensor
from fastcls.tensors.shapes import sizes

Length = int | Sequence[int]
"""A number, or a tuple of one."""


def _length(name: str, input: Tensor) -> int:
    if input.ndim not in (2, 3) or input.size(-1) == 0:
        raise ValueError(f"{name}: input has shape {input._array.shape}, not (N, C, L) or (C, L)")
    return input.size(-1)


def _windows(name: str, input: Tensor, kernel_size: Length, stride: Length | None) -> Tensor:
    """Return the whole windows, along a new last dimension."""
    input, [width] = to_tensor(input), sizes((kernel_size,))
    length = _length(name, input)
    if not 0 < width <= length:
        raise ValueError(f"{name}: kernel_size is {width}, but must be from 1 to {length}")
    if stride and sizes((stride,)) != (width,) and width != length:
        raise ValueError(f"{name}: a stride other than kernel_size is not supported by fastcls")
    whole = input[..., : length - length % width] if length % width else input
    return whole.reshape(*input._array.shape[:-1], length // width, width)


def _equal_windows(name: str, input: Tensor, output_size: Length) -> Tensor:
    [count], length = sizes((output_size,)), _length(name, to_tensor(input))
    if count < 1 or length % count:
        raise ValueError(f"{name}: output_size is {count}, but must divide the length, {length}")
    return _windows(name, input, length // count, None)


def _maxima(windows: Tensor) -> Tensor:
    """Return the maximum of each window. Among equal values, the first gets the whole gradient."""
    return windows.max(-1)[0] if windows.requires_grad else windows.amax(-1)


def avg_pool1d(
    input: Tensor,
    kernel_size: Length,
    stride: Length | None = None,
    padding: int = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `kernel_size` steps. Steps that are left over are dropped."""
    refuse_options("avg_pool1d", padding=padding or None, ceil_mode=ceil_mode)
    return _windows("avg_pool1d", input, kernel_size, stride).mean(-1)


def max_pool1d(
    input: Tensor,
    kernel_size: Length,
    stride: Length | None = None,
    padding: int = 0,
    dilation: int = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The maximum of each window of `kernel_size` steps. Steps that are left over are dropped."""
    refuse_options(
        "max_pool1d",
        padding=padding or None,
        dilation=None if dilation == 1 else dilation,
        ceil_mode=ceil_mode,
        return_indices=return_indices,
    )
    return _maxima(_windows("max_pool1d", input, kernel_size, stride))


def adaptive_avg_pool1d(input: Tensor, output_size: Length) -> Tensor:
    """The means of `output_size` equal windows; with 1, of the whole sequence."""
    return _equal_windows("adaptive_avg_pool1d", input, output_size).mean(-1)


def adaptive_max_pool1d(input: Tensor, output_size: Length, return_indices: bool = False) -> Tensor:
    """The maxima of `output_size` equal windows; with 1, of the whole sequence."""
    refuse_options("adaptive_max_pool1d", return_indices=return_indices)
    return _maxima(_equal_windows("adaptive_max_pool1d", input, output_size))


max_pool2d = avg_pool2d = adaptive_avg_pool2d = adaptive_max_pool2d = None  # to be written
