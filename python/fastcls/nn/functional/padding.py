"""Padding."""

from collections.abc import Sequence

from fastcls.ops import padding
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply_to, exact_array, to_tensor
from fastcls.tensors.shapes import sizes


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add elements before and after the last dimensions.

    Args:
        input: A tensor of any dtype.
        pad: How many to add before and after each dimension, starting with the last one. A
            negative amount cuts elements off.
        mode: What is added. Before `1 2 3`, "reflect" puts `3 2`, "replicate" `1 1` and
            "circular" `2 3`.
        value: What "constant" adds, by default 0.
    """
    if value and mode != "constant":
        raise ValueError(f"pad: value is {value}, but mode {mode!r} takes none")
    input = to_tensor(input)
    fill = exact_array(value or 0, input._array.dtype)
    return apply_to(padding.pad, input, sizes(pad), mode, fill)
