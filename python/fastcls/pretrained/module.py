"""`TextEncoder`: a pretrained encoder as a `Module`, whose layers run on the tape."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastcls import _core, nn
from fastcls.data.texts import read_texts
from fastcls.data.tokens import Tokens
from fastcls.nn.functional.activation import check_dropout
from fastcls.ops import memory
from fastcls.predictor.encoder import CHUNK_TOKENS, Encoder, text_vectors
from fastcls.predictor.graph import Graph
from fastcls.predictor.layers import LAYERS, Pass
from fastcls.predictor.network import Network
from fastcls.pretrained.loading import as_encoder
from fastcls.tensors import Tensor
from fastcls.tensors.generator import default_generator
from fastcls.tensors.grad_mode import is_grad_enabled
from fastcls.tensors.record import apply, to_array, wrap
from fastcls.tensors.shapes import cat


class Weights(nn.Module):
    """A named group of an encoder's parameters, to freeze or to look at. It is never called."""

    def extra_repr(self) -> str:
        own = self.named_parameters(recurse=False)
        return ", ".join(f"{name}={tuple(parameter.shape)}" for name, parameter in own)


class TextEncoder(nn.Module):
    """A pretrained BERT, DistilBERT, RoBERTa or XLM-R, from texts to embeddings (N, `width`).

    As in transformers, it starts in evaluation mode, and `train()` turns its dropout on.

    Args:
        encoder: A model on the Hugging Face Hub, a folder, or an `Encoder` to copy.
        prefix: Text to put before each window, such as "query: " for E5.
        max_length: The most tokens in a window. By default it is the model's own limit.
        dropout: The probability of every dropout. By default each is the model's own.

    Attributes:
        embeddings: The tables `words`, `positions` and `token_type`, and their `norm`.
        blocks: The parameters of each transformer block.
        tokenizer: Gives the `Tokens` of a list of texts, so that epochs need not tokenize again.
        width: The length of an embedding.
    """

    embeddings: Any
    blocks: nn.ModuleList

    def __init__(
        self,
        encoder: str | os.PathLike[str] | Encoder,
        *,
        prefix: str | None = None,
        max_length: int | None = None,
        dropout: float | None = None,
    ) -> None:
        super().__init__()
        if dropout is not None:
            check_dropout(dropout)
        is_shared = isinstance(encoder, Encoder)
        encoder = as_encoder(encoder, prefix, max_length)
        weights = encoder.network.weights
        if any(array.dtype != np.float32 for array in weights.values()):
            raise ValueError("TextEncoder: a quantized encoder cannot be trained")
        self.tokenizer, self.width = encoder.tokenizer, encoder.width
        self.normalize, self.name = encoder.normalize, encoder.name
        layers = encoder.network.layers
        if dropout is not None:
            layers = [
                each._replace(options={**each.options, "p": dropout})
                if "p" in each.options
                else each
                for each in layers
            ]
        self._graph, self._weight_names = Graph(layers, LAYERS), list(weights)
        for name, array in weights.items():
            *path, last = name.split(".")
            own = memory.copy(array) if is_shared else array
            self._group(path).register_parameter(last, nn.Parameter(wrap(own)))
        self.eval()

    def _group(self, path: Iterable[str]) -> nn.Module:
        """Return the submodule at `path`, and make it if it is new."""
        parent: Any = self
        for name in path:
            if name not in parent._modules:
                is_list = name in ("blocks", "projections")
                parent.add_module(name, nn.ModuleList() if is_list else Weights())
            parent = parent._modules[name]
        return parent

    def forward(self, input: Any, attention_mask: Any = None) -> Tensor:
        """Return an embedding for each text.

        Args:
            input: Texts, their `Tokens`, or token ids (N, L) with the special tokens among them.
            attention_mask: For ids, (N, L) with 0 at the padding. Without it none is padding.
        """
        tokens = self._tokens(input, attention_mask)
        run = Pass(apply, iter(default_generator.mask_seed, None) if self.training else None)
        weights = self._weights()
        # The tape keeps every chunk's activations, so only a pass without it gains from chunks.
        is_recorded = is_grad_enabled() and any(w.requires_grad for w in weights.values())
        size = CHUNK_TOKENS * _core.get_num_threads()
        count = 1 if is_recorded else max(1, len(tokens.ids) // size)
        parts = [self._graph.output(weights | {"tokens": own}, run) for own in tokens.split(count)]
        windows = parts[0] if len(parts) == 1 else cat(parts)
        return text_vectors(run, windows, tokens, self.normalize)

    def to_encoder(self) -> Encoder:
        """Return a copy with the present weights, whose `embed` is quicker and has no gradients."""
        float32 = np.dtype(np.float32)
        weights = {name: memory.copy(w._array, float32) for name, w in self._weights().items()}
        network = Network(self._graph.nodes, weights)
        return Encoder(self.tokenizer, network, self.normalize, self.name)

    def extra_repr(self) -> str:
        return f"{self.name!r}, width={self.width}, max_length={self.tokenizer.max_length}"

    def _weights(self) -> dict[str, Any]:
        return {name: self._find(name, Tensor) for name in self._weight_names}

    def _tokens(self, input: Any, mask: Any) -> Tokens:
        if _is_ids(input):
            return self._without_padding(to_array(input), mask)
        if mask is not None:
            raise ValueError("TextEncoder: attention_mask goes only with token ids")
        return (
            input if isinstance(input, Tokens) else self.tokenizer(read_texts(input, None).values)
        )

    def _without_padding(self, ids: Any, mask: Any) -> Tokens:
        if ids.ndim != 2 or ids.dtype.kind not in "iu":
            raise ValueError(
                f"TextEncoder: input is {ids.dtype} of shape {ids.shape}, but token ids must be "
                "integers of shape (N, L)"
            )
        real = np.ones(ids.shape, bool) if mask is None else to_array(mask) != 0
        if real.shape != ids.shape:
            raise ValueError(f"TextEncoder: attention_mask has shape {real.shape}, not {ids.shape}")
        lengths, most = real.sum(1), len(self.embeddings.positions.weight)
        for row in np.flatnonzero((lengths == 0) | (lengths > most)):
            raise ValueError(
                f"TextEncoder: input[{row}] has {lengths[row]} tokens, but must have 1 to {most}; "
                "given as a text, a longer one is read in windows"
            )
        return Tokens(ids[real], lengths, np.ones_like(lengths))


def _is_ids(input: Any) -> bool:
    if isinstance(input, np.ndarray):
        return input.dtype.kind in "iuf"
    if isinstance(input, list | tuple):
        return len(input) > 0 and isinstance(input[0], list | tuple)
    return hasattr(input, "requires_grad")  # a tensor, ours or PyTorch's
