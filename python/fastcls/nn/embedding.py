"""Tables of learned vectors."""

from typing import Any, Self

from fastcls.nn import functional as F
from fastcls.nn import init
from fastcls.nn.members import FixedSetting
from fastcls.nn.module import Module
from fastcls.nn.parameter import Parameter
from fastcls.ops.embedding import padding_row
from fastcls.tensors import Tensor
from fastcls.tensors.creation import empty
from fastcls.tensors.device import refuse_options
from fastcls.tensors.record import to_array


class _Table(Module):
    max_norm = FixedSetting()
    scale_grad_by_freq = FixedSetting()

    def _make_table(
        self,
        shape: tuple[int, int],
        padding_idx: int | None,
        given: Tensor | None,
        device: Any,
        dtype: Any,
    ) -> None:
        self.num_embeddings, self.embedding_dim = shape
        vars(self).update(max_norm=None, scale_grad_by_freq=False)
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, shape[0])
        self.weight = Parameter(
            empty(shape, device=device, dtype=dtype) if given is None else given
        )
        if given is None:
            self.reset_parameters()
        elif self.weight.shape != shape:
            raise ValueError(f"the weight has shape {self.weight.shape}, but must have {shape}")

    def reset_parameters(self) -> None:
        """Draw the rows from the standard normal distribution, and zero the padding row."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *args: Any, **options: Any
    ) -> Self:
        """Make the layer over existing rows. Other arguments go to the constructor."""
        shape = to_array(embeddings).shape
        if len(shape) != 2:
            raise ValueError(f"from_pretrained: embeddings has shape {shape}, but must be 2-D")
        return cls(*shape, *args, _weight=embeddings, **options).requires_grad_(not freeze)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class Embedding(_Table):
    """Looks up a row of `weight` for each id: (...) to (..., embedding_dim).

    The gradient is kept as the rows that were used, whether or not it is `sparse`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        refuse_options("Embedding", max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
        self.sparse = sparse
        self._make_table((num_embeddings, embedding_dim), padding_idx, _weight, device, dtype)
        self.weight.requires_grad = not _freeze

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)


class EmbeddingBag(_Table):
    """The "sum", "mean" or "max" of the rows in each bag of ids, without forming those rows."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        refuse_options("EmbeddingBag", max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
        self.mode = mode
        self.sparse = sparse
        self.include_last_offset = include_last_offset
        self._make_table((num_embeddings, embedding_dim), padding_idx, _weight, device, dtype)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"
