"""Seeded random workloads for the sweep, family by family."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import repeat

from bench.workloads.base import Workload
from bench.workloads.embedding import EmbeddingStep, Lookup, MeanBags
from bench.workloads.images import LeNet, ResNet, SmallCNN
from bench.workloads.linear import Linear
from bench.workloads.loss import CrossEntropy, LinearCrossEntropy, PointwiseLoss, Softmax
from bench.workloads.models import (
    MLP,
    Classifier,
    Inference,
    Prediction,
    ReluStep,
    SequenceStep,
    SigmoidStep,
)
from bench.workloads.one_hot import OneHot
from bench.workloads.recurrent import GATES, Cell, Recurrent
from bench.workloads.sequences import LSTMClassifier, TextCNN, Transformer

# A draw over these is drawn again. They keep a call of PyTorch to some tens of milliseconds.
MOST_FLOPS = 1.5e9
MOST_MODEL_FLOPS = 8e9
MOST_BYTES = 32e6
MOST_HIDDEN_VALUES = 4e6  # in an array that a cost leaves out, as a whole table or the logits


class Dice(random.Random):
    """Sizes are log-uniform: 1 to 10 is as likely as 1,000 to 10,000."""

    def size(self, low: int, high: int) -> int:
        return int(math.exp(self.uniform(math.log(low), math.log(high + 1))))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def batch(self) -> int:
        return self.size(1, 100_000)

    def classes(self) -> int:
        return self.size(2, 100_000)

    def width(self) -> int:
        """From 1 to 1,000, and not a multiple of the widest vector."""
        width = self.size(1, 1000)
        return width + 1 if width % 16 == 0 else width

    def partner(self, size: int) -> int:
        """A second dimension of 2 to 100,000 for an array that its cost leaves out."""
        return self.size(2, min(100_000, int(MOST_HIDDEN_VALUES / size)))


def _one_hot(dice: Dice) -> Workload:
    return OneHot(dice.batch(), dice.classes())


def _cross_entropy(dice: Dice) -> Workload:
    return CrossEntropy(
        dice.batch(),
        dice.classes(),
        weighted=dice.chance(0.3),
        smoothing=0.1 if dice.chance(0.3) else 0.0,
        soft=dice.chance(0.2),
    )


def _softmax(dice: Dice) -> Workload:
    return Softmax(dice.choice(["softmax", "log_softmax"]), dice.batch(), dice.classes())


def _pointwise_loss(dice: Dice) -> Workload:
    functions = ["binary_cross_entropy", "binary_cross_entropy_with_logits", "mse_loss", "l1_loss"]
    return PointwiseLoss(dice.choice(functions), dice.size(1, 2_000_000))


def _linear(dice: Dice) -> Workload:
    return Linear(dice.batch(), dice.width(), dice.width())


def _linear_loss(dice: Dice) -> Workload:
    rows = dice.batch()
    return LinearCrossEntropy(rows, dice.width(), dice.partner(rows))


def _embedding(dice: Dice) -> Workload:
    count, width, bag = dice.batch(), dice.width(), dice.size(1, 100)
    rows, skewed = dice.partner(width), dice.chance(0.5)
    workloads = [
        Lookup(count, rows, width),
        MeanBags(math.ceil(count / bag) * bag, rows, width, bag),
        EmbeddingStep(count, rows, width, "SGD", sparse=dice.chance(0.5)),
        EmbeddingStep(count, rows, width, "Adam"),
        EmbeddingStep(count, rows, width, "SparseAdam", sparse=True),
    ]
    return replace(dice.choice(workloads), skewed=skewed)


def _cell(dice: Dice) -> Workload:
    return Cell(dice.choice(list(GATES)), dice.batch(), dice.width(), dice.width())


def _recurrent(dice: Dice) -> Workload:
    return Recurrent(
        dice.choice(list(GATES)),
        steps=dice.size(1, 300),
        batch=dice.size(1, 1000),
        features=dice.width(),
        hidden=dice.width(),
        layers=2 if dice.chance(0.25) else 1,
        bidirectional=dice.chance(0.3),
        packed=dice.chance(0.3),
    )


def _model(dice: Dice) -> Workload:
    classes = dice.size(2, 1000)
    widths = (*(dice.width() for _ in range(dice.randint(1, 3))), classes)
    sequence = (dice.width(), dice.width(), classes, dice.size(1, 100), dice.size(1, 1000))
    workloads = [
        SigmoidStep(dice.batch()),
        ReluStep(widths, dice.batch()),
        SequenceStep(dice.size(2, 10_000), *sequence),
        Prediction(widths, dice.batch()),
    ]
    return dice.choice(workloads)


FAMILIES: dict[str, Callable[[Dice], Workload]] = {
    "one-hot": _one_hot,
    "cross-entropy": _cross_entropy,
    "softmax": _softmax,
    "pointwise-loss": _pointwise_loss,
    "linear": _linear,
    "linear-loss": _linear_loss,
    "embedding": _embedding,
    "cell": _cell,
    "recurrent": _recurrent,
    "model": _model,
}


def _lenet(dice: Dice) -> Classifier:
    filters, hidden = (dice.size(4, 32), dice.size(8, 64)), (dice.size(50, 500), dice.size(30, 200))
    return LeNet(
        channels=dice.choice([1, 3]), side=dice.size(16, 64), filters=filters, hidden=hidden
    )


def _small_cnn(dice: Dice) -> Classifier:
    filters, hidden = (dice.size(8, 64), dice.size(16, 128)), dice.size(32, 512)
    return SmallCNN(
        channels=dice.choice([1, 3]), side=dice.size(12, 64), filters=filters, hidden=hidden
    )


def _resnet(dice: Dice) -> Classifier:
    return ResNet(side=dice.size(16, 96), width=dice.size(8, 64), blocks=dice.randint(1, 4))


def _text_cnn(dice: Dice) -> Classifier:
    return TextCNN(
        length=dice.size(12, 400),
        vocabulary=dice.size(1000, 50_000),
        width=dice.size(32, 300),
        filters=dice.size(16, 256),
        kernels=tuple(sorted(dice.sample(range(2, 8), dice.randint(1, 3)))),
    )


def _transformer(dice: Dice) -> Classifier:
    heads = dice.size(1, 12)
    width = heads * dice.size(16, 64)
    return Transformer(
        length=dice.size(12, 512),
        vocabulary=dice.size(1000, 50_000),
        width=width,
        layers=dice.randint(1, 4),
        heads=heads,
        inner=width * dice.randint(2, 4),
        activation=dice.choice(["relu", "gelu"]),
    )


def _mlp(dice: Dice) -> Classifier:
    return MLP(widths=tuple(dice.size(32, 2048) for _ in range(dice.randint(2, 4))))


def _lstm(dice: Dice) -> Classifier:
    return LSTMClassifier(
        length=dice.size(10, 300), features=dice.size(8, 300), hidden=dice.size(32, 512)
    )


_ARCHITECTURES = {
    "lenet": _lenet,
    "small-cnn": _small_cnn,
    "resnet": _resnet,
    "text-cnn": _text_cnn,
    "transformer": _transformer,
    "mlp": _mlp,
    "lstm": _lstm,
}

# A training step of each architecture, and predictions with any of them.
MODEL_FAMILIES = [*_ARCHITECTURES, "prediction"]


def _draw_models(family: str, dice: Dice) -> Iterator[Workload]:
    predicts = family == "prediction"
    while True:
        model = _ARCHITECTURES[dice.choice(list(_ARCHITECTURES)) if predicts else family](dice)
        batch = dice.size(1 if predicts else 8, 256)
        model = replace(model, batch=batch, classes=dice.size(2, 100))
        workload = Inference(model) if predicts else model
        if workload.cost().flops <= MOST_MODEL_FLOPS:
            yield workload


def draw(family: str, seed: int, threads: int) -> Iterator[tuple[Workload, int]]:
    """Endless workloads with their thread counts, the same whichever other families are drawn."""
    dice = Dice(f"{family} {seed}")
    if family in MODEL_FAMILIES:
        yield from zip(_draw_models(family, dice), repeat(threads))
    while True:
        workload = FAMILIES[family](dice)
        cost = workload.cost()
        if cost.flops <= MOST_FLOPS and cost.nbytes <= MOST_BYTES:
            dtype = "float64" if dice.chance(0.2) else "float32"
            yield replace(workload, dtype=dtype), 1 if dice.chance(0.3) else threads
