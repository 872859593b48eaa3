"""RMSprop."""

from collections.abc import Sequence

from fastcls import _core
from fastcls.optim.optimizer import Entries, Group, Optimizer, Params
from fastcls.tensors.device import refuse_options


class RMSprop(Optimizer):
    """`p -= lr * grad / (sqrt(v) + eps)`, with v a running mean of grad**2, or its variance."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_options(type(self).__name__, differentiable=differentiable)
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _state_names(self, group: Group) -> Sequence[str]:
        used = {
            "square_avg": True,
            "momentum_buffer": group["momentum"],
            "grad_avg": group["centered"],
        }
        return [name for name in used if used[name]]

    def _update(self, entries: Entries, group: Group) -> None:
        _core.rmsprop(
            entries,
            group["lr"],
            group["weight_decay"],
            group["maximize"],
            group["alpha"],
            group["eps"],
            group["momentum"],
            group["centered"],
        )
