"""Whole PyTorch scripts give PyTorch's results with only the import changed."""

import re
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from porting import EXAMPLES, run

import fastcls
from fastcls import nn
from fastcls.optim import lr_scheduler
from fastcls.utils.data import DataLoader, TensorDataset

SCRIPTS = sorted((Path(__file__).parent / "scripts").glob("*.py"))
NUMBER = re.compile(r"-?\d+\.?\d*(?:e-?\d+)?")
LIBRARIES = ("torch", "fastcls")


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_script_prints_the_same_under_both_libraries(script, capsys):
    pytest.importorskip("torch")
    printed = []
    for library in LIBRARIES:
        names = run(script, library=library)
        assert names["torch"].__name__ == library
        assert names["nn"].__name__ == f"{library}.nn"
        printed.append(capsys.readouterr().out)
    assert NUMBER.sub("#", printed[1]) == NUMBER.sub("#", printed[0])
    expected, actual = (np.array(NUMBER.findall(text), float) for text in printed)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)
    assert actual[-1] > 0.75  # each ends with its accuracy


@pytest.mark.filterwarnings("ignore:size_average")
def test_diabetes_follows_pytorch_for_10000_epochs(data):
    pytest.importorskip("torch")
    expected, actual = (
        run(EXAMPLES / "diabetes.py", data / "diabetes.csv.gz", library=library)["losses"]
        for library in LIBRARIES
    )
    assert len(actual) == 10_000
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)
    assert actual[-1] < 0.47


def first_surname_losses(library, cell, data):
    example = run(EXAMPLES / "surnames.py", library=library, name="surnames")
    torch, pairs = example["torch"], example["read"](data / "names_train.csv.gz")
    languages = sorted({language for _, language in pairs})
    torch.manual_seed(0)
    model = example["Classifier"](cell, len(languages))
    loader = example["DataLoader"](example["encode"](pairs, languages), 128, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    return list(islice(example["training"](model, loader, optimizer), 100))


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_surnames_follow_pytorch_for_100_steps(cell, data):
    pytest.importorskip("torch")
    expected, actual = (first_surname_losses(library, cell, data) for library in LIBRARIES)
    assert len(actual) == 100
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)


def test_surnames_reach_83_percent(data, capsys):
    run(EXAMPLES / "surnames.py", data)
    assert float(NUMBER.findall(capsys.readouterr().out)[-1]) >= 83


class Noisy(nn.Module):
    """Has every kind of state: row gradients, running statistics and dropout masks."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(30, 6)
        self.gru = nn.GRU(6, 8, num_layers=2, dropout=0.3, batch_first=True)
        self.head = nn.Sequential(nn.BatchNorm1d(8), nn.Dropout(0.4), nn.Linear(8, 3))

    def forward(self, ids):
        return self.head(self.gru(self.embedding(ids))[1][-1] + 0.1 * fastcls.randn(3).sum())


RECIPES = {
    "adamw, one cycle": (
        lambda params: fastcls.optim.AdamW(params, amsgrad=True),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=20),
    ),
    "sgd, cosine": (
        lambda params: fastcls.optim.SGD(params, 0.1, momentum=0.9, nesterov=True),
        lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 20),
    ),
    "adagrad, warm-up": (
        lambda params: fastcls.optim.Adagrad(params, 0.1, lr_decay=0.01),
        lambda optimizer: lr_scheduler.LinearLR(optimizer, total_iters=15),
    ),
    "rmsprop, lambda": (
        lambda params: fastcls.optim.RMSprop(params, momentum=0.5, centered=True),
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step)),
    ),
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_resuming_gives_the_same_bits_as_not_stopping(recipe, tmp_path):
    rows = TensorDataset(fastcls.randint(30, (70, 5)), fastcls.randint(3, (70,)))
    make_optimizer, make_schedule = RECIPES[recipe]

    def train(seed, epochs, resume_from=None):
        fastcls.manual_seed(seed)
        model = Noisy()
        optimizer = make_optimizer(model.parameters())
        schedule = make_schedule(optimizer)
        parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
        if resume_from:
            checkpoint = fastcls.load(resume_from)
            for name, part in parts.items():
                part.load_state_dict(checkpoint[name])
            fastcls.set_rng_state(checkpoint["random"])
        for _ in range(epochs):
            for ids, labels in DataLoader(rows, 16, shuffle=True):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(ids), labels).backward()
                optimizer.step()
                schedule.step()
        path = tmp_path / f"{seed}-{epochs}.safetensors"
        states = {name: part.state_dict() for name, part in parts.items()}
        fastcls.save({**states, "random": fastcls.get_rng_state()}, path)
        return path

    unbroken, halfway = train(seed=1, epochs=4), train(seed=1, epochs=2)
    resumed = train(seed=2, epochs=2, resume_from=halfway)
    assert resumed.read_bytes() == unbroken.read_bytes() != halfway.read_bytes()
