"""Stand-ins for PyTorch's GPU, loss-scaling and compiler calls, so that scripts still run."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from fastcls.mixed_precision import autocast, cpu_autocast, cuda_autocast, is_autocast_available
from fastcls.tensors import Tensor
from fastcls.tensors.device import check_device, device, missing_name

if TYPE_CHECKING:
    from fastcls.optim import Optimizer


def _absent() -> bool:
    return False


def _nothing(*args: object, **options: object) -> None:
    pass


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Do nothing: every kernel is deterministic."""


def set_default_device(device: Any) -> None:
    """Check that `device` is the CPU."""
    check_device(device)


def get_default_device() -> device:
    """Return the CPU."""
    return device()


def compile(model: Any = None, **options: Any) -> Any:
    """Return `model` as it is; without one, a decorator that does so."""
    return compile if model is None else model


class GradScaler:
    """Scales nothing, like PyTorch's without a GPU: float32 gradients do not need it."""

    __init__ = unscale_ = update = load_state_dict = _nothing

    def scale(self, outputs: Tensor) -> Tensor:
        return outputs

    def step(self, optimizer: "Optimizer") -> Any:
        return optimizer.step()

    def get_scale(self) -> float:
        return 1.0

    def state_dict(self) -> dict[str, Any]:
        return {}


def stand_in_module(path: str, **members: Any) -> Any:
    """Return a module that `import fastcls.<path>` finds too."""
    module = sys.modules[f"fastcls.{path}"] = ModuleType(f"fastcls.{path}")

    def missing(name: str) -> NoReturn:
        raise missing_name(module.__name__, name)

    vars(module).update(members, __getattr__=missing)
    return module


_NO_DEVICES: dict[str, Callable[..., Any]] = {
    "is_available": _absent,
    "device_count": lambda: 0,
    "synchronize": _nothing,
    "empty_cache": _nothing,
}
amp = stand_in_module(
    "amp", autocast=autocast, is_autocast_available=is_autocast_available, GradScaler=GradScaler
)
cpu = stand_in_module(
    "cpu",
    is_available=lambda: True,
    device_count=lambda: 1,
    synchronize=_nothing,
    amp=stand_in_module("cpu.amp", autocast=cpu_autocast, GradScaler=GradScaler),
)
accelerator = stand_in_module("accelerator", current_accelerator=_nothing, **_NO_DEVICES)
cuda = stand_in_module(
    "cuda",
    manual_seed=_nothing,
    manual_seed_all=_nothing,
    is_bf16_supported=lambda including_emulation=True: False,
    amp=stand_in_module("cuda.amp", autocast=cuda_autocast, GradScaler=GradScaler),
    **_NO_DEVICES,
)
backends = stand_in_module(
    "backends",
    cuda=stand_in_module(
        "backends.cuda", matmul=stand_in_module("backends.cuda.matmul", allow_tf32=False)
    ),
    cudnn=stand_in_module(
        "backends.cudnn", is_available=_absent, deterministic=True, benchmark=False
    ),
    mps=stand_in_module("backends.mps", is_available=_absent, is_built=_absent),
)
