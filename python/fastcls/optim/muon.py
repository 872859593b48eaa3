"""Muon: momentum that is made nearly orthogonal, for the weights of hidden layers."""

import math
from collections.abc import Sequence

from fastcls import _core
from fastcls.ops.rows import RowGradient
from fastcls.optim.optimizer import Entries, Group, Optimizer, Params

_ADJUSTMENTS = (None, "original", "match_rms_adamw")


class Muon(Optimizer):
    """`p = p * (1 - lr * weight_decay) - lr * scale * orthogonalized momentum`, for matrices.

    Give biases, embeddings and the output layer to another optimizer, such as `AdamW`. For a matrix
    (A, B), `scale` is `sqrt(max(1, A / B))`. With `adjust_lr_fn="match_rms_adamw"` it is
    `0.2 * sqrt(max(A, B))`, so that AdamW's rates suit.

    The Newton-Schulz iteration runs in the parameter's dtype. PyTorch rounds it to bfloat16, so its
    steps differ from these by a few percent.
    """

    _ndim = 2

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if (given := group["adjust_lr_fn"]) not in _ADJUSTMENTS:
            raise ValueError(f"Muon: adjust_lr_fn is {given!r}, but must be one of {_ADJUSTMENTS}")
        if len(given := group["ns_coefficients"]) != 3:
            raise ValueError(f"Muon: ns_coefficients is {given}, but must be three numbers")
        for i, parameter in enumerate(group["params"]):
            if parameter.ndim != self._ndim:
                raise ValueError(
                    f"Muon: params[{i}] has shape {tuple(parameter.shape)}, but must be a matrix; "
                    "give it to another optimizer, such as AdamW"
                )

    def _state_names(self, group: Group) -> Sequence[str]:
        return ("momentum_buffer",)

    def _update(self, entries: Entries, group: Group) -> None:
        lr = float(group["lr"])
        for parameter, grad, ids, _, momentum_buffer in entries:
            rows, columns = parameter.shape[-2:]
            if group["adjust_lr_fn"] == "match_rms_adamw":
                scale = 0.2 * math.sqrt(max(rows, columns))
            else:
                scale = math.sqrt(max(1, rows / max(1, columns)))
            _core.muon(
                parameter,
                grad if ids is None else RowGradient(ids, grad, rows).dense(),
                momentum_buffer,
                lr * scale,
                1 - lr * group["weight_decay"],
                group["momentum"],
                group["nesterov"],
                group["ns_coefficients"],
                group["ns_steps"],
                group["eps"],
            )


class GroupedMuon(Muon):
    """`Muon` for the weights (members, inputs, outputs) of an ensemble, one member at a time."""

    _ndim = 3
