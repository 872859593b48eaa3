"""Turning samples into tensors."""

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from fastcls.tensors import Tensor, dtypes
from fastcls.tensors.record import to_array, wrap
from fastcls.tensors.shapes import stack


def default_collate(batch: Sequence[Any]) -> Any:
    """Join samples along a new first dimension, field by field through tuples, lists and dicts.

    Python integers become int64 and floats float64, as in PyTorch. Text stays as it is.
    PyTorch's tensors, which torchvision's data sets make, become fastcls's.
    """
    if len(batch) == 0:
        raise ValueError("default_collate: the batch is empty")
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Tensor):
        return _stacked(batch)
    if _is_array(first):
        return _stacked([wrap(to_array(sample)) for sample in batch])
    if isinstance(first, int | float | np.number | np.bool_):
        return wrap(to_array(np.array(batch), dtypes.float64 if type(first) is float else None))
    if not isinstance(first, Mapping | Sequence):
        raise TypeError(
            "default_collate: a sample may hold tensors, arrays, numbers, text, tuples, lists "
            f"and dicts, but not {type(first)}; give the loader a collate_fn"
        )
    if len(lengths := set(map(len, batch))) > 1:
        raise ValueError(
            f"default_collate: the samples have from {min(lengths)} to {max(lengths)} items; "
            "pad them, or give the loader a collate_fn"
        )
    if isinstance(first, Mapping):
        return _like(first, [default_collate([sample[key] for sample in batch]) for key in first])
    return _like(first, [default_collate(field) for field in zip(*batch, strict=True)])


def default_convert(data: Any) -> Any:
    """Turn one sample's arrays, NumPy numbers and PyTorch tensors into tensors."""
    if isinstance(data, np.ndarray | np.generic):
        return wrap(to_array(data)) if data.dtype.kind in dtypes.CATEGORY else data
    if _is_array(data) and not isinstance(data, Tensor):
        return wrap(to_array(data))
    if isinstance(data, Mapping):
        return _like(data, [default_convert(value) for value in data.values()])
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _like(data, [default_convert(value) for value in data])
    return data


def _is_array(sample: Any) -> bool:
    """Return whether `sample` is an array of NumPy, PyTorch or another library with DLPack."""
    return hasattr(sample, "__dlpack__")


def _stacked(samples: Sequence[Any]) -> Tensor:
    """`stack`, by one NumPy call if the samples are alike and have no history."""
    arrays = [x._array for x in samples if isinstance(x, Tensor) and x._node is None]
    if len(arrays) == len(samples) and len({array.dtype for array in arrays}) == 1:
        try:
            return wrap(np.array(arrays))
        except ValueError:
            pass  # the shapes differ, and `stack` says how
    return stack(samples)


def _like(sample: Any, values: list[Any]) -> Any:
    """Put `values` in a container like `sample`. A plain tuple becomes a list."""
    if isinstance(sample, Mapping):
        result = copy.copy(sample) if isinstance(sample, MutableMapping) else {}
        result.update(dict(zip(sample, values, strict=True)))
        return result
    return type(sample)(*values) if hasattr(sample, "_fields") else values
