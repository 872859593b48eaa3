"""Adamax."""

from collections.abc import Sequence

from fastcls import _core
from fastcls.optim.optimizer import Entries, Group, Optimizer, Params
from fastcls.tensors.device import refuse_options


class Adamax(Optimizer):
    """`Adam` that divides by a fading maximum of `abs(grad)`, not by a root mean square."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_options(type(self).__name__, differentiable=differentiable)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _state_names(self, group: Group) -> Sequence[str]:
        return ("exp_avg", "exp_inf")

    def _update(self, entries: Entries, group: Group) -> None:
        beta1, beta2 = group["betas"]
        _core.adamax(
            entries,
            group["lr"],
            group["weight_decay"],
            group["maximize"],
            beta1,
            beta2,
            group["eps"],
        )
