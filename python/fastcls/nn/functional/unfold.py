"""The windows of an image as columns, also known as im2col."""

from fastcls.nn.functional.pooling import Size
from fastcls.ops.unfold import unfold as unfold_op
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply_to


def unfold(
    input: Tensor, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
) -> Tensor:
    """Copy each window of (N, C, H, W) to a column of (N, C * kernel's area, windows).

    The windows are those of a convolution with these settings. N may be left out.
    """
    return apply_to(unfold_op, input, (2, kernel_size, stride, padding, dilation, False))
