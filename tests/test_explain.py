"""`explain` and `feature_importances_`, for each kind of model and each way in."""

import io
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import test_format2
import test_migrations
from commands import Page, frame_of, reviews, run, trained  # noqa: F401
from test_explain_methods import coalitions, shapley

import fastcls
from fastcls import Predictor, SequenceClassifier, TabularClassifier, TextClassifier
from fastcls.data.encoding import Codes
from fastcls.predictor.explain import tables, texts
from fastcls.predictor.explain.owners import Owners
from fastcls.predictor.model import Model

pytestmark = pytest.mark.whole_model
SAVED = Path(__file__).parent / "saved"
FILLER = ["the", "is", "a", "and", "but", "one", "what", "cast"]


def sums(explanation):
    parts = explanation.contributions
    return np.array([own.sum() for own in parts]) if isinstance(parts, list) else parts.sum(1)


def flat(explanation):
    parts = explanation.contributions
    if isinstance(parts, list):
        return np.concatenate(parts)
    return (parts.toarray() if scipy.sparse.issparse(parts) else parts).ravel()


def assert_adds_up(model, X):
    """The scores are those of the model's own probabilities."""
    explanation, logs = model.explain(X), model.predict_log_proba(X).astype(float)
    own = logs[np.arange(len(logs)), explanation.class_indices]
    if model.predict(X).ndim == 2:
        scores = model.decision_function(X).max(1)
    else:
        scores = own - (logs.sum(1) - own) / (logs.shape[1] - 1)
        assert np.array_equal(explanation.labels, model.predict(X))
    np.testing.assert_allclose(explanation.scores, scores, atol=1e-4)
    np.testing.assert_allclose(sums(explanation), scores - explanation.baseline, atol=1e-4)
    return explanation


def firsts(explanation):
    return np.array([top[0][0] if top else None for top in explanation.top(1)], object)


@pytest.fixture
def lacking(monkeypatch):
    """Record what is shared out last, which in a float model must be only rounding."""
    amounts, settled = [0.0], tables.settled

    def recording(parts, owners, totals):
        amounts.append(abs(np.bincount(owners, parts, len(totals)) - totals).max())
        return settled(parts, owners, totals)

    monkeypatch.setattr(tables, "settled", recording)
    monkeypatch.setattr(texts, "settled", recording)
    return amounts


# Saved files


def saved_cases():
    for module in (test_migrations, test_format2):
        for path in sorted(module.FOLDER.glob("*.fastcls")):
            yield pytest.param(path, module.rows_of, id=f"{module.FOLDER.name}/{path.stem}")
    for folder in ("background", "encoders", "quantized"):
        for path in sorted((SAVED / folder).glob("*.fastcls")):
            yield pytest.param(path, None, id=f"{folder}/{path.stem}")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("path", "rows_of"), list(saved_cases()))
def test_every_saved_file_is_explained(path, rows_of, lacking):
    model = Predictor.load(path)
    X = rows_of(path.stem) if rows_of else model.metadata_["rows"]
    whole = assert_adds_up(model, X)
    assert max(lacking) < 1e-4 or model._model.is_quantized
    first = flat(model.explain(X[:1]))
    np.testing.assert_allclose(first, flat(whole)[: len(first)], atol=1e-4)
    assert_adds_up(model.quantized(), X)
    if model._model.kind == "TabularClassifier":
        assert model.feature_importances_.shape == whole.contributions.shape[1:]
        assert model.feature_importances_.sum() == pytest.approx(1)
    else:
        assert not hasattr(model, "feature_importances_")


@pytest.mark.parametrize("name", ["table_groups", "table_groups_grown", "table_stream"])
def test_tables_are_close_to_exact_shapley_values(name):
    model, X = Model.load(test_format2.FOLDER / f"{name}.fastcls"), test_format2.rows_of(name)[:5]
    found, codes = Predictor(model).explain(X), model.encoding.encode(X)
    references = tables.TableExplainer(model).made_up_codes(tables.REFERENCES)
    owners = Owners.of_codes(model.encoding).columns
    kept = coalitions(len(found.names)).repeat(tables.REFERENCES, 0)
    against = np.resize(np.arange(tables.REFERENCES), len(kept))
    expected = []
    for row, label in enumerate(found.class_indices):
        numbers, ids = (
            np.ascontiguousarray(np.where(kept[:, owners[part]], own[row], other[against]))
            for part, own, other in zip(("numbers", "ids"), codes, references, strict=False)
        )
        strings = [
            type(own)(own.vocabulary, [*own.strings(np.array([row])), ""], 1 - kept[:, at[0]])
            for own, at in zip(codes.texts, list(owners.values())[2:], strict=True)
        ]
        logits = model.decision.calibrate(model.logits_of(Codes(numbers, ids, strings)))
        scores = logits[:, label] - np.delete(logits, label, 1).mean(1)
        expected.append(shapley(scores.reshape(-1, tables.REFERENCES).mean(1), kept.shape[1]))
    assert np.linalg.norm(found.contributions - expected) < 0.1 * np.linalg.norm(expected)


def test_a_saved_background_keeps_its_importances():
    model = Predictor.load(SAVED / "background" / "table.fastcls")
    np.testing.assert_allclose(model.feature_importances_, model.metadata_["importances"])


# Tables


def mixed_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "number": rng.normal(size=rows),
            "gaps": np.where(rng.random(rows) < 0.4, np.nan, rng.normal(size=rows)),
            "flag": rng.random(rows) < 0.5,
            "city": rng.choice(["Oslo", "Rome", "Lima"], rows),
            "shop": [f"s{i}" for i in rng.integers(70, size=rows)],
            "day": pd.Timestamp(2024, 1, 1) + pd.to_timedelta(rng.integers(700, size=rows), "D"),
            "note": [" ".join(own) for own in rng.choice(FILLER, (rows, 5))],
        }
    )


PLANTED = {
    "number": lambda X: X["number"] > 0,
    "gaps": lambda X: X["gaps"].isna(),
    "flag": lambda X: X["flag"],
    "city": lambda X: X["city"],
    "shop": lambda X: X["shop"].str[1:].astype(int) % 2,
    "day": lambda X: X["day"].dt.day_of_week > 3,
    "note": lambda X: X["note"].str.contains("what"),
}


def quick_table(**settings):
    return TabularClassifier(**{"preset": "fast", "random_state": 0} | settings)


def mixed_model(X, y):
    return quick_table(text=["note"], drop=["id"]).fit(X, y)


@pytest.fixture(scope="module")
def table_model():
    return mixed_model(X := mixed_table(400), PLANTED["city"](X))


@pytest.mark.parametrize("column", PLANTED)
def test_the_planted_column_is_found(column, lacking):
    X, new = mixed_table(700), mixed_table(100, 1)
    model = mixed_model(X, PLANTED[column](X))
    explanation = assert_adds_up(model, new)
    assert max(lacking) < 1e-4
    assert explanation.names == list(X)
    assert np.asarray(explanation).shape == X.iloc[:100].shape
    # Against an empty text, a text that lacks the word has little to tell.
    told = PLANTED[column](new) if column == "note" else slice(None)
    assert (firsts(explanation)[told] == column).mean() > 0.9
    assert not explanation.contributions[:, 0].any()
    for own in (model, model.predictor().quantized()):
        assert X.columns[own.feature_importances_.argmax()] == column
        assert own.feature_importances_[0] == 0


def test_two_columns_that_act_together_are_found_among_hundreds():
    X = np.random.default_rng(0).normal(size=(1600, 300)).astype(np.float32)
    y = (X[:, 17] > 0) & (X[:, 230] > 0)
    model = quick_table(preset="default").fit(X[:1500], y[:1500])
    tops = assert_adds_up(model, X[1500:][y[1500:]]).top(2)
    assert np.mean([{name for name, _ in top} == {17, 230} for top in tops]) > 0.8
    assert set(model.feature_importances_.argsort()[-2:]) == {17, 230}


def test_a_column_without_weights_gets_exactly_zero():
    X = np.random.default_rng(0).normal(size=(100, 3))
    X[:, 1] = X[:, 1] > 0  # so that it has no ramps
    state = quick_table().fit(X, X.sum(1) > 0).predictor()._model.state()
    slot = state["steps"][0]["options"]["order"].tolist().index(1)
    for layer in state["layers"]:
        if layer["type"] == "linear" and layer["inputs"][0].endswith("dense"):
            state["weights"][layer["inputs"][1]][:, slot] = 0
    model, flipped = Predictor(Model.from_state(state)), X * [1, -1, 1] + [0, 1, 0]
    assert np.array_equal(model.predict_proba(X), model.predict_proba(flipped))
    assert model.explain(X).contributions.any(0).tolist() == [True, False, True]


def test_a_sparse_matrix_gets_sparse_contributions(lacking):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((600, 5000), density=0.002, rng=rng).tolil()
    X[:, 77] = (y := rng.random(600) < 0.5)[:, None]
    model = quick_table().fit(X := X.tocsr(), y)
    explanation = assert_adds_up(model, X)
    assert max(lacking) < 1e-4
    assert (explanation.contributions.shape, explanation.contributions.nnz) == (X.shape, X.nnz)
    assert (firsts(explanation)[y] == 77).all()
    assert model.feature_importances_.argmax() == 77


def test_each_of_several_labels_is_explained():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=list("abc"))
    model = quick_table().fit(X, pd.DataFrame({"high a": X["a"] > 0, "low c": X["c"] < 0}))
    assert_adds_up(model, X)
    for label, column in (("high a", "a"), (1, "c")):
        assert (firsts(model.explain(X, label)) == column).mean() > 0.9


def test_the_rule_chooses_the_class_and_a_label_overrides_it(table_model):
    X = mixed_table(50, 1)
    costs = [[0, 1, 1], [1e9, 0, 1e9], [1, 1, 0]]
    assert set(table_model.predictor().with_rule(costs=costs).explain(X).labels) == {"Oslo"}
    each = [table_model.explain(X, label).contributions for label in table_model.classes_]
    np.testing.assert_allclose(sum(each), 0, atol=1e-4)
    with pytest.raises(ValueError, match="label is 'Bern', but must be one of 'Lima'"):
        table_model.explain(X, "Bern")
    with pytest.raises(ValueError, match="count is 0"):
        table_model.explain(X).top(0)


def test_a_row_is_explained_alike_alone_in_a_batch_and_after_saving(table_model):
    X = mixed_table(600, 1)
    whole = table_model.explain(X).contributions
    alone = table_model.explain(X.iloc[555].to_dict()).contributions
    np.testing.assert_allclose(alone[0], whole[555], atol=1e-5)
    table_model.save(file := io.BytesIO())
    for copy in (
        Predictor.load(io.BytesIO(file.getvalue())),
        pickle.loads(pickle.dumps(table_model)),
    ):
        assert np.array_equal(copy.explain(X).contributions, whole)
        assert np.array_equal(copy.feature_importances_, table_model.feature_importances_)
    assert table_model.explain(X[:0]).contributions.shape == (0, 8)


def test_the_background_holds_no_row_and_is_checked(table_model):
    state = table_model.predictor()._model.state()
    background = state["background"]
    for name in ("numbers", "ids"):
        assert np.array_equal(background[name], np.sort(background[name], 0), equal_nan=True)
    for name, spoil in (("ids", 10**6), ("numbers", np.inf), ("importances", np.nan)):
        for spoiled in (background[name] + spoil, background[name][1:]):
            with pytest.raises(ValueError, match="not a whole classifier"):
                Model.from_state(state | {"background": background | {name: spoiled}})


@pytest.mark.parametrize(
    ("rare", "usual"), [([1], [0]), ([-1], [0]), ([np.nan], [0, 1]), (["m"], ["a", "z"])]
)
def test_a_rare_value_that_decides_makes_its_column_important(rare, usual):
    rng, y = np.random.default_rng(0), np.arange(2000) % 125 == 0
    X = pd.DataFrame({"noise": rng.normal(size=2000), "own": rng.choice(usual, 2000)})
    X["own"] = X["own"].mask(y, rare[0])
    model = pickle.loads(pickle.dumps(quick_table().fit(X, y)))
    sizes = abs(model.explain(X).contributions).mean(0)
    np.testing.assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=0.1)


@pytest.mark.parametrize("way", ["fit", "weights", "stream"])
def test_the_background_has_exactly_only_the_values_that_many_rows_share(way):
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    X = np.column_stack([rng.lognormal(10, 1, 30), np.tile([1, 2, 8], 10)])
    X[0, 0] = 1e9
    model = quick_table().fit(X, y, rng.uniform(1, 50, 30) if way == "weights" else None)
    for row in range(30 if way == "stream" else 0):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    saved = model.predictor()._model
    kept = np.vstack([saved.background.numbers, saved.background.tails.numbers])
    given = saved.encoding.encode(X).numbers
    assert set(kept[:, 0]) & set(given[:, 0]) <= {0}  # the median, which the encoding has
    assert set(kept[:, 1]) >= set(given[:, 1])
    distances = abs(kept[:, :1] - given[:, 0]) / np.hypot(1, given[:, 0])
    assert distances.min(1).max() < 0.04


@pytest.mark.parametrize("column", ["number", "city", "note"])
def test_the_background_follows_a_stream(column, lacking):
    X = mixed_table(1500).drop(columns="day")
    X.loc[:9, ["number", "city"]] = 0.0, "Oslo"  # The first part shows nothing of these.
    model, y = quick_table(text=["note"], drop=["id"]), PLANTED[column](X)
    for rows in [slice(10)] + [slice(start, start + 300) for start in range(0, 1500, 300)] * 3:
        model.partial_fit(X[rows], y[rows])
    assert X.columns[model.feature_importances_.argmax()] == column
    assert_adds_up(pickle.loads(pickle.dumps(model)), X[:50])
    assert max(lacking) < 1e-4


def test_memory_is_that_of_the_prediction_and_the_result():
    model = Predictor.load(test_format2.FOLDER / "table_wide.fastcls")
    rows = np.asarray(test_format2.rows_of("table_wide"))
    extra = []
    for count in (2000, 8000):
        X, peaks = np.resize(rows, (count, rows.shape[1])), []
        for method in (model.predict, model.explain):
            tracemalloc.start()
            method(X)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        extra.append(peaks[1] - peaks[0])
    assert extra[1] - extra[0] < 6000 * (4 * rows.shape[1] + 100)


# Texts and sequences


def planted_words(rows, length, clues, seed=0):
    rng = np.random.default_rng(seed)
    labels, words = rng.permutation(rows) % len(clues), rng.choice(FILLER, (rows, length)).tolist()
    for own, label in zip(words, labels, strict=True):
        own.insert(rng.integers(length + 1), clues[label])
    return words, np.array(clues)[labels]


def joined(words):
    return [" ".join(own) for own in words]


@pytest.mark.parametrize("classes", [3, 70])  # With many, the n-grams pass through a bottleneck.
def test_the_planted_word_is_found_by_ngrams(classes, lacking):
    clues = ["Grüße", *(f"x{i}y{i}" for i in range(classes - 1))]
    words, y = planted_words(420, 6, clues)
    model = TextClassifier(random_state=0, max_features=3000).fit(joined(words), y)
    for length in (0, 6, 300):
        words, y = planted_words(12, length, clues, 1)
        explanation = assert_adds_up(model, joined(words))
        assert explanation.names == words
        assert all(
            firsts(model.explain(" ".join(w), c)) == c for w, c in zip(words, y, strict=True)
        )
    assert max(lacking) < 1e-4
    assert model.explain(["", None, " "]).top() == [[], [], []]
    assert len(model.explain([])) == 0


@pytest.mark.parametrize("quantize", [False, True])
def test_the_planted_token_is_found_in_sequences(quantize):
    model = SequenceClassifier(hidden_size=16, embedding_size=8, max_length=400, random_state=0)
    model = model.fit(*planted_words(300, 12, ["good", "bad", "odd"])).predictor()
    model = model.quantized() if quantize else model
    for length in (3, 9, 40, 300):
        words, y = planted_words(9, length, ["good", "bad", "odd"], 1)
        assert np.array_equal(firsts(assert_adds_up(model, words)), y)
    too_long = model.explain([["the"] * 450 + ["odd"], []])
    assert too_long.contributions[0].argmax() == 450
    assert not too_long.contributions[0][200:251].any()
    assert too_long.names[1] == []


@pytest.mark.parametrize("ngrams", [{}, {"word_ngrams": None, "char_ngrams": None}])
def test_the_planted_word_is_found_by_an_encoder(ngrams, tmp_path):
    from tiny_encoders import make_model

    make_model(tmp_path)
    words, y = planted_words(300, 5, ["film", "dull", "capital"])
    settings = {"fine_tune": True, "learning_rate": 0.01, "epochs": 6, **ngrams}
    model = TextClassifier(encoder=tmp_path, random_state=0, **settings).fit(joined(words), y)
    for length in (3, 8, 20):
        words, y = planted_words(20, length, ["film", "dull", "capital"], 1)
        explanation = assert_adds_up(model, joined(words))
        # The class that an empty text already has needs no word.
        is_told = (explanation.labels == y) & (y != model.predict(""))
        assert is_told.sum() >= 5
        assert (firsts(explanation) == y)[is_told].mean() > 0.9


def test_explaining_needs_only_the_base_install():
    program = """if True:
        import sys, fastcls
        for path in sys.argv[1:]:
            model = fastcls.Predictor.load(path)
            assert model.explain(model.metadata_["rows"]).top()[0]
        assert not {"scipy", "pandas", "sklearn", "fastcls.training"} & set(sys.modules)
    """
    paths = [SAVED / "quantized" / f"{name}.fastcls" for name in ("table", "text", "sequence")]
    subprocess.run([sys.executable, "-c", program, *paths], check=True)


# The commands


def test_predict_writes_the_reasons(run):  # noqa: F811
    plain, explained = (frame_of(run(f"predict model test.csv {f}")) for f in ("", "--explain"))
    pd.testing.assert_frame_equal(explained[list(plain)], plain)
    tops = Predictor.load("model").explain(pd.read_csv("test.csv", keep_default_na=False)).top()
    for rank in range(3):
        names, values = zip(*(top[rank] for top in tops), strict=True)
        assert explained[f"reason_{rank + 1}"].tolist() == list(names)
        np.testing.assert_allclose(explained[f"contribution_{rank + 1}"], values, rtol=1e-3)
    assert set(explained["reason_1"]) <= {"income", "city"}


def test_reasons_stay_text(run, monkeypatch):  # noqa: F811
    name, rng = "=1+<script>\x1b[2J", np.random.default_rng(0)
    x = rng.normal(size=200)
    pd.DataFrame({name: x, "y": x + rng.normal(size=200) > 0}).to_csv("odd.csv", index=False)
    run("train odd.csv -t y -o odd --preset fast")
    row = frame_of(run("predict odd odd.csv --explain")).iloc[0]
    assert (row["reason_1"], row["reason_2"], row["contribution_2"]) == (f"'{name}", "", "")
    run("evaluate odd odd.csv --report page.html")
    page = Page("page.html")
    assert "script" not in page.tags
    assert sum(text.startswith("=1+<script>") for text in page.texts) > 20
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True)
    assert "\x1b" not in run("predict odd odd.csv --explain")


@pytest.mark.parametrize("labels", [["a", "b"], ["a|b", "c"]])
def test_the_commands_name_words(run, labels):  # noqa: F811
    rows = reviews(200, labels)
    y = rows["label"].str.get_dummies() if "|" in labels[0] else rows["label"]
    fastcls.TextClassifier(random_state=0).fit(rows["text"], y).save("words")
    pd.concat([rows["text"], y], axis=1).to_csv("words.csv", index=False)
    written = frame_of(run("predict words words.csv --explain --top-k 1"))
    is_sound = written.index % 10 > 0  # The other rows have wrong labels, which numbers give away.
    assert written["reason_1"][is_sound].str.startswith("clue").mean() > 0.95
    assert ("explained" in written) == (y.ndim == 2)
    pd.concat([rows["text"], y[::-1].reset_index(drop=True)], axis=1).to_csv(
        "wrong.csv", index=False
    )
    run("evaluate words wrong.csv --report page.html")
    assert sum(text in ("clue0", "clue1") for text in Page("page.html").texts) >= 15
