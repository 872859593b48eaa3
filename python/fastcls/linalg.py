"""The norms of `torch.linalg`."""

from typing import Any

from fastcls.tensors import Tensor, reductions
from fastcls.tensors.record import to_tensor
from fastcls.tensors.shapes import sizes

__all__ = ["norm", "vector_norm"]


def vector_norm(x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Return the `ord`-norm of all elements, or along `dim`."""
    return reductions.norm(x, ord, dim, keepdim)


def norm(input: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Return a norm of vectors, or the Frobenius norm of matrices."""
    if ord is None or ord == "fro":
        return reductions.norm(input, 2, dim, keepdim)
    if (to_tensor(input).ndim if dim is None else len(sizes((dim,)))) != 1:
        raise ValueError(
            f"linalg.norm: the matrix norm of order {ord!r} is not supported by fastcls; "
            "vector_norm treats the elements as one vector"
        )
    return reductions.norm(input, ord, dim, keepdim)
