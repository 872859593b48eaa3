"""The one device, and errors for what is left out on purpose."""

from collections.abc import Callable
from typing import Any, NoReturn


class device:
    """The CPU. Naming any other device is an error."""

    type = "cpu"
    index = None

    def __init__(self, type: Any = "cpu", index: int | None = None) -> None:
        if str(type) not in ("cpu", "cpu:0"):
            raise ValueError(f"device is {type!r}, but fastcls runs on the CPU only")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device)

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return "device(type='cpu')"


def check_device(name: Any) -> None:
    if name is not None:
        device(name)


def refuse_options(owner: str, **options: object) -> None:
    """Raise for the first of `options` that is set."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise ValueError(f"{owner}: {name}={value!r} is not supported by fastcls")


def left_out(name: str, reason: str) -> Callable[..., NoReturn]:
    """Return a stand-in for an unsupported method, which raises an error with the reason."""

    def method(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{name} is not supported: {reason}")

    return method


def missing_name(module: str, name: str, instead: str = "") -> AttributeError:
    """Return the error for a PyTorch name that fastcls lacks. `instead` is advice to include."""
    general = (
        "fastcls has the part of PyTorch that classifiers made of linear, embedding, recurrent, "
        "convolutional and attention layers use, in float32 and float64, on the CPU"
    )
    return AttributeError(f"{module}.{name} is not supported: {instead or general}")
