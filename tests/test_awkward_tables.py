"""Tables of awkward shapes and values: the model must stay level with a plain model that suits."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

from fastcls import TabularClassifier, _core
from fastcls.data.sparse import column_scales
from fastcls.models.curves import learn_curves
from fastcls.models.design_matrix import SparseDesign
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.features import Features
from fastcls.training.convex import BlockGram, inverse, lbfgs
from fastcls.training.near_copies import near_copies
from fastcls.training.repeats import resolve_repeats


def fitted(X, y, **options):
    return TabularClassifier(random_state=0, **options).fit(X, y)


def linear_table(rows, columns, strength, outputs=()):
    """Return normal numbers, and labels whose logits are linear with the deviation `strength`."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(rows, columns)), rng.normal(size=(columns, *outputs))
    logits = strength * X @ (weights / np.linalg.norm(weights, axis=0))
    return X, logits + rng.logistic(size=logits.shape) > 0


@pytest.mark.parametrize(("columns", "flags"), [(64, 0), (65, 0), (33, 33), (200, 0)])
def test_a_code_for_missing_values_hides_nothing(columns, flags):
    X, y = linear_table(5000, columns, 4)
    luck = np.random.default_rng(1).random(X.shape)
    X[:, :flags][luck[:, :flags] > 0.98] = np.nan
    coded, filled = np.where(luck < 0.3, -999, X), np.nan_to_num(np.where(luck < 0.3, 0, X))
    ours = fitted(coded[:2000], y[:2000]).decision_function(coded[2000:])
    ideal = LogisticRegression().fit(filled[:2000], y[:2000]).decision_function(filled[2000:])
    auc = metrics.roc_auc_score
    assert auc(y[2000:], ours) > auc(y[2000:], ideal) - 0.025


@pytest.mark.parametrize("columns", [64, 65, 200])
def test_log_normal_columns_are_nearly_as_good_as_their_logarithms(columns):
    X, y = linear_table(5000, columns, 8)
    ideal = LogisticRegression().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
    X = np.exp(2 * X)
    assert fitted(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > ideal - 0.025


def test_many_labels_are_level_with_logistic_regression():
    X, y = linear_table(3000, 60, 6, [100])
    each = [LogisticRegression().fit(X[:1500], own[:1500]).predict(X[1500:]) for own in y.T]
    ours = fitted(X[:1500], y[:1500]).predict(X[1500:])
    theirs = metrics.f1_score(y[1500:], np.transpose(each), average="macro")
    assert metrics.f1_score(y[1500:], ours, average="macro") > theirs - 0.01


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_many_classes_of_four_rows_are_level_with_the_nearest_centroid():
    rng = np.random.default_rng(0)
    y = np.tile(np.arange(300), 5)
    X = rng.normal(size=(300, 24))[y] + 0.6 * rng.normal(size=(1500, 24))
    theirs = NearestCentroid().fit(X[:1200], y[:1200]).score(X[1200:], y[1200:])
    assert fitted(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > theirs - 0.02


@pytest.mark.parametrize(("records", "relabelled"), [(8, 0), (8, 0.1), (80, 0)])
def test_records_that_share_only_some_columns_count_as_one_case(records, relabelled):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abc"), (2200, 12))).add_prefix("c")
    y = ((X["c0"] == "a") + rng.logistic(size=2200) > 0.5).to_numpy()
    rows = np.concatenate((np.arange(1600 // records + 60).repeat(records), np.arange(300, 2200)))
    X, y = X.iloc[rows].assign(use=rng.normal(size=len(rows)), hour=rng.random(len(rows))), y[rows]
    y[rng.random(len(y)) < relabelled / 2] ^= True
    models = [fitted(X[:-1900:step], y[:-1900:step]) for step in (1, records)]
    loss, single = (metrics.log_loss(y[-1900:], own.predict_proba(X[-1900:])) for own in models)
    assert loss < single + 0.02
    assert models[0].validation_["log_loss"] > models[1].validation_["log_loss"] - 0.05


def curve_values(numbers, curves):
    ids = np.empty((len(numbers), 0), np.int32)
    expanded = _core.expand_table(numbers, ids, np.array([-1]), 0, None, None, *curves)
    return expanded[:, numbers.shape[1] :]


@pytest.mark.whole_model
def test_sparse_counts_are_level_with_logistic_regression():
    """Rows of 100 words by Zipf's law, so that common columns have far larger entries."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(5, 3005)
    words = rng.choice(3000, 300_000, p=shares / shares.sum())
    X = sparse.csr_array((rng.lognormal(size=len(words)), words, np.arange(3001) * 100))
    logits = X @ rng.normal(size=X.shape[1])
    y = 6 * (logits - logits.mean()) / logits.std() + rng.logistic(size=3000) > 0
    model, peer = fitted(X[:1500], y[:1500]), LogisticRegression(C=0.03).fit(X[:1500], y[:1500])
    ours, theirs = (metrics.log_loss(y[1500:], m.predict_proba(X[1500:])) for m in (model, peer))
    assert ours < theirs + 0.02
    assert model.validation_["log_loss"] == pytest.approx(ours, abs=0.05)


def test_a_sparse_design_multiplies_as_its_centred_dense_matrix():
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(np.float32(rng.random((30, 9)) * (rng.random((30, 9)) < 0.3)))
    spans = np.stack((matrix.indptr[:-1], matrix.indptr[1:]), 1).astype(np.int64)
    features = Features({"x": SparseRows(matrix.indices, matrix.data, spans)}, 30)
    design, dense = SparseDesign("x", 9, features, np.arange(5, 25)), matrix.toarray()[5:25]
    dense = np.c_[dense - dense.mean(0), np.ones(20)]
    weights, errors = (rng.random((rows, 3), np.float32) for rows in (10, 20))
    np.testing.assert_allclose(design.times(weights), dense @ weights, atol=1e-5)
    np.testing.assert_allclose(design.transposed_times(errors), dense.T @ errors, atol=1e-5)


def test_sparse_columns_share_a_scale_unless_their_unit_is_far_from_it():
    dense = np.zeros((40, 7))
    dense[0], dense[:, 3], dense[:, 4], dense[:, 6] = [1, 1, 3, 0, 0, 0.01, 0], 4000, 0.001, 1
    matrix = sparse.csr_array(np.c_[dense, np.zeros(40)])
    scales = column_scales((matrix.data, matrix.indices, matrix.indptr), 8)
    np.testing.assert_allclose(scales, [1, 1, 1, 1000, 0.004, 1, 1, 1])


def test_only_awkward_columns_get_curves():
    rng = np.random.default_rng(0)
    z, luck = rng.normal(size=2000), rng.random(2000)
    plain = z, luck, z > 1, np.rint(z), np.where(z < 1, 0, luck), np.zeros(2000)
    coded = np.select([luck < 0.2, luck < 0.3, luck < 0.4], [-999, -998, 9999], z)
    numbers = np.column_stack((*plain, np.exp(2 * z), coded)).astype(np.float32)
    curves = learn_curves(numbers, 1)
    assert curves.curved.tolist() == [6, 7]
    skewed, cleaned = curve_values(numbers, curves).T
    assert np.corrcoef(skewed, z)[0, 1] > 0.995
    assert np.corrcoef(cleaned, z * (luck >= 0.4))[0, 1] > 0.995


def test_curves_interpolate_between_their_knots():
    rng = np.random.default_rng(0)
    numbers, heights = 2 * rng.normal(size=(50, 3)).astype("f4"), rng.random((6, 21), "f4")
    columns, knots = rng.integers(3, size=21), np.sort(rng.normal(size=(6, 21)).astype("f4"), 0)
    knots[3], heights[3] = knots[2], heights[2]
    expected = [np.interp(numbers[:, j], knots[:, i], heights[:, i]) for i, j in enumerate(columns)]
    result = curve_values(numbers, (columns, knots, heights))
    np.testing.assert_allclose(result.T, expected, atol=1e-5)
    with pytest.raises(IndexError, match="curved has 3"):
        curve_values(numbers, (np.full(21, 3), knots, heights))


def test_the_solvers_agree_with_lapack():
    rng = np.random.default_rng(0)
    x, b = rng.normal(size=(300, 75)).astype("f4"), rng.normal(size=(75, 2)).astype("f4")
    gram = x.T.astype(float) @ x + np.eye(75)
    exact = np.linalg.solve(gram, b)
    np.testing.assert_allclose(inverse(gram), np.linalg.inv(gram), atol=1e-12)
    np.testing.assert_allclose(BlockGram(x).solver(1)(b), exact, atol=1e-6)
    found = lbfgs(lambda w: gram @ w - b, np.zeros((75, 2)), lambda g: g, 40, 0)
    np.testing.assert_allclose(found, exact, atol=1e-6)


def test_loose_clusters_of_records_count_as_one_case():
    X, y = linear_table(2300, 12, 1)
    records = X[:300].repeat(12, 0) + 0.2 * np.random.default_rng(1).normal(size=(3600, 12))
    model = fitted(records, y[:300].repeat(12))
    loss = metrics.log_loss(y[300:], model.predict_proba(X[300:]))
    assert loss < np.log(2)
    assert model.validation_["log_loss"] == pytest.approx(loss, abs=0.08)


def test_a_record_with_a_changed_category_joins_its_case():
    rng = np.random.default_rng(0)
    cases = np.arange(200).repeat(10)
    points = (rng.normal(size=(200, 20))[cases] + 0.01 * rng.normal(size=(2000, 20))).astype("f4")
    points[::10, 0] += 2
    found = near_copies(points, [points], rng.integers(2, size=200)[cases]).reshape(200, 10)
    assert (found == found[:, :1]).all()
    assert len(np.unique(found)) == 200


def test_tight_classes_are_not_taken_for_near_copies():
    rng = np.random.default_rng(0)
    y = np.tile(np.arange(40), 6)
    X = rng.normal(size=(40, 8))[y] + 0.03 * rng.normal(size=(240, 8))
    assert metrics.log_loss(y[200:], fitted(X[:200], y[:200]).predict_proba(X[200:])) < 0.1


@pytest.mark.parametrize(
    ("rows", "are_copies"),
    [
        (np.random.default_rng(0).integers(12_000, size=3000), False),  # independent draws
        (np.random.default_rng(0).integers(3000, size=3000), True),  # a bootstrap sample
        (np.r_[:3000, :400], True),
        (np.r_[:3000, :100, :100, :100], True),
    ],
)
def test_rows_that_recur_as_independent_draws_do_are_kept(rows, are_copies):
    repeats = resolve_repeats(rows.astype(np.uint64), rows % 2, None, float)
    assert (repeats.positions is not None) == are_copies
