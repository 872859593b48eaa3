"""Adagrad."""

from collections.abc import Sequence

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.optim.optimizer import Entries, Group, Optimizer, Params
from fastcls.tensors.device import refuse_options


class Adagrad(Optimizer):
    """`p -= lr * grad / (sqrt(sum of all grad**2 so far) + eps)`.

    Without weight decay, only the rows of an embedding that were used are visited.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
        differentiable: bool = False,
    ) -> None:
        refuse_options(type(self).__name__, differentiable=differentiable)
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "maximize": maximize,
        }
        super().__init__(params, defaults)
        # As in PyTorch, even a `state_dict` from before the first step shares each state.
        self.state.update({p: {} for group in self.param_groups for p in group["params"]})

    def _state_names(self, group: Group) -> Sequence[str]:
        return ("sum",)

    def _first_state(self, group: Group, like: Array) -> Array:
        sums = super()._first_state(group, like)
        if group["initial_accumulator_value"]:
            sums[...] = group["initial_accumulator_value"]
        return sums

    def _update(self, entries: Entries, group: Group) -> None:
        _core.adagrad(
            entries,
            group["lr"],
            group["weight_decay"],
            group["maximize"],
            group["lr_decay"],
            group["eps"],
        )
