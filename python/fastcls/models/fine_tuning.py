"""Fine-tuning: a pretrained encoder and a linear head, trained together."""

import os
from typing import Any, NamedTuple

import numpy as np

from fastcls import nn, optim
from fastcls.data.targets import Targets
from fastcls.data.tokens import Tokens
from fastcls.mixed_precision import autocast
from fastcls.models.builder import NetworkBuilder
from fastcls.models.encoder_head import FEATURE, OUTPUT, prefetch
from fastcls.models.group import Session, Trained
from fastcls.models.linear_probe import logistic_regression, probe_rows
from fastcls.models.tuning_batches import Share, TuningLoader, plan_batches, step_tokens
from fastcls.nn import functional as F
from fastcls.ops.op import Array
from fastcls.optim.lr_scheduler import LambdaLR
from fastcls.predictor.embeddings import Embeddings
from fastcls.predictor.network import Network
from fastcls.pretrained import TextEncoder
from fastcls.tensors import Tensor
from fastcls.tensors.record import wrap
from fastcls.training import History, fit
from fastcls.training.fingerprint import checksum
from fastcls.training.progress import Setting
from fastcls.training.ranks import Distributed, across_ranks

_WARM_UP, _CLIP_NORM = 0.1, 1.0


class FineTuningGroup(NamedTuple):
    """A group of one member, which changes the encoder of the session's embeddings.

    The held-out rows are scored when most of the run is done, and are then trained on too.
    Under `mpiexec`, the ranks share each batch, so their number changes only the rounding.
    """

    targets: Targets
    batch_size: int
    steps: int
    rate: float
    checkpoint: str | None

    def train(self, session: Session) -> Trained:
        embeddings: Embeddings = session.features.values[FEATURE]
        targets, validation, prior = self.targets, session.validation, self.targets.prior()
        tokens = embeddings.encoder.tokenizer(_texts_of(embeddings))
        is_held_out, costs = session.folds >= 0, step_tokens(tokens)
        plan = plan_batches(
            costs, targets.weights, is_held_out, self.batch_size, self.steps, session.rng
        )
        probed = probe_rows(targets, is_held_out, session.rng)

        identity = {
            "texts": [tokens.ids, tokens.text_lengths],
            "labels": targets.labels,
            "validation texts": validation and _texts_of(validation.features.values[FEATURE]),
            "encoder weights": list(embeddings.encoder.network.weights.values()),
            "weights, groups, epochs, batch_size or random_state": [plan.rows, plan.bounds],
        }
        module = TunedClassifier(embeddings, len(prior), identity)
        optimizer, ranks = across_ranks(optim.AdamW(module.parameters(), self.rate))
        for other in ranks.gather(module.identity):
            module.require_identity(other, "all ranks must fine-tune alike, but one has")
        scheduler = LambdaLR(optimizer, lambda step: warm_linear((step + 0.5) / plan.stages[-1]))
        is_resumed = all(ranks.gather(bool(self.checkpoint and os.path.exists(self.checkpoint))))
        if not is_resumed:  # A function for progress hears only of the steps.
            bar = False if callable(session.progress) else session.progress
            x = _embed_together(ranks, embeddings, probed, bar)
            module.start_head(*logistic_regression(x, targets.take(probed), prior))

        def validate(history: History) -> None:
            is_due = module.held_out is None and history.last("step") >= plan.held_out_until
            if validation and is_due:
                own: Embeddings = validation.features.values[FEATURE]
                own.use(module.text_encoder.to_encoder())
                x = _embed_together(ranks, own, validation.rows, False)
                module.held_out = module.head_network()({FEATURE: x})

        with autocast("cpu"):
            history = fit(
                module,
                TuningLoader(tokens, plan, lambda: scheduler.last_epoch, ranks),
                loss=self.loss,
                optimizer=optimizer,
                epochs=len(plan.stages) - 1,
                scheduler=scheduler,
                clip_norm=_CLIP_NORM,
                callbacks=[validate],
                checkpoint=self.checkpoint,
                progress=session.progress,
            )
        embeddings.use(module.text_encoder.to_encoder())
        evidence = None if module.held_out is None else module.held_out - prior.astype(np.float32)
        return Trained(module.head_network(), prior, history, evidence, 1.0)

    def loss(self, logits: Tensor, share: Share) -> Tensor:
        labels = wrap(self.targets.labels.take(share.rows, 0))
        if self.targets.multilabel:
            return F.binary_cross_entropy_with_logits(logits, labels) * share.weight
        return F.cross_entropy(logits, labels) * share.weight


def warm_linear(done: float) -> float:
    """Rise for a tenth of the run, then fall along a line."""
    return max(0, min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))


class TunedClassifier(nn.Module):
    """The encoder, without dropout, and a linear head. Its state is what a checkpoint needs.

    Attributes:
        identity: Checksums of all that the run depends on, by the words that an error uses.
        held_out: The held-out rows' logits, once they have been scored.
    """

    text_encoder: TextEncoder

    def __init__(self, embeddings: Embeddings, classes: int, identity: dict[str, Any]) -> None:
        super().__init__()
        encoder = TextEncoder(embeddings.encoder, dropout=0)
        encoder.embeddings.requires_grad_(False)
        # As a submodule, it would put its frozen token table into every checkpoint.
        object.__setattr__(self, "text_encoder", encoder)
        self.tuned = nn.ParameterList(p for p in encoder.parameters() if p.requires_grad)
        self.weight = nn.Parameter(wrap(np.zeros((classes, embeddings.width), np.float32)))
        self.bias = nn.Parameter(wrap(np.zeros(classes, np.float32)))
        self._center, self._gain = wrap(np.asarray(embeddings.center)), embeddings.gain
        self.identity = {name: checksum(value) for name, value in identity.items()}
        self.held_out: Array | None = None

    def forward(self, tokens: Tokens) -> Tensor:
        x = (F.normalize(self.text_encoder(tokens)) - self._center) * self._gain
        return F.linear(x, self.weight, self.bias)

    def start_head(self, weight: Array, bias: Array) -> None:
        self.weight.data.copy_(wrap(weight))
        self.bias.data.copy_(wrap(bias))

    def head_network(self) -> Network:
        """Return a copy of the head, as layers."""
        builder = NetworkBuilder(1, np.random.default_rng(0))
        builder.output(OUTPUT, FEATURE, self.weight.shape[1], self.bias.detach().numpy())
        builder.weights[f"{OUTPUT}.weight"][:] = self.weight.detach().numpy().T
        return builder.network()

    def require_identity(self, other: dict[str, Any], refusal: str) -> None:
        for name, value in self.identity.items():
            if other[name] != value:
                raise ValueError(f"{refusal} other {name}")

    def get_extra_state(self) -> Any:
        return {"identity": self.identity, "held_out": self.held_out}

    def set_extra_state(self, state: Any) -> None:
        self.require_identity(state["identity"], "it was made with")
        self.held_out = state["held_out"]


def _texts_of(embeddings: Embeddings) -> list[str]:
    return embeddings.columns[0].strings(np.arange(len(embeddings)))


def _embed_together(
    ranks: Distributed, embeddings: Embeddings, rows: Array, progress: Setting
) -> Array:
    """Return `embeddings[rows]`, of which each rank computes a part."""
    own = np.array_split(rows, ranks.world_size)[ranks.rank]
    prefetch(embeddings.cached(), own, progress)
    return np.concatenate(ranks.gather(embeddings[own]))
