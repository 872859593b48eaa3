"""The tensor that a module counts as learnable."""

from typing import Any

from fastcls.tensors import Tensor
from fastcls.tensors.record import to_array


class Parameter(Tensor):
    """A tensor that requires a gradient, and that `Module.parameters()` finds. Shares `data`."""

    def __init__(self, data: Any = (), requires_grad: bool = True) -> None:
        self._array = data._array if type(data) is Tensor else to_array(data)
        self._node = self._leaf = None
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
