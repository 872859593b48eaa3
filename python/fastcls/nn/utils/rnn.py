"""Batches of sequences of different lengths."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops import packing
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply, exact_array, to_array, to_tensor, wrap
from fastcls.tensors.shapes import cast, common_dtype


class PackedSequence(NamedTuple):
    """Step 0 of every sequence, then step 1 of those that have one, and so on, longest first."""

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **options: Any) -> "PackedSequence":
        return self._replace(data=self.data.to(*args, **options))


def _count_above(values: Array) -> Array:
    """Count the values above 0, 1, ...: that turns lengths into batch sizes, and those back."""
    return len(values) - np.bincount(values).cumsum()[:-1]


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack (T, B, ...), or (B, T, ...), keeping the first `lengths[b]` steps of each sequence."""
    input, lengths = to_tensor(input), to_array(lengths)
    shape = input._array.shape
    if len(shape) < 2 or 0 in shape[:2]:
        raise ValueError(f"pack_padded_sequence: input of shape {shape} has no steps or no batch")
    batch, steps = shape[:2] if batch_first else shape[1::-1]
    if lengths.shape != (batch,):
        raise ValueError(f"pack_padded_sequence: lengths has shape {lengths.shape}, not ({batch},)")
    if (bad := (lengths < 1) | (lengths > steps) | (lengths != np.floor(lengths))).any():
        i = bad.argmax()
        raise ValueError(
            f"pack_padded_sequence: lengths[{i}] is {lengths[i]}, but must be from 1 to {steps}"
        )
    lengths = lengths.astype(np.int64, copy=False)
    if enforce_sorted and (lengths[1:] > lengths[:-1]).any():
        raise ValueError("pack_padded_sequence: lengths must not rise; pass enforce_sorted=False")
    order = None if enforce_sorted else (-lengths).argsort(kind="stable")
    batch_sizes = _count_above(lengths)
    data = apply(
        packing.pack, (input,), packing.packed_positions(batch_sizes, order, steps, batch_first)
    )
    if order is None:
        return PackedSequence(data, wrap(batch_sizes))
    return PackedSequence(data, wrap(batch_sizes), wrap(order), wrap(order.argsort()))


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: return the padded batch and the lengths."""
    data, batch_sizes = sequence.data, to_array(sequence.batch_sizes)
    if batch_sizes.sum() != len(data) or (batch_sizes[1:] > batch_sizes[:-1]).any():
        raise ValueError(f"pad_packed_sequence: batch_sizes do not describe the {len(data)} rows")
    steps = len(batch_sizes) if total_length is None else total_length
    if steps < len(batch_sizes):
        raise ValueError(
            f"pad_packed_sequence: total_length is {steps}, but a sequence has {len(batch_sizes)}"
        )
    batch, lengths, order = int(batch_sizes[0]), _count_above(batch_sizes), None
    if sequence.sorted_indices is not None:
        order = to_array(sequence.sorted_indices)
        _core.check_indices("pad_packed_sequence", order, batch)
        lengths[order] = lengths.copy()
    positions = packing.packed_positions(batch_sizes, order, steps, batch_first)
    leading = (batch, steps) if batch_first else (steps, batch)
    return apply(packing.pad, (data,), positions, leading, padding_value), wrap(lengths)


def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Pad sequences (L, ...) to the longest, and stack them as (T, B, ...) or (B, T, ...)."""
    if padding_side not in ("left", "right"):
        raise ValueError(f"padding_side is {padding_side!r}, but must be 'left' or 'right'")
    parts = [to_tensor(sequence) for sequence in sequences]
    # An empty list has no dtype.
    dtype = common_dtype("pad_sequence", [part for part in parts if len(part._array)] or parts)
    parts, value = [cast(part, dtype) for part in parts], exact_array(padding_value, dtype)
    return apply(packing.stack_padded, parts, value, batch_first, padding_side == "left")


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences (L, ...)."""
    lengths = [len(sequence) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)
