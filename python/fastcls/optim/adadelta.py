"""Adadelta."""

from collections.abc import Sequence

from fastcls import _core
from fastcls.optim.optimizer import Entries, Group, Optimizer, Params
from fastcls.tensors.device import refuse_options


class Adadelta(Optimizer):
    """`p -= lr * grad * sqrt((u + eps) / (v + eps))`: u and v average past steps**2 and grad**2."""

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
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
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if not 0 <= group["rho"] <= 1:
            raise ValueError(f"Adadelta: rho is {group['rho']}, but must be in [0, 1]")

    def _state_names(self, group: Group) -> Sequence[str]:
        return ("square_avg", "acc_delta")

    def _update(self, entries: Entries, group: Group) -> None:
        _core.adadelta(
            entries,
            group["lr"],
            group["weight_decay"],
            group["maximize"],
            group["rho"],
            group["eps"],
        )
