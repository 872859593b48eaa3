"""Einstein's notation, as sums and matrix products."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fastcls.tensors import Tensor
from fastcls.tensors.record import to_tensor
from fastcls.tensors.shapes import planned


@planned
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """Return a label for each dimension of each operand, and of the result."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    letters = [term.replace("...", "", 1) for term in (*terms, output)]
    if len(terms) != len(ranks) or not all(c.isascii() and c.isalpha() for c in "".join(letters)):
        raise ValueError(f"einsum: {equation!r} is not an equation for {len(ranks)} operands")
    unnamed = [rank - len(own) for rank, own in zip(ranks, letters, strict=False)]
    for term, rank, count in zip(terms, ranks, unnamed, strict=True):
        if count < 0 or (count and "..." not in term):
            raise ValueError(f"einsum: {term!r} does not describe a tensor of {rank} dimensions")
    extra = "".join(map(chr, range(256, 256 + max(unnamed))))  # labels that no equation has
    if not arrow:
        output = "..." + "".join(sorted(c for c, n in Counter("".join(letters)).items() if n == 1))
    elif len(set(letters[-1])) < len(letters[-1]) or set(letters[-1]) - set(inputs):
        raise ValueError(f"einsum: the result of {equation!r} repeats a label or has a new one")
    labels = [
        t.replace("...", extra[len(extra) - n :]) for t, n in zip(terms, unnamed, strict=True)
    ]
    return labels, output.replace("...", extra)


def _arranged(x: Tensor, labels: str, wanted: Sequence[str]) -> Tensor:
    order = [labels.index(label) for label in wanted]
    return x if order == sorted(order) else x.permute(order)


def _reduced(x: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    """Take the diagonal of repeated labels, and sum over those that are not `needed`."""
    while len(set(labels)) < len(labels):
        label = max(labels, key=labels.count)
        first, last = labels.index(label), labels.rindex(label)
        size, others = x.size(first), [i for i in range(x.ndim) if i not in (first, last)]
        if x.size(last) != size:
            raise ValueError(f"einsum: {label!r} has sizes {size} and {x.size(last)} in one tensor")
        x = x.permute(*others, first, last).flatten(-2)[..., :: size + 1]
        labels = "".join([labels[i] for i in others]) + label
    if summed := [axis for axis, label in enumerate(labels) if label not in needed]:
        return x.sum(summed), "".join([label for label in labels if label in needed])
    return x, labels


def _contracted(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    (a, left), (b, right) = _reduced(a, left, right + needed), _reduced(b, right, left + needed)
    size = dict(zip(left, a._array.shape, strict=True))
    for label, own in zip(right, b._array.shape, strict=True):
        if size.setdefault(label, own) == 1:
            size[label] = own
        elif own not in (1, size[label]):
            raise ValueError(f"einsum: {label!r} has sizes {size[label]} and {own}")
    stack = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label not in needed]
    rows = [label for label in left if label not in right]
    cols = [label for label in right if label not in left]

    def matrices(x: Tensor, labels: str, *groups: list[str]) -> Tensor:
        wanted = [label for group in groups for label in group]
        x, shape = _arranged(x, labels, wanted), tuple([size[label] for label in wanted])
        x = x if x._array.shape == shape else x.expand(shape)
        return x.reshape([math.prod([size[label] for label in group]) for group in groups])

    a, b = matrices(a, left, stack, rows, inner), matrices(b, right, stack, inner, cols)
    labels = "".join(stack + rows + cols)
    return (a @ b if inner else a * b).reshape([size[label] for label in labels]), labels


def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply the operands, from the left, and sum over the labels that the result lacks.

    For example "bth,bt->bh" is a weighted sum of steps, and "...ij,...jk" a matrix product.
    """
    if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = tuple(operands[0])
    tensors = [to_tensor(operand) for operand in operands]
    terms, output = _parse(equation, tuple([x._array.ndim for x in tensors]))
    x, labels = tensors[0], terms[0]
    for i in range(1, len(tensors)):
        x, labels = _contracted(x, labels, tensors[i], terms[i], "".join(terms[i + 1 :]) + output)
    result = _arranged(*_reduced(x, labels, output), output)
    return result[...] if result is tensors[0] else result
