"""The tensors that a module registers when they are assigned to it."""

from typing import Any

from fastcls.tensors import Tensor
from fastcls.tensors.layout import expose
from fastcls.tensors.record import to_array


class Parameter(Tensor):
    """A tensor that requires a gradient, and that `Module.parameters()` finds. Shares `data`."""

    def __init__(self, data: Any = (), requires_grad: bool = True) -> None:
        self._array = expose(data) if isinstance(data, Tensor) else to_array(data)
        self._node = self._leaf = None
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that a module keeps but does not learn, as with `register_buffer`. Shares `data`."""

    def __init__(self, data: Any = (), *, persistent: bool = True) -> None:
        self._array = expose(data) if isinstance(data, Tensor) else to_array(data)
        self._node = self._leaf = None
        self.requires_grad = getattr(data, "requires_grad", False)
        self.persistent = persistent
