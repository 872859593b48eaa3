"""The weights of a workload's model, for a library that cannot build the model."""

from collections.abc import Callable

from bench.workloads.base import Library, Module
from bench.workloads.data import Array


def weights_of(model: Callable[[Library], Module]) -> list[Array]:
    """The model's parameters, in PyTorch's order and layout."""
    return [parameter.detach().numpy() for parameter in model(Library("torch")).parameters()]
