"""PyTorch's two switches for products in bfloat16. Tensors stay float32 under both."""

from typing import Any

from fastcls.ops.precision import Setting, setting, thread_setting
from fastcls.tensors import dtypes

_MATMUL_PRECISIONS = ("highest", "high", "medium")
_matmul_precision = "highest"


def set_float32_matmul_precision(precision: str) -> None:
    """With "medium", let the products of every thread round their operands to bfloat16.

    "highest", the default, and "high" keep float32.
    """
    global _matmul_precision
    if precision not in _MATMUL_PRECISIONS:
        raise ValueError(
            f"set_float32_matmul_precision: precision is {precision!r}, but must be one of "
            f"{', '.join(map(repr, _MATMUL_PRECISIONS))}"
        )
    _matmul_precision, Setting.bfloat16 = precision, precision == "medium"


def get_float32_matmul_precision() -> str:
    """Return what `set_float32_matmul_precision` was last given."""
    return _matmul_precision


class autocast(thread_setting):
    """A context, or a decorator, in which this thread's products may use bfloat16.

    `enabled=False`, or a `dtype` other than `bfloat16`, suspends an outer `autocast`. For a device
    other than "cpu" it changes nothing.
    """

    def __init__(
        self,
        device_type: Any = "cuda",
        dtype: Any = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        super().__init__(True if enabled and (dtype is None or dtype is dtypes.bfloat16) else None)
        self._on_cpu = is_autocast_available(device_type)

    def __enter__(self) -> None:
        if self._on_cpu:
            super().__enter__()

    def __exit__(self, *exception: object) -> None:
        if self._on_cpu:
            super().__exit__()


def cpu_autocast(enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> autocast:
    """`cpu.amp.autocast`, the older form of `autocast("cpu")`."""
    return autocast("cpu", dtype, enabled)


def cuda_autocast(enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> autocast:
    """`cuda.amp.autocast`, which changes nothing."""
    return autocast("cuda")


def is_autocast_available(device_type: Any) -> bool:
    """Return whether `device_type` is the CPU."""
    return str(device_type) == "cpu"


def is_autocast_enabled(device_type: Any = "cuda") -> bool:
    """Return whether this thread is in an `autocast` for that device. The default is PyTorch's."""
    return is_autocast_available(device_type) and vars(setting).get("bfloat16", False)


def is_autocast_cpu_enabled() -> bool:
    """The older form of `is_autocast_enabled("cpu")`."""
    return is_autocast_enabled("cpu")


def get_autocast_dtype(device_type: Any) -> Any:
    """Return `bfloat16`, the only type that `autocast` rounds to."""
    return dtypes.bfloat16
