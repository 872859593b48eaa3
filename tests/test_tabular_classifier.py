import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastcls import TabularClassifier
from fastcls.data.targets import Targets
from fastcls.models import effects, table_features


def expected_failures(estimator):
    reason = "a weight and a repeated row give the same objective, but other batches and folds"
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@parametrize_with_checks(
    [TabularClassifier(hidden_sizes=[16], members=1)], expected_failed_checks=expected_failures
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def held_out_accuracy(X, y, **options):
    cut = len(y) * 3 // 4
    model = TabularClassifier(random_state=0, **options).fit(X[:cut], y[:cut])
    return model.score(X[cut:], y[cut:])


def test_all_tables_give_one_model_and_columns_match_by_name():
    rng = np.random.default_rng(0)
    columns = {
        "age": [None if i % 9 == 0 else float(i % 50) for i in range(200)],
        "city": rng.choice(["Oslo", "Lima", None], 200).tolist(),
        "note": [f"the {i} th parcel was {'lost' if i % 3 else 'found'}" for i in range(200)],
    }
    y, frame = np.arange(200) % 3 == 0, pd.DataFrame(columns)
    model = TabularClassifier(random_state=0).fit(frame, y)
    expected = model.predict_proba(frame)
    for make in (pl.DataFrame, pa.table):
        twin = TabularClassifier(random_state=0).fit(make(columns), y)
        np.testing.assert_array_equal(twin.predict_proba(make(columns)), expected)
    for same in (frame.iloc[:, ::-1].assign(more=1), frame.to_numpy(), frame.to_dict("records")):
        np.testing.assert_array_equal(model.predict_proba(same), expected)
    for row in (frame.iloc[0], frame.iloc[0].to_dict()):
        np.testing.assert_allclose(model.predict_proba(row), expected[:1], 1e-4)


@pytest.mark.parametrize("more", [0, 70])
def test_the_order_and_the_names_of_columns_do_not_change_the_model(more):
    rng, rows = np.random.default_rng(0), 400
    frame = pd.DataFrame(rng.integers(2, size=(rows, 3 + more))).add_prefix("flag")
    for i in range(2):
        frame[f"gaps{i}"] = rng.choice([0.5, 2, 3, np.nan], rows)
        frame[f"few{i}"] = rng.choice(list("abc"), rows)
        frame[f"many{i}"] = pd.Categorical(rng.integers(90, size=rows))
        frame[f"note{i}"] = [f"parcel {n} was lost" for n in rng.integers(999, size=rows)]
    other = frame.iloc[:, ::-1].set_axis(range(frame.shape[1]), axis=1)
    y, model = rng.integers(2, size=rows), TabularClassifier(epochs=3, random_state=0)
    np.testing.assert_array_equal(*(model.fit(X, y).predict_proba(X) for X in (frame, other)))


def test_a_text_column_is_used_alone_or_beside_numbers():
    rng = np.random.default_rng(0)
    mood, size = rng.integers(2, size=800), rng.normal(size=800)
    notes = [f"ticket {i} says {['awful', 'lovely'][m]} service" for i, m in enumerate(mood)]
    frame = pd.DataFrame({"note": notes, "size": size})
    assert held_out_accuracy(frame[["note"]], mood) == 1
    assert held_out_accuracy(frame, (mood == 1) & (size > 0)) > 0.95


def test_integer_codes_can_be_categories_with_many_levels():
    rng = np.random.default_rng(0)
    codes, flag = rng.integers(300, size=6000), rng.integers(2, size=6000)
    y = rng.integers(2, size=300)[codes] ^ flag  # which no sum of effects can give
    assert held_out_accuracy(np.c_[codes, flag], y, categorical=[0]) > 0.95


def test_single_values_of_a_number_can_matter():
    rng = np.random.default_rng(0)
    prices = rng.integers(300, size=8000)
    assert held_out_accuracy(prices[:, None] * 0.37, rng.integers(2, size=300)[prices]) > 0.95


def test_many_classes_with_sparse_features():
    labels = np.random.default_rng(0).integers(80, size=1600)
    assert held_out_accuracy(pd.DataFrame({"code": [f"c{i}" for i in labels]}), labels) > 0.95


def test_the_variance_of_effects_is_recovered_and_a_trend_is_none():
    rng = np.random.default_rng(0)
    levels = rng.integers(2000, size=40_000)

    def targets(logits):
        return Targets(np.arange(2), (logits + rng.logistic(size=len(levels)) > 0).astype(int))

    # A difference of two logits with variance 0.1 each.
    noisy = targets(rng.normal(0, 0.2**0.5, 2000)[levels])
    assert effects.variance_of_levels(levels, 2000, noisy) == pytest.approx(0.1, abs=0.02)
    assert effects.variance_of_jumps(levels, 2000, noisy) == pytest.approx(0.1, abs=0.03)
    assert effects.variance_of_levels(levels, 2000, targets(0)) < 0.01
    assert effects.variance_of_jumps(levels, 2000, targets(levels / 300 - 3)) == 0


def test_ramps_are_centred():
    numbers = np.random.default_rng(0).poisson(20, 1000).astype(np.float32)
    starts, slopes, means = table_features.piecewise_linear(
        *np.unique(numbers, return_counts=True), 8
    )
    np.testing.assert_allclose(np.clip((numbers[:, None] - starts) * slopes, 0, 0.5).mean(0), means)


def test_extreme_values_give_finite_probabilities():
    rng = np.random.default_rng(0)
    for width in (3, 70):
        X = rng.normal(size=(100, width))
        model = TabularClassifier(random_state=0, epochs=2).fit(X, X[:, 0] > 0)
        assert np.isfinite(model.predict_proba(X * 1e300)).all()


def test_outliers_and_heavy_tails_do_not_hide_the_columns_of_a_wide_table():
    X = np.random.default_rng(0).normal(size=(2000, 80))
    y = X[:, 0] + X[:, 1] > 0
    assert held_out_accuracy(np.exp(2 * X), y) > 0.75
    X[5, 0], X[9, 1] = 1e6, -9999
    assert held_out_accuracy(X, y) > 0.93


def test_a_table_with_nothing_to_learn_from_is_refused():
    with pytest.raises(ValueError, match=r"no column to learn from.*'a' is constant, 'b' is empty"):
        TabularClassifier().fit({"a": [1, 1], "b": [None, None]}, [0, 1])


def test_adult(data):
    train, test = (pd.read_csv(data / f"adult_{part}.csv.gz") for part in ("train", "test"))
    model = TabularClassifier(random_state=0).fit(train.drop(columns="income"), train["income"])
    assert model.score(test, test["income"]) > 0.87
