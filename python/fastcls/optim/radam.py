"""RAdam."""

from collections.abc import Sequence

from fastcls import _core
from fastcls.optim.optimizer import Entries, Group, Optimizer, Params
from fastcls.tensors.device import refuse_options


class RAdam(Optimizer):
    """`Adam` with a built-in warm-up: steps are small while the mean of grad**2 is uncertain."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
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
            "decoupled_weight_decay": decoupled_weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _state_names(self, group: Group) -> Sequence[str]:
        return ("exp_avg", "exp_avg_sq")

    def _update(self, entries: Entries, group: Group) -> None:
        beta1, beta2 = group["betas"]
        _core.radam(
            entries,
            group["lr"],
            group["weight_decay"],
            group["maximize"],
            beta1,
            beta2,
            group["eps"],
            group["decoupled_weight_decay"],
        )
