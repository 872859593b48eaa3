"""The kernels inside PyTorch: `accelerate` for a model, and functions for torch tensors."""

from fastcls.extras import needs_extra

with needs_extra("torch"):
    from fastcls.interop.torch.functional import (
        binary_cross_entropy_with_logits,
        cross_entropy,
        embedding,
        embedding_bag,
        linear_cross_entropy,
        one_hot,
    )
    from fastcls.interop.torch.modules import accelerate, restore
    from fastcls.interop.torch.routing import THRESHOLDS

__all__ = [
    "THRESHOLDS",
    "accelerate",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "embedding",
    "embedding_bag",
    "linear_cross_entropy",
    "one_hot",
    "restore",
]
