"""The weights of a workload's model, for a library that cannot build the model."""

from collections.abc import Callable

from bench.workloads.base import Library, Module
from bench.workloads.data import Array


def named_weights_of(model: Callable[[Library], Module]) -> dict[str, Array]:
    """The model's parameters, with PyTorch's names, order and layout."""
    return {name: p.detach().numpy() for name, p in model(Library("torch")).named_parameters()}


def weights_of(model: Callable[[Library], Module]) -> list[Array]:
    return list(named_weights_of(model).values())
