"""What `fit` reports, and whether it trains, must not depend on how rows fall into batches."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from fitting import X, Y, run
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

import fastcls
from fastcls import nn, optim, training
from fastcls.nn import functional as F
from fastcls.training import accuracy
from fastcls.utils.data import DataLoader, TensorDataset

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(size=(60, 3)).astype(np.float32)
LABELS = np.repeat([0, 1, 2], [30, 10, 20])
PADDED = np.where(np.arange(60) < 12, -100, LABELS)
CHANCES = RNG.dirichlet(np.ones(3), 60).astype(np.float32)
WEIGHT = np.array([1, 15, 0.5], np.float32)


class Unchanged(nn.Module):
    def __init__(self):
        super().__init__()
        self.zero = nn.Parameter(fastcls.zeros(()))

    def forward(self, x):
        return x + self.zero


def figures(data, model=None, **options):
    """Return the history of one epoch that learns nothing, with `data` for validation too."""
    model = model or Unchanged()
    options = {"loss": F.cross_entropy, "validation": data, **options}
    history = fastcls.fit(
        model, data, optimizer=optim.SGD(model.parameters(), 0), epochs=1, **options
    )
    return {name: values[0] for name, values in history.items()}


# Each makes a loss from PyTorch's or fastcls's `nn`, and the class weights.
LOSSES = {
    "weights": (lambda nn, w: nn.CrossEntropyLoss(w, label_smoothing=0.1), LABELS),
    "ignored": (lambda nn, w: nn.functional.cross_entropy, PADDED),
    "ignored class": (lambda nn, w: nn.NLLLoss(w, ignore_index=2), LABELS),
    "partial": (lambda nn, w: partial(nn.functional.cross_entropy, weight=w), PADDED),
    "sum": (lambda nn, w: nn.CrossEntropyLoss(w, reduction="sum"), PADDED),
    "probabilities": (lambda nn, w: nn.CrossEntropyLoss(w), CHANCES),
    "binary": (lambda nn, w: nn.BCEWithLogitsLoss(pos_weight=w), CHANCES),
    "squared sum": (lambda nn, w: partial(nn.functional.mse_loss, reduction="sum"), CHANCES),
    "batchmean": (lambda nn, w: nn.KLDivLoss(reduction="batchmean"), CHANCES),
}
ORDERS = st.sampled_from([range(60), range(59, -1, -1)]) | st.permutations(range(60))


@pytest.mark.parametrize("kind", LOSSES)
@settings(max_examples=15)
@given(ORDERS, st.integers(1, 61))
def test_losses_are_those_of_the_whole_set(kind, order, batch_size):
    torch = pytest.importorskip("torch")
    make, target = LOSSES[kind]
    double = [torch.tensor(a.astype(float) if a.dtype.kind == "f" else a) for a in (LOGITS, target)]
    expected = make(torch.nn, torch.tensor(WEIGHT).double())(*double).item()
    loss, rows = make(nn, fastcls.tensor(WEIGHT)), (LOGITS[list(order)], target[list(order)])
    metrics = {"wrapped": lambda output, target: loss(output, target)}
    found = figures(rows, loss=loss, batch_size=batch_size, shuffle=False, metrics=metrics)
    for name in ("loss", "val_loss", "val_wrapped"):
        assert found[name] == pytest.approx(expected, rel=1e-5, abs=1e-6), name
    found = figures(rows, loss=metrics["wrapped"], batch_size=batch_size, shuffle=False)
    assert found["loss"] == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("batch_size", [1, 7, 60])
@pytest.mark.parametrize(
    "loss",
    [
        lambda o, t: 3 * F.cross_entropy(o, t, fastcls.tensor(WEIGHT)) + 0.25,
        lambda o, t: (F.cross_entropy(o, t) - F.nll_loss(2 * o, t)) / 2,
        lambda o, t: F.mse_loss(o[:, 0], o[:, 1], weight=(t == 1) * 9.0 + (t == 2)),
        lambda o, t: F.kl_div(o, o.softmax(1), reduction="sum"),
        lambda o, t: F.cross_entropy(o, t, reduction="sum") / len(t),
        lambda o, t: F.cross_entropy(o, t, reduction="none").mean(),
    ],
)
def test_the_training_loss_of_a_formula_is_that_of_the_whole_set(loss, batch_size):
    found = figures((LOGITS, PADDED), loss=loss, batch_size=batch_size, shuffle=False)
    expected = loss(fastcls.tensor(LOGITS), fastcls.tensor(PADDED)).item()
    assert (found["loss"], found["val_loss"]) == pytest.approx((expected, expected), rel=1e-5)


@settings(max_examples=15)
@given(ORDERS, st.integers(1, 61))
def test_any_function_gets_its_value_over_the_whole_set(order, batch_size):
    def loss(output, target):
        return F.cross_entropy(output, target, fastcls.tensor(WEIGHT))

    metrics = {
        "f1": lambda output, target: f1_score(target, output.argmax(1), average="macro"),
        "auc": lambda output, target: roc_auc_score(target.numpy() == 1, output[:, 1].numpy()),
    }
    rows = LOGITS[list(order)], LABELS[list(order)]
    found = figures(rows, loss=loss, batch_size=batch_size, metrics=metrics)
    for name, function in {**metrics, "loss": loss}.items():
        expected = float(function(fastcls.tensor(LOGITS), fastcls.tensor(LABELS)))
        assert found[f"val_{name}"] == pytest.approx(expected, rel=1e-6)


def test_accuracy_leaves_out_ignored_targets():
    right = LOGITS.argmax(1) == LABELS
    assert accuracy(LOGITS, PADDED) == right[12:].mean()
    options = {"metrics": {"accuracy": accuracy}, "batch_size": 7}
    assert figures((LOGITS, PADDED), **options)["val_accuracy"] == right[12:].mean()
    found = figures((LOGITS, LABELS), loss=nn.CrossEntropyLoss(ignore_index=0), **options)
    assert found["val_accuracy"] == right[30:].mean()


def test_sequences_padded_to_different_lengths():
    def by_token(output, target):
        return F.cross_entropy(output.reshape(-1, 3), target.reshape(-1), fastcls.tensor(WEIGHT))

    batches = [
        (fastcls.tensor(LOGITS[a:b].reshape(2, -1, 3)), fastcls.tensor(PADDED[a:b].reshape(2, -1)))
        for a, b in [(0, 20), (20, 24), (24, 30), (30, 60)]
    ]
    expected = by_token(fastcls.tensor(LOGITS), fastcls.tensor(PADDED)).item()
    metrics = {"length": lambda output, target: target.shape[1]}
    found = figures(batches, loss=by_token, metrics=metrics)
    assert found["val_loss"] == pytest.approx(expected)
    assert found["val_length"] == 60 / 8
    classes_second = [(output.permute(0, 2, 1), target) for output, target in batches]
    found = figures(classes_second, loss=nn.CrossEntropyLoss(fastcls.tensor(WEIGHT)))
    assert found["loss"] == found["val_loss"] == pytest.approx(expected)


@pytest.mark.parametrize("extra", [lambda x: {"twice": 2 * x, "none": None}, lambda x: "text"])
def test_an_output_may_be_more_than_a_tensor(extra):
    class Pair(Unchanged):
        def forward(self, x):
            return super().forward(x), extra(x)

    found = figures(
        (LOGITS, LABELS), Pair(), loss=lambda o, t: F.cross_entropy(o[0], t), batch_size=7
    )
    assert found["val_loss"] == pytest.approx(F.cross_entropy(LOGITS, LABELS).item())


def test_a_loss_with_a_head_is_evaluated_a_batch_at_a_time():
    loss, largest = nn.LinearCrossEntropyLoss(3, 3, weight=fastcls.tensor(WEIGHT)), []
    metrics = {"accuracy": accuracy, "rows": training.RowMean(lambda o, t: len(t))}
    forward = loss.linear.forward
    loss.linear.forward = lambda x: largest.append(len(x)) or forward(x)
    found = figures((LOGITS, PADDED), loss=loss, metrics=metrics, batch_size=6)
    assert found["val_loss"] == pytest.approx(loss(LOGITS, PADDED).item())
    assert found["val_accuracy"] == accuracy(forward(LOGITS).detach(), PADDED)
    assert found["val_rows"] == max(largest) == 6


@pytest.mark.parametrize("loss", [F.cross_entropy, lambda o, t: F.cross_entropy(o, t)])
def test_large_outputs_are_not_held_in_memory(monkeypatch, loss):
    monkeypatch.setattr("fastcls.training.predictions.MEMORY_BYTES", 1 << 18)
    monkeypatch.setattr("fastcls.training.validation._CHUNK_BYTES", 1 << 18)
    logits, labels = RNG.normal(size=(8000, 500)).astype(np.float32), np.arange(8000) % 500
    tracemalloc.start()
    found = figures((logits, labels), loss=loss, shuffle=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 5
    assert found["val_loss"] == pytest.approx(F.cross_entropy(logits, labels).item())


def test_data_that_is_all_ignored_is_refused():
    with pytest.raises(ValueError, match="only rows whose targets the loss ignores"):
        figures((LOGITS[:12], PADDED[:12]))


def rows_in(*sizes):
    ends = np.cumsum(sizes)
    return [
        (X[end - size : end], Y[end - size : end]) for size, end in zip(sizes, ends, strict=True)
    ]


@pytest.mark.parametrize(
    ("options", "rows", "steps"),
    [
        ({"data": (X[:129], Y[:129])}, 129, 3),
        ({"data": (X[:5], Y[:5]), "batch_size": 2}, 5, 3),
        ({"data": (X[:130], Y[:130]), "validation": 0.001}, 129, 3),
        ({"data": DataLoader(TensorDataset(X[:65], Y[:65]), 32, shuffle=True)}, 65, 3),
        ({"data": rows_in(1, 8, 1, 1, 8)}, 19, 5),
    ],
)
def test_batch_norm_trains_with_a_batch_of_one_row(options, rows, steps):
    seen = set()

    class Spy(nn.Linear):
        def forward(self, x):
            seen.update(np.asarray(x)[:, 0] if self.training else ())
            return super().forward(x)

    model = nn.Sequential(Spy(5, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
    assert run(model, epochs=1, **options)["step"] == [steps]
    assert len(seen) == rows
