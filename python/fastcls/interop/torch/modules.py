"""Subclasses of PyTorch's modules that differ only in `forward`, and the swap between the two."""

from typing import TypeVar

from torch import Tensor, nn

from fastcls.interop.torch import functional, losses, recurrent
from fastcls.interop.torch.function import apply
from fastcls.interop.torch.routing import THRESHOLDS, size, suitable, unpatched
from fastcls.ops.linear import linear

Model = TypeVar("Model", bound=nn.Module)


class Linear(nn.Linear):
    """`torch.nn.Linear` on the kernels."""

    def forward(self, input: Tensor) -> Tensor:
        if size(input) * self.out_features >= THRESHOLDS["linear"] and unpatched(nn.Linear):
            inputs = (input, self.weight, self.bias)
            if suitable(*inputs):
                return apply(linear, inputs, "identity")
        return nn.Linear.forward(self, input)


class Embedding(nn.Embedding):
    """`torch.nn.Embedding` on the kernels."""

    def forward(self, input: Tensor) -> Tensor:
        if not unpatched(nn.Embedding):
            return super().forward(input)
        return functional.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )


class EmbeddingBag(nn.EmbeddingBag):
    """`torch.nn.EmbeddingBag` on the kernels."""

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        if not unpatched(nn.EmbeddingBag):
            return super().forward(input, offsets, per_sample_weights)
        return functional.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )


_FAST: dict[type[nn.Module], type[nn.Module]] = {
    getattr(nn, fast.__name__): fast
    for fast in (
        Linear,
        Embedding,
        EmbeddingBag,
        recurrent.RNN,
        recurrent.GRU,
        recurrent.LSTM,
        recurrent.RNNCell,
        recurrent.GRUCell,
        recurrent.LSTMCell,
        *losses.CLASSES,
    )
}


def _swap(model: Model, classes: dict[type[nn.Module], type[nn.Module]]) -> Model:
    if not isinstance(model, nn.Module):
        kind = type(model)
        raise TypeError(f"model is a {kind.__module__}.{kind.__name__}, not a torch.nn.Module")
    for module in model.modules():
        if type(module) in classes:
            module.__class__ = classes[type(module)]
    return model


def accelerate(model: Model) -> Model:
    """Make the recurrent, linear, embedding and loss modules of `model` use the kernels.

    Each module stays the same object and only changes class, so parameters, `state_dict` keys,
    hooks and optimizers are untouched. Subclasses of these modules are left alone. Returns `model`.
    """
    return _swap(model, _FAST)


def restore(model: Model) -> Model:
    """Undo `accelerate`, and return `model`."""
    return _swap(model, {fast: own for own, fast in _FAST.items()})
