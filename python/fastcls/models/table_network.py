"""The layers of a group of ReLU networks over an encoded table, and their optimizers."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcls import optim
from fastcls.data.encoding import TableEncoding
from fastcls.models.builder import NetworkBuilder, sparse_output_optimizers
from fastcls.models.recipe import LossScale
from fastcls.models.table_features import TableFeatures
from fastcls.nn.parameter import Parameter
from fastcls.ops.op import Array
from fastcls.optim.muon import GroupedMuon
from fastcls.predictor.network import Network

_BETAS = (0.9, 0.95)  # A run is too short for Adam's usual, longer memory.
_muon = partial(
    GroupedMuon, weight_decay=0.3, momentum=0.9, ns_steps=3, adjust_lr_fn="match_rms_adamw"
)
_EMBEDDING_RATE = 0.3  # Relative to the other layers' rate.
_TEXT_RATE = 3  # Relative to the rate of the per-level logits.
_SPARSE_RATE = 0.1  # Adagrad's, for the logits of a sparse matrix.
_SPARSE_HIDDEN_RATE = 0.1  # Relative to that of the per-level logits.
_MOST_SPARSE_WEIGHTS = 1 << 22  # A wider sparse matrix reaches the logits, but no hidden layer.
_WITHOUT_STATISTICS = 0.3  # The share of training rows whose target statistics are hidden.


class Architecture(NamedTuple):
    """The shape of each member.

    Attributes:
        widths: Of the hidden layers.
        statistics: The number of target statistics that it reads too, or 0. They take the place of
            the embeddings and the per-level logits of columns with many levels.
    """

    widths: list[int]
    dropout: float
    statistics: int = 0

    @property
    def prefix(self) -> str:
        """The start of its layers' names, which keeps them apart from the other group's."""
        return "crossed." if self.statistics else ""


def table_network(
    builder: NetworkBuilder,
    architecture: Architecture,
    encoding: TableEncoding,
    learned: TableFeatures,
    prior: Array,
) -> Network:
    """Return an untrained network whose logits start near `prior`."""
    prefix = architecture.prefix
    x = _hidden_layers(builder, architecture, encoding, learned)
    logits = builder.output(f"{prefix}output", x, architecture.widths[-1], prior)
    direct = _text_columns(encoding) + sparse_columns(encoding)
    if learned.indicators and not (architecture.statistics and learned.has_embedded):
        direct.append(("indicators", learned.indicators))
    for name, size in direct:
        own = builder.sparse_output(f"{prefix}{name}.logits", name, size, np.zeros_like(prior))
        logits = builder.add("add", f"{prefix}{name}.sum", logits, own)
    return builder.network()


def _hidden_layers(
    builder: NetworkBuilder,
    architecture: Architecture,
    encoding: TableEncoding,
    learned: TableFeatures,
) -> str:
    """Add the ReLU layers. The first also sums the rows of tables that ids or sparse rows name."""
    (widths, dropout, statistics), prefix = architecture, architecture.prefix
    x = builder.add("expand", "dense", "ordered", "ids", **learned.expansion)
    if statistics:
        x = builder.add("concatenate", f"{prefix}dense", x, "statistics", p=_WITHOUT_STATISTICS)
    total = builder.members * widths[0]
    sums = [
        builder.sparse_linear(f"{prefix}{name}.hidden", name, size, widths[0])
        for name, size in sparse_columns(encoding)
        if size * total <= _MOST_SPARSE_WEIGHTS
    ]
    if learned.has_embedded and not statistics:
        table = builder.weight("embedding.table", encoding.id_count, total)
        sums.append(builder.add("embedding_bag", "embedding", "embedded", table))
    for i, outputs in enumerate(widths):
        name, inputs = f"{prefix}hidden.{i}", widths[i - 1] if i else learned.width + statistics
        if i or not sums:
            x = builder.linear(name, x, inputs, outputs, relu=True, p=dropout)
            continue
        x = builder.linear(name, x, inputs, outputs)
        for part in sums:
            x = builder.add("add", f"{part}.sum", x, part)
        x = builder.add("relu", f"{name}.relu", x)
        x = builder.add("dropout", f"{name}.dropout", x, p=dropout)
    return x


def _text_columns(encoding: TableEncoding) -> list[tuple[str, int]]:
    """Return the name and the width of each text's n-grams, in an order that follows from them."""
    vocabularies = encoding.vocabularies
    order = np.argsort([vocabulary.keys.sum() for vocabulary in vocabularies]).tolist()
    return [(f"sparse.{i}", len(vocabularies[i])) for i in order]


def sparse_columns(encoding: TableEncoding) -> list[tuple[str, int]]:
    """Return the name and the width of each sparse matrix among the codes."""
    first = len(encoding.vocabularies)
    return [(f"sparse.{i}", width) for i, width in enumerate(encoding.sparse_widths, first)]


def table_optimizers(
    encoding: TableEncoding,
    network: Network,
    parameters: Mapping[str, Parameter],
    rate: float,
    scale: LossScale,
    *,
    muon: bool = False,
) -> list[optim.Optimizer]:
    """Adam trains the dense weights, or with `muon` all but those of the hidden layers."""
    texts = [name for name, _ in _text_columns(encoding)]
    # Only the sum of its learning rates keeps a rare feature from being memorised.
    each_pass = 1 / max(3, scale.passes)
    optimizers: list[optim.Optimizer] = []
    for layer in network.layers:
        own = [parameters[name] for name in layer.inputs if name in parameters]
        if layer.type == "embedding_bag":
            optimizers.append(optim.SparseAdam(own[:1], rate * _EMBEDDING_RATE))
        elif layer.name.endswith(".hidden"):
            # Adam would move a rare column as far as a common one, and so memorise its rows.
            optimizers.append(optim.SGD(own[:1], scale.terms * each_pass * _SPARSE_HIDDEN_RATE))
        elif layer.type == "sparse_linear" and layer.inputs[0] in ("indicators", *texts):
            own_rate = each_pass * (_TEXT_RATE if layer.inputs[0] in texts else 1)
            optimizers += sparse_output_optimizers(network, layer, parameters, own_rate, scale)
        elif layer.type == "sparse_linear":  # Adagrad suits columns of any frequency and scale.
            optimizers.append(optim.Adagrad(own[:1], _SPARSE_RATE))
    if muon:
        hidden = [p for name, p in parameters.items() if "hidden." in name and p.ndim == 3]
        optimizers.append(_muon(hidden, rate))
    taken = {p for each in optimizers for group in each.param_groups for p in group["params"]}
    dense = [parameter for parameter in parameters.values() if parameter not in taken]
    return [optim.Adam(dense, rate, _BETAS), *optimizers]
