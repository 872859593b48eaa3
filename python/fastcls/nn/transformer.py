"""The transformer's encoder."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from fastcls.nn import functional as F
from fastcls.nn.activation import GELU, ReLU, SiLU
from fastcls.nn.attention import Masks, MultiheadAttention
from fastcls.nn.container import ModuleList
from fastcls.nn.dropout import Dropout
from fastcls.nn.functional.linear import dropout_linear
from fastcls.nn.linear import Linear
from fastcls.nn.module import Module, is_plain
from fastcls.nn.normalization import LayerNorm
from fastcls.ops import packing
from fastcls.ops.attention import additive_mask
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.grad_mode import is_grad_enabled
from fastcls.tensors.record import apply_to, to_array, to_tensor, wrap

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "gelu": F.gelu}


class TransformerEncoderLayer(Module):
    """Self-attention, then a feed-forward network, each with dropout, a residual and layer norm.

    Args:
        d_model: The width of the input and of the output.
        nhead: The number of attention heads.
        dim_feedforward: The width of the feed-forward network's hidden layer.
        dropout: The probability for all four dropouts.
        activation: "relu", "gelu", or any function or module.
        layer_norm_eps: The `eps` of both norms.
        batch_first: Batches are (N, length, d_model), not (length, N, d_model).
        norm_first: Normalise the input of each block, not its sum with the residual.
        bias: The linear layers and the norms have biases.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        function = _ACTIVATIONS.get(activation) if isinstance(activation, str) else activation
        if not callable(function):
            raise ValueError(
                f"TransformerEncoderLayer: activation is {activation!r}, but must be 'relu', "
                "'gelu' or a function"
            )
        shared = {"bias": bias, "device": device, "dtype": dtype}
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, batch_first=batch_first, **shared
        )
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        self.norm_first = norm_first
        self.norm1 = LayerNorm(d_model, layer_norm_eps, **shared)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, **shared)
        self.dropout1 = Dropout(dropout)
        self.dropout2 = Dropout(dropout)
        self.activation = function

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """Return a tensor of the shape of `src`. The masks are `MultiheadAttention`'s."""
        return self._encode(to_tensor(src), Masks(src_mask, src_key_padding_mask, is_causal))

    def _encode(self, x: Tensor, masks: Masks) -> Tensor:
        if self.norm_first:
            x = self._add_attention(x, self.norm1(x), masks)
            return self._add_feed_forward(x, self.norm2(x))
        x = self.norm1(self._add_attention(x, x, masks))
        return self.norm2(self._add_feed_forward(x, x))

    # Each block adds its dropout and its residual inside its last product. It calls its parts one
    # by one instead if any of them is replaced, patched or hooked.

    def _add_attention(self, residual: Tensor, x: Tensor, masks: Masks) -> Tensor:
        if not self._fuses_attention():
            mask, padding, causal, _ = masks
            return residual + self._sa_block(x, mask, padding, is_causal=causal)
        heads, _ = self.self_attn._attend(x, x, x, masks)
        return _fused(heads, self.self_attn.out_proj, self.dropout1, residual=residual)

    def _add_feed_forward(self, residual: Tensor, x: Tensor) -> Tensor:
        activation = self._fused_activation()
        if activation is None:
            return residual + self._ff_block(x)
        hidden = _fused(x, self.linear1, self.dropout, activation)
        return _fused(hidden, self.linear2, self.dropout2, residual=residual)

    def _fuses_attention(self) -> bool:
        return (
            getattr(self._sa_block, "__func__", None) is _SA_BLOCK
            and is_plain(self.self_attn, MultiheadAttention)
            and is_plain(self.dropout1, Dropout)
        )

    def _fused_activation(self) -> str | None:
        """Return the kernel's name for the activation, or None if its block cannot be fused."""
        fuses = (
            getattr(self._ff_block, "__func__", None) is _FF_BLOCK
            and is_plain(self.linear1, Linear)
            and is_plain(self.dropout, Dropout)
            and is_plain(self.linear2, Linear)
            and is_plain(self.dropout2, Dropout)
        )
        return _activation_name(self.activation) if fuses else None

    # Subclasses call and override these two, so they have PyTorch's names.

    def _sa_block(
        self,
        x: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        output, _ = self.self_attn(x, x, x, **masks, need_weights=False, is_causal=is_causal)
        return self.dropout1(output)

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))


# The methods that the fused calls stand in for, as they are before anyone patches them.
_SA_BLOCK, _FF_BLOCK = TransformerEncoderLayer._sa_block, TransformerEncoderLayer._ff_block
_KERNELS = [(F.relu, ReLU, "relu"), (F.gelu, GELU, "gelu"), (F.silu, SiLU, "silu")]


def _activation_name(activation: Any) -> str | None:
    if is_plain(activation, GELU) and activation.approximate != "none":
        return "gelu_tanh" if activation.approximate == "tanh" else None
    for function, kind, name in _KERNELS:
        if activation is function or is_plain(activation, kind):
            return name
    return None


def _fused(
    x: Tensor,
    linear: Linear,
    dropout: Dropout,
    activation: str = "identity",
    residual: Tensor | None = None,
) -> Tensor:
    p = dropout.p if dropout.training else 0.0
    return dropout_linear(x, linear.weight, linear.bias, p, activation, residual)


class TransformerEncoder(Module):
    """`num_layers` copies of `encoder_layer`, and then `norm` if one is given.

    Padded positions get PyTorch's values. They are computed like any other position, except that
    they are zeros (before `norm`) when all of this holds:

    - The layers are in evaluation mode, and no gradient is needed.
    - `src_key_padding_mask` is the only mask, and the padding is at the ends of the sequences.
      Without `mask_check`, all that follows a padded position counts as padding.
    - `enable_nested_tensor` is true, and the layer has `batch_first`, biases, an even number of
      heads, ReLU or GELU, and its norms last.

    The layers then spend no time on the padding.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        if num_layers < 1:
            raise ValueError(
                f"TransformerEncoder: num_layers is {num_layers}, but must be positive"
            )
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm
        self.enable_nested_tensor = enable_nested_tensor
        self.use_nested_tensor = enable_nested_tensor and _zeroes_padding(encoder_layer)
        self.mask_check = mask_check

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        """Return a tensor of the shape of `src`. If `is_causal` is None, `mask` is examined."""
        x, padding = to_tensor(src), src_key_padding_mask
        real = self._real_tokens(x, padding) if mask is None and padding is not None else None
        if real is not None and all(map(_takes_packed_tokens, self.layers)):
            positions, masks = np.flatnonzero(real), Masks(lengths=real.sum(1))
            x = apply_to(packing.pack, x, positions)
            for layer in self.layers:
                x = layer._encode(x, masks)
            x = apply_to(packing.pad, x, positions, real.shape, 0)
        else:
            padding = padding if real is None else wrap(~real)
            causal = mask is not None and _is_causal(mask) if is_causal is None else is_causal
            for layer in self.layers:
                x = layer(x, src_mask=mask, is_causal=causal, src_key_padding_mask=padding)
            if real is not None:
                x = x.masked_fill(wrap(~real[..., None]), 0)
        return x if self.norm is None else self.norm(x)

    def _real_tokens(self, x: Tensor, padding: Tensor) -> Array | None:
        """Return where (N, L) the batch is not padded, if the padding is to come out as zeros."""
        first = self.layers[0]
        if not self.use_nested_tensor or first.training or x.ndim != 3:
            return None
        if is_grad_enabled() and any(t.requires_grad for t in (x, *first.parameters())):
            return None
        padded = to_array(padding)
        if padded.shape != x._array.shape[:2] or padded.dtype.kind not in "bf":
            return None  # the first layer reports it
        real: Array = np.logical_and.accumulate(padded == 0, axis=1)
        return None if self.mask_check and (real != (padded == 0)).any() else real


def _zeroes_padding(layer: Module) -> bool:
    """Whether PyTorch's encoder takes its path for nested tensors with such layers."""
    if not isinstance(layer, TransformerEncoderLayer) or layer.norm_first:
        return False
    attention, activation = layer.self_attn, layer.activation
    return (
        attention.batch_first
        and attention._qkv_same_embed_dim
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
        and (activation in _ACTIVATIONS.values() or isinstance(activation, ReLU | GELU))
        and layer.norm1.eps == layer.norm2.eps
    )


def _takes_packed_tokens(layer: Any) -> bool:
    """Whether a layer runs none of the user's code, which would expect a padded batch."""
    return (
        is_plain(layer, TransformerEncoderLayer)
        and layer._fuses_attention()
        and layer._fused_activation() is not None
        and is_plain(layer.norm1, LayerNorm)
        and is_plain(layer.norm2, LayerNorm)
        and layer.self_attn.batch_first
        and layer.self_attn.bias_k is None
        and not layer.self_attn.add_zero_attn
    )


def _is_causal(mask: Tensor) -> bool:
    """Whether a mask hides exactly the keys after each query, and needs no gradient."""
    mask = to_tensor(mask)
    array = mask._array
    if array.ndim != 2 or len(array) != array.shape[1] or mask.requires_grad:
        return False
    seen = np.tri(len(array), dtype=bool)
    causal = additive_mask(seen, array.dtype) if array.dtype.kind == "f" else ~seen
    return np.array_equal(array, causal)
