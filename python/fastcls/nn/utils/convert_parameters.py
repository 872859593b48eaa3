"""A model's parameters as one vector, and back."""

from collections.abc import Iterable

from fastcls.tensors import Tensor
from fastcls.tensors.record import to_tensor
from fastcls.tensors.shapes import cat


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Return the elements of all parameters, one after another. Gradients pass through it."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make consecutive slices of `vec` the data of the parameters, which then share its memory."""
    vector, parameters = to_tensor(vec).detach(), list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if vector.shape != (sum(sizes),):
        raise ValueError(
            f"vector_to_parameters: vec has shape {tuple(vector.shape)}, but the parameters need "
            f"({sum(sizes)},)"
        )
    for parameter, piece in zip(parameters, vector.split(sizes), strict=True):
        parameter.data = piece.view_as(parameter)
