"""The transformer's encoder."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from fastcls.nn import functional as F
from fastcls.nn.activation import GELU, ReLU
from fastcls.nn.attention import MultiheadAttention
from fastcls.nn.container import ModuleList
from fastcls.nn.dropout import Dropout
from fastcls.nn.linear import Linear
from fastcls.nn.module import Module
from fastcls.nn.normalization import LayerNorm
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.grad_mode import is_grad_enabled
from fastcls.tensors.record import to_array, to_tensor, wrap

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
        x, masks = to_tensor(src), (src_mask, src_key_padding_mask, is_causal)
        if self.norm_first:
            x = x + self._sa_block(self.norm1(x), *masks)
            return x + self._ff_block(self.norm2(x))
        x = self.norm1(x + self._sa_block(x, *masks))
        return self.norm2(x + self._ff_block(x))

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
        if real is not None:
            padding = wrap(~real)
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


def _is_causal(mask: Tensor) -> bool:
    """Whether a mask hides exactly the keys after each query, and needs no gradient."""
    mask = to_tensor(mask)
    array = mask._array
    if array.ndim != 2 or len(array) != array.shape[1] or mask.requires_grad:
        return False
    later = ~np.tri(len(array), dtype=bool)
    return np.array_equal(array, later if array.dtype.kind == "b" else np.where(later, -np.inf, 0))
