import copy
import random
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fitting import X, Y, network, run, same_weights

import fastcls
from fastcls import nn, optim
from fastcls.nn import functional as F
from fastcls.optim import lr_scheduler
from fastcls.utils import data
from fastcls.utils.data import DataLoader, TensorDataset

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("plateau", [False, True])
def test_resumes_exactly(tmp_path, plateau):
    def train(seed, **options):
        model = network(0.3)
        fastcls.manual_seed(seed)
        optimizer = optim.Adam(model.parameters(), 0.05)
        if plateau:
            scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
        else:
            scheduler = lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=30)
        options = {"scheduler": scheduler, "validation": 0.2, "patience": 9, "epochs": 8} | options
        history = run(model, optimizer=optimizer, **options)
        del history["seconds"]
        return model, history

    expected, whole = train(5)
    train(5, checkpoint=tmp_path / "run", epochs=5)
    model, resumed = train(6, checkpoint=tmp_path / "run")
    assert resumed == whole
    assert len(set(whole["lr"])) > 1
    assert same_weights(model, expected)


def test_a_checkpoint_of_the_first_format_still_resumes(tmp_path):
    train, checkpoint = runpy.run_path(SAVED / "make.py")["run"], tmp_path / "run"
    shutil.copy(SAVED / "checkpoint.safetensors", checkpoint)
    earlier = fastcls.load(checkpoint)["history"]
    _, history = train(checkpoint, epochs=4)
    assert history["seconds"][:2] == earlier["seconds"]  # so these two were not run again
    assert history["loss"] == pytest.approx([0.448167, 0.308868, 0.274996, 0.467590], abs=1e-4)


def test_the_checkpoint_of_another_run_is_refused_and_changes_nothing(tmp_path):
    run(checkpoint=tmp_path / "run", epochs=1)
    for model, kind, cause in (
        (network(), optim.SGD, "it has Adam and no scheduler, not SGD and no scheduler"),
        (
            nn.Sequential(*network()[:3], nn.Identity(), nn.Linear(32, 2)),
            optim.Adam,
            "missing keys",
        ),
    ):
        before, optimizer = copy.deepcopy(model), kind(model.parameters(), 0.5)
        random = fastcls.get_rng_state()
        with pytest.raises(ValueError, match=f"does not suit this run .*{cause}"):
            run(model, optimizer=optimizer, checkpoint=tmp_path / "run")
        assert same_weights(model, before) and fastcls.equal(random, fastcls.get_rng_state())
        assert optimizer.param_groups[0]["lr"] == 0.5 and not optimizer.state


@pytest.mark.parametrize(
    "edit",
    [
        {"history": {"step": 3}},
        {"history": {}},
        {"best": ({"0.weight": X}, 0.5, 0)},
        {"split_seed": 0.5},
        {"optimizer": {"state": {}, "param_groups": [{"params": [0, 1, 2, 3], "maximize": []}]}},
        {"model": None},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_an_edited_checkpoint_is_refused(tmp_path, edit):
    run(checkpoint=tmp_path / "run", epochs=1)
    fastcls.save(fastcls.load(tmp_path / "run") | edit, tmp_path / "run")
    with pytest.raises(ValueError, match="does not suit this run"):
        run(checkpoint=tmp_path / "run")


def test_a_checkpoint_resumes_whatever_a_callback_recorded(tmp_path):
    def note(history):
        history.record(norm=fastcls.ones(()), phase="warm")
        history.setdefault("alarms", [])

    run(checkpoint=tmp_path / "run", epochs=1, callbacks=[note])
    history = run(checkpoint=tmp_path / "run", epochs=2, callbacks=[note])
    assert history["phase"] == ["warm"] * 2 and history["norm"] == [1, 1]


def test_another_file_is_not_overwritten_by_a_checkpoint(tmp_path):
    fastcls.save({"mine": 1}, tmp_path / "file")
    with pytest.raises(ValueError, match="not a checkpoint"):
        run(checkpoint=tmp_path / "file")
    assert fastcls.load(tmp_path / "file") == {"mine": 1}


def test_a_checkpoint_of_the_second_format_still_resumes(tmp_path):
    train, checkpoint = runpy.run_path(SAVED / "make_checkpoint_2.py")["run"], tmp_path / "run"
    shutil.copy(SAVED / "checkpoint_2.safetensors", checkpoint)
    earlier = fastcls.load(checkpoint)["history"]
    history = train(checkpoint, epochs=4)
    assert history["seconds"][:2] == earlier["seconds"]
    assert history["val_loss"][:2] == earlier["val_loss"]
    # The bias before the batch norm has a gradient of rounding errors, which Adam makes into steps.
    # Those reach the validation loss, through the running mean, but not the training loss.
    assert history["loss"] == pytest.approx(train(None, epochs=4)["loss"], abs=1e-5)


def with_weights_outside(kind, seed):
    """Return a model, a loss with weights of its own, an optimizer, and all that they learn."""
    fastcls.manual_seed(seed)
    model = nn.Sequential(nn.Linear(5, 16), nn.ReLU())
    head = nn.Sequential(nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 2))
    fused, bare = nn.LinearCrossEntropyLoss(16, 2), nn.Parameter(fastcls.randn(16, 2))
    loss, learned = {
        "module": (fused, [*fused.parameters()]),
        "closure": (lambda o, t: F.cross_entropy(head(o), t), [*head.parameters()]),
        "parameter": (lambda o, t: F.cross_entropy(o @ bare, t), [bare]),
    }[kind]
    learned += model.parameters()
    tensors = learned + [*head.buffers()] * (kind == "closure")
    return model, {"loss": loss, "optimizer": optim.Adam(learned, 0.05)}, tensors


@pytest.mark.parametrize("kind", ["module", "closure", "parameter"])
def test_resumes_weights_outside_the_model(tmp_path, kind):
    def train(seed, **options):
        model, parts, tensors = with_weights_outside(kind, seed)
        history = run(model, validation=0.2, patience=9, **parts, **options)
        return history["loss"], history["val_loss"], [tensor.tolist() for tensor in tensors]

    train(1, epochs=3, checkpoint=tmp_path / "run")
    assert train(2, epochs=6, checkpoint=tmp_path / "run") == train(1, epochs=6)


@pytest.mark.parametrize("kind", ["module", "closure", "parameter"])
def test_patience_restores_weights_outside_the_model(kind):
    model, parts, tensors = with_weights_outside(kind, 1)
    seen = []
    options = {"validation": (X[40:], Y[40:]), "epochs": 500, "patience": 3, **parts}
    options["callbacks"] = [lambda _: seen.append([tensor.tolist() for tensor in tensors])]
    history = run(model, (X[:40], Y[:40]), **options)
    assert [tensor.tolist() for tensor in tensors] == seen[history.best_epoch] != seen[-1]


class Noisy(nn.Linear):
    """Has a generator, and extra state that it changes in place."""

    def __init__(self):
        super().__init__(5, 2)
        self.generator, self.log = seeded(), {"steps": []}

    def forward(self, x):
        if self.training:
            self.log["steps"].append(1)
            x = x + fastcls.randn(x.shape, generator=self.generator) / len(self.log["steps"])
        return super().forward(x)

    def get_extra_state(self):
        return self.log

    def set_extra_state(self, state):
        self.log = state


def test_extra_state_is_resumed_and_restored(tmp_path):
    def train(**options):
        fastcls.manual_seed(0)
        model = Noisy()
        history = run(model, lr=0.5, validation=(X[:20], Y[:20]), patience=2, **options)
        assert len(model.log["steps"]) == history["step"][history.best_epoch]
        return history["loss"]

    train(epochs=2, checkpoint=tmp_path / "run")
    assert train(epochs=99, checkpoint=tmp_path / "run") == train(epochs=99)


def seeded():
    return fastcls.Generator().manual_seed(3)


class Order:
    """A sampler whose epoch is `function(self)`."""

    def __init__(self, function, **attributes):
        vars(self).update(attributes, function=function)

    def __iter__(self):
        return iter(self.function(self))


def by_epoch(self):
    self.epoch += 1
    return np.random.default_rng(self.epoch).permutation(200).tolist()


def in_place(self):
    for bucket in self.buckets:
        random.shuffle(bucket)
    return [i for bucket in self.buckets for i in bucket]


class WithStateDict:
    def __init__(self):
        self.counter = iter(range(99))

    def __iter__(self):
        return iter(np.roll(np.arange(200), 7 * next(self.counter)).tolist())

    def state_dict(self):
        return {"next": next(copy.copy(self.counter))}

    def load_state_dict(self, state):
        self.counter = iter(range(state["next"], 99))


class Augmented(data.Dataset):
    def __init__(self, x=X):
        self.x, self.rng = x, np.random.default_rng(0)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return self.x[i] + self.rng.normal(size=5).astype(np.float32), Y[i]


ROWS = TensorDataset(X, Y)
SAMPLERS = {
    "random": lambda: data.RandomSampler(ROWS),
    "own generator": lambda: data.RandomSampler(ROWS, True, generator=seeded()),
    "subset": lambda: data.SubsetRandomSampler(range(150), seeded()),
    "weighted": lambda: data.WeightedRandomSampler(Y + 1, 200, generator=seeded()),
    "nested": lambda: Order(lambda s: s.parts[0], parts=[SAMPLERS["subset"]()]),
    "numpy": lambda: Order(lambda s: s.rng.permutation(200), rng=np.random.default_rng(0)),
    "legacy numpy": lambda: Order(lambda s: s.rng.permutation(200), rng=np.random.RandomState(0)),
    "global numpy": lambda: Order(lambda s: np.random.permutation(200)),  # noqa: NPY002
    "python": lambda: Order(lambda s: s.rng.sample(range(200), 200), rng=random.Random(0)),
    "counter": lambda: Order(by_epoch, epoch=0),
    "in place": lambda: Order(in_place, buckets=[list(range(100)), list(range(100, 200))]),
    "state_dict": WithStateDict,
}
LOADERS = {
    **{name: lambda m=m: DataLoader(ROWS, 32, sampler=m()) for name, m in SAMPLERS.items()},
    **{
        f"batches of {name}": lambda m=m: DataLoader(
            ROWS, batch_sampler=data.BatchSampler(m(), 32, False)
        )
        for name, m in SAMPLERS.items()
    },
    "shuffle": lambda: DataLoader(ROWS, 32, shuffle=True, generator=seeded()),
    "persistent": lambda: DataLoader(ROWS, 32, True, num_workers=1, persistent_workers=True),
    "augmented": lambda: DataLoader(data.Subset(Augmented(), range(99)), 32),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_resumes_any_loader_to_the_same_bits(tmp_path, kind):
    def train(**options):
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        history = run(data=LOADERS[kind](), validation=LOADERS[kind](), **options)
        return history["loss"], history["val_loss"]

    for epochs in (1, 2):
        train(epochs=epochs, checkpoint=tmp_path / "run")
    assert train(epochs=4, checkpoint=tmp_path / "run") == train(epochs=4)


def test_a_callback_with_a_state_dict_is_resumed(tmp_path):
    class Counter(WithStateDict):
        def __call__(self, history):
            history.record(count=next(self.counter))

    run(checkpoint=tmp_path / "run", epochs=2, callbacks=[Counter()])
    assert run(checkpoint=tmp_path / "run", callbacks=[Counter()])["count"] == [0, 1, 2]


def one_cell_changed():
    x = X.copy()
    x[117, 3] += 1
    return x


def scheduled(lr, gamma):
    optimizer = optim.SGD((model := network()).parameters(), lr)
    scheduler = lr_scheduler.ExponentialLR(optimizer, gamma)
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}


def weighted(weight):
    return {"loss": nn.CrossEntropyLoss(fastcls.tensor([1.0, weight]))}


def loading(dataset):
    return {"data": DataLoader(dataset, 32)}


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"data": (one_cell_changed(), Y)}, "other data"),
        ({}, {"data": (X, 1 - Y)}, "other data"),
        ({}, {"validation": 0.2}, "other data"),
        ({"validation": (X, Y)}, {"validation": (X[1:], Y[1:])}, "other data"),
        ({"data": [(X, Y)]}, {"data": [(one_cell_changed(), Y)]}, "other data"),
        (loading(ROWS), loading(TensorDataset(X, 1 - Y)), "other data"),
        (loading(Augmented()), loading(Augmented(one_cell_changed())), "other data"),
        (loading(data.Subset(ROWS, [0, 1])), loading(data.Subset(ROWS, [0, 2])), "other data"),
        ({}, {"lr": 0.5}, "lr of parameter group 0 was 0.01, not 0.5"),
        (scheduled(0.1, 0.9), scheduled(0.2, 0.9), "initial_lr .* was 0.1, not 0.2"),
        (scheduled(0.1, 0.9), scheduled(0.1, 0.5), "gamma was 0.9, not 0.5"),
        (weighted(2), weighted(3), "weight in loss"),
    ],
)
def test_other_data_and_other_settings_are_refused(tmp_path, first, second, cause):
    run(checkpoint=tmp_path / "run", epochs=1, **first)
    second = {"model": network(), **second}
    before, saved = copy.deepcopy(second["model"]), (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=f"does not suit this run .*{cause}"):
        run(checkpoint=tmp_path / "run", **second)
    assert same_weights(second["model"], before) and (tmp_path / "run").read_bytes() == saved


@pytest.mark.parametrize("kind", ["plateau", "cycle"])
def test_a_run_is_extended_in_its_own_process_after_ctrl_c(tmp_path, kind):
    def parts():
        random.seed(0)
        optimizer = optim.Adam((model := network(0.2)).parameters(), 0.3)
        if kind == "plateau":
            scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=0)
        else:
            scheduler = lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=50)
        loader = LOADERS["in place"]()
        return {"model": model, "data": loader, "optimizer": optimizer, "scheduler": scheduler}

    def interrupt(history):
        if len(history["loss"]) == 4:
            raise KeyboardInterrupt

    def at_the_second_step(output, target, calls=iter(range(99))):  # noqa: B008
        if next(calls) == 1:
            raise KeyboardInterrupt
        return F.cross_entropy(output, target)

    options = parts() | {"checkpoint": tmp_path / "run"}
    run(epochs=2, **options)
    for stop in ({"loss": at_the_second_step}, {"callbacks": [interrupt]}):
        with pytest.raises(KeyboardInterrupt):
            run(epochs=5, **options, **stop)
    assert run(epochs=6, **options)["loss"] == run(epochs=6, **parts())["loss"]


def test_a_run_that_a_callback_ended_stays_ended(tmp_path):
    ended, again = network(), network()
    run(ended, checkpoint=tmp_path / "run", callbacks=[lambda history: len(history["loss"]) == 2])
    assert len(run(again, checkpoint=tmp_path / "run", epochs=9)["loss"]) == 2
    assert same_weights(again, ended)


def test_resuming_removes_its_own_drafts_and_no_others(tmp_path):
    def kill_while_saving(name):
        program = """if True:
            import resource, signal, sys, fastcls
            save = fastcls.save
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
            save(fastcls.ones(10_000), sys.argv[1])"""
        status = subprocess.call([sys.executable, "-B", "-c", program, tmp_path / name])
        assert status == -signal.SIGXFSZ

    run(checkpoint=tmp_path / "run", epochs=1)
    kill_while_saving("another")
    before = set(tmp_path.iterdir())
    kill_while_saving("run")
    assert set(tmp_path.iterdir()) > before
    run(checkpoint=tmp_path / "run", epochs=1)
    assert set(tmp_path.iterdir()) == before
