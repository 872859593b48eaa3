"""BERT, DistilBERT, RoBERTa and XLM-R as a list of layers. They differ in little but names."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from fastcls.data.messages import listed, quoted
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.predictor.graph import Node, node
from fastcls.pretrained.checkpoint import Checkpoint

_FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta")
_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
_DISTILBERT_KEYS = {
    "hidden_size": "dim",
    "intermediate_size": "hidden_dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "hidden_act": "activation",
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
}


class _Names(NamedTuple):
    """What a checkpoint calls a block and its parts."""

    block: str
    qkv: tuple[str, str, str]
    attention_output: str
    attention_norm: str
    inner: str
    output: str
    output_norm: str


_BERT = _Names(
    "encoder.layer.{}.",
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)
_DISTILBERT = _Names(
    "transformer.layer.{}.",
    ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    "attention.out_lin",
    "sa_layer_norm",
    "ffn.lin1",
    "ffn.lin2",
    "output_layer_norm",
)


class Config(NamedTuple):
    """What `config.json` says of the network.

    Attributes:
        inner: The width of the feed-forward layers.
        positions: The rows of the table of positions, of which a text starts at `first_position`.
        token_types: The rows of the table of token types, or 0 if there is none.
    """

    family: str
    vocabulary: int
    width: int
    inner: int
    blocks: int
    heads: int
    positions: int
    first_position: int
    token_types: int
    activation: str
    eps: float
    dropout: float
    attention_dropout: float

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self:
        family = _supported_family(config)
        keys = _DISTILBERT_KEYS if family == "distilbert" else {}

        def number(key: str, default: float | None = None, below: float = np.inf) -> Any:
            value = config.get(key := keys.get(key, key), default)
            kinds, least = ((int,), 1) if default is None else ((int, float), 0)
            if type(value) not in kinds or not least <= value < below:
                raise ValueError(f"its config.json has {quoted(value)} for {key}")
            return value

        activation = config.get(keys.get("hidden_act", "hidden_act"), "gelu")
        if activation not in _ACTIVATIONS:
            raise ValueError(
                f"its activation is {quoted(activation)}, not one of {listed(_ACTIVATIONS, 9)}"
            )
        width, heads = number("hidden_size"), number("num_attention_heads")
        if width % heads:
            raise ValueError(f"its config.json has {heads} heads, which do not divide {width}")
        return cls(
            family,
            number("vocab_size"),
            width,
            number("intermediate_size"),
            number("num_hidden_layers"),
            heads,
            number("max_position_embeddings"),
            number("pad_token_id", 1) + 1 if family.endswith("roberta") else 0,
            0 if family == "distilbert" else number("type_vocab_size", 2),
            _ACTIVATIONS[activation],
            number("layer_norm_eps", 1e-12),
            number("hidden_dropout_prob", 0.1, below=1),
            number("attention_probs_dropout_prob", 0.1, below=1),
        )


def _supported_family(config: Mapping[str, Any]) -> str:
    if (family := config.get("model_type")) not in _FAMILIES:
        raise ValueError(
            f"its architecture is {quoted(family)}, but fastcls reads {listed(_FAMILIES)}; "
            "sentence-transformers/all-MiniLM-L6-v2 is one such model"
        )
    if "AutoModel" in config.get("auto_map", ()):
        raise ValueError("its network is defined by code in the repository, which is never run")
    if (kind := config.get("position_embedding_type", "absolute")) != "absolute":
        raise ValueError(f"its positions are {quoted(kind)}, but fastcls reads only absolute ones")
    if config.get("is_decoder"):
        raise ValueError("it is a decoder, but fastcls reads only encoders")
    return family


class Builder:
    """Collects layers and their weights. Each method adds a layer, and returns its name."""

    def __init__(self) -> None:
        self.layers: list[Node] = []
        self.weights: dict[str, Array] = {}

    def add(self, type: str, name: str, *inputs: str | dict[str, Array], **options: Any) -> str:
        """An input is a name, or a dict of new weights, which are named after the layer."""
        names = []
        for each in inputs:
            if isinstance(each, str):
                names.append(each)
            else:
                own = {f"{name}.{key}": array for key, array in each.items()}
                self.weights |= own
                names += own
        self.layers.append(node(type, name, *names, **options))
        return name


class Transformer(Builder):
    """The layers from tokens to a vector for each window, which is pooled as `pooling` says."""

    def __init__(self, config: Config, checkpoint: Checkpoint, pooling: str) -> None:
        super().__init__()
        self._config, self._checkpoint = config, checkpoint
        self._prefix = checkpoint.prefix_of("embeddings.word_embeddings.weight")
        self._names = _DISTILBERT if config.family == "distilbert" else _BERT
        next_block = self._prefix + self._names.block.format(config.blocks)
        if f"{next_block}{self._names.output}.bias" in checkpoint:
            raise ValueError(
                f"its weights do not fit its config.json, having more layers than {config.blocks}"
            )
        x = self._embeddings()
        for i in range(config.blocks):
            x = self._block(i, x, pooling == "cls" and i == config.blocks - 1)
        if pooling != "cls":
            self.add("pool_tokens", "pooled", x, "tokens", mode=pooling)

    def _embeddings(self) -> str:
        config = self._config

        def table(name: str, rows: int) -> Array:
            return self._read(f"embeddings.{name}_embeddings.weight", rows, config.width)

        words = {"weight": table("word", config.vocabulary)}
        x = self.add("embedding", "embeddings.words", "tokens", words)
        if config.token_types:  # A single text has only the first type.
            first = {"weight": table("token_type", config.token_types)[0]}
            x = self.add("add", "embeddings.token_type", x, first)
        positions = {"weight": table("position", config.positions)[config.first_position :]}
        position = self.add("position_embedding", "embeddings.positions", "tokens", positions)
        x = self.add("add", "embeddings.sum", x, position)
        x = self._norm("embeddings.norm", x, "embeddings.LayerNorm")
        return self.add("dropout", "embeddings.dropout", x, p=config.dropout)

    def _block(self, index: int, x: str, first_token_only: bool) -> str:
        config, names = self._config, self._names
        own, source = f"blocks.{index}.", names.block.format(index)
        width, p = config.width, config.dropout

        def linear(name: str, outputs: int = width, inputs: int = width) -> dict[str, Array]:
            weight = self._read(f"{source}{name}.weight", outputs, inputs)
            return {"weight": weight, "bias": self._read(f"{source}{name}.bias", outputs)}

        parts = [linear(name) for name in names.qkv]
        qkv = {key: memory.copy(np.concatenate([part[key] for part in parts])) for key in parts[0]}
        y = self.add("dense", own + "qkv", x, qkv)
        options = {"heads": config.heads, "p": config.attention_dropout}
        y = self.add("self_attention", own + "attention", y, "tokens", **options)
        if first_token_only:  # No later layer mixes tokens, so the others can be dropped here.
            x = self.add("pool_tokens", own + "first_input", x, "tokens", mode="cls")
            y = self.add("pool_tokens", own + "first_attention", y, "tokens", mode="cls")
        weights, early_p = linear(names.attention_output), 0 if names is _DISTILBERT else p
        x = self.add("dense", own + "attention_output", y, weights, x, p=early_p)
        x = self._norm(own + "attention_norm", x, source + names.attention_norm)
        weights = linear(names.inner, outputs=config.inner)
        y = self.add("dense", own + "inner", x, weights, activation=config.activation)
        x = self.add("dense", own + "output", y, linear(names.output, inputs=config.inner), x, p=p)
        return self._norm(own + "output_norm", x, source + names.output_norm)

    def _norm(self, name: str, x: str, source: str) -> str:
        width, eps = self._config.width, self._config.eps
        weights = {key: self._read(f"{source}.{key}", width) for key in ("weight", "bias")}
        return self.add("layer_norm", name, x, weights, eps=eps)

    def _read(self, name: str, *shape: int) -> Array:
        return self._checkpoint.read(self._prefix + name, *shape)
