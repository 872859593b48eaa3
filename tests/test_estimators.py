"""What holds for all three classifiers."""

import pickle
from enum import Enum
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastcls
from fastcls import SequenceClassifier, TabularClassifier, TextClassifier
from fastcls.estimators import load

SAVED = Path(__file__).parent / "saved"
WORDS = np.array(["ant", "bee", "cow"])
MODELS = {
    "tabular": TabularClassifier(hidden_sizes=[16], random_state=0),
    "text": TextClassifier(random_state=0),
    "sequence": SequenceClassifier(hidden_size=8, embedding_size=8, random_state=0),
}


class Task:
    """Rows that each show one of three signs, beside noise."""

    def __init__(self, kind):
        self.kind, self.model = kind, clone(MODELS[kind])

    def rows(self, signs, seed=0):
        noise = np.random.default_rng(seed).integers(8, size=len(signs))
        if self.kind == "tabular":
            return pd.DataFrame({"word": WORDS[signs], "noise": noise})
        return [f"{word} {number}" for word, number in zip(WORDS[signs], noise, strict=True)]

    def fit(self, y, signs=None, **options):
        return self.model.fit(self.rows(SIGNS if signs is None else signs), y, **options)


SIGNS = np.arange(3).repeat(80)  # sorted by label
EACH = np.arange(3)


@pytest.fixture(params=MODELS)
def task(request):
    return Task(request.param)


@pytest.mark.parametrize(
    "labels",
    [
        list(Enum("Colour", "red green blue")),
        ["b", "a", "東"],
        [7, -1, 2**60],
        [1.0, 3.0, 2.0],
        [True, False, True],
        [1, "1", "x"],
    ],
    ids=str,
)
def test_learns_labels_of_any_type(task, labels):
    model = task.fit([labels[sign] for sign in SIGNS])
    predicted = model.predict(task.rows(EACH, 1)).tolist()
    assert predicted == labels
    assert list(map(type, predicted)) == list(map(type, labels))
    probabilities = model.predict_proba(task.rows(EACH, 1))
    assert model.classes_[probabilities.argmax(1)].tolist() == labels
    np.testing.assert_allclose(probabilities.sum(1), 1, 1e-6)
    assert len({len(values) for values in model.history_.values()}) == 1
    assert model.validation_["accuracy"] == 1 > model.validation_["baseline_accuracy"]


def test_probabilities_are_calibrated(task):
    rng = np.random.default_rng(100)
    signs = rng.integers(3, size=4000)
    y = np.where(rng.random(4000) < 0.7, signs, (signs + rng.integers(1, 3, 4000)) % 3)
    task.model.set_params(epochs=3)
    probabilities = task.fit(y, signs).predict_proba(task.rows(signs, 1))
    assert probabilities.max(1).mean() == pytest.approx(0.7, abs=0.04)


def test_multi_label(task):
    table = np.array([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 0, 0]])
    model = task.fit(table[SIGNS])
    np.testing.assert_array_equal(model.predict(task.rows(EACH, 1)), table)
    np.testing.assert_allclose(model.predict_proba(task.rows(EACH, 1)), table, atol=0.1)


def test_weights_decide_between_rows_that_look_alike(task):
    def share(**options):
        return task.fit(y, **options).predict_proba(task.rows(SIGNS))[:, 1].mean()

    y = np.arange(240) % 4 == 0
    assert share() < 0.4
    assert share(sample_weight=np.where(y, 30, 1)) > 0.7
    task.model.set_params(class_weight={True: 30})
    assert share() > 0.7
    task.model.set_params(class_weight="balanced")
    assert share() == pytest.approx(0.5, abs=0.1)


def test_labels_of_rows_without_weight_have_no_effect(task):
    weights = np.arange(240) % 2
    expected = task.fit(SIGNS, sample_weight=weights).predict_proba(task.rows(EACH))
    model = task.fit(np.where(weights, SIGNS, 0), sample_weight=weights)
    np.testing.assert_array_equal(model.predict_proba(task.rows(EACH)), expected)


def test_a_class_of_one_row_and_a_handful_of_rows(task):
    assert task.fit(np.append(SIGNS[1:], 9)).predict_proba(task.rows(EACH)).shape == (3, 4)
    model = task.fit(EACH, EACH)
    assert model.predict(task.rows(EACH)).tolist() == [0, 1, 2]
    assert model.validation_ is None
    assert model.predict_proba(task.rows(EACH)[:0]).shape == (0, 3)


def test_partial_fit_learns_from_chunks_and_goes_on_after_fit(task):
    rng = np.random.default_rng(100)
    for seed in range(40):
        signs = rng.integers(3, size=64) if seed != 1 else np.zeros(5, int)
        task.model.partial_fit(task.rows(signs, seed), signs, classes=[0, 1, 2, 3])
    assert task.model.predict(task.rows(EACH)).tolist() == [0, 1, 2]
    assert len(task.model.history_["loss"]) == 40
    with pytest.raises(ValueError, match="y has 7, which is not in classes"):
        task.model.partial_fit(task.rows(EACH), [0, 1, 7])

    model = pickle.loads(pickle.dumps(task.fit(SIGNS)))
    for _ in range(60):
        model.partial_fit(task.rows(SIGNS), (SIGNS + 1) % 3)
    assert model.predict(task.rows(EACH)).tolist() == [1, 2, 0]
    assert len({len(values) for values in model.history_.values()}) == 1


def test_the_seed_alone_decides_the_model(task):
    def probabilities(threads, seed):
        fastcls.set_num_threads(threads)
        return task.model.set_params(random_state=seed).fit(X, SIGNS).predict_proba(X)

    X, threads, state = task.rows(SIGNS), fastcls.get_num_threads(), fastcls.get_rng_state()
    try:
        np.testing.assert_array_equal(probabilities(1, 0), probabilities(3, 0))
        assert not np.array_equal(probabilities(1, 0), probabilities(1, 1))
    finally:
        fastcls.set_num_threads(threads)
    assert fastcls.equal(state, fastcls.get_rng_state())


def test_a_file_and_a_pickle_hold_the_whole_model(task, tmp_path):
    task.model.set_params(progress=lambda done: None, class_weight={"ant": 2})
    model, X = task.fit(WORDS[SIGNS]), task.rows(EACH, 1)
    model.save(tmp_path / "model", {"target": "animal"})
    loaded = load(tmp_path / "model")
    assert loaded.metadata_ == {"target": "animal"}
    assert loaded.get_params() == model.set_params(progress=None).get_params()
    assert type(type(model).load(tmp_path / "model")) is type(loaded) is type(model)
    with pytest.raises(TypeError, match=r"own save\(path\)"):
        fastcls.save(model, tmp_path / "model")
    for twin in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
        assert twin.predict(X).tolist() == WORDS.tolist()
        assert (twin.history_, twin.validation_) == (model.history_, model.validation_)
        twin.partial_fit(X, WORDS)


@pytest.mark.parametrize("kind", MODELS)
def test_models_of_the_first_format_still_open(kind):
    """Each file holds some rows, and what it predicted for them when it was written."""
    model = load(SAVED / f"{kind}.fastcls")
    probabilities = model.predict_proba(model.metadata_["rows"])
    np.testing.assert_allclose(probabilities, model.metadata_["probabilities"], atol=1e-5)


def test_other_files_are_refused(tmp_path):
    whole = fastcls.load(SAVED / "text.fastcls")
    for contents, message in (
        ({"weight": 1}, "not a saved classifier"),
        (whole | {"fastcls_estimator": 99}, "later version"),
        (whole | {"kind": "Other"}, "holds a 'Other', not a TabularClassifier or"),
    ):
        fastcls.save(contents, tmp_path / "file")
        with pytest.raises(ValueError, match=message):
            load(tmp_path / "file")


def test_an_interrupted_fit_leaves_the_earlier_model(task):
    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(NotFittedError):
        task.model.predict(task.rows(EACH))
    task.fit(SIGNS).set_params(progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        task.fit(SIGNS % 2)
    assert task.model.predict(task.rows(EACH)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a"] * 3, {}, "only one class"),
        (["a", None, "b"], {}, "1 missing labels .* row 1"),
        (["a", np.nan, ""], {}, "2 missing labels"),
        (pd.Series([1, 2, None], dtype="Int64"), {}, "missing labels"),
        ([0, 1, np.inf], {}, "infinity"),
        ([0.5, 1, 2], {}, "continuous"),
        ([0, 1], {}, "3 rows, but y has 2"),
        ([[0, 1], [2, 1], [0, 0]], {}, "only 0 and 1"),
        ([["a"], ["a", "b"], []], {}, "MultiLabelBinarizer"),
        (EACH, {"sample_weight": [1, -1, 1]}, "not negative"),
        (EACH, {"sample_weight": [1, 0, 0]}, "only one class"),
    ],
)
def test_bad_targets(task, y, options, message):
    with pytest.raises(ValueError, match=message):
        task.fit(y, EACH, **options)


@pytest.mark.parametrize(
    "setting", [{"epochs": 0}, {"learning_rate": -1}, {"class_weight": {5: 2}}, {"batch_size": 1.5}]
)
def test_bad_settings(task, setting):
    task.model.set_params(**setting)
    with pytest.raises(ValueError, match=next(iter(setting))):
        task.fit(SIGNS)


def test_pipelines_and_searches(task):
    X = task.rows(SIGNS)
    pipeline = make_pipeline(FunctionTransformer(), task.model)
    assert cross_val_score(pipeline, X, WORDS[SIGNS], cv=2, scoring="neg_log_loss").min() > -0.3
    search = GridSearchCV(task.model, {"epochs": [1, 30]}, scoring="neg_log_loss", cv=2, n_jobs=2)
    assert search.fit(X, SIGNS).score(X, SIGNS) > -0.1


def test_weights_count_across_calls_of_partial_fit(task):
    model, row = task.model.set_params(class_weight={0: 20, 1: 1}), task.rows(EACH[:1])
    model.partial_fit(task.rows(SIGNS), np.arange(len(SIGNS)) % 2)
    for i in range(120):
        model.partial_fit(row, [i % 2])
    assert model.predict_proba(row)[0, 0] > 0.8


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(EACH, 3),
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.date_range("2024-01-01", periods=3).date,
        pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
        [-1, 5, 2**63 + 1],
    ],
)
def test_labels_and_column_names_of_other_types_are_saved(labels, tmp_path):
    labels, day = list(labels), pd.Timestamp("2024-01-31")
    X = pd.DataFrame({day: SIGNS})
    model = TabularClassifier(categorical=[day], class_weight={labels[0]: 2}, random_state=0)
    model.fit(X, [labels[sign] for sign in SIGNS]).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.predict(X[::80]).tolist() == labels
    assert loaded.get_params() == model.get_params()


def test_labels_that_no_file_holds_name_the_way_out(tmp_path):
    labels = np.array(list(Enum("Animal", WORDS.tolist())))
    with pytest.raises(TypeError, match=r"astype\(str\)"):
        Task("text").fit(labels[SIGNS]).save(tmp_path / "model")


def test_label_lists_of_one_length_get_the_hint():
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        TextClassifier().fit(["a", "b"], [["x", "y"], ["y", "z"]])


@pytest.mark.parametrize(
    ("X", "unseen", "other"),
    [([[1, 2], [3, 4]], [9], ["1"]), (["ab", "cd"], "z", b"ab"), (["ab", "cd"], "z", ["a", "cd"])],
)
def test_tokens_of_another_form_are_refused(X, unseen, other):
    model = clone(MODELS["sequence"]).set_params(epochs=1).fit(X, [0, 1])
    assert len(model.predict([unseen, [None]])) == 2
    with pytest.raises(ValueError, match="the model's tokens are"):
        model.predict([other])


def test_strings_that_are_dropped_for_their_values_alone_get_a_warning():
    X = {"when": [f"x{i}y" for i in range(len(SIGNS))], "sign": SIGNS}
    with pytest.warns(UserWarning, match="reads 'when' as") as caught:
        TabularClassifier(epochs=1).fit(X, SIGNS)
    assert caught[0].filename == __file__
