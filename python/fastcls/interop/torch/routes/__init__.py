"""The table of routes. Each module enters those of one family.

A route has the parameters of its operator, as `torch.ops.aten.NAME.OVERLOAD._schema` lists them,
and gives its results the strides that PyTorch would.
"""

from fastcls.interop.torch.routes import (  # noqa: F401
    activation,
    attention,
    convolution,
    dropout,
    embedding,
    loss,
    normalization,
    optim,
    pooling,
    products,
    recurrent,
)
from fastcls.interop.torch.routing import ROUTES

__all__ = ["ROUTES"]
