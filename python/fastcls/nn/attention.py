"""Multi-head attention."""

import math
from typing import Any, NamedTuple

from fastcls.nn import functional as F
from fastcls.nn import init
from fastcls.nn.functional.activation import check_dropout
from fastcls.nn.functional.attention import attend, cast_mask
from fastcls.nn.linear import Linear
from fastcls.nn.members import PARAMETER
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.ops.attention import additive_mask
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.creation import empty
from fastcls.tensors.record import to_tensor, wrap
from fastcls.tensors.shapes import cat

_NAME = "MultiheadAttention"


class NonDynamicallyQuantizableLinear(Linear):
    """A `Linear` under the name that PyTorch prints for the output projection."""


class Masks(NamedTuple):
    """Which keys the queries see. The first three are as `MultiheadAttention.forward` has them."""

    attn_mask: Tensor | None = None
    key_padding_mask: Tensor | None = None
    is_causal: bool = False
    lengths: Array | None = None  # of the sequences that an unbatched input holds, end to end


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in `num_heads` heads, and projects the result.

    Args:
        embed_dim: The width of the queries and of the output, which the heads divide.
        num_heads: The number of heads.
        dropout: In training, the probability of dropping an attention weight.
        bias: The projections have biases.
        add_bias_kv: Every sequence gets one more key and value, which are learned.
        add_zero_attn: Every sequence gets one more key and value of zeros.
        kdim: The width of the keys, if it is not `embed_dim`.
        vdim: The width of the values, if it is not `embed_dim`.
        batch_first: Batches are (N, length, width), not (length, N, width).
    """

    in_proj_weight: Parameter | None
    q_proj_weight: Parameter
    k_proj_weight: Parameter
    v_proj_weight: Parameter
    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if embed_dim <= 0 or num_heads <= 0 or embed_dim % num_heads:
            raise ValueError(
                f"{_NAME}: embed_dim is {embed_dim} and num_heads is {num_heads}, but both must be "
                "positive, and embed_dim must be divisible by num_heads"
            )
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self._qkv_same_embed_dim = joint = self.kdim == self.vdim == embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = check_dropout(dropout)
        self.add_zero_attn = add_zero_attn
        self.batch_first = batch_first
        for name, wanted, shape in [
            ("in_proj_weight", joint, (3 * embed_dim, embed_dim)),
            ("q_proj_weight", not joint, (embed_dim, embed_dim)),
            ("k_proj_weight", not joint, (embed_dim, self.kdim)),
            ("v_proj_weight", not joint, (embed_dim, self.vdim)),
            ("in_proj_bias", bias, (3 * embed_dim,)),
            ("bias_k", add_bias_kv, (1, 1, embed_dim)),
            ("bias_v", add_bias_kv, (1, 1, embed_dim)),
        ]:
            parameter = Parameter(empty(shape, device=device, dtype=dtype)) if wanted else None
            self._set_member(name, parameter, PARAMETER)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        weights = self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        for initialize, parameters in [
            (init.xavier_uniform_, weights),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ]:
            for parameter in parameters:
                if parameter is not None:
                    initialize(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output, which has the shape of `query`, and the attention weights or None.

        A boolean mask is true where a key is hidden, and a float one is added to the scores.

        Args:
            query: (L, N, embed_dim), (N, L, embed_dim) if `batch_first`, or (L, embed_dim).
            key: Likewise, of length S and width `kdim`.
            value: Likewise, of length S and width `vdim`.
            key_padding_mask: (N, S), or (S,) without a batch.
            need_weights: Return the weights. Without them the call is faster, and its memory is
                linear in the length.
            attn_mask: (L, S) or (N * num_heads, L, S).
            average_attn_weights: The weights are (N, L, S), not (N, num_heads, L, S).
            is_causal: A promise that `attn_mask` hides exactly the keys after each query.
        """
        masks = Masks(attn_mask, key_padding_mask, is_causal)
        output, weights = self._attend(query, key, value, masks, need_weights)
        if weights is not None and average_attn_weights:
            weights = weights.mean(-3)
        return F.linear(output, self.out_proj.weight, self.out_proj.bias), weights

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, masks: Masks, need_weights: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Return the heads' outputs side by side, not yet projected, and each head's weights."""
        joint = self.in_proj_weight if query is key is value else None
        query, key, value = map(to_tensor, (query, key, value))
        self._check_shapes(query._array.shape, key._array.shape, value._array.shape)
        extra_keys = (self.bias_k is not None) + bool(self.add_zero_attn)
        if joint is not None and not (extra_keys or need_weights):
            q = self._split_heads(F.linear(query, joint, self.in_proj_bias))
            k = v = None
        else:
            q, k, v = self._project(query, key, value, joint)
        keys = (q if k is None else k)._array.shape[2] - extra_keys
        mask, padding, causal = self._float_masks(
            masks, q, keys, query.ndim == 3, extra_keys, need_weights
        )
        # The kernel takes the two apart, because their sum would have L * S elements a sequence.
        if padding is not None and (need_weights or padding.requires_grad):
            mask, padding = padding if mask is None else mask + padding, None
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights and k is not None:
            scores = (q * (1 / math.sqrt(self.head_dim))) @ k.transpose(2, 3)
            weights = F.dropout(F.softmax(scores if mask is None else scores + mask, -1), dropout)
            heads = weights @ v
            weights = weights if query.ndim == 3 else weights.squeeze(0)
        else:
            key_mask = None if padding is None else padding._array
            heads = attend(q, k, v, mask, masks.lengths, causal, None, dropout, key_mask)
        rows = heads.transpose(1, 2) if self.batch_first else heads.permute(2, 0, 1, 3)
        return rows.reshape(query._array.shape), weights

    def _check_shapes(self, *shapes: tuple[int, ...]) -> None:
        query, key, value = shapes
        batch, widths = 0 if self.batch_first else 1, (self.embed_dim, self.kdim, self.vdim)
        if not 2 <= len(query) == len(key) == len(value) <= 3:
            problem = "they must all be 3-D, or all 2-D"
        elif (query[-1], key[-1], value[-1]) != widths:
            problem = f"their widths must be {widths}"
        elif key[:-1] != value[:-1]:
            problem = "key and value may differ only in width"
        elif len(query) == 3 and query[batch] != key[batch]:
            problem = f"they must agree in dimension {batch}, the batch"
        else:
            return
        raise ValueError(
            f"{_NAME}: query, key and value have shapes {query}, {key} and {value}, but {problem}"
        )

    def _split_heads(self, x: Tensor) -> Tensor:
        """View a projected input as (N, heads, length, head_dim)."""
        *leading, width = x._array.shape
        if len(leading) == 1:
            leading.insert(0 if self.batch_first else 1, 1)
        x = x.reshape(*leading, width // self.head_dim, self.head_dim)
        return x.transpose(1, 2) if self.batch_first else x.permute(1, 2, 0, 3)

    def _project(
        self, query: Tensor, key: Tensor, value: Tensor, joint: Tensor | None
    ) -> list[Tensor]:
        """Return the heads of the queries, keys and values, with the extra keys and values."""
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if joint is not None:  # the one weight that projects all three from the same input
            projected = F.linear(query, joint, bias).chunk(3, -1)
        else:
            apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
            weights = apart if weight is None else weight.chunk(3)
            biases = (None,) * 3 if bias is None else bias.chunk(3)
            projected = tuple(map(F.linear, (query, key, value), weights, biases))
        heads = [self._split_heads(x) for x in projected]
        row = (heads[0].size(0), self.num_heads, 1, self.head_dim)
        for i, learned in ((1, self.bias_k), (2, self.bias_v)):
            extra = [] if learned is None else [learned.reshape(row[1:]).expand(row)]
            if self.add_zero_attn:
                extra.append(heads[i].new_zeros(row))
            if extra:
                heads[i] = cat([heads[i], *extra], 2)
        return heads

    def _float_masks(
        self, masks: Masks, q: Tensor, keys: int, batched: bool, extra_keys: int, need_weights: bool
    ) -> tuple[Tensor | None, Tensor | None, bool]:
        """Return both masks as floats to add to the scores, and whether those are also causal."""
        batch, _, queries, _ = q._array.shape
        attn_mask, padding, causal, _ = masks
        if causal and attn_mask is None:
            raise ValueError(f"{_NAME}: is_causal is a promise about attn_mask, which is None")
        # The flag replaces the mask, but it also hides the extra keys. PyTorch shows those when
        # there is a padding mask, so the mask is used then.
        causal = causal and not need_weights and (padding is None or not extra_keys)
        mask = None
        if attn_mask is not None:
            shapes = [(queries, keys), (batch * self.num_heads, queries, keys)]
            attn_mask = _checked_mask("attn_mask", attn_mask, shapes, q)
        if attn_mask is not None and not causal:
            mask = _additive(attn_mask, q)
            mask = mask if mask.ndim == 2 else mask.reshape(batch, self.num_heads, queries, keys)
        if padding is not None:
            shapes = [(batch, keys) if batched else (keys,)]
            padding = _additive(_checked_mask("key_padding_mask", padding, shapes, q), q)
            padding = padding.reshape(batch, 1, 1, keys)
        if extra_keys:
            mask, padding = (m if m is None else F.pad(m, (0, extra_keys)) for m in (mask, padding))
        return mask, padding, causal


def _checked_mask(name: str, mask: Tensor, shapes: list[Any], query: Tensor) -> Tensor:
    mask = cast_mask(_NAME, name, mask, query)
    if mask._array.shape not in shapes:
        allowed = " or ".join(map(str, shapes))
        raise ValueError(f"{_NAME}: {name} has shape {mask._array.shape}, but must be {allowed}")
    return mask


def _additive(mask: Tensor, query: Tensor) -> Tensor:
    if mask.dtype.kind == "f":
        return mask
    return wrap(additive_mask(mask._array, query.dtype, hidden=True))
