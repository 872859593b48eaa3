"""A pretrained encoder as data: a tokenizer, and a network that gives a vector for each window."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastcls import _core
from fastcls.data.tokens import Tokenizer, Tokens
from fastcls.ops.dense import PackedWeight
from fastcls.ops.embedding import embedding_bag
from fastcls.ops.normalization import unit_rows
from fastcls.ops.op import Array
from fastcls.predictor.checks import check_weights
from fastcls.predictor.graph import nodes_from_state, nodes_state, require
from fastcls.predictor.layers import PREDICTION, Pass
from fastcls.predictor.network import Network

_CHUNK_TOKENS = 1024  # that go through the layers together
_GROUP_TOKENS = 8 * _CHUNK_TOKENS  # that are tokenized together, between reports of progress
_CHARACTERS_PER_TOKEN = 4  # roughly, in English


def text_vectors(run: Pass, windows: Any, tokens: Tokens, normalize: bool) -> Any:
    """Average the vectors of each text's `windows`, and with `normalize` scale it to length 1."""
    if len(tokens.lengths) > len(tokens):
        inputs = windows, np.arange(len(tokens.lengths)), tokens.first_windows, None
        windows = run.apply(embedding_bag, inputs, -1, "mean", False)
    return run.apply(unit_rows, (windows,)) if normalize else windows


class Encoder:
    """Turns texts into embeddings. It never changes, so threads can share it.

    Attributes:
        tokenizer: From texts to `Tokens`.
        network: From those, under the name "tokens", to a vector for each window.
        normalize: Whether embeddings have length 1.
        name: The hub name or the folder that it came from.
        width: The length of an embedding.
    """

    def __init__(self, tokenizer: Tokenizer, network: Network, normalize: bool, name: str) -> None:
        self.tokenizer, self.network = tokenizer, network
        self.normalize, self.name = normalize, name
        self.width: int = network({"tokens": tokenizer([""])}).shape[1]
        self._packed: dict[str, Network] = {}  # by instruction set

    def __repr__(self) -> str:
        return f"<Encoder: {self.name!r}, of width {self.width}>"

    def with_network(self, network: Network) -> Self:
        """Return this encoder with other weights or layers."""
        return type(self)(self.tokenizer, network, self.normalize, self.name)

    def embed(
        self, texts: Sequence[str] | Tokens, progress: Callable[[int], object] | None = None
    ) -> Array:
        """Return float32 (N, width). A text gets the same bits whatever the other texts are.

        `progress` is called now and then with the number of texts done since its last call.
        """
        embeddings = np.empty((len(texts), self.width), np.float32)
        repeats: list[tuple[int, int]] = []
        groups = _token_groups(texts) if isinstance(texts, Tokens) else self._groups(texts, repeats)
        for rows, tokens in groups:
            embeddings[rows] = self._embed(tokens)
            if progress:
                progress(len(tokens))
        for row, first in repeats:
            embeddings[row] = embeddings[first]
        if progress and repeats:
            progress(len(repeats))
        return embeddings

    def _groups(
        self, texts: Sequence[str], repeats: list[tuple[int, int]]
    ) -> Iterator[tuple[Any, Tokens]]:
        """Yield the rows and tokens of distinct texts. `repeats` gets each other row's original."""
        first_rows: dict[str, int] = {}
        group: dict[int, str] = {}
        size = 0
        for row, text in enumerate(texts):
            if (first := first_rows.setdefault(text, row)) != row:
                repeats.append((row, first))
                continue
            group[row] = text
            size += 2 + len(text) // _CHARACTERS_PER_TOKEN
            if size >= _GROUP_TOKENS:
                yield list(group), self.tokenizer(group.values())
                group, size = {}, 0
        if group:
            yield list(group), self.tokenizer(group.values())

    def _embed(self, tokens: Tokens) -> Array:
        network = self._packed_network()
        windows, start = np.empty((len(tokens.lengths), self.width), np.float32), 0
        for chunk in tokens.chunks(_CHUNK_TOKENS):
            windows[start : (start := start + len(chunk.lengths))] = network({"tokens": chunk})
        return text_vectors(PREDICTION, windows, tokens, self.normalize)

    def _packed_network(self) -> Network:
        if (isa := _core.isa()) not in self._packed:
            layers, weights = self.network.layers, self.network.weights
            names = (layer.inputs[1] for layer in layers if layer.type == "dense")
            packed: dict[str, Any] = {name: PackedWeight.of(weights[name]) for name in names}
            self._packed[isa] = Network(layers, weights | packed) if packed else self.network
        return self._packed[isa]

    def state(self) -> dict[str, Any]:
        """Return the encoder as data, which shares its arrays."""
        return {
            "name": self.name,
            "tokenizer": self.tokenizer.state(),
            "layers": nodes_state(self.network.layers),
            "weights": dict(self.network.weights),
            "normalize": self.normalize,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Undo `state`, and check that the parts fit together."""
        tokenizer = Tokenizer.from_state(state["tokenizer"])
        network = Network(nodes_from_state(state["layers"]), state["weights"])
        check_weights(network)
        require(network.features == ["tokens"] and isinstance(state["name"], str), "encoder")
        require(isinstance(tokenizer.max_length, int), "encoder's length limit")
        for layer in network.layers:
            require(0 <= layer.options.get("p", 0) < 1, "dropout")
            if layer.inputs[0] == "tokens":  # It looks them, or their positions, up in a table.
                is_by_position = layer.type == "position_embedding"
                rows = tokenizer.max_length if is_by_position else tokenizer.size
                table = layer.inputs[1]
                require(len(network.weights[table]) >= rows, f"table {table!r:.40}")
        return cls(tokenizer, network, bool(state["normalize"]), state["name"])

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.state(),)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _token_groups(tokens: Tokens) -> Iterator[tuple[Any, Tokens]]:
    groups = tokens.starts[tokens.first_windows] // _GROUP_TOKENS
    for rows in np.split(np.arange(len(tokens)), np.flatnonzero(np.diff(groups)) + 1):
        if len(rows):
            yield rows, tokens[rows]
