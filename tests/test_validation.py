"""Held-out figures that can be trusted: copies, groups, counts, weights and few rows."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import metrics
from sklearn.model_selection import GroupKFold, cross_validate

from fastcls import SequenceClassifier, TabularClassifier, TextClassifier
from fastcls.training import scores
from fastcls.training.calibration import calibrate, with_class_bias
from fastcls.training.folds import stratified_folds, stratified_sample

WORDS = np.array([f"{a}{b}{c}" for a in "bdfgklmnp" for b in "aeiou" for c in "rstvxz"])


def table(rows, seed=0, shift=0.0):
    """Twelve columns, of which two tell something."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("n")
    X = X.assign(kind=rng.choice(list("abcd"), rows), area=rng.choice(list("uvwxyz"), rows))
    return X, (X["n0"] + (X["kind"] == "a") + shift + rng.logistic(size=rows) > 0).to_numpy()


def texts(rows, seed=0, shift=0.0):
    """Five words, of which the first tells something."""
    rng = np.random.default_rng(seed)
    ids = rng.integers([6, 270, 270, 270, 270], size=(rows, 5))
    y = ids[:, 0] * 0.6 - 1.5 + shift + rng.logistic(size=rows) > 0
    return pd.Series([" ".join(words) for words in WORDS[ids]]), y


KINDS = {
    "table": (lambda **o: TabularClassifier(random_state=0, **o), table),
    "text": (lambda **o: TextClassifier(random_state=0, **o), texts),
    "sequence": (lambda **o: SequenceClassifier(hidden_size=16, random_state=0, **o), texts),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


def loss_on(model, X, y):
    return metrics.log_loss(y, model.predict_proba(X), labels=model.classes_)


def test_copies_of_the_rows_change_nothing(kind):
    make, draw = kind
    (X, y), test = draw(400), draw(2000, 1)
    copies = np.tile(np.arange(400), 5)
    plain, copied = make().fit(X, y), make().fit(X.iloc[copies], y[copies])
    assert loss_on(copied, *test) == pytest.approx(loss_on(plain, *test), abs=0.02)
    assert copied.validation_["accuracy"] == pytest.approx(plain.validation_["accuracy"], abs=0.05)


def test_oversampling_a_class_is_weighting_it(kind):
    make, draw = kind
    (X, y), (X_test, y_test) = draw(1500, shift=-2), draw(2000, 1, shift=-2)
    rows = np.concatenate([np.arange(1500), np.flatnonzero(y).repeat(4)])
    copied, weighted = make().fit(X.iloc[rows], y[rows]), make(class_weight={True: 5}).fit(X, y)
    p, expected = (model.predict_proba(X_test)[:, 1] for model in (copied, weighted))
    assert (p.mean(), p.std()) == pytest.approx((expected.mean(), expected.std()), abs=0.03)
    balance = {"sample_weight": np.where(y_test, 5, 1)}
    assert (
        metrics.log_loss(y_test, p, **balance)
        < metrics.log_loss(y_test, expected, **balance) + 0.02
    )


def customers():
    """Twelve slightly different rows for each of 300 customers."""
    X, y = table(300)
    groups = np.arange(300).repeat(12)
    near = X.iloc[groups].reset_index(drop=True)
    near.iloc[:, :10] += np.random.default_rng(1).normal(0, 0.03, (3600, 10))
    return (X, y), (near, y[groups]), groups


@pytest.mark.parametrize("given", [True, False])
def test_near_copies_count_as_one_row(given):
    single, near, groups = customers()
    test, model = table(3000, 2), TabularClassifier(random_state=0)
    expected = loss_on(model.fit(*single), *test)
    model.fit(*near, groups=[f"c{g}" for g in groups] if given else None)
    assert loss_on(model, *test) < expected + 0.025
    assert model.validation_["log_loss"] == pytest.approx(expected, abs=0.06)


def test_groups_are_routed_by_scikit_learn():
    _, near, groups = customers()
    with sklearn.config_context(enable_metadata_routing=True):
        model = TabularClassifier(epochs=2, random_state=0).set_fit_request(groups=True)
        result = cross_validate(model, *near, cv=GroupKFold(2), params={"groups": groups})
    assert result["test_score"].min() > 0.55


@pytest.mark.parametrize("scale", ["counts", "shares"])
def test_counts_as_weights_are_the_rows_written_out(scale):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.choice(list("abcdef"), 20_000), "b": rng.choice(list("vwxyz"), 20_000)}
    )
    p = 1 / (1 + np.exp(2 - X["a"].isin(["a", "b"]) * 2.0 - (X["b"] == "x") * 1.0))
    counts = X.assign(y=rng.random(len(X)) < p).value_counts(normalize=scale == "shares")
    cells = counts.index.to_frame()
    model = TabularClassifier(random_state=0).fit(cells[["a", "b"]], cells["y"], counts)
    assert abs(model.predict_proba(X)[:, 1] - p).mean() < 0.02


@pytest.mark.parametrize("held_out", ["last", "X_val", "weighted X_val"])
def test_weights_of_a_class_count_once_whatever_rows_are_held_out(kind, held_out):
    """Four in five negatives are left out, and weights make up for them."""
    make, draw = kind
    (X, y), (X_val, y_val) = draw(2500, shift=-1.5), draw(1500, 1, shift=-1.5)
    kept, kept_val = (own | (np.arange(len(own)) % 5 == 0) for own in (y, y_val))
    model, rows = make(epochs=4), (X[kept], y[kept], np.where(y[kept], 1, 5))
    if held_out == "last":
        model.set_params(holdout="last").fit(*rows)
    elif held_out == "X_val":
        model.fit(*rows, X_val=X_val, y_val=y_val)
    else:
        given = {"X_val": X_val[kept_val], "y_val": y_val[kept_val]}
        model.fit(*rows, **given, sample_weight_val=np.where(y_val[kept_val], 1, 5))
    # Counting the weights twice gives about 0.06 for 0.22, and ignoring them about 0.55.
    assert model.predict_proba(X_val)[:, 1].mean() == pytest.approx(y_val.mean(), abs=0.08)
    assert model.validation_["log_loss"] == pytest.approx(loss_on(model, X_val, y_val), abs=0.06)


@pytest.mark.parametrize("copied", ["all", "a class"])
def test_the_last_rows_are_not_copies_of_earlier_ones(copied):
    (X, y), (X_test, y_test) = table(1000, shift=-1), table(3000, 1, shift=-1)
    times = np.where(y | (copied == "all"), 3, 1)
    rows = np.random.default_rng(0).permutation(np.arange(1000).repeat(times))
    model = TabularClassifier(holdout="last", random_state=0).fit(X.iloc[rows], y[rows])
    weights = np.where(y_test | (copied == "all"), 3, 1)
    loss = metrics.log_loss(y_test, model.predict_proba(X_test), sample_weight=weights)
    assert loss < 0.63
    assert model.validation_["log_loss"] == pytest.approx(loss, abs=0.08)


@pytest.mark.parametrize("weight", [5, 1 / 256])
def test_equal_weights_are_no_counts(weight):
    """Each of the 256 combinations occurs once, as it would in a table of counts."""
    X = np.array(list("abcd"))[np.indices([4] * 4).reshape(4, -1).T]
    y = np.random.default_rng(0).random(256) < np.where(X[:, 0] == "a", 0.7, 0.3)
    plain, weighted = (
        TabularClassifier(random_state=0).fit(X, y, own) for own in (None, np.full(256, weight))
    )
    np.testing.assert_array_equal(weighted.predict_proba(X), plain.predict_proba(X))


def test_copies_of_a_table_whose_rows_also_repeat_by_chance():
    rng = np.random.default_rng(0)
    X = rng.choice(list("abcd"), (500, 5))
    y = rng.random(500) < np.where(X[:, 0] == "a", 0.7, 0.3)
    plain = TabularClassifier(random_state=0).fit(X, y)
    copied = TabularClassifier(random_state=0).fit(np.tile(X, (4, 1)), np.tile(y, 4))
    assert copied.validation_ == pytest.approx(plain.validation_, abs=0.03)


def test_rows_that_do_not_repeat_get_figures_of_their_own():
    X, y = table(6000)
    rows = np.random.default_rng(0).integers(6000, size=1800)
    model = TabularClassifier(random_state=0).fit(X.iloc[rows], y[rows])
    figures, new = model.validation_, table(4000, 1)
    assert 0.6 < figures["unrepeated_rows"] / figures["rows"] < 0.85
    assert figures["unrepeated_log_loss"] == pytest.approx(loss_on(model, *new), abs=0.03)
    assert figures["unrepeated_log_loss"] > figures["log_loss"]


@pytest.mark.parametrize("form", ["text", "tokens"])
def test_near_copies_of_texts_count_as_one(form):
    """Each of 300 texts of twelve words occurs four times, each time without another word."""
    rng = np.random.default_rng(0)
    words, y = WORDS[rng.integers(270, size=(800, 12))].tolist(), rng.random(800) < 0.5
    X = [own[:i] + own[i + 1 :] for own in words[:300] for i in rng.choice(12, 4, replace=False)]
    new, model = words[300:], SequenceClassifier(hidden_size=16, epochs=5, random_state=0)
    if form == "text":
        X, new, model = *([*map(" ".join, own)] for own in (X, new)), TextClassifier(random_state=0)
    model.fit(X, y[:300].repeat(4))
    assert model.validation_["accuracy"] < 0.7
    assert loss_on(model, new, y[300:]) < 0.72


@pytest.mark.parametrize("form", ["text", "table"])
def test_rows_drawn_from_templates_are_no_near_copies(form):
    rng = np.random.default_rng(0)
    templates, labels = WORDS[rng.integers(20, size=(120, 9))], rng.integers(3, size=120)
    drawn = rng.integers(120, size=2000)
    X, y = np.c_[templates[drawn], rng.choice(WORDS[:40], 2000)], labels[drawn]
    model = TabularClassifier(preset="fast", random_state=0)
    if form == "text":
        X, model = np.array([*map(" ".join, X)]), TextClassifier(random_state=0)
    assert loss_on(model.fit(X[:1500], y[:1500]), X[1500:], y[1500:]) < 0.1


@pytest.mark.parametrize("varying", ["level", "text"])
def test_records_of_a_case_are_found_without_numbers_and_beside_a_text(varying):
    rng = np.random.default_rng(0)
    cases, y = pd.DataFrame(rng.choice(list("abcde"), (300, 10))), rng.random(300) < 0.5
    own = rng.choice(list("abcdefgh"), 1500) if varying == "level" else texts(1500)[0].to_numpy()
    X = cases.add_prefix("c").iloc[np.arange(300).repeat(5)].assign(own=own)
    model = TabularClassifier(text=["own"] * (varying == "text"), random_state=0)
    assert model.fit(X, y.repeat(5)).validation_["accuracy"] < 0.65


def test_rows_that_are_equal_by_chance_are_all_evidence():
    codes = np.random.default_rng(0).integers(200, size=2000)
    X = pd.DataFrame({"code": [f"c{code}" for code in codes]})
    model = TabularClassifier(random_state=0).fit(X, codes % 2)
    assert model.validation_["accuracy"] > 0.98
    assert loss_on(model, X, codes % 2) < 0.1


def test_balanced_gives_the_probabilities_of_equally_frequent_classes(kind):
    make, draw = kind
    (X, y), (X_test, y_test) = draw(4000, shift=-4), draw(20_000, 1, shift=-4)
    p = make(class_weight="balanced", epochs=4).fit(X, y).predict_proba(X_test)[:, 1]
    assert (p[y_test].mean() + p[~y_test].mean()) / 2 == pytest.approx(0.5, abs=0.06)
    assert metrics.recall_score(y_test, p > 0.5) > 0.5


@pytest.mark.parametrize("rows", [6, 19, 40])
def test_few_rows_of_noise_are_not_much_worse_than_the_shares(kind, rows):
    make, draw = kind
    X_test, losses = draw(400, 99)[0], []
    for seed in range(4):
        model = make().fit(draw(rows, seed)[0], np.arange(rows) % 2)
        losses.append(loss_on(model, X_test, np.arange(400) % 2))
    assert np.mean(losses) < np.log(2) + 0.12


def test_validation_rows_of_the_user_give_the_figures(kind):
    make, draw = kind
    X_val, y_val = draw(300, 1)
    model = make(metric="roc_auc").fit(*draw(500), X_val=X_val, y_val=y_val)
    expected = {
        "rows": 300,
        "log_loss": loss_on(model, X_val, y_val),
        "accuracy": model.score(X_val, y_val),
        "roc_auc": metrics.roc_auc_score(y_val, model.decision_function(X_val)),
    }
    assert {name: model.validation_[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert len(model.history_["val_roc_auc"]) == len(model.history_["loss"])
    with pytest.raises(ValueError, match="in X_val and y_val, y has 5, which is not in classes"):
        model.fit(*draw(50), X_val=X_val[:2], y_val=[5, 5])
    with pytest.raises(ValueError, match="together"):
        model.fit(*draw(50), X_val=X_val)


def test_holding_out_the_last_rows_shows_drift_and_still_learns_from_them():
    rng = np.random.default_rng(0)
    era = np.arange(2000) // 100
    X = pd.DataFrame({"era": [f"e{e}" for e in era], "x": rng.normal(size=2000)})
    y = 2 * X["x"] + np.where(era % 2, 3, -3) + rng.logistic(size=2000) > 0
    random, last = (
        TabularClassifier(holdout=h, random_state=0).fit(X, y) for h in ("random", "last")
    )
    assert last.validation_["rows"] == 400
    assert last.validation_["accuracy"] < 0.75 < 0.85 < random.validation_["accuracy"]
    assert last.score(X[-400:], y[-400:]) > 0.8


def test_logits_and_logarithms_agree_with_the_probabilities(kind):
    make, draw = kind
    X, y = draw(200)
    model = make(epochs=2).fit(X, y)
    p = model.predict_proba(X)
    np.testing.assert_allclose(model.predict_log_proba(X), np.log(p), atol=1e-5)
    np.testing.assert_allclose(model.decision_function(X), np.log(p[:, 1] / p[:, 0]), atol=1e-5)


def test_a_multi_label_target_keeps_its_names_and_takes_weights(kind, tmp_path):
    make, draw = kind
    X, common = draw(1500)
    y = pd.DataFrame({"common": common, "rare": draw(1500, shift=-3)[1]})
    model = make(epochs=3).fit(X, y, X_val=X[:500], y_val=y[:500])
    assert model.validation_["accuracy"] == pytest.approx(model.score(X[:500], y[:500]), abs=0.005)
    assert metrics.get_scorer("roc_auc")(model, X, y) > 0.6
    model.save(tmp_path / "model")
    assert type(model).load(tmp_path / "model").label_names_ == ["common", "rare"]
    for weight in ("balanced", {"rare": (~y["rare"]).sum() / y["rare"].sum()}):
        p = make(epochs=3, class_weight=weight).fit(X, y).predict_proba(X)[:, 1]
        assert (p[y["rare"]].mean() + p[~y["rare"]].mean()) / 2 == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("shape", ["two", "five", "labels"])
def test_scores_agree_with_scikit_learn(shape):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(300, 2 if shape == "two" else 5)).round(1).astype(np.float32)
    noisy, options = logits + rng.normal(size=logits.shape), {"sample_weight": rng.random(300)}
    if shape == "labels":
        y, predicted, ranked = (noisy > 0).astype(np.float32), logits > 0, logits
    else:
        y, predicted = noisy.argmax(1), logits.argmax(1)
        ranked = (
            scores._core.softmax(logits, 1, False) if shape == "five" else np.diff(logits)[:, 0]
        )
    marks = np.eye(5)[y] if shape == "five" else y
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted, **options),
        "f1": metrics.f1_score(
            y, predicted, average="binary" if shape == "two" else "macro", **options
        ),
        "roc_auc": metrics.roc_auc_score(marks, ranked, **options),
        "average_precision": metrics.average_precision_score(marks, ranked, **options),
    }
    if shape != "labels":
        expected["balanced_accuracy"] = metrics.balanced_accuracy_score(y, predicted, **options)
    found = {name: scores.SCORES[name](logits, y, options["sample_weight"]) for name in expected}
    assert found == pytest.approx(expected, abs=1e-4)


def test_calibration_recovers_the_factors_and_the_bias():
    rng = np.random.default_rng(0)
    logits = list(rng.normal(size=(3, 20_000, 3)).astype(np.float32))
    truth = 1.5 * logits[0] + 0.5 * logits[1] - 0.3 * logits[2] + [0.8, 0, -0.8]
    y = (truth + rng.gumbel(size=truth.shape)).argmax(1)
    found = with_class_bias(calibrate(logits, y, None, np.zeros(3)), logits, y, None)
    np.testing.assert_allclose(found.factors, [1.35, 0.45, 0], atol=0.1)
    np.testing.assert_allclose(found.bias - found.bias[1], [0.75, 0, -0.75], atol=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_groups_whole_and_classes_even(seed):
    rng = np.random.default_rng(seed)
    groups = np.unique(rng.integers(80, size=500), return_inverse=True)[1]
    labels = rng.integers(3, size=80)[groups]
    folds = stratified_folds(labels, groups, 4, 4, rng)
    cells = pd.DataFrame({"group": groups, "label": labels, "fold": folds}).drop_duplicates()
    assert cells["group"].is_unique
    assert np.ptp(pd.crosstab(cells["label"], cells["fold"]).to_numpy(), axis=1).max() <= 1


def test_a_sample_keeps_a_rare_class_whole():
    labels = (np.arange(50_000) % 1000 == 0).astype(int)
    rows, stands_for = stratified_sample(labels, 2000, np.random.default_rng(0))
    assert len(rows) == pytest.approx(2000, rel=0.1)
    assert np.bincount(labels[rows], stands_for) == pytest.approx([49_950, 50], rel=0.1)
    assert labels[rows].sum() == 50
