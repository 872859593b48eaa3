"""Maxima and means of windows: over sequences (N, C, L) and images (N, C, H, W).

The batch dimension N may be left out. A size is one integer, or one for each pooled dimension.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from fastcls.ops import pooling
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply, apply_to

Size: TypeAlias = int | Sequence[int]
OutputSize: TypeAlias = int | Sequence[int | None] | None


def _max_pool(input: Tensor, windows: pooling.Windows, return_indices: bool) -> Any:
    output = apply(pooling.max_pool, (input,), windows, return_indices)
    return (output[0], output[1].detach()) if return_indices else output


def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of a sequence.

    Args:
        input: (N, C, L) or (C, L).
        kernel_size: The elements in a window.
        stride: The distance between windows, by default `kernel_size`.
        padding: How many elements of -inf to add at each end, at most half of `kernel_size`.
        dilation: The distance between the elements of a window.
        ceil_mode: Keep a last window that runs past the end.
        return_indices: Also return where each maximum is. The first of equal ones counts.
    """
    return _max_pool(input, (1, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool1d` over the height and width of an image. An index is `row * W + column`."""
    return _max_pool(input, (2, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of a sequence. The windows are those of `max_pool1d`.

    The padding is zeros, which count towards the mean if `count_include_pad`.
    """
    windows = (1, kernel_size, stride, padding, 1, ceil_mode)
    return apply_to(pooling.avg_pool, input, windows, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool1d` over an image. Each sum is divided by `divisor_override`, if that is given."""
    windows = (2, kernel_size, stride, padding, 1, ceil_mode)
    return apply_to(pooling.avg_pool, input, windows, count_include_pad, divisor_override)


def adaptive_max_pool1d(input: Tensor, output_size: Size, return_indices: bool = False) -> Any:
    """The maxima of `output_size` nearly equal windows; with 1, of the whole sequence."""
    return _max_pool(input, (1, output_size), return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """The maxima of a grid of nearly equal windows. A size of None keeps the input's."""
    return _max_pool(input, (2, output_size), return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: Size) -> Tensor:
    """The means of `output_size` nearly equal windows; with 1, of the whole sequence."""
    return apply_to(pooling.avg_pool, input, (1, output_size), False, None)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of a grid of nearly equal windows. A size of None keeps the input's."""
    return apply_to(pooling.avg_pool, input, (2, output_size), False, None)
