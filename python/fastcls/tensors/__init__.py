"""`Tensor`, its tape, and the functions that are also its methods."""

# First, so that the modules which it takes its methods from find it half imported, not absent.
from fastcls.tensors.tensor import Tensor
from fastcls.tensors.view import View

__all__ = ["Tensor", "View"]
