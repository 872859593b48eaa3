"""Adam and its variants."""

from collections.abc import Sequence
from typing import Any

from fastcls import _core
from fastcls.optim.optimizer import Entries, Group, Optimizer, Params
from fastcls.tensors.device import refuse_options


class Adam(Optimizer):
    """`p -= lr * m / (sqrt(v) + eps)`, with m and v unbiased running means of grad and grad**2."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_options(type(self).__name__, differentiable=differentiable)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _state_names(self, group: Group) -> Sequence[str]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if group["amsgrad"] else 2]

    def _update(self, entries: Entries, group: Group) -> None:
        beta1, beta2 = group["betas"]
        _core.adam(
            entries,
            group["lr"],
            group["weight_decay"],
            group["maximize"],
            beta1,
            beta2,
            group["eps"],
            group["amsgrad"],
            group["decoupled_weight_decay"],
            False,
        )


class AdamW(Adam):
    """`Adam` whose weight decay shrinks the parameters directly, not through the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True, **options
        )

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(attributes)
        for group in self.param_groups:  # the loaded options may be those of an Adam
            group["decoupled_weight_decay"] = True


class SparseAdam(Optimizer):
    """`Adam` for embeddings that updates only the rows that were used, and their moments.

    Of a gradient that has become dense, it updates the rows that are not zero.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})

    def _state_names(self, group: Group) -> Sequence[str]:
        return ("exp_avg", "exp_avg_sq")

    def _update(self, entries: Entries, group: Group) -> None:
        for i, (parameter, grad, ids, *rest) in enumerate(entries):
            if ids is None:
                if grad.ndim != 2:
                    raise ValueError(f"SparseAdam takes embedding tables, not shape {grad.shape}")
                ids = grad.any(1).nonzero()[0]
                entries[i] = (parameter, grad[ids], ids, *rest)
        beta1, beta2 = group["betas"]
        _core.adam(
            entries,
            group["lr"],
            0,
            group["maximize"],
            beta1,
            beta2,
            group["eps"],
            False,
            False,
            True,
        )
