"""Weight normalisation of a linear layer."""

from fastcls.nn.linear import Linear
from fastcls.nn.parameter import Parameter
from fastcls.tensors import Tensor


class WeightNormLinear(Linear):
    """A `Linear` whose rows have the directions of `weight_v` and the lengths `weight_g`."""

    weight_g: Parameter
    weight_v: Parameter

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self.weight_v * (self.weight_g / self.weight_v.norm(2, 1, True))


def weight_norm(module: Linear, name: str = "weight", dim: int = 0) -> Linear:
    """Make a `Linear` learn the length and the direction of each row apart, and return it."""
    if type(module) is not Linear or (name, dim) != ("weight", 0):
        raise ValueError(
            f"weight_norm: {name!r} of a {type(module).__name__} with dim={dim} is not supported "
            "by fastcls, only 'weight' of a Linear with dim=0"
        )
    weight = module.weight.detach()
    del module.weight
    module.register_parameter("weight_g", Parameter(weight.norm(2, 1, True)))
    module.register_parameter("weight_v", Parameter(weight))
    module.__class__ = WeightNormLinear
    return module
