"""Decision rules in Python: thresholds, costs, top classes and abstaining."""

import copy
import datetime
import io
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.utils.estimator_checks import estimator_checks_generator

import fastcls
from fastcls import Predictor, SequenceClassifier, TabularClassifier, TextClassifier
from fastcls.predictor.decision import Decision
from fastcls.predictor.held_out import HeldOut
from fastcls.predictor.rule import METRICS, Rule

pytestmark = pytest.mark.whole_model
SAVED = Path(__file__).parent / "saved" / "rules"
SCORERS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
}


def rows(count, seed, kind="binary"):
    """Numbers, with noisy labels of a rare class, of four classes, or several labels a row."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4))
    if kind == "classes":
        return X, np.array(list("abcd"))[(2 * X + rng.gumbel(size=X.shape)).argmax(1)]
    marks = (1.5 * X[:, :3] + rng.logistic(size=(count, 3)) > [3, 0, 2]).astype(int)
    return X, marks[:, 0] if kind == "binary" else pd.DataFrame(marks, columns=list("pqr"))


def table(**settings):
    return TabularClassifier(hidden_sizes=[16], preset="fast", random_state=0, **settings)


@pytest.fixture(scope="module")
def models():
    return {kind: table().fit(*rows(2000, 0, kind)) for kind in ("binary", "classes", "labels")}


@pytest.fixture
def fitted(models):
    return lambda kind, **rule: copy.deepcopy(models[kind]).set_rule(**rule)


def held_out(count, seed, shift=0.0):
    """Rows of two classes, whose stated log-odds are too high by `shift`."""
    rng = np.random.default_rng(seed)
    odds = rng.normal(-2, 1.5, count)
    logits = np.c_[np.zeros(count), odds + shift].astype(np.float32)
    return HeldOut(logits, (odds + rng.logistic(size=count) > 0).astype(int))


def tuned(own, **rule):
    decision = Decision(np.arange(own.logits.shape[1]), rule=Rule(**rule))
    return replace(decision, tuning=own.tuning(decision))


# Thresholds and costs


@pytest.mark.parametrize("shift", [0, 4])
@pytest.mark.parametrize("metric", METRICS)
def test_a_tuned_threshold_is_nearly_the_best_on_new_rows(metric, shift):
    decision, new = tuned(held_out(1000, 0, shift), threshold=metric), held_out(20_000, 1, shift)
    cuts = shift + np.arange(-3, 1, 0.25)
    best = max(SCORERS[metric](new.labels, new.logits[:, 1] > cut) for cut in cuts)
    assert SCORERS[metric](new.labels, decision.labels(new.logits)) > best - 0.01


def test_the_figure_of_a_tuned_threshold_does_not_flatter_it():
    new, gaps = held_out(20_000, 100), []
    for own in (held_out(100, seed) for seed in range(40)):
        decision = tuned(own, threshold="balanced_accuracy")
        actual = metrics.balanced_accuracy_score(new.labels, decision.labels(new.logits))
        gaps.append(own.figures(decision, None)["balanced_accuracy"] - actual)
    assert abs(np.mean(gaps)) < 0.02


def test_a_weight_counts_as_so_many_rows_in_the_figures():
    own, counts = held_out(200, 0), np.arange(200) % 3 + 1
    decision = Decision(np.arange(2), rule=Rule(costs=[[0, 1], [4, 0]], min_confidence=0.7))
    weighted = own._replace(weights=counts * 1.0).figures(decision, "f1")
    repeated = own.take(np.arange(200).repeat(counts)).figures(decision, "f1")
    for name in ("accuracy", "f1", "cost", "coverage", "answered_accuracy", "log_loss"):
        assert weighted[name] == pytest.approx(repeated[name], 1e-5)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_validation_is_of_the_tuned_rule_and_of_the_real_shares(class_weight, models):
    model = table(threshold="f1", class_weight=class_weight).fit(*rows(2000, 0))
    X, y = rows(20_000, 1)
    predicted, figures = model.predict(X), model.validation_
    assert (predicted == (model.predict_proba(X)[:, 1] >= model.rule_["threshold"])).all()
    assert metrics.f1_score(y, predicted) > metrics.f1_score(y, models["binary"].predict(X)) + 0.05
    assert figures["f1"] == pytest.approx(metrics.f1_score(y, predicted), abs=0.07)
    assert figures["accuracy"] == pytest.approx(model.score(X, y), abs=0.03)


def test_each_label_has_a_threshold_of_its_own(fitted):
    X, y = rows(3000, 1, "labels")
    model = fitted("labels", threshold="balanced_accuracy")
    np.testing.assert_allclose(model.rule_["threshold"], y.mean(), atol=0.08)
    for threshold in (0.3, [0.1, 0.5, 0.9]):
        expected = model.predict_proba(X) >= np.float32(threshold)
        np.testing.assert_array_equal(model.set_rule(threshold=threshold).predict(X), expected)
    by_name = [model.set_rule(X, own, threshold="f1").rule_ for own in (y, y[["r", "p", "q"]])]
    assert by_name[0] == by_name[1]


def test_costs_choose_the_class_of_least_expected_cost(fitted):
    X, y = rows(2000, 1, "classes")
    matrix = 1 - np.eye(4)
    matrix[0, 1:], matrix[2, 2] = 9, -2
    model = fitted("classes", costs=matrix)
    expected = model.classes_[(model.predict_proba(X) @ matrix).argmin(1)]
    frame = pd.DataFrame(matrix, list("abcd"), list("abcd")).iloc[::-1]
    for costs in (matrix * 1e50, frame, {"a": dict.fromkeys("bcd", 9), "c": {"c": -2}}):
        np.testing.assert_array_equal(model.set_rule(costs=costs).predict(X), expected)
    paid = (metrics.confusion_matrix(y, expected) * matrix).sum() / len(y)
    assert model.set_rule(X, y).validation_["cost"] == pytest.approx(paid)


def test_costs_of_two_classes_are_a_threshold(fitted):
    X = rows(2000, 1)[0]
    by_costs = fitted("binary", costs={1: {0: 4}}, coverage=0.9)
    by_threshold = fitted("binary", threshold=0.2, coverage=0.9)
    assert by_costs.predict(X).tolist() == by_threshold.predict(X).tolist()
    assert by_costs.set_rule(threshold=0.3).costs is None


@pytest.mark.parametrize("k", [1, 3, 12, 50])
def test_the_top_classes_are_in_order_of_probability(k):
    logits = np.random.default_rng(k).integers(6, size=(50, 20)).astype(np.float32)
    decision = Decision(np.arange(20))
    positions, probabilities = decision.top(logits, k)
    np.testing.assert_array_equal(positions, np.argsort(-logits, 1, kind="stable")[:, :k])
    np.testing.assert_array_equal(probabilities, -np.sort(-decision.probabilities(logits))[:, :k])


def test_predict_top_k_gives_labels_whatever_the_rule(fitted, models):
    X, model = rows(50, 1, "classes")[0], fitted("classes", min_confidence=0.9)
    labels, probabilities = model.predict_top_k(X, 2)
    assert labels.shape == probabilities.shape == (50, 2)
    np.testing.assert_array_equal(labels[:, 0], models["classes"].predict(X))
    assert model.predict_top_k(X[:0], 9)[0].shape == (0, 4)
    with pytest.raises(ValueError, match="k is 0"):
        model.predict_top_k(X, 0)


# Abstaining


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["", "a"]),
        np.array([0, 2**60 + 1]),
        np.array([False, True]),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
    ],
)
def test_an_abstained_row_is_none_and_other_labels_keep_their_values(classes):
    logits = np.array([[3, 0], [0, 0], [0, 3]], np.float32)
    first, middle, last = Decision(classes, rule=Rule(min_confidence=0.6)).labels(logits)
    assert middle is None
    assert np.array([first, last]).dtype == classes.dtype
    assert (first, last) == tuple(classes)


def test_an_abstained_row_is_not_right(fitted):
    X, y = rows(1000, 1, "classes")
    model = fitted("classes", X=X, y=y, min_confidence=0.7)
    predicted, answered = model.predict(X), model.predict_proba(X).max(1) >= 0.7
    np.testing.assert_array_equal(pd.notna(predicted), answered)
    right, figures = predicted == y, model.validation_
    assert model.score(X, y) == pytest.approx(figures["accuracy"]) == right.mean()
    assert figures["coverage"] == pytest.approx(answered.mean())
    assert figures["answered_accuracy"] == pytest.approx(right[answered].mean())
    assert model.score(X, y, answered) == pytest.approx(right[answered].mean())
    assert model.predict(X[answered]).dtype == object


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99, 1])
@pytest.mark.parametrize(
    ("kind", "rule"), [("classes", {}), ("binary", {}), ("binary", {"threshold": 0.1})]
)
def test_the_share_that_is_answered_is_the_one_asked_for(kind, rule, coverage, fitted):
    predicted = fitted(kind, coverage=coverage, **rule).predict(rows(10_000, 1, kind)[0])
    error = (coverage * (1 - coverage) / 1000) ** 0.5
    assert pd.notna(predicted).mean() == pytest.approx(coverage, abs=3 * error)


def test_more_classes_are_abstained_on_by_the_entropy_that_the_rule_states(fitted):
    X, model = rows(2000, 1, "classes")[0], fitted("classes", coverage=0.8)
    entropy = stats.entropy(model.predict_proba(X), axis=1)
    np.testing.assert_array_equal(pd.isna(model.predict(X)), entropy > model.rule_["max_entropy"])


def test_coverage_holds_where_every_probability_rounds_to_one():
    logits = np.zeros((400, 3), np.float32)
    logits[:, 0] = np.linspace(20, 60, 400)
    decision = tuned(HeldOut(logits, np.arange(400) % 2), coverage=0.6)
    assert (decision.decide(logits) >= 0).mean() == pytest.approx(0.6, abs=0.01)


def test_two_classes_are_abstained_on_near_the_threshold(fitted):
    X, model = rows(2000, 1)[0], fitted("binary", threshold=0.1, coverage=0.9)
    doubtful = model.predict_proba(X)[pd.isna(model.predict(X)), 1]
    assert 0.05 < doubtful.min() < 0.1 < doubtful.max() < 0.2


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("levels", [1, 4])
def test_rows_that_tie_at_the_cutoff_are_answered(classes, levels):
    logits = np.zeros((400, classes), np.float32)
    logits[:, 0] = 0.3 + np.arange(400) % levels
    decision = tuned(HeldOut(logits, np.arange(400) % 2), coverage=0.6)
    assert (decision.decide(logits) >= 0).mean() == (1 if levels == 1 else 0.75)


@pytest.mark.parametrize("kind", [TextClassifier, SequenceClassifier])
def test_texts_of_no_known_kind_are_abstained_on(kind):
    words = ["apple", "cherry", "lemon", "mango"]
    X, y = [f"{words[i % 4]} {i}" for i in range(300)], np.arange(300) % 4
    small = {"hidden_size": 16} if kind is SequenceClassifier else {}
    model = kind(coverage=0.9, random_state=0, **small).fit(X, y)
    assert model.predict("zzz").tolist() == [None]
    assert model.score(X, y) == pytest.approx(0.9, abs=0.1)
    assert model.validation_["coverage"] == pytest.approx(0.9, abs=0.05)


# Changing, saving and training further


def test_a_rule_set_later_is_the_rule_that_fit_would_have_found(fitted):
    rule = {"threshold": "f1", "coverage": 0.9}
    model, later = table(**rule).fit(*rows(2000, 0)), fitted("binary", **rule)
    assert later.rule_ == model.rule_
    assert later.get_params() == model.get_params() == clone(later).get_params()
    assert later.validation_ is None
    assert model.set_rule(coverage=0.9).validation_["coverage"] == pytest.approx(0.9, abs=0.02)
    assert model.set_rule(threshold=None, coverage=None).validation_ == fitted("binary").validation_


def test_a_predictor_keeps_its_rule_and_weights(fitted):
    (X, y), model = rows(200, 1), fitted("binary")
    plain, changed = model.predictor(), fitted("binary").predictor().with_rule(threshold=0.2)
    model.set_rule(threshold=0.2)
    assert (plain.rule_, changed.rule_) == ({}, {"threshold": 0.2})
    derived = model.predictor().with_rule(coverage=0.5).with_rule(coverage=None)
    model.partial_fit(X, 1 - y)
    for own in (plain, derived):
        np.testing.assert_array_equal(own.predict_proba(X), changed.predict_proba(X))


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        ("binary", {"threshold": "f1", "coverage": 0.8}),
        ("classes", {"costs": {np.str_("a"): {"b": np.int64(5)}}, "min_confidence": 0.5}),
        ("labels", {"threshold": np.array([0.2, 0.5, 0.3])}),
    ],
)
def test_a_rule_survives_files_pickles_and_quantizing(kind, rule, fitted):
    X, y = rows(300, 1, kind)
    model = fitted(kind, X=X, y=y, **rule)
    model.save(file := io.BytesIO())
    loaded = fastcls.estimators.load(io.BytesIO(file.getvalue()))
    for own in (loaded, pickle.loads(pickle.dumps(model))):
        assert (own.get_params(), own.validation_) == (model.get_params(), model.validation_)
        assert own.predict(X).tolist() == model.predict(X).tolist()
    quantized = pickle.loads(pickle.dumps(model.predictor().quantized()))
    assert quantized.rule_ == model.rule_
    assert (quantized.predict(X) == model.predict(X)).mean() > 0.97


@pytest.mark.parametrize("name", ["threshold", "costs", "labels"])
def test_saved_rules_decide_as_they_did(name):
    predictor = Predictor.load(SAVED / f"{name}.fastcls")
    expected = predictor.metadata_
    assert predictor.predict(expected["rows"]).tolist() == expected["labels"]
    assert predictor.rule_.keys() == expected["rule"].keys()
    for part, numbers in expected["rule"].items():
        np.testing.assert_allclose(predictor.rule_[part], numbers)


def test_an_older_model_takes_a_given_rule_but_needs_rows_for_a_tuned_one():
    predictor = Predictor.load(SAVED.parent / "text.fastcls")
    assert predictor.with_rule(min_confidence=1).predict("zzz").tolist() == [None]
    with pytest.raises(ValueError, match="needs labelled rows"):
        predictor.with_rule(coverage=0.9)


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("rule", "threshold", 2.0),
        ("rule", "costs", [[0.0]]),
        ("rule", "other", 1),
        ("tuning", "thresholds", dict.fromkeys(METRICS, np.ones(3) / 2)),
        ("tuning", "quantiles", np.zeros(3, np.float32)),
        ("tuning", "quantiles", np.full(129, np.inf, np.float32)),
    ],
)
def test_a_spoiled_rule_is_refused(part, name, value, models, tmp_path):
    models["binary"].save(path := tmp_path / "model")
    saved = fastcls.load(path)
    saved["decision"][part][name] = value
    fastcls.save(saved, path)
    with pytest.raises(ValueError, match="not a whole classifier"):
        Predictor.load(path)


def test_partial_fit_keeps_a_rule_but_tunes_no_new_one(fitted):
    (X, y), model = rows(300, 1), fitted("binary", threshold="f1", coverage=0.9)
    before = model.rule_
    assert model.partial_fit(X, y).rule_ == before
    assert model.set_rule(min_confidence=0.6).rule_ == before | {"min_confidence": 0.6}
    with pytest.raises(ValueError, match="has learned more since"):
        model.set_rule(coverage=0.5)
    assert model.coverage == 0.9
    with pytest.raises(ValueError, match="there are 3 classes"):
        model.partial_fit(X, y + 1)
    assert model.classes_.tolist() == [0, 1]
    assert model.set_rule(*rows(300, 2), coverage=0.5).rule_["min_margin"] > before["min_margin"]


def test_a_rule_follows_new_classes_and_labels(fitted):
    X, y = rows(100, 1, "labels")
    model = fitted("labels", threshold="f1")
    before = model.rule_["threshold"]
    assert model.partial_fit(X, y.assign(o=y.p)[list("opqr")]).rule_["threshold"] == [0.5, *before]
    model = table(costs={"c": {"a": 5}}).partial_fit(X[:1], ["c"])
    assert model.partial_fit(X[:2], ["a", "b"]).rule_["costs"][2] == [5, 1, 0]
    model = fitted("binary", coverage=0.9)
    with pytest.warns(UserWarning, match="not in force"):
        assert model.partial_fit(X[:3], [0, 1, 2]).rule_ == {}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_rule_that_cannot_be_tuned_warns_until_it_is_given_rows(method):
    model = table(threshold="f1")
    with pytest.warns(UserWarning, match="not in force"):
        getattr(model, method)(np.eye(4), [0, 1, 0, 1])
    assert (model.rule_, model.validation_) == ({}, None)
    assert "threshold" in model.set_rule(*rows(200, 1)).rule_


def test_the_onnx_export_tells_of_a_rule(fitted, tmp_path):
    onnx, model = pytest.importorskip("onnx"), fitted("binary", threshold="f1", coverage=0.9)
    with pytest.warns(UserWarning, match="probabilities only"):
        model.export_onnx(tmp_path / "model.onnx")
    metadata = {own.key: own.value for own in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert json.loads(metadata["rule"]) == model.rule_


@pytest.mark.parametrize(
    ("kind", "rule", "message"),
    [
        ("binary", {"threshold": 50}, "threshold is 50"),
        ("binary", {"threshold": "roc_auc"}, "threshold is 'roc_auc'"),
        ("binary", {"threshold": [0.2, 0.3]}, "two classes take one"),
        ("binary", {"threshold": 0.3, "costs": 1 - np.eye(2)}, "give only one"),
        ("binary", {"coverage": True}, "coverage is True"),
        ("binary", {"min_confidence": np.nan}, "min_confidence is nan"),
        ("binary", {"costs": [[0, 1], [1]]}, "square matrix"),
        ("binary", {"costs": [[0, np.inf], [1, 0]]}, "finite"),
        ("classes", {"threshold": 0.3}, "give costs"),
        ("classes", {"costs": 1 - np.eye(2)}, "there are 4 classes"),
        ("classes", {"costs": {"a": {"z": 2}}}, "costs has 'z'"),
        ("labels", {"coverage": 0.9}, "multi-label"),
        ("labels", {"threshold": [0.2, 0.3]}, "has 3 labels"),
        ("labels", {"threshold": pd.Series({"r": 0.1, "q": 0.2, "p": 0.3})}, "by position"),
    ],
)
def test_a_wrong_rule_is_refused_before_any_change(kind, rule, message, fitted):
    model = fitted(kind)
    with pytest.raises(ValueError, match=message):
        model.set_rule(**rule)
    assert Rule.of(model).is_plain
    with pytest.raises(ValueError, match=message):
        table(**rule).fit(*rows(100, 0, kind))


@pytest.mark.parametrize(
    ("settings", "costs", "message"),
    [
        ({}, {1: {0: 5}, "o": {1: 3}}, "costs has 'o'.*ignored"),
        ({"class_weight": "balanced"}, {1: {0: 5}}, "class weights shift"),
    ],
)
def test_costs_that_will_not_do_what_they_say_warn(settings, costs, message):
    X, y = rows(100, 0)
    with pytest.warns(UserWarning, match=message):
        model = table(costs=costs, **settings).fit(X, y)
    model.set_rule(costs=None)
    with pytest.warns(UserWarning, match=message):
        model.set_rule(costs=costs)


def test_tuning_the_f1_of_the_common_class_warns():
    X, is_rare = rows(400, 0)
    with pytest.warns(UserWarning, match="F1 of the second class, 'honest'"):
        model = table(threshold="f1").fit(X, np.where(is_rare, "fraud", "honest"))
    model.set_rule(threshold="balanced_accuracy")
    with pytest.warns(UserWarning, match="the common one"):
        model.set_rule(threshold="f1")


def test_rows_that_cannot_tune_a_rule_are_refused(fitted):
    (X, y), model = rows(100, 1), fitted("binary")
    wrong = {
        "together": (X,),
        "needs 20": (X[:9], y[:9]),
        "there are 0": (X[:0], y[:0]),
        "several": (X, 0 * y),
        "not in": (X, y + 1),
    }
    for message, given in wrong.items():
        with pytest.raises(ValueError, match=message):
            model.set_rule(*given, threshold="f1")
    with pytest.raises(TypeError, match="no part 'treshold'"):
        model.set_rule(treshold=0.3)


# scikit-learn's conventions


def test_searches_and_cross_validation_take_a_rule():
    X, y = rows(400, 0)
    search = GridSearchCV(table(), {"threshold": [0.99, "f1"]}, scoring="f1", cv=2).fit(X, y)
    assert search.best_params_ == {"threshold": "f1"}
    predicted = cross_val_predict(table(threshold=0.2, coverage=0.8), X, y, cv=2)
    assert set(predicted) == {0, 1, None}


@pytest.mark.filterwarnings("ignore:.*not in force")
def test_scikit_learn_checks_of_a_tuned_threshold():
    model = table(threshold="f1", epochs=10)
    names = "not_supporting", "pickle", "overwrite", "set_params", "partial_fit", "dict_unchanged"
    checks = [c for _, c in estimator_checks_generator(model) if any(n in str(c) for n in names)]
    assert len(checks) >= len(names)
    for check in checks:
        check(clone(model))
