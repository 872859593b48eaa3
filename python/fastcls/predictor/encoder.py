"""A pretrained encoder as data: a tokenizer, and a network that gives a vector for each window."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from fastcls import _core
from fastcls.data.tokens import Tokenizer, Tokens, as_strings
from fastcls.ops.dense import PackedWeight
from fastcls.ops.embedding import embedding_bag
from fastcls.ops.normalization import unit_rows
from fastcls.ops.op import Array
from fastcls.ops.precision import setting
from fastcls.predictor.checks import check_weights
from fastcls.predictor.graph import nodes_from_state, nodes_state, require
from fastcls.predictor.layers import PREDICTION, Pass
from fastcls.predictor.network import Network
from fastcls.predictor.quantization import quantize, sample_tokens

# A thread takes up to this many tokens through the layers at a time. With fewer, it would spend
# more of its time on fetching the weights.
CHUNK_TOKENS = 768
_FEWEST_TOKENS = 256  # for each thread; below this, the threads share each layer's work instead
_CHARACTERS_PER_TOKEN = 4  # roughly, in English


def shareable_name(name: str | os.PathLike[str]) -> str:
    """Return an encoder's hub name or folder, without a path from outside the working directory.

    Such a path may name its owner or a client. With "./", a folder is never sought on the Hub.
    """
    path = PurePath(name)
    if path.is_absolute() or ".." in path.parts or str(path).startswith("~"):
        return f"./{path.name}"
    return name if isinstance(name, str) else f"./{path}"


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
        name: The hub name or the folder that it came from, as `shareable_name` gives it.
        width: The length of an embedding.
    """

    def __init__(self, tokenizer: Tokenizer, network: Network, normalize: bool, name: str) -> None:
        self.tokenizer, self.network = tokenizer, network
        self.normalize, self.name = normalize, name
        blank = network({"tokens": tokenizer([""])})
        require(blank.ndim == 2 and len(blank) == 1, "encoder's pooling")
        self.width: int = blank.shape[1]
        self._packed: dict[tuple[str, bool], Network] = {}  # by instruction set and precision

    def __repr__(self) -> str:
        return f"<Encoder: {self.name!r}, of width {self.width}>"

    def with_network(self, network: Network) -> Self:
        """Return this encoder with other weights or layers."""
        return type(self)(self.tokenizer, network, self.normalize, self.name)

    def quantized(self) -> Self:
        """Return this encoder with int8 weights and products. It cannot be fine-tuned."""
        if self.network.is_quantized:
            return self
        return self.with_network(quantize(self.network, {"tokens": sample_tokens(self.tokenizer)}))

    def embed(
        self, texts: Iterable[str] | Tokens, progress: Callable[[int], object] | None = None
    ) -> Array:
        """Return float32 (N, width). A text gets the same bits whatever the other texts are.

        `progress` is called now and then with the number of texts done since its last call.
        Under `autocast`, the linear layers may multiply in bfloat16.
        """
        texts = texts if isinstance(texts, Tokens) else as_strings(texts)
        embeddings = np.empty((len(texts), self.width), np.float32)
        repeats: list[tuple[int, int]] = []
        threads = _core.get_num_threads()
        size = threads * CHUNK_TOKENS
        if isinstance(texts, Tokens):
            groups = _token_groups(texts, size)
        else:
            groups = self._text_groups(texts, size, repeats)

        def store(rows: Any, tokens: Tokens, parts: Iterator[Array]) -> None:
            windows = np.concatenate(list(parts))
            embeddings[rows] = text_vectors(PREDICTION, windows, tokens, self.normalize)
            if progress:
                progress(len(tokens))

        _run_groups(self._packed_network(), groups, threads, store)
        for row, first in repeats:
            embeddings[row] = embeddings[first]
        if progress and repeats:
            progress(len(repeats))
        return embeddings

    def _text_groups(
        self, texts: Sequence[str], most_tokens: int, repeats: list[tuple[int, int]]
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
            if size >= most_tokens:
                yield list(group), self.tokenizer(group.values())
                group, size = {}, 0
        if group:
            yield list(group), self.tokenizer(group.values())

    def _packed_network(self) -> Network:
        # Attention stays in float32: its choice of bfloat16 depends on the other texts' lengths.
        bfloat16 = setting.bfloat16 and _core.has_fast_bfloat16()
        if (key := (_core.isa(), bfloat16)) not in self._packed:
            layers, weights = self.network.layers, self.network.weights
            names = (layer.inputs[1] for layer in layers if layer.type == "dense")
            packed: dict[str, Any] = {n: PackedWeight.of(weights[n], bfloat16) for n in names}
            self._packed[key] = Network(layers, weights | packed) if packed else self.network
        return self._packed[key]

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
                require(len(network.operands[table]) >= rows, f"table {table!r:.40}")
        return cls(tokenizer, network, bool(state["normalize"]), state["name"])

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.state(),)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _token_groups(tokens: Tokens, size: int) -> Iterator[tuple[Any, Tokens]]:
    groups = tokens.starts[tokens.first_windows] // size
    for rows in np.split(np.arange(len(tokens)), np.flatnonzero(np.diff(groups)) + 1):
        if len(rows):
            yield rows, tokens[rows]


def _run_groups(
    network: Network, groups: Iterable[tuple[Any, Tokens]], threads: int, store: Callable[..., None]
) -> None:
    """Give `store` each group's rows and tokens, and the vectors of its windows in several parts.

    Each thread takes whole chunks through all the layers, so it never waits for another, and the
    next group is tokenized meanwhile.
    """

    def run(chunk: Tokens) -> Array:
        return network({"tokens": chunk})

    # If OpenMP has bound this thread to a core, new threads would all share that core.
    workers = 1 if _core._bound_cpus() else threads
    pool = None
    running: deque[tuple[Any, Tokens, Iterator[Array]]] = deque()
    try:
        for rows, tokens in groups:
            size = len(tokens.ids)
            if pool is None and 1 < workers <= min(size // _FEWEST_TOKENS, len(tokens.lengths)):
                from concurrent.futures import ThreadPoolExecutor  # One text never needs it.

                pool = ThreadPoolExecutor(workers)
            rounds = round(size / (threads * CHUNK_TOKENS)) or 1
            chunks = tokens.split(rounds * workers if pool else rounds)
            running.append((rows, tokens, pool.map(run, chunks) if pool else map(run, chunks)))
            if len(running) > 1:
                store(*running.popleft())
        if running:
            store(*running.popleft())
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
