"""`Tensor`, its tape, and the functions that are also its methods."""

# `tensor` and the modules that define its methods import each other, which works only if `tensor`
# is imported first.
from fastcls.tensors.tensor import Tensor
from fastcls.tensors.view import View

__all__ = ["Tensor", "View"]
