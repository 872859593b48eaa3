"""Stochastic gradient descent."""

from collections.abc import Sequence
from typing import Any

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.optim.optimizer import Entries, Group, Optimizer, Params
from fastcls.tensors.device import refuse_options


class SGD(Optimizer):
    """`p -= lr * v`, where `v = momentum * v + (1 - dampening) * (grad + weight_decay * p)`.

    Without momentum and weight decay, only the rows of an embedding that were used are visited.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        differentiable: bool = False,
    ) -> None:
        refuse_options(type(self).__name__, differentiable=differentiable)
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if group["nesterov"] and (group["momentum"] == 0 or group["dampening"] != 0):
            raise ValueError("SGD: nesterov needs a momentum and no dampening")

    def _state_names(self, group: Group) -> Sequence[str]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _step_from_factors(self, table: Array, rows: Any, grad: Array, group: Group) -> bool:
        if group["momentum"] or group["weight_decay"] or group["maximize"]:
            return False
        rows.descend(table, grad, group["lr"])
        return True

    def _update(self, entries: Entries, group: Group) -> None:
        _core.sgd(
            entries,
            group["lr"],
            group["weight_decay"],
            group["maximize"],
            group["momentum"],
            group["dampening"],
            group["nesterov"],
        )
