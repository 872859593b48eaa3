"""The head of a frozen encoder: a small network over the embeddings."""

from collections.abc import Mapping
from time import perf_counter
from typing import NamedTuple

import numpy as np

from fastcls import optim
from fastcls.models.builder import NetworkBuilder
from fastcls.models.group import GradientGroup, Session, Trained
from fastcls.nn.parameter import Parameter
from fastcls.ops.op import Array
from fastcls.predictor.embeddings import Embeddings
from fastcls.predictor.encoder import Encoder
from fastcls.predictor.features import Features
from fastcls.predictor.network import Network
from fastcls.training.progress import Progress, Setting

FEATURE = "embeddings"
PREFIX = "encoder."  # of the names of a head's layers and weights
OUTPUT = f"{PREFIX}output"

_WIDTH, _DROPOUT, _WEIGHT_DECAY = 512, 0.5, 1.0


def encoder_of(features: Features) -> Encoder | None:
    """Return the encoder behind these features, as fine-tuning has left it, if there is one."""
    return features.values[FEATURE].encoder if FEATURE in features.values else None


def head_network(builder: NetworkBuilder, inputs: int, prior: Array) -> Network:
    """Return an untrained head whose logits start near `prior`."""
    x = builder.linear(f"{PREFIX}inner", FEATURE, inputs, _WIDTH, relu=True, p=_DROPOUT)
    builder.output(OUTPUT, x, _WIDTH, prior)
    return builder.network()


def head_optimizer(parameters: Mapping[str, Parameter], rate: float) -> optim.Optimizer:
    """The biases do not decay, since they hold the classes' shares."""
    groups = [
        {"params": [p for name, p in parameters.items() if name.endswith(end)], "weight_decay": own}
        for end, own in ((".weight", _WEIGHT_DECAY), (".bias", 0))
    ]
    return optim.AdamW(groups, rate)


class FrozenEncoderGroup(NamedTuple):
    """Encodes each text once, which is nearly all of the work, and then trains the `head`."""

    head: GradientGroup

    def train(self, session: Session) -> Trained:
        embeddings: Embeddings = session.features.values[FEATURE]
        prefetch(embeddings, np.arange(len(embeddings)), session.progress)
        return self.head.train(session._replace(progress=False))


def prefetch(embeddings: Embeddings, rows: Array, progress: Setting) -> None:
    """Encode these rows for later use, and show how far that is."""
    total, done = len(rows) * len(embeddings.columns), 0
    bar = Progress(progress, total, "encode")

    def advance(texts: int) -> None:
        nonlocal done
        done += texts
        if perf_counter() >= bar.due:
            bar.show(done, {})

    try:
        embeddings.prefetch(rows, advance)
        bar.finish(total, {})
    finally:
        bar.close()
