"""PyTorch's loss modules, with the kernels in `forward`. `NLLLoss` has nothing to gain."""

from torch import Tensor, nn

from fastcls.interop.torch.functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    kernel_loss,
    linear_cross_entropy,
)
from fastcls.interop.torch.routing import unpatched


class CrossEntropyLoss(nn.CrossEntropyLoss):
    """`torch.nn.CrossEntropyLoss` on the kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if not unpatched(nn.CrossEntropyLoss):
            return super().forward(input, target)
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class BCEWithLogitsLoss(nn.BCEWithLogitsLoss):
    """`torch.nn.BCEWithLogitsLoss` on the kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if not unpatched(nn.BCEWithLogitsLoss):
            return super().forward(input, target)
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class BCELoss(nn.BCELoss):
    """`torch.nn.BCELoss` on the kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if not unpatched(nn.BCELoss):
            return super().forward(input, target)
        weight, reduction = self.weight, self.reduction
        loss = kernel_loss("binary_cross_entropy", input, target, reduction, weight)
        if loss is None:
            return nn.functional.binary_cross_entropy(input, target, weight, reduction=reduction)
        return loss


class MSELoss(nn.MSELoss):
    """`torch.nn.MSELoss` on the kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if not unpatched(nn.MSELoss):
            return super().forward(input, target)
        loss = kernel_loss("mse_loss", input, target, self.reduction)
        return super().forward(input, target) if loss is None else loss


class L1Loss(nn.L1Loss):
    """`torch.nn.L1Loss` on the kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if not unpatched(nn.L1Loss):
            return super().forward(input, target)
        loss = kernel_loss("l1_loss", input, target, self.reduction)
        return super().forward(input, target) if loss is None else loss


CLASSES: list[type[nn.Module]] = [CrossEntropyLoss, BCEWithLogitsLoss, BCELoss, MSELoss, L1Loss]

if hasattr(nn, "LinearCrossEntropyLoss"):  # only recent versions of PyTorch have it

    class LinearCrossEntropyLoss(nn.LinearCrossEntropyLoss):
        """`torch.nn.LinearCrossEntropyLoss` on the kernels."""

        def forward(self, input: Tensor, target: Tensor) -> Tensor:
            unsupported = self.out_features or self.options is not None
            if unsupported or not unpatched(nn.LinearCrossEntropyLoss):
                return super().forward(input, target)
            return linear_cross_entropy(
                input,
                self.linear.weight,
                target,
                linear_bias=self.linear.bias,
                weight=self.weight,
                reduction=self.reduction,
                ignore_index=self.ignore_index,
                label_smoothing=self.label_smoothing,
            )

    CLASSES.append(LinearCrossEntropyLoss)
