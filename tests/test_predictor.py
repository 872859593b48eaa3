"""`Predictor`, the saved form, and sharing a model between threads."""

import copy
import pickle
import pickletools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastcls
from fastcls import Predictor, SequenceClassifier, TabularClassifier, TextClassifier
from fastcls.models.module import NetworkModule
from fastcls.predictor.layers import LAYERS
from fastcls.predictor.model import Model
from fastcls.predictor.steps import STEPS

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=300)
TEXTS = [f"{['ant', 'bee', 'cow'][y]} number {i % 11}" for i, y in enumerate(Y)]
ROWS = [
    {
        "note": text,
        "size": y + RNG.normal(),
        "shop": f"s{i % 70}",
        "day": f"2024-01-{i % 28 + 1:02}",
    }
    for i, (text, y) in enumerate(zip(TEXTS, Y.tolist(), strict=True))
]
MODELS = {
    "table": (TabularClassifier(text=["note"], hidden_sizes=[8, 8], epochs=3), ROWS),
    "text": (TextClassifier(), TEXTS),
    "sequence": (SequenceClassifier(hidden_size=4, embedding_size=4, epochs=2), TEXTS),
}


@pytest.fixture(params=MODELS)
def fitted(request):
    model, X = MODELS[request.param]
    return copy.copy(model).set_params(random_state=0).fit(X, Y), X


def test_a_file_and_a_pickle_predict_as_the_estimator_does(fitted, tmp_path):
    model, X = fitted
    model.save(tmp_path / "model", {"owner": "me"})
    loaded = Predictor.load(tmp_path / "model")
    assert loaded.metadata_ == {"owner": "me"}
    for predictor in (loaded, pickle.loads(pickle.dumps(loaded)), model.predictor()):
        np.testing.assert_array_equal(predictor.predict_proba(X), model.predict_proba(X))
        np.testing.assert_array_equal(predictor.predict(X), model.predict(X))
        np.testing.assert_allclose(predictor.predict_proba(X[0]), model.predict_proba(X)[:1], 1e-4)
        assert predictor.classes_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="read-only"):
        loaded.classes_[0] = 5


def test_it_needs_only_the_base_install(fitted, tmp_path):
    model, X = fitted
    model.save(tmp_path / "model", {"rows": X[:5], "expected": model.predict_proba(X[:5])})
    program = """
import sys, fastcls, numpy as np
predictor = fastcls.Predictor.load(sys.argv[1])
saved = predictor.metadata_
np.testing.assert_array_equal(predictor.predict_proba(saved["rows"]), saved["expected"])
heavy = {"pandas", "scipy", "pyarrow", "sklearn", "narwhals", "tqdm"}
heavy |= {"fastcls.training", "fastcls.nn", "fastcls.optim", "fastcls.utils"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "model"], check=True)


def test_a_pickle_names_no_private_class(fitted):
    model, X = fitted
    for public in (model.partial_fit(X, Y), model.predictor()):
        names = [text for _, text, _ in pickletools.genops(pickle.dumps(public, 2))]
        ours = {name for name in names if isinstance(name, str) and name.startswith("fastcls.")}
        assert {name.split()[1] for name in ours} == {type(public).__name__}, ours


def test_a_pickle_goes_on_training_as_the_original_does(fitted):
    model, X = fitted
    twin = pickle.loads(pickle.dumps(model.partial_fit(X, Y)))
    np.testing.assert_array_equal(*(m.partial_fit(X, Y).predict_proba(X) for m in (model, twin)))


def test_a_predictor_is_not_changed_by_later_training(fitted):
    model, X = fitted
    predictor = model.predictor()
    before = predictor.predict_proba(X)
    for _ in range(3):
        model.partial_fit(X, (Y + 1) % 3)
    np.testing.assert_array_equal(predictor.predict_proba(X), before)
    assert not np.array_equal(model.predict_proba(X), before)


def test_partial_fit_does_not_copy_a_model_that_no_predictor_holds(fitted):
    model, X = fitted
    held = model._trainer.model
    model.predict(X)
    assert model.partial_fit(X, Y)._trainer.model is held


def test_threads_predict_while_another_trains(fitted):
    model, X = fitted
    twin, rounds = copy.deepcopy(model), 12
    states = [twin.predict_proba(X)]
    states += [twin.partial_fit(X, Y).predict_proba(X) for _ in range(rounds)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            training = pool.submit(lambda: [model.partial_fit(X, Y) for _ in range(rounds)])
            seen = list(pool.map(lambda _: model.predict_proba(X), range(60)))
            training.result()
    finally:
        sys.setswitchinterval(interval)
    assert all(any(np.array_equal(own, state) for state in states) for own in seen)
    np.testing.assert_array_equal(model.predict_proba(X), states[-1])


def test_training_and_each_member_compute_what_predicting_does():
    estimator = copy.copy(MODELS["table"][0]).set_params(members=3).fit(ROWS, Y)
    model = estimator._trainer.model
    network, batch = model.network, model.features(model.encoding.encode(ROWS))[np.arange(50)]
    members = [network.member(i)(batch) for i in range(3)]
    np.testing.assert_allclose(
        NetworkModule(network)(batch).detach(), np.hstack(members), 1e-5, 1e-6
    )
    np.testing.assert_allclose(network(batch), np.mean(members, 0), 1e-5, 1e-6)


def test_the_manual_lists_every_step_and_layer():
    page = (Path(__file__).parents[1] / "docs" / "model-format.md").read_text("utf-8")
    assert not [name for name in LAYERS | STEPS if f"`{name}`" not in page]


def test_a_layer_of_a_later_version_asks_for_an_upgrade():
    state = TextClassifier().fit(TEXTS, Y)._trainer.model.state()
    state["layers"].append({"type": "later", "name": "x", "inputs": ["ngrams"], "options": {}})
    with pytest.raises(ValueError, match=r"'later'.*upgrade"):
        Model.from_state(state)


@pytest.mark.parametrize("kind", [TextClassifier, SequenceClassifier])
def test_a_model_of_one_named_column_finds_it_among_others(kind):
    frame = pd.DataFrame(ROWS)
    predictor = kind(epochs=1).fit(frame["note"], Y).predictor()
    expected = predictor.predict_proba(TEXTS)
    for X in (frame, ROWS, frame.to_dict("list"), pd.DataFrame({"other": TEXTS})):
        np.testing.assert_array_equal(predictor.predict_proba(X), expected)
    np.testing.assert_allclose(predictor.predict_proba(ROWS[0]), expected[:1], 1e-4)


def test_options_say_how_new_rows_are_written():
    prices = np.arange(1, 2000, 7) / 100
    predictor = TabularClassifier(epochs=2).fit({"price": prices}, prices > 9).predictor()
    for cell, options, value in (
        ("1,234", {"decimal": "comma"}, 1.234),
        ("-", {"missing": ["-"]}, None),
    ):
        expected = predictor.predict_proba({"price": value})
        np.testing.assert_array_equal(predictor.predict_proba({"price": cell}, **options), expected)


@pytest.mark.parametrize("width", [3000, 200_000])
def test_a_wide_sparse_matrix_is_learned(width):
    rng, rows = np.random.default_rng(0), 3000
    useful, noise = rng.integers(40, size=(rows, 1)), rng.integers(40, width, size=(rows, 5))
    columns = np.hstack([useful, noise]).ravel()
    X = sparse.csr_array((np.ones(len(columns)), columns, np.arange(rows + 1) * 6), (rows, width))
    y = useful[:, 0] % 3
    model = TabularClassifier(random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.98
    np.testing.assert_allclose(
        model.predict_proba(X[:2].toarray()), model.predict_proba(X[:2]), 1e-5
    )


def test_fit_takes_a_frame_with_a_column_of_booleans():
    frame = pd.DataFrame({"size": RNG.normal(size=64), "member": RNG.random(64) < 0.5})
    losses = []
    for x in (frame, frame.to_numpy(np.float32)):
        fastcls.manual_seed(0)
        model = fastcls.nn.Linear(2, 3)
        options = {"optimizer": fastcls.optim.SGD(model.parameters(), 0.1), "epochs": 2}
        losses.append(
            fastcls.fit(model, (x, Y[:64]), loss=fastcls.nn.CrossEntropyLoss(), **options)
        )
    assert losses[0]["loss"] == losses[1]["loss"]
