"""`partial_fit` makes room for what its first rows did not have."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from test_estimators import EACH, MODELS, SIGNS, Task

from fastcls import SequenceClassifier, TabularClassifier, TextClassifier
from fastcls.data import waiting
from fastcls.estimators import load
from fastcls.models import stream

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*as an identifier")
RNG = np.random.default_rng(0)
ROWS = 3000
UNIFORM, CODES = RNG.random(ROWS), RNG.integers(120, size=ROWS)
WAVE, ODD = (UNIFORM * 4).astype(int) % 2, CODES % 2
LEAST = np.argsort(UNIFORM)[:30]
MOODS = np.array(["a truly fine film, number ", "a rather dull plot, number "])

# A column, the labels that it decides, and a narrow first part of it with its labels.
COLUMNS = {
    "one row": (UNIFORM, WAVE, UNIFORM[:1], WAVE[:1]),
    "one row of tiny numbers": (UNIFORM * 1e-7, WAVE, UNIFORM[:1] * 1e-7, WAVE[:1]),
    "a small range": (UNIFORM, WAVE, UNIFORM[LEAST], WAVE[LEAST]),
    "constant": (UNIFORM * 1e5, WAVE, [0.0] * 40, WAVE[:40]),
    "empty": (UNIFORM, WAVE, [np.nan] * 40, WAVE[:40]),
    "no gaps": (np.where(ODD, np.nan, CODES % 3), ODD, [0.0, 1.0, 2.0] * 9, [0] * 27),
    "few levels": ([f"L{code % 10}" for code in CODES], ODD, ["L0", "L1"], [0, 1]),
    "many levels": ([f"L{code}" for code in CODES], ODD, ["L0", "L1"], [0, 1]),
    "like identifiers": (
        [f"L{c % 30}" for c in CODES],
        ODD,
        [f"L{c}" for c in range(30)],
        ODD[:30],
    ),
    "yes, no and more": (np.array(["no", "yes", "never"])[CODES % 3], CODES % 3, ["no"], [0]),
    "written numbers": ([f"${100 * u:.2f}" for u in UNIFORM], WAVE, ["$1.00"], [0]),
    "dates": (np.datetime64("2020") + (UNIFORM * 999).astype("m8[D]"), WAVE, None, WAVE[:1]),
    "one text": ([f"{mood}{i}" for i, mood in enumerate(MOODS[ODD])], ODD, None, ODD[:1]),
}


@pytest.fixture(params=MODELS)
def task(request):
    return Task(request.param)


def table(values):
    return pd.DataFrame({"noise": np.arange(len(values)) % 7, "x": values})


def in_parts(model, X, y, size=200):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


def grow(model, X, y):
    """Show the model rows that weigh too little for a step."""
    return model.partial_fit(X, y, sample_weight=1e-12)


def assert_survives_saving(model, X, path):
    model.save(path / "model")
    for twin in (load(path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("case", COLUMNS)
def test_a_table_is_learned_after_a_narrow_first_part(case, tmp_path):
    values, y, first, first_y = COLUMNS[case]
    X, model = table(values), TabularClassifier(members=2, batch_size=20, random_state=0)
    model.partial_fit(table(values[:1] if first is None else first), first_y)
    assert in_parts(model, X[:-400], y[:-400]).score(X[-400:], y[-400:]) > 0.93
    assert_survives_saving(model, X[-400:], tmp_path)


def test_a_pickle_goes_on_growing_as_the_original_does():
    X = pd.DataFrame({case: own[0][:150] for case, own in COLUMNS.items()})
    model, twin = (TabularClassifier(hidden_sizes=[8], random_state=0) for _ in range(2))
    for start in range(0, 150, 15):
        twin = pickle.loads(pickle.dumps(twin))
        for own in (model, twin):
            own.partial_fit(
                X[start : start + (15 if start else 1)], CODES[start:][: 15 if start else 1]
            )
    np.testing.assert_array_equal(twin.predict_proba(X[:9]), model.predict_proba(X[:9]))


@pytest.mark.filterwarnings("ignore:column")
def test_growing_changes_neither_the_function_nor_an_earlier_predictor(tmp_path):
    levels = [f"L{code % 70}" for code in CODES[:600]]
    X = pd.DataFrame({"flat": 1.0, "void": None, "x": UNIFORM[:600], "level": levels})
    X["few"] = np.array(["a", "b"])[WAVE[:600]]
    model = TabularClassifier(random_state=0).fit(X, ODD[:600] ^ WAVE[:600])
    wider = X.assign(flat=UNIFORM[:600], void=MOODS[ODD[:600]], x=X.x * 9, level=X.level + "0")
    wider.loc[::5, ["x", "few"]] = np.nan, "c"
    both, earlier = pd.concat([X, wider]), model.predictor()
    before = earlier.predict_proba(both)
    grow(model, wider, np.arange(600) % 2)
    assert model.encoder_.transform(X).shape[1] > 80 + 60
    np.testing.assert_allclose(model.predict_proba(both), before, atol=1e-4)
    np.testing.assert_array_equal(earlier.predict_proba(both), before)

    after = grow(model, X, np.where(np.arange(600), ODD[:600], -1)).predict_proba(both)
    assert model.classes_.tolist() == [-1, 0, 1]
    assert after[:, 0].max() < 0.05
    np.testing.assert_allclose(after[:, 1:] / (1 - after[:, :1]), before, atol=1e-4)
    assert_survives_saving(model, both, tmp_path)


@pytest.mark.filterwarnings("ignore:column")
def test_a_model_of_several_groups_grows_and_goes_on_learning(tmp_path):
    X = pd.DataFrame({"a": (CODES % 12).astype(str), "b": CODES // 12, "x": UNIFORM, "flat": 0})
    y = (CODES % 7 < 3) * 1 ^ (UNIFORM > 0.9)
    model = TabularClassifier(categorical=["a", "b"], random_state=0).fit(X, y)
    assert {"trees", "concatenate"} & {own.type for own in model._trainer.model.network.layers}
    wider = X.assign(a="new", flat=UNIFORM, x=X.x + 5)
    both = pd.concat([X[:200], wider[:200]])
    before = model.decision_function(both)
    after = grow(model, wider, np.full(ROWS, 2)).decision_function(both)
    np.testing.assert_allclose(after[:, 1] - after[:, 0], before, atol=1e-3)
    for _ in range(30):
        model.partial_fit(both, np.append(y[:200], [2] * 200))
    assert model.score(wider, np.full(ROWS, 2)) == 1
    assert model.score(X, y) > 0.95
    assert_survives_saving(model, both, tmp_path)


def test_new_classes_get_their_places_in_order(task, tmp_path):
    labels, rng = np.array(["b", "ccc", "a"]), np.random.default_rng(0)
    model = task.model.set_params(class_weight={"a": 1.5}).partial_fit(task.rows([0]), ["b"])
    assert model.predict_proba(task.rows([0])).tolist() == [[1]]
    assert_survives_saving(model, task.rows([0]), tmp_path)
    for seed in range(50):
        signs = rng.integers(2 + (seed > 5), size=64)
        model.partial_fit(task.rows(signs, seed), labels[signs])
    assert model.classes_.tolist() == ["a", "b", "ccc"]
    assert model.predict(task.rows(EACH)).tolist() == labels.tolist()
    with pytest.raises(ValueError, match="y has 1, but the classes are such as 'a'"):
        model.partial_fit(task.rows([0]), [1])


@pytest.mark.parametrize("added", [1, 140])
def test_new_classes_leave_the_odds_of_the_others(task, added, tmp_path):
    X, model = task.rows(SIGNS), task.fit(SIGNS * 2)
    before = model.decision_function(X)
    grow(model, X[:added], np.arange(added) * 2 + 1)
    after = model.decision_function(X)[:, model.classes_.searchsorted([0, 2, 4])]
    np.testing.assert_allclose(after, before, rtol=1e-4, atol=1e-4)
    assert_survives_saving(model, X, tmp_path)


def test_given_classes_stay_fixed_in_a_file(task, tmp_path):
    task.fit(SIGNS).partial_fit(task.rows(EACH), EACH, classes=[0, 1, 2, 3]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    with pytest.raises(ValueError, match="y has 4, which is not in classes"):
        model.partial_fit(task.rows([0]), [4])
    with pytest.raises(ValueError, match="classes is"):
        model.partial_fit(task.rows([0]), [4], classes=range(5))
    assert model.classes_.tolist() == [0, 1, 2, 3]


def test_new_labels_are_found_by_name(task):
    X, y = task.rows(SIGNS), pd.DataFrame(np.eye(3, dtype=int)[SIGNS], columns=["a", "b", "c"])
    model = task.fit(y[["a", "c"]])
    for i in range(40):
        model.partial_fit(X, y[["c", "b", "a"]] if i % 2 else y)
    assert model.label_names_ == ["a", "b", "c"]
    assert model.score(X, y) == 1
    with pytest.raises(ValueError, match="y lacks the label 'b'"):
        model.partial_fit(X, y[["a", "c"]])


@pytest.mark.filterwarnings("ignore:column")
@pytest.mark.parametrize("kind", MODELS)
def test_a_model_of_the_first_format_grows(kind, tmp_path):
    model = load(Path(__file__).parent / "saved" / f"{kind}.fastcls")
    X, count = model.metadata_["rows"], len(model.classes_)
    rows, new = len(model.predict(X)), 2 * max(model.classes_.tolist())
    before = model.partial_fit(X, [new] * rows).predict_proba(X)[:, -1]
    for _ in range(20):
        model.partial_fit(X, [new] * rows)
    assert model.classes_.tolist()[count:] == [new]
    assert (model.predict_proba(X)[:, -1] > before).all()
    assert_survives_saving(model, X, tmp_path)


def test_new_tokens_are_learned_and_start_as_unknown_ones():
    model = SequenceClassifier(hidden_size=8, random_state=0).partial_fit(["ab", "cd"], [0, 1])
    X = ["x y", "zw"]
    before = model.predict_proba(X)
    np.testing.assert_allclose(grow(model, X, [0, 1]).predict_proba(X), before, atol=1e-6)
    X = ["xyxy", "zwzw"]
    assert in_parts(model, X * 100, [0, 1] * 100, 4).predict_proba(X).diagonal().min() > 0.8


def test_a_sparse_column_follows_larger_entries():
    def rows(scale):
        entries = scale * (1 + UNIFORM), (np.arange(ROWS), CODES)
        return sparse.csr_array(entries, shape=(ROWS, 5000))

    model = TabularClassifier(random_state=0).partial_fit(rows(1e-6)[:200], ODD[:200])
    assert in_parts(model, rows(1), ODD).score(rows(1), ODD) > 0.95
    assert abs(model.decision_function(rows(1))).max() < 100


def test_an_endless_stream_takes_bounded_memory(monkeypatch):
    monkeypatch.setattr(waiting, "MOST_KNOWN", 100)
    monkeypatch.setattr(waiting, "_MOST_WAITING", 50)
    monkeypatch.setattr(stream, "_MOST_ENTRIES", 10)
    model, sizes = TabularClassifier(hidden_sizes=[8], categorical="user", random_state=0), []
    for i in range(120):
        clock = np.arange(64) + 64 * i
        model.partial_fit({"clock": clock, "user": np.minimum(clock, clock[40])}, clock % 2)
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes[100:]) < 1.05 * max(sizes[80:100])
    assert model.history_.epochs <= 10
    assert model.history_["step"][-1] == 120


def test_a_part_that_is_refused_changes_nothing():
    X = pd.DataFrame({"city": ["Oslo", "Lima"], "size": [1.0, 2.0]})
    model = TabularClassifier().partial_fit(X, [0, 1])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(X.assign(city="Rome", size=np.inf), [2, 3])
    assert pickle.dumps(model) == before


def test_the_only_column_turns_out_to_be_text_after_it_had_levels(tmp_path):
    texts, y = COLUMNS["one text"][:2]
    X, model = pd.DataFrame({"x": texts}), TabularClassifier(random_state=0)
    in_parts(model, X[:3], y[:3], 1)
    assert in_parts(model, X[:600], y[:600]).score(X[600:], y[600:]) == 1
    assert_survives_saving(model, X[:9], tmp_path)


def test_texts_are_learned_after_a_first_part_of_one():
    X, y = COLUMNS["one text"][:2]
    model = TextClassifier(random_state=0).partial_fit(X[:1], y[:1])
    assert in_parts(model, X[:600], y[:600]).score(X[600:], y[600:]) == 1
