"""The kernels inside PyTorch: `enable` for a whole program, and `accelerate` for one model."""

from typing import TYPE_CHECKING

from fastcls.extras import needs_extra, on_first_use

if TYPE_CHECKING:
    from fastcls.interop.torch.dispatch import disable, enable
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
    "disable",
    "embedding",
    "embedding_bag",
    "enable",
    "linear_cross_entropy",
    "one_hot",
    "restore",
]

# Names load on first use, so that the launcher can start without importing PyTorch.
_MODULES = dict.fromkeys(__all__, "functional") | {
    "THRESHOLDS": "routing",
    "accelerate": "modules",
    "restore": "modules",
    "enable": "dispatch",
    "disable": "dispatch",
}
_find = on_first_use(__name__, "torch", _MODULES)


def __getattr__(name: str) -> object:
    if name in _MODULES:
        # Under the launcher this loads the routes, which must not find one of them half loaded.
        with needs_extra("torch"):
            import torch  # noqa: F401
    value = globals()[name] = _find(name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
