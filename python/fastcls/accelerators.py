"""`cuda` and `backends`, so that a script which looks for a GPU finds none and goes on."""

from types import SimpleNamespace


def _absent() -> bool:
    return False


def _nothing(*args: object) -> None:
    pass


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Do nothing: every kernel is deterministic."""


cuda = SimpleNamespace(
    is_available=_absent,
    device_count=lambda: 0,
    manual_seed=_nothing,
    manual_seed_all=_nothing,
    empty_cache=_nothing,
)
backends = SimpleNamespace(
    cudnn=SimpleNamespace(is_available=_absent, deterministic=True, benchmark=False),
    mps=SimpleNamespace(is_available=_absent),
)
