"""Einstein's notation, as sums and matrix products."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, NamedTuple

from fastcls.ops import shapes
from fastcls.tensors import Tensor
from fastcls.tensors.record import apply_to, to_tensor
from fastcls.tensors.shapes import Sizes, planned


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


@planned
def _order(labels: str, wanted: str) -> Sizes | None:
    """Return the permutation that makes `wanted` of `labels`, or None if they are the same."""
    return None if labels == wanted else tuple([labels.index(label) for label in wanted])


@planned
def _is_reduced(labels: str, needed: str) -> bool:
    return len(set(labels)) == len(labels) and set(labels) <= set(needed)


def _reduced(x: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    """Take the diagonal of repeated labels, and sum over those that are not `needed`."""
    if _is_reduced(labels, needed):
        return x, labels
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


class _Operand(NamedTuple):
    """How a tensor becomes a stack of matrices. A step is None if it would change nothing."""

    order: Sizes | None
    expanded: Sizes | None
    matrices: Sizes | None

    def of(self, x: Tensor) -> Tensor:
        order, expanded, matrices = self
        if order is not None:
            x = apply_to(shapes.permute, x, order)
        if expanded is not None:
            x = apply_to(shapes.expand, x, expanded)
        return x if matrices is None else apply_to(shapes.reshape, x, matrices)


@planned
def _plan_product(
    left: str, a_shape: Sizes, right: str, b_shape: Sizes, needed: str
) -> tuple[_Operand, _Operand, bool, Sizes, str]:
    """Return both operands' steps, whether there is a sum, and the result's shape and labels."""
    size = dict(zip(left, a_shape, strict=True))
    for label, own in zip(right, b_shape, strict=True):
        if size.setdefault(label, own) == 1:
            size[label] = own
        elif own not in (1, size[label]):
            raise ValueError(f"einsum: {label!r} has sizes {size[label]} and {own}")
    stack = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label not in needed]
    rows = [label for label in left if label not in right]
    cols = [label for label in right if label not in left]

    def operand(labels: str, shape: Sizes, *groups: list[str]) -> _Operand:
        wanted = "".join([label for group in groups for label in group])
        own = tuple([shape[labels.index(label)] for label in wanted])
        full = tuple([size[label] for label in wanted])
        matrices = tuple([math.prod([size[label] for label in group]) for group in groups])
        return _Operand(
            _order(labels, wanted),
            None if own == full else full,
            None if full == matrices else matrices,
        )

    a, b = operand(left, a_shape, stack, rows, inner), operand(right, b_shape, stack, inner, cols)
    labels = "".join(stack + rows + cols)
    return a, b, bool(inner), tuple([size[label] for label in labels]), labels


def _contracted(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    (a, left), (b, right) = _reduced(a, left, right + needed), _reduced(b, right, left + needed)
    first, second, sums, shape, labels = _plan_product(
        left, a._array.shape, right, b._array.shape, needed
    )
    product = first.of(a) @ second.of(b) if sums else first.of(a) * second.of(b)
    if product._array.shape != shape:
        product = apply_to(shapes.reshape, product, shape)
    return product, labels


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
    x, labels = _reduced(x, labels, output)
    if order := _order(labels, output):
        return x.permute(order)
    return x[...] if x is tensors[0] else x
