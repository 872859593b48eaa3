import copy

import numpy as np
import pytest
from fitting import X, Y, network, run, same_weights

import fastcls
from fastcls import nn, optim
from fastcls.nn import functional as F
from fastcls.optim import lr_scheduler
from fastcls.training import accuracy, batches
from fastcls.training.ranks import SingleProcess
from fastcls.utils.data import DataLoader, TensorDataset


def test_equals_a_hand_written_loop():
    expected = network(0.2)
    optimizer = optim.Adam(expected.parameters(), 0.01)
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.9)
    for _ in range(3):
        total = 0
        for rows in fastcls.randperm(200).split(48):
            optimizer.zero_grad()
            loss = F.cross_entropy(expected(X[rows.numpy()]), Y[rows.numpy()])
            loss.backward()
            nn.utils.clip_grad_norm_(expected.parameters(), 0.1)
            optimizer.step()
            scheduler.step()
            total += loss.item() * len(rows)

    model = network(0.2)
    optimizer = optim.Adam(model.parameters(), 0.01)
    scheduler = lr_scheduler.ExponentialLR(optimizer, 0.9)
    history = run(model, optimizer=optimizer, scheduler=scheduler, batch_size=48, clip_norm=0.1)
    assert same_weights(model, expected)
    assert history["step"] == [5, 10, 15]
    assert history["loss"][-1] == pytest.approx(total / 200)
    assert not model.training


def test_arrays_lists_maps_and_loaders_train_alike(tmp_path):
    np.save(tmp_path / "x.npy", X)
    expected = run(shuffle=False)["loss"]
    for x in (np.load(tmp_path / "x.npy", mmap_mode="r"), X.tolist(), X.astype(">f8")):
        assert run(data=(x, Y), shuffle=False)["loss"] == expected
    loader = DataLoader(TensorDataset(fastcls.tensor(X), fastcls.tensor(Y)), batch_size=64)
    assert run(data=loader)["loss"] == expected


def test_a_large_map_is_read_in_blocks_and_gives_each_row_once(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 7 * 8)
    monkeypatch.setattr(batches, "_WINDOW_BYTES", 100 * 8)
    rows = np.memmap(tmp_path / "rows", np.int64, "w+", shape=1000)
    rows[:] = range(1000)
    seen = np.concatenate([x.numpy() for (x,) in batches.ArrayBatches([rows], None, 32, True)])
    assert sorted(seen) == list(range(1000))
    assert len(set(seen[:100] // 7)) <= 16
    assert np.ptp(seen[:32]) > 500


def test_several_inputs_reach_the_model():
    class Difference(nn.Linear):
        def forward(self, a, b):
            return super().forward(a - b)

    history = run(Difference(5, 2), (2 * X, X, Y), lr=0.05, epochs=10)
    assert history["loss"][-1] < 0.55


def test_stops_early_and_restores_the_best_weights():
    model = network()
    options = {"validation": (X[40:], Y[40:]), "metrics": {"accuracy": accuracy}}
    history = run(model, (X[:40], Y[:40]), epochs=500, patience=4, **options)
    best = history.best_epoch
    assert len(history["loss"]) == best + 5 < 500
    logits = model(X[40:])
    assert F.cross_entropy(logits, Y[40:]).item() == pytest.approx(min(history["val_loss"]))
    assert (logits.argmax(1).numpy() == Y[40:]).mean() == pytest.approx(
        history["val_accuracy"][best]
    )


def test_a_held_out_share_is_random_and_never_trained_on():
    seen = {True: set(), False: set()}

    class Spy(nn.Linear):
        def forward(self, x):
            seen[self.training] |= set(x.numpy()[:, 0])
            return super().forward(x)

    run(Spy(1, 2), (np.arange(200.0)[:, None], Y), validation=0.25)
    assert len(seen[False]) == 50
    assert seen[True] == set(range(200)) - seen[False]
    assert min(seen[False]) < 50 < 150 < max(seen[False])


def test_a_schedule_can_step_by_epoch():
    model = network()
    optimizer = optim.SGD(model.parameters(), 1.0)
    scheduler = lr_scheduler.StepLR(optimizer, 1, 0.5)
    history = run(model, optimizer=optimizer, scheduler=scheduler, scheduler_interval="epoch")
    assert history["lr"] == [1, 0.5, 0.25]


def test_a_nan_loss_names_the_step_and_the_cause_and_spares_the_weights():
    x, model = X.copy(), network()
    x[70, 2] = np.nan
    with pytest.raises(FloatingPointError, match="nan at step 2, in epoch 1: the batch's input"):
        run(model, (x, Y), shuffle=False)
    assert all(p.isfinite().all() for p in model.parameters())
    with pytest.raises(FloatingPointError, match="diverged; lower the learning rate from 1e"):
        run(model, optimizer=optim.SGD(model.parameters(), 1e20))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": (X, Y[1:])}, r"\[200, 199\] rows"),
        ({"data": X}, "must be .x, y. or a loader"),
        ({"data": iter([(X, Y)])}, "iterator"),
        ({"data": [(X, Y)], "batch_size": 8}, "the loader's to set"),
        ({"data": [(X, Y)], "validation": 0.1}, "cannot be held out"),
        ({"validation": 1.0}, "between 0 and 1"),
        ({"patience": 2}, "needs validation"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, "tensor of one number"),
        ({"epochs": 0}, "epochs is 0"),
        ({"batch_size": 2.5}, "batch_size is 2.5"),
        ({"checkpoint": "no/such/folder/run"}, "does not exist"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        run(**options)


def test_progress(capsys):
    run()
    assert capsys.readouterr() == ("", "")
    run(progress=True)
    assert "100%" in capsys.readouterr().err
    fractions = []
    run(progress=fractions.append)
    assert fractions == sorted(fractions)
    assert 0 < fractions[0] < fractions[-1] == 1


def test_a_second_rank_stays_quiet_and_stops_with_the_first(tmp_path, capsys):
    class Second(optim.SGD, SingleProcess):
        rank, world_size, calls = 1, 2, 0

        def synchronize(self):
            self.calls += 1

        def average(self, value):
            return value or 0.5  # the other rank votes to stop

    model = network()
    optimizer = Second(model.parameters(), 0.1)
    options = {"checkpoint": tmp_path / "run", "progress": True, "clip_norm": 1}
    assert run(model, optimizer=optimizer, **options)["step"] == [optimizer.calls] == [4]
    assert capsys.readouterr().err == ""
    assert not list(tmp_path.iterdir())


def test_history_plots_both_losses():
    from matplotlib.figure import Figure

    history = copy.deepcopy(run(validation=0.2))
    training, validation, _ = history.plot(Figure().subplots()).lines
    assert list(training.get_ydata()) == history["loss"]
    assert list(validation.get_ydata()) == history["val_loss"]


def test_accuracy_of_single_logits():
    assert (
        accuracy(np.array([[2.0], [-1.0], [3.0], [-4.0]]), np.array([[1], [1], [1], [0]])) == 0.75
    )


def test_a_validation_loss_of_nan_stops_the_run():
    held = X.copy()
    held[3, 0] = np.nan
    with pytest.raises(FloatingPointError, match="validation loss is nan after epoch 1"):
        run(validation=(held, Y), patience=1)


def test_a_list_of_inputs_and_labels_is_no_loader():
    assert run(data=[X.tolist(), Y.tolist()])["loss"] == run()["loss"]
