"""Classifiers with a tiny random encoder, frozen or fine-tuned, in Python and as commands."""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import Page, probabilities_in
from sklearn.base import clone
from test_distributed import MPIEXEC, launch
from tiny_encoders import make_model, pooled

import fastcls
from fastcls import Predictor, TabularClassifier, TextClassifier
from fastcls.cli import main
from fastcls.estimators import load
from fastcls.models import fine_tuning, tuning_batches
from fastcls.predictor.encoder import Encoder, shareable_name
from fastcls.pretrained import TextEncoder, load_encoder

pytestmark = pytest.mark.whole_model
both_ways = pytest.mark.parametrize("fine_tune", [False, True])
SAVED = Path(__file__).parent / "saved" / "encoders"
CLUES = np.array(["fine film", "dull plot", "capital of"])


def reviews(rows, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(rows) % 3
    filler = rng.choice(["the", "is", "a", "and", "but", "one", "what", "cast"], (rows, 4))
    return [
        f"{' '.join(own)} {clue}" for own, clue in zip(filler, CLUES[labels], strict=True)
    ], labels


X, Y = reviews(90)
NEW_X, NEW_Y = reviews(30, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    make_model(folder := tmp_path_factory.mktemp("encoder"))
    return folder


@pytest.fixture(scope="module")
def classifier(folder):
    return partial(TextClassifier, encoder=load_encoder(folder), epochs=3, random_state=0)


def weights_of(model):
    return model._trainer.model.encoder.network.weights


@both_ways
def test_the_head_learns_what_the_ngrams_cannot_see(classifier, fine_tune):
    # Both orders have the same words, and the n-grams are of single words, so they score 0.5.
    texts, labels = reviews(240)[0], np.arange(240) % 2
    texts = [f"{'good thin' if y else 'thin good'} {x}" for x, y in zip(texts, labels, strict=True)]
    blind = {"word_ngrams": (1, 1), "char_ngrams": None}
    model = classifier(fine_tune=fine_tune, epochs=20, learning_rate=3e-3, **blind)
    assert model.fit(texts[:180], labels[:180]).score(texts[180:], labels[180:]) > 0.7
    assert model.validation_["accuracy"] > 0.7
    before, after = model.encoder.network.weights, weights_of(model)
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {name for name in before if fine_tune and name.startswith("blocks.")}


@both_ways
def test_a_file_a_pickle_and_a_clone_need_no_encoder_folder(fine_tune, tmp_path):
    make_model(source := tmp_path / "encoder")
    model = TextClassifier(encoder=source, fine_tune=fine_tune, epochs=2, random_state=0).fit(X, Y)
    expected = model.predict_proba(NEW_X)
    assert np.array_equal(clone(model).fit(X, Y).predict_proba(NEW_X), expected)
    source.rename(tmp_path / "gone")
    model.save(path := tmp_path / "model")
    for other in (Predictor.load(path), load(path), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict_proba(NEW_X), expected)
    np.testing.assert_allclose(model.predict_proba(NEW_X[0]), expected[:1], atol=1e-6)
    assert model.predict_proba([]).shape == (0, 3)

    loaded = load(path)
    for _ in range(8):
        loaded.partial_fit([*X[:30], *["good cast"] * 10], [*Y[:30], *[3] * 10])
    assert loaded.predict("good cast") == 3
    assert loaded.score(NEW_X, NEW_Y) > 0.9


@pytest.mark.parametrize("given", [str, Path, load_encoder])
def test_a_file_holds_no_absolute_path_of_the_encoder(given, folder, tmp_path):
    model = TextClassifier(encoder=given(folder), fine_tune=True, epochs=1).fit(X, Y)
    model.save(path := tmp_path / "model")
    assert bytes(folder.parent) not in path.read_bytes()
    assert bytes(folder.parent) not in pickle.dumps(model.predictor())
    with pytest.raises(FileNotFoundError, match=f"'./{folder.name}': there is no such folder$"):
        load(path).fit(X, Y)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("owner/tiny", "owner/tiny"),
        (Path("models/tiny"), "./models/tiny"),
        ("~someone/tiny/", "./tiny"),
        ("../client/tiny", "./tiny"),
    ],
)
def test_the_saved_name_of_an_encoder(given, expected):
    assert shareable_name(given) == shareable_name(expected) == expected


def test_a_loaded_model_fits_again_with_its_frozen_encoder(classifier, folder, tmp_path):
    model = classifier(encoder=load_encoder(folder, prefix="the ", max_length=9)).fit(X, Y)
    model.save(tmp_path / "model")
    again = clone(load(tmp_path / "model")).fit(X, Y)
    assert np.array_equal(again.predict_proba(NEW_X), model.predict_proba(NEW_X))


def test_without_an_encoder_a_model_has_none():
    assert "encoder" not in TextClassifier().fit(X, Y)._trainer.model.state()


@both_ways
@pytest.mark.parametrize(
    "arguments",
    [
        {"sample_weight": np.arange(90) % 4},
        {"groups": np.arange(90) // 3},
        {"X_val": NEW_X, "y_val": NEW_Y},
        {"y": np.eye(3, dtype=int)[Y]},
        {"X": [None, "", np.nan, "cast " * 900, *X[4:]]},
        {"X": pd.DataFrame({"review": X})},
    ],
    ids=["weights", "groups", "X_val", "multi-label", "odd texts", "frame"],
)
def test_the_arguments_of_fit(classifier, fine_tune, arguments):
    model = classifier(fine_tune=fine_tune).fit(**{"X": X, "y": Y} | arguments)
    assert (model.predict_proba(NEW_X).argmax(1) == NEW_Y).mean() > 0.9
    assert np.isfinite(model.predict_proba([None, "", "film " * 900])).all()


@both_ways
def test_class_weights_shift_the_odds(classifier, fine_tune):
    plain, weighted = (
        classifier(fine_tune=fine_tune, class_weight=own).fit(X, Y).predict_log_proba(NEW_X)
        for own in (None, {0: 9})
    )
    np.testing.assert_allclose(np.diff(plain - weighted)[:, 0], np.log(9), atol=1e-3)


@both_ways
@pytest.mark.parametrize("labels", [[0, 1], [0] * 19 + [1]])
def test_tiny_data(classifier, fine_tune, labels):
    texts = [*(f"fine film {'a ' * i}" for i in range(len(labels) - 1)), "dull plot"]
    model = classifier(fine_tune=fine_tune, epochs=None).fit(texts, labels)
    first, last = model.predict_proba([texts[0], texts[-1]])[:, 1]
    assert first < last


def test_the_encoder_has_a_say_where_no_rows_can_be_held_out(classifier):
    model = classifier(epochs=None, learning_rate=0.05, char_ngrams=None)  # a very confident head
    model.fit(["film", "cast", "dull", "thin"], [0, 0, 1, 1])
    # The encoder's tokenizer drops accents, while to the n-grams these are unknown words.
    first, second = model.predict_proba(["fílm", "dúll"])[:, 1]
    assert first < 0.45 and second > 0.55


@both_ways
def test_a_text_is_embedded_once_and_progress_is_reported(classifier, fine_tune, monkeypatch):
    seen, done, embed = [], [], Encoder.embed

    def counting(self, texts, progress):
        seen.extend(texts)
        return embed(self, texts, progress)

    monkeypatch.setattr(Encoder, "embed", counting)
    texts, labels = reviews(400)
    texts = [f"{text} {i}" for i, text in enumerate(texts)]
    model = classifier(fine_tune=fine_tune, progress=done.append)
    model.fit(texts, labels, X_val=NEW_X, y_val=NEW_Y)
    assert sorted(seen) == sorted(texts + NEW_X)
    assert done == sorted(done)
    assert done[-1] == 1


def test_a_stream_starts_from_one_row(classifier):
    model = classifier().partial_fit(X[:1], Y[:1])
    for _ in range(10):
        model.partial_fit(X, Y)
    assert model.score(NEW_X, NEW_Y) > 0.9


def test_the_text_columns_of_a_table(folder, tmp_path):
    frame = pd.DataFrame({"size": np.arange(90.0), "a": X, "b": X[::-1]})
    model = TabularClassifier(encoder=folder, text=["a", "b"], random_state=0).fit(frame, Y)
    model.save(tmp_path / "model")
    (step,) = (own for own in fastcls.load(tmp_path / "model")["steps"] if own["type"] == "embed")
    assert step["inputs"] == ["sparse.0", "sparse.1", "encoder"]
    new = pd.DataFrame({"size": 1.0, "a": NEW_X, "b": None})
    assert (Predictor.load(tmp_path / "model").predict(new) == NEW_Y).mean() > 0.8
    assert model.partial_fit(new, NEW_Y).score(frame, Y) > 0.9
    stream = clone(model).partial_fit(frame[:2], Y[:2]).partial_fit(frame, Y)
    assert stream.predict_proba(new).shape == (30, 3)


def test_refusals(classifier, folder, tmp_path):
    table = pd.DataFrame({"size": np.arange(90.0)})
    for attempt, message in [
        (lambda: TextClassifier(fine_tune=True).fit(X, Y), "no encoder to fine-tune"),
        (lambda: classifier(encoder=3).fit(X, Y), "encoder is 3"),
        (lambda: classifier(fine_tune="no").fit(X, Y), "True or False"),
        (lambda: classifier(fine_tune=True).partial_fit(X, Y), "needs all rows at once"),
        (lambda: classifier().fit(X, Y, checkpoint=tmp_path / "run"), "is for fine_tune=True"),
        (lambda: TabularClassifier(encoder=folder).fit(table, Y), "none was read as text"),
        (lambda: TabularClassifier(encoder=folder, fine_tune=True).fit(table, Y), "frozen"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


@pytest.mark.parametrize("name", ["frozen", "fine_tuned", "table"])
def test_saved_models_predict_as_before(name):
    model = load(SAVED / f"{name}.fastcls")
    rows, expected = model.metadata_["rows"], model.metadata_["probabilities"]
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda saved: saved.pop("encoder"),
        lambda saved: saved["steps"][0]["options"].update(gain=np.inf),
        lambda saved: saved["steps"][0]["options"].update(center=np.zeros(3, np.float32)),
        lambda saved: saved["steps"][0]["inputs"].reverse(),
    ],
)
def test_a_damaged_file_is_refused(spoil, tmp_path):
    spoil(saved := fastcls.load(SAVED / "frozen.fastcls"))
    fastcls.save(saved, tmp_path / "model")
    with pytest.raises(ValueError, match="not a whole classifier"):
        Predictor.load(tmp_path / "model")


# Fine-tuning


def test_fine_tuning_follows_the_loss_curve_of_transformers(tmp_path, monkeypatch):
    reference, steps, loss = make_model(tmp_path), [], fine_tuning.FineTuningGroup.loss
    forward, head = fine_tuning.TunedClassifier.forward, {}

    def watched_forward(self, tokens):
        own = self.weight, self.bias, self._center
        head.setdefault("start", [torch.tensor(each.detach().numpy()) for each in own])
        head["gain"], head["tokens"] = self._gain, tokens
        return forward(self, tokens)

    def watched_loss(self, logits, share):
        value = loss(self, logits, share)
        steps.append((head["tokens"], self.targets.labels[share.rows], value.item()))
        return value

    monkeypatch.setattr(fine_tuning.TunedClassifier, "forward", watched_forward)
    monkeypatch.setattr(fine_tuning.FineTuningGroup, "loss", watched_loss)
    monkeypatch.setattr(fine_tuning, "autocast", partial(fastcls.autocast, enabled=False))
    labels = np.random.default_rng(0).permutation(Y)
    model = TextClassifier(encoder=tmp_path, fine_tune=True, learning_rate=2e-3, random_state=0)
    model.fit(X, labels)

    weight, bias, center = head["start"]
    weights = [weight.requires_grad_(), bias.requires_grad_(), *reference.encoder.parameters()]
    optimizer, expected = torch.optim.AdamW(weights), []
    for step, (tokens, target, _) in enumerate(steps):
        done = (step + 0.5) / len(steps)
        optimizer.param_groups[0]["lr"] = 2e-3 * min(10 * done, (1 - done) / 0.9)
        mask = torch.arange(tokens.lengths.max()) < torch.tensor(tokens.lengths)[:, None]
        ids = torch.ones(mask.shape).long().masked_scatter(mask, torch.tensor(tokens.ids).long())
        x = (torch.nn.functional.normalize(pooled(reference, ids, mask)) - center) * head["gain"]
        value = torch.nn.functional.cross_entropy(x @ weight.T + bias, torch.tensor(target).long())
        optimizer.zero_grad()
        value.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        expected.append(value.item())
    assert len(steps) >= 25
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose([value for *_, value in steps], expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_plan_draws_every_row_and_holds_some_out_at_first(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 40))
    rows = size * int(rng.integers(2, 90))
    lengths, is_held_out = 2 + rng.geometric(4.0**-seed, rows), np.arange(rows) % 7 == 0
    plan = tuning_batches.plan_batches(lengths, None, is_held_out, size, 2 * rows // size, rng)
    assert (np.bincount(plan.rows) == 2).all()
    assert not is_held_out[plan.rows[: plan.bounds[plan.held_out_until]]].any()
    assert plan.held_out_until in plan.stages
    assert (plan.bounds[-1], plan.stages[-1]) == (2 * rows, len(plan.bounds) - 1)
    assert 0 < np.diff(plan.bounds).min() <= np.diff(plan.bounds).max() <= size
    assert 0 < np.diff(plan.stages).min() <= np.diff(plan.stages).max() <= 100


def test_long_texts_take_bounded_steps_that_read_different_windows(classifier, monkeypatch):
    batches, forward = [], TextEncoder.forward
    monkeypatch.setattr(TextEncoder, "forward", lambda m, t: batches.append(t) or forward(m, t))
    texts = [" ".join(reviews(400, seed)[0]) for seed in range(6)]
    classifier(fine_tune=True).fit(texts, [0, 1] * 3)
    assert max(len(tokens.ids) for tokens in batches) <= 1024
    assert len({tokens.ids.tobytes() for tokens in batches}) == len(batches) == 18


def interrupt_at(step, monkeypatch):
    """Press Ctrl-C once, in that step from now. Return the list that counts the steps."""
    steps, loss = [], fine_tuning.FineTuningGroup.loss

    def counting(*arguments):
        steps.append(None)
        if len(steps) == step:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(fine_tuning.FineTuningGroup, "loss", counting)
    monkeypatch.setattr(tuning_batches, "_STAGE_STEPS", 2)
    return steps


@pytest.mark.parametrize(("holdout", "step"), [("random", 4), ("random", 17), ("last", 20)])
def test_a_resumed_run_gives_the_same_bits(classifier, holdout, step, tmp_path, monkeypatch):
    data, steps = reviews(180), interrupt_at(step, monkeypatch)
    model = classifier(fine_tune=True, holdout=holdout, random_state=None)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, checkpoint=tmp_path / "run")
    model.fit(*data, checkpoint=tmp_path / "run")
    in_two_runs = len(steps)
    whole = clone(model).set_params(random_state=0).fit(*data)
    assert np.array_equal(model.predict_proba(NEW_X), whole.predict_proba(NEW_X))
    assert model.validation_ == whole.validation_
    assert in_two_runs - (len(steps) - in_two_runs) <= 2


def test_the_checkpoint_of_another_run_is_refused(classifier, tmp_path):
    path = tmp_path / "run"
    classifier(fine_tune=True).fit(X, Y, checkpoint=path)
    before = path.read_bytes()
    make_model(tmp_path / "other", initializer_range=0.5)
    for settings, arguments, cause in [
        ({}, {"X": [f"{X[0]} dull", *X[1:]]}, "texts"),
        ({}, {"y": np.roll(Y, 1)}, "labels"),
        ({}, {"X_val": NEW_X, "y_val": NEW_Y}, "validation"),
        ({"encoder": tmp_path / "other"}, {}, "texts|encoder"),
        ({"epochs": 4}, {}, "epochs"),
        ({"random_state": 1}, {}, "random_state"),
        ({"learning_rate": 0.01}, {}, "lr"),
    ]:
        with pytest.raises(ValueError, match=f"does not suit this run .*({cause})"):
            classifier(fine_tune=True, **settings).fit(
                **{"X": X, "y": Y} | arguments, checkpoint=path
            )
    assert path.read_bytes() == before


# The commands


@pytest.fixture
def command(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": X, "label": Y}).to_csv("reviews.csv", index=False)
    return f"train reviews.csv -t label --encoder {folder} --set epochs=3".split()


def test_the_command_resumes_and_says_what_the_model_is(command, classifier, monkeypatch, capsys):
    interrupt_at(4, monkeypatch)
    assert main([*command, "--fine-tune"]) == 130
    assert "the same command resumes from model.fastcls.checkpoint" in capsys.readouterr().err
    assert main([*command, "--fine-tune"]) == 0
    assert "resuming from" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["model.fastcls", "reviews.csv"]
    assert main(["predict", "model.fastcls", "reviews.csv"]) == 0
    expected = classifier(fine_tune=True).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(probabilities_in(capsys.readouterr().out), expected, atol=1e-4)
    assert main(["info", "model.fastcls"]) == 0
    assert "A TextClassifier with the fine-tuned encoder" in capsys.readouterr().out


def test_the_command_on_a_table(command, capsys):
    frame = pd.DataFrame({"size": np.arange(90.0) % 7, "text": X, "label": Y})
    frame.to_csv("reviews.csv", index=False)
    assert main([*command, "--text", "text", "--fine-tune"]) == 1
    assert "keeps its encoder frozen" in capsys.readouterr().err
    assert main([*command, "--text", "text"]) == 0
    assert main(["evaluate", "model.fastcls", "reviews.csv", "--report", "page.html"]) == 0
    assert "TabularClassifier with the frozen encoder" in " ".join(Page("page.html").texts)


@pytest.mark.skipif(not MPIEXEC, reason="needs the mpi4py and mpich packages")
def test_ranks_share_the_batches_and_one_writes(command, monkeypatch):
    # Batches of two leave one of the three ranks without a text. Products stay in float32.
    command = [*command[:-1], "epochs=1", "--set", "batch_size=2", "--fine-tune"]
    script = """if True:
        import functools, sys, fastcls.cli, fastcls.models.fine_tuning as module
        module.autocast = functools.partial(module.autocast, enabled=False)
        sys.exit(fastcls.cli.main())"""
    result = launch(3, "-c", script, *command, "-o", "shared")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Trained a") == 1
    monkeypatch.setattr(fine_tuning, "autocast", partial(fastcls.autocast, enabled=False))
    assert main([*command, "-o", "alone"]) == 0
    assert sorted(path.name for path in Path().iterdir()) == ["alone", "reviews.csv", "shared"]
    shared, alone = (load(name) for name in ("shared", "alone"))
    np.testing.assert_allclose(shared.predict_proba(NEW_X), alone.predict_proba(NEW_X), atol=1e-3)
    np.testing.assert_allclose(shared.history_["loss"], alone.history_["loss"], rtol=1e-3)
    assert "mpi4py.MPI" not in sys.modules


@pytest.mark.skipif(not MPIEXEC, reason="needs the mpi4py and mpich packages")
def test_ranks_with_other_labels_are_refused(folder):
    script = """if True:
        import sys
        from fastcls.distributed import rank
        from fastcls.models.settings import TextSettings
        from fastcls.models.trainer import Trainer
        settings = TextSettings(encoder=sys.argv[1], fine_tune=True)
        Trainer.fit(settings, ["fine", "dull"], [rank, 1 - rank])"""
    result = launch(2, "-c", script, folder)
    assert result.returncode
    assert "all ranks must fine-tune alike, but one has other labels" in result.stderr
