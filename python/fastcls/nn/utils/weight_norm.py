"""Weight normalisation of a linear or convolutional layer."""

from typing import Any, TypeVar

from fastcls.nn.convolution import Conv1d, Conv2d
from fastcls.nn.linear import Linear
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor

_Layer = TypeVar("_Layer", bound=Module)


def _lengths(weight: Tensor) -> Tensor:
    """Return the length of each output's weights, in a shape that broadcasts to `weight`."""
    return weight.norm(2, tuple(range(1, weight.ndim)), True)


def _weight(layer: Any) -> Tensor:
    return layer.weight_v * (layer.weight_g / _lengths(layer.weight_v))


class WeightNormLinear(Linear):
    """A `Linear` whose rows have the directions of `weight_v` and the lengths `weight_g`."""

    weight: Any = property(_weight)


class WeightNormConv1d(Conv1d):
    """A `Conv1d` whose filters have the directions of `weight_v` and the lengths `weight_g`."""

    weight: Any = property(_weight)


class WeightNormConv2d(Conv2d):
    """A `Conv2d` whose filters have the directions of `weight_v` and the lengths `weight_g`."""

    weight: Any = property(_weight)


_NORMALIZED: dict[type, Any] = {
    Linear: WeightNormLinear,
    Conv1d: WeightNormConv1d,
    Conv2d: WeightNormConv2d,
}


def weight_norm(module: _Layer, name: str = "weight", dim: int = 0) -> _Layer:
    """Make a layer learn the length and the direction of each output's weights apart. Return it."""
    if type(module) not in _NORMALIZED or (name, dim) != ("weight", 0):
        raise ValueError(
            f"weight_norm: {name!r} of a {type(module).__name__} with dim={dim} is not supported "
            "by fastcls, only 'weight' of a Linear, Conv1d or Conv2d with dim=0"
        )
    weight = module.get_parameter(name).detach()
    delattr(module, name)
    module.register_parameter("weight_g", Parameter(_lengths(weight)))
    module.register_parameter("weight_v", Parameter(weight))
    module.__class__ = _NORMALIZED[type(module)]
    return module
