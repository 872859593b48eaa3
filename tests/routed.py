"""Running PyTorch with the routes enabled, and counting the calls that take them."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

from fastcls.interop.torch import THRESHOLDS, disable
from fastcls.interop.torch.dispatch import install
from fastcls.interop.torch.routes import ROUTES


@contextmanager
def routed(every_size=True):
    """Enable the routes in the block. Yields how many calls each has taken."""
    taken = Counter()

    def counted(route):
        def run(*arguments, **options):
            result = route.run(*arguments, **options)
            taken.update([route.name] * (result is not None))
            return result

        return replace(route, run=run)

    with mock.patch.dict(THRESHOLDS, dict.fromkeys(THRESHOLDS, 0) if every_size else {}):
        install(map(counted, ROUTES.values()))
        try:
            yield taken
        finally:
            disable()


def tensors(tree):
    return [x for x in tree_leaves(tree) if torch.is_tensor(x)]


def outcome(function, inputs, order=1):
    """Return the outputs of `function()`, and its gradients by `inputs` up to `order`."""
    results = [outputs := tensors(function())]
    leaves = [x for x in tensors(inputs) if x.requires_grad]
    generator = torch.Generator().manual_seed(0)
    for step in range(1, order + 1):
        if not (outputs := [y for y in outputs if y is not None and y.requires_grad]):
            break
        upstream = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in outputs]
        outputs = torch.autograd.grad(
            outputs, leaves, upstream, create_graph=step < order, allow_unused=True
        )
        results.append(outputs)
    return results


def assert_same(actual, expected, gradient_strides=True):
    """Compare two outcomes: strides, and values up to the rounding of the largest one."""
    assert len(actual) == len(expected)
    for order, pair in enumerate(zip(actual, expected, strict=True)):
        for ours, theirs in zip(*pair, strict=True):
            if theirs is None or ours is None:
                assert not any(x is not None and x.any() for x in (ours, theirs))
                continue
            if theirs.layout is not torch.strided:
                ours, theirs = ours.to_dense(), theirs.to_dense()
            unit = {torch.float32: 1e-4, torch.float64: 1e-10}.get(theirs.dtype, 0)
            finite = theirs.detach()[theirs.isfinite()]
            scale = max(1, finite.abs().max().item()) if finite.numel() else 1
            torch.testing.assert_close(ours, theirs, rtol=0, atol=unit * scale, equal_nan=True)
            if order == 0:
                assert ours.stride() == theirs.stride()
            elif order == 1 and gradient_strides:
                axes = [axis for axis, size in enumerate(ours.shape) if size > 1]
                assert [*map(ours.stride, axes)] == [*map(theirs.stride, axes)]
