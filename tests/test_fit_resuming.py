"""Programs as users write them must resume, and get back no more than the run's own state."""

import copy
import shutil
import warnings
from pathlib import Path
from runpy import run_path

import numpy as np
import pandas as pd
import pytest
from fitting import X, Y, network, run

import fastcls
from fastcls import nn, optim
from fastcls.nn import functional as F
from fastcls.utils import data
from fastcls.utils.data import DataLoader, TensorDataset

SAVED = Path(__file__).parent / "saved"


def test_a_split_without_a_seed_is_restored_with_all_its_parts(tmp_path):
    def train(epochs, lengths=(120, 40, 40), seed=None):
        model = network()
        fastcls.seed() if seed is None else fastcls.manual_seed(seed)
        parts = data.random_split(TensorDataset(X, Y), lengths)
        loaders = {"data": DataLoader(parts[0], 32, True), "validation": DataLoader(parts[1], 32)}
        history = run(model, epochs=epochs, checkpoint=tmp_path / "run", **loaders)
        return [part.indices for part in parts], history["seconds"][0]

    assert train(1) == train(2) == train(3)
    for other in ({"lengths": (100, 60, 40)}, {"seed": 1}):
        with pytest.raises(ValueError, match="other data"):
            train(4, **other)


class Shuffling:
    """A loader that reorders its own data in each epoch."""

    def __init__(self, x, y):
        self.x, self.y, self.epoch = x, y, 0

    def __iter__(self):
        self.epoch += 1
        order = fastcls.randperm(len(self.y)).numpy()
        self.x, self.y = self.x.take(order, axis=0), self.y[order]
        yield from zip(np.split(np.array(self.x), 4), np.split(self.y, 4), strict=True)


def test_a_loader_that_shuffles_its_own_arrays(tmp_path):
    run(data=Shuffling(X, Y), epochs=1, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="other data"):
        run(data=Shuffling(X + 1, Y), checkpoint=tmp_path / "run")
    resumed = run(data=Shuffling(X, Y), checkpoint=tmp_path / "run")
    assert resumed["loss"] == run(data=Shuffling(X, Y))["loss"]


def test_labels_are_not_restored_without_their_rows(tmp_path):
    run(data=Shuffling(pd.DataFrame(X), Y), epochs=2, checkpoint=tmp_path / "run")
    run(data=(loader := Shuffling(pd.DataFrame(X), Y)), checkpoint=tmp_path / "run")
    assert loader.epoch == 3
    assert np.array_equal(loader.y, Y[loader.x.index])


class Settings(dict):
    __getattr__ = dict.__getitem__


class Stream(data.IterableDataset):
    """Opens its source when it is first read, and adds noise from a generator without a seed."""

    def __init__(self):
        self.settings, self.rng = Settings(noise=0.1), np.random.default_rng()
        self.is_open, self.source = False, None

    def __iter__(self):
        if not self.is_open:
            self.is_open, self.source = True, TensorDataset(X, Y)
        for x, y in self.source:
            yield x + self.settings.noise * self.rng.standard_normal(5, np.float32), y


def test_a_stream_with_a_random_transform(tmp_path):
    run(data=DataLoader(Stream(), 32), epochs=1, checkpoint=tmp_path / "run")
    shutil.copy(tmp_path / "run", tmp_path / "copy")
    first, second = (
        run(data=DataLoader(Stream(), 32), checkpoint=tmp_path / name) for name in ("run", "copy")
    )
    assert first["loss"] == second["loss"]


def test_other_models_that_the_loss_can_reach_are_left_alone():
    class Trainer:
        def __init__(self):
            self.model = network()
            self.average = copy.deepcopy(self.model)

        def loss(self, output, target):
            return F.cross_entropy(output, target)

        def count(self, history):
            self.average[0].bias.data.fill_(history.epochs)

    trainer = Trainer()
    options = {"validation": (X, 1 - Y), "patience": 2, "callbacks": [trainer.count]}
    history = run(trainer.model, loss=trainer.loss, epochs=50, **options)
    assert trainer.average[0].bias[0] == history.epochs > history.best_epoch + 1


def test_a_global_module_in_a_comprehension_is_found(tmp_path):
    def train(**options):
        model, head = network(), nn.BatchNorm1d(2)
        loss = eval(
            "lambda o, t: sum(F.cross_entropy(h(o * k), t) for k in (1, 2))", {"F": F, "h": head}
        )
        optimizer = optim.SGD([*model.parameters(), *head.parameters()], 0.1)
        run(model, loss=loss, optimizer=optimizer, **options)
        return head.running_mean.tolist()

    train(epochs=1, checkpoint=tmp_path / "run")
    assert train(checkpoint=tmp_path / "run") == train()


@pytest.mark.parametrize("width", [4, 6])
def test_format_1_with_extra_state_and_another_order_of_parameters(tmp_path, width):
    train = run_path(SAVED / "make_late_member.py")["run"]
    shutil.copy(SAVED / f"late_member_{width}.safetensors", tmp_path / "run")
    earlier = fastcls.load(tmp_path / "run")["history"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        history = train(tmp_path / "run", 4, width)
    assert len(caught) == (width == 4)  # where the shapes cannot confirm the order
    assert history["seconds"][:2] == earlier["seconds"]
    assert history["loss"] == pytest.approx(train(None, 4, width)["loss"], abs=1e-5)
