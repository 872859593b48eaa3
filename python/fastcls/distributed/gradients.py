"""Averaging gradients over ranks, which may differ in which they have and in what form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcls.distributed.group import Group
from fastcls.ops import memory
from fastcls.ops.op import Array, quietly
from fastcls.ops.rows import RowGradient
from fastcls.tensors import Tensor
from fastcls.tensors.tape import mark_written

# A gradient's form is one of these, or its number of rows.
_NONE, _DENSE = -1, -2


def _gradient_of(parameter: Tensor) -> Any:
    return None if parameter._leaf is None else parameter._leaf.grad


def _form(grad: Any) -> int:
    return _NONE if grad is None else len(grad.ids) if isinstance(grad, RowGradient) else _DENSE


def _store(parameter: Tensor, grad: Array | RowGradient) -> None:
    held = _gradient_of(parameter)
    if isinstance(held, Tensor):  # the user may hold it too
        held._array[...] = grad
        mark_written((held._array,))
    else:
        (parameter._leaf or parameter._own_leaf()).grad = grad


@quietly
def average_gradients(parameters: Sequence[Tensor], group: Group) -> int:
    """Give each parameter the mean of its gradients, and return the bytes that this rank put in.

    A missing gradient counts as zero, and stays missing if no rank has one. Rows stay rows unless
    some rank's gradient is dense.
    """
    forms = group.all_gather(np.array([_form(_gradient_of(p)) for p in parameters], np.int64))
    dense = (forms == _DENSE).any(axis=0).tolist()
    present = (forms != _NONE).any(axis=0).tolist()
    batches: dict[tuple[bool, Any], list[int]] = {}
    for i, parameter in enumerate(parameters):
        if present[i]:
            batches.setdefault((dense[i], parameter.dtype), []).append(i)
    sent = 0
    for (is_dense, _), numbers in batches.items():
        batch = [parameters[i] for i in numbers]
        if is_dense:
            sent += _average_dense(batch, group)
        else:
            sent += _average_rows(batch, forms[:, numbers].clip(min=0), group)
    return sent


def _split(flat: Array, sizes: list[int]) -> list[Array]:
    parts, start = [], 0
    for size in sizes:
        parts.append(flat[start : start + size])
        start += size
    return parts


def _average_dense(parameters: list[Tensor], group: Group) -> int:
    """One all-reduce of a buffer, whose parts then serve as the gradients."""
    sizes = [parameter.numel() for parameter in parameters]
    flat = memory.empty((sum(sizes),), parameters[0].dtype)
    parts = [part.reshape(p.shape) for part, p in zip(_split(flat, sizes), parameters, strict=True)]
    for parameter, part in zip(parameters, parts, strict=True):
        grad = _gradient_of(parameter)
        if grad is None:
            part[...] = 0
        else:
            array = grad.dense() if isinstance(grad, RowGradient) else getattr(grad, "_array", grad)
            np.multiply(array, 1 / group.size, out=part)
    group.all_reduce(flat)
    for parameter, part in zip(parameters, parts, strict=True):
        _store(parameter, part)
    return flat.nbytes


def _average_rows(tables: list[Tensor], counts: Array, group: Group) -> int:
    """Two all-gathers, of ids and of values. Rank r has `counts[r, t]` rows of table t."""
    own = [grad for table in tables if (grad := _gradient_of(table)) is not None]
    own_ids = np.concatenate([np.empty(0, np.int64), *(rows.ids for rows in own)])
    dtype = tables[0].dtype
    own_values = np.concatenate(
        [np.empty(0, dtype), *(rows.values.ravel() for rows in own)], dtype=dtype
    )
    own_values *= 1 / group.size

    def gather(array: Array, sizes: Array) -> list[Array]:
        """Return, for each table, the parts from all ranks in their order."""
        parts = _split(group.concatenate(array, sizes.sum(axis=1).tolist()), sizes.ravel().tolist())
        return [np.concatenate(parts[t :: len(tables)]) for t in range(len(tables))]

    all_ids = gather(own_ids, counts)
    all_values = gather(own_values, counts * [table.shape[1] for table in tables])
    for table, ids, values in zip(tables, all_ids, all_values, strict=True):
        height, width = table.shape
        _store(table, RowGradient.merge(ids, values.reshape(len(ids), width), height))
    return own_ids.nbytes + own_values.nbytes
