"""The wrapper that scripts put around a model for several GPUs."""

from typing import Any

from fastcls.nn.module import Module
from fastcls.tensors.device import missing_name


class DataParallel(Module):
    """Calls `module`, as PyTorch's does without a GPU. `state_dict` keys start with `module`."""

    module: Module

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        self.add_module("module", module)
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, "train on several processes with fastcls.distributed")
