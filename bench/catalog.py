"""Every listed benchmark, with its target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from bench.workloads import rest
from bench.workloads.base import Workload
from bench.workloads.embedding import EmbeddingStep, Lookup, MeanBags
from bench.workloads.images import LeNet, ResNet, SmallCNN
from bench.workloads.linear import Matmul
from bench.workloads.loss import CrossEntropy, LinearCrossEntropy, PointwiseLoss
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
from bench.workloads.recurrent import Cell, Recurrent
from bench.workloads.sequences import LSTMClassifier, TextCNN, Transformer


class Metric(StrEnum):
    """What a target is stated in."""

    SPEEDUP = "speed-up over stock PyTorch"
    OVER_BEST = "speed-up over PyTorch at its best"
    SHARE = "share of the FMA peak"
    MICROSECONDS = "microseconds per call"
    MEGABYTES = "MB beyond inputs and gradients"


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    target: float
    metric: Metric = Metric.SPEEDUP


_MILLION = 1_000_000
_TABLE = (8192, 50_000, 128)
_HEAD = (2048, 256, 32_768)
_MLP = (784, 256, 128, 10)

# The whole models, each with the target of its training step.
MODELS: dict[str, tuple[Classifier, float]] = {
    "LeNet-5": (LeNet(), 2.7),
    "small CNN": (SmallCNN(), 2.5),
    "ResNet-20": (ResNet(), 1.6),
    "text CNN": (TextCNN(), 2.4),
    "2-layer transformer": (Transformer(batch=32), 3),
    "6-layer transformer": (
        Transformer(
            batch=32,
            length=32,
            vocabulary=30_522,
            width=384,
            layers=6,
            heads=12,
            inner=1536,
            activation="gelu",
        ),
        2.1,
    ),
    "MLP": (MLP(batch=512), 1.3),
    "LSTM": (LSTMClassifier(), 1.35),
}

# The targets of the training steps under autocast, over PyTorch's own.
_BFLOAT16_TARGETS = {
    "train LeNet-5": 2.7,
    "train small CNN": 2.2,
    "train ResNet-20": 1.6,
    "train text CNN": 2.8,
    "train 2-layer transformer": 3.5,
    "train 6-layer transformer": 2.3,
    "train MLP": 1.4,
    "train LSTM": 2,
}

_TRAINING = [
    Case(f"train {name}", model, target, Metric.OVER_BEST)
    for name, (model, target) in MODELS.items()
]

_PREDICTION = [
    Case(f"predict {name}", Inference(model), 1.5, Metric.OVER_BEST)
    for name, (model, _) in MODELS.items()
]

_CORE = [
    Case("one-hot 64x10", OneHot(64, 10), 2.5),
    Case("one-hot 4096x1000", OneHot(4096, 1000), 1.3),
    Case("one-hot 1Mx16", OneHot(_MILLION, 16), 9),
    Case("cross-entropy 64x10", CrossEntropy(64, 10), 5),
    Case("cross-entropy 65536x10", CrossEntropy(65_536, 10), 25),
    Case("cross-entropy 4096x1000", CrossEntropy(4096, 1000), 4.5),
    Case("cross-entropy 512x50000", CrossEntropy(512, 50_000), 13),
    Case("BCE with logits 1M", PointwiseLoss("binary_cross_entropy_with_logits", _MILLION), 4),
    Case("MSE 1M", PointwiseLoss("mse_loss", _MILLION), 2.5),
    Case("linear + loss 2048x256 to 32768", LinearCrossEntropy(*_HEAD), 3.2),
    Case("embedding lookup, forward", Lookup(*_TABLE), 1),
    Case("embedding mean bags of 32, forward", MeanBags(*_TABLE, bag=32), 1.7),
    Case("embedding + SGD", EmbeddingStep(*_TABLE, "SGD"), 10),
    Case("embedding + SGD, sparse=True", EmbeddingStep(*_TABLE, "SGD", sparse=True), 1.8),
    Case("embedding + Adam", EmbeddingStep(*_TABLE, "Adam"), 1.7),
    Case(
        "embedding + SparseAdam, 1Mx64",
        EmbeddingStep(65_536, _MILLION, 64, "SparseAdam", sparse=True),
        7,
    ),
    Case("RNNCell 32x128, forward", Cell("RNN", 32, 128, 128), 2.5),
    Case("RNN (5, 1, 4, 4)", Recurrent("RNN", 5, 1, 4, 4), 10),
    Case("RNN (20, 32, 64, 128)", Recurrent("RNN", 20, 32, 64, 128), 4.5),
    Case("GRU (20, 32, 64, 128)", Recurrent("GRU", 20, 32, 64, 128), 4.5),
    Case("LSTM (20, 32, 64, 128)", Recurrent("LSTM", 20, 32, 64, 128), 1.25),
    Case("GRU (100, 64, 128, 256)", Recurrent("GRU", 100, 64, 128, 256), 2.7),
    Case("LSTM (100, 64, 128, 256)", Recurrent("LSTM", 100, 64, 128, 256), 1.45),
    Case("step 8-6-4-1, batch 759", SigmoidStep(759), 7),
    Case("step 8-6-4-1, batch 32", SigmoidStep(32), 8),
    Case("step 784-256-128-10, batch 64", ReluStep(_MLP, 64), 2.2),
    Case("step 784-256-128-10, batch 512", ReluStep(_MLP, 512), 2.2),
    Case("step GRU classifier, batch 64", SequenceStep(128, 64, 128, 18, steps=16, batch=64), 3.5),
    Case("predict 784-256-128-10, one row", Prediction(_MLP, 1), 3),
]

_MATMUL = [
    Case(f"matmul {m}x{k}x{n} {layout}", Matmul(m, k, n, layout), 0.85, Metric.SHARE)
    for m, k, n in [
        (256, 128, 128),
        (512, 784, 256),
        (1000, 300, 700),
        (1024, 1024, 1024),
        (2048, 2048, 2048),
    ]
    for layout in ("NN", "NT", "TN", "TT")
]

_MEMORY = [
    Case("peak memory", LinearCrossEntropy(*_HEAD), 80, Metric.MEGABYTES),
    Case(
        "peak memory, PyTorch chunked",
        LinearCrossEntropy(*_HEAD, chunked=True),
        80,
        Metric.MEGABYTES,
    ),
]

# At these batch sizes the arithmetic takes well under a microsecond: the time is all overhead.
_OVERHEAD = [
    Case(f"overhead 8-6-4-1, batch {batch}", SigmoidStep(batch), 15, Metric.MICROSECONDS)
    for batch in (1, 32)
]


def _rest_of_a_step() -> Iterator[Case]:
    for shape, logits, dataset in [
        ((32, 64), (64, 10), (759, 8)),
        ((2048, 512), (65_536, 10), (10_000, 784)),
    ]:
        workloads = {
            **{name: rest.Activation(*shape, name) for name in ("ReLU", "Sigmoid", "Tanh", "GELU")},
            **{name: rest.Normalization(*shape, name) for name in ("LayerNorm", "BatchNorm1d")},
            "Dropout": rest.Dropout(*shape),
            "arithmetic": rest.Arithmetic(*shape),
            "mean": rest.Mean(*shape),
            "cat": rest.Cat(*shape),
            "index columns": rest.Slice(*shape),
            "index rows": rest.IndexRows(*shape),
            "clip_grad_norm_": rest.ClipGradNorm(*shape),
            "accuracy": rest.Accuracy(*logits),
            "DataLoader epoch": rest.Epoch(*dataset),
        }
        for name, workload in workloads.items():
            yield Case(f"{name} {workload.rows}x{workload.width}", workload, 1)


GROUPS = {
    "training": _TRAINING,
    "prediction": _PREDICTION,
    "core": _CORE,
    "matmul": _MATMUL,
    "memory": _MEMORY,
    "overhead": _OVERHEAD,
    "rest": list(_rest_of_a_step()),
}


def in_bfloat16(case: Case) -> Case:
    """The row of a whole model, under autocast."""
    if case.metric is not Metric.OVER_BEST:
        raise ValueError(f"--bfloat16 is for whole models, and {case.name!r} is not one")
    target = _BFLOAT16_TARGETS.get(case.name, case.target)
    return Case(
        f"{case.name}, bfloat16", replace(case.workload, bfloat16=True), target, case.metric
    )


def select(filters: Sequence[str]) -> list[tuple[str, Case]]:
    """(group, case) for each case that a filter names: by its group, "all" or part of its name."""

    def matches(word: str, group: str, case: Case) -> bool:
        if word in GROUPS:
            return word == group
        return word == "all" or word.lower() in case.name.lower()

    everything = [(group, case) for group, cases in GROUPS.items() for case in cases]
    for word in filters:
        if not any(matches(word, *entry) for entry in everything):
            raise ValueError(f"no benchmark matches {word!r}; --list shows their names")
    return [entry for entry in everything if any(matches(word, *entry) for word in filters)]
