"""What the presets of `TabularClassifier` add: crosses, their target statistics, and averaging."""

import numpy as np
import pandas as pd
import pytest
from harness import threads

import fastcls
from fastcls import TabularClassifier, _core
from fastcls.models.averaging import AveragingOptimizer
from fastcls.models.builder import NetworkBuilder
from fastcls.models.crosses import Candidates, screen_crosses
from fastcls.predictor.steps import cross_codes, target_statistics


def pairs_table(rows, seed):
    """Labels that follow a pair of many-level categories, neither of which says anything alone."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(70, size=rows), rng.integers(12, size=rows)
    y = np.random.default_rng(0).integers(2, size=(70, 12))[a, b]
    return pd.DataFrame({"a": a.astype(str), "b": b.astype(str), "x": rng.normal(size=rows)}), y


def fit_pairs(**settings):
    model = TabularClassifier(categorical=["a", "b"], members=2, random_state=0, **settings)
    return model.fit(*pairs_table(3000, 1))


@pytest.fixture(scope="module")
def crossed():
    return fit_pairs()


def test_statistics_follow_their_formula(isa):
    numbers = np.float32([[0.5], [1], [3], [3]])
    ids = np.int32([[0], [1], [1], [2]])
    coding = {"columns": np.array([0, 0]), "edges": np.float32([[1, 2]])}
    codes = cross_codes(numbers, ids, levels=np.array([0, 1, -1]), **coding)
    assert codes.tolist() == [[0, 0], [0, 1], [2, 1], [2, -1]]
    counts, p = np.float32([[5, 1], [3, 3], [8, 0]]), 0.3
    table = {"keys": np.array([0, (2 << 21) + 1, 1]), "bounds": np.array([0, 2, 3])}
    crosses = np.array([[0, 1, -1], [1, -1, -1]])
    got = target_statistics(codes, crosses=crosses, counts=counts, shares=np.float32([p]), **table)
    n, s = np.vstack((counts, [0, 0]))[[[0, -1], [-1, 2], [1, 2], [-1, -1]]].transpose(2, 0, 1)
    q = (s + 2 * p) / (n + 2)
    expected = np.stack((np.log1p(n) / 8, np.log(q / (1 - q) * (1 - p) / p) / 4), -1)
    np.testing.assert_allclose(got, expected.reshape(4, 4), atol=1e-6)


@pytest.mark.parametrize("levels", [6, 100])  # The larger crosses are hashed.
def test_scores_of_noise_are_standard_normal(levels):
    rng = np.random.default_rng(0)
    crosses = np.arange(600).reshape(-1, 2)
    codes, residuals = rng.integers(levels, size=(600, 2000)), rng.choice([-0.5, 0.5], (2000, 2))
    scores = _core.cross_scores(codes, crosses, residuals)
    assert abs(scores.mean()) < 0.25
    assert 0.8 < scores.std() < 1.2


def test_screening_finds_an_interaction_and_no_additive_effect():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(5, 4000))
    additive = codes[0] - codes[1]

    def screened(logits):
        outcomes = rng.random(4000) < 1 / (1 + np.exp(-logits))
        return screen_crosses(Candidates(codes, [], {}, [*range(5)], []), outcomes[:, None] * 1.0)

    assert screened(additive) == []
    assert set(screened(additive + 2 * ((codes[2] + codes[4]) % 2) - 1)[0]) == {2, 4}


@pytest.mark.whole_model
def test_crosses_are_learned_and_saved_as_counts(crossed, tmp_path):
    X, y = pairs_table(2000, 2)
    assert crossed.score(X, y) > 0.95
    crossed.save(tmp_path / "model")
    loaded = TabularClassifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), crossed.predict_proba(X))
    options = fastcls.load(tmp_path / "model")["steps"][-1]["options"]
    rows_by_cross = np.add.reduceat(options["counts"][:, 0], options["bounds"][:-1])
    assert rows_by_cross.max() == 3000
    assert options["counts"][:, 0].min() == 2  # A cell of one row would show that row.
    assert loaded.partial_fit(*pairs_table(500, 3)).score(X, y) > 0.95


@pytest.mark.whole_model
def test_negative_counts_in_a_file_are_refused(crossed, tmp_path):
    crossed.save(tmp_path / "model")
    saved = fastcls.load(tmp_path / "model")
    saved["steps"][-1]["options"]["counts"] = -saved["steps"][-1]["options"]["counts"]
    fastcls.save(saved, tmp_path / "spoiled")
    with pytest.raises(ValueError, match="counts of crosses"):
        TabularClassifier.load(tmp_path / "spoiled")


@pytest.mark.whole_model
def test_statistics_do_not_give_the_labels_away():
    X, _ = pairs_table(3000, 1)
    noise = np.random.default_rng(0).integers(2, size=3000)
    model = TabularClassifier(categorical=["a", "b"], epochs=10, random_state=0).fit(X, noise)
    assert model.validation_["log_loss"] > 0.68


@pytest.mark.parametrize("preset", ["fast", "default", "best"])
@pytest.mark.whole_model
def test_a_preset_keeps_explicit_settings_at_any_thread_count(preset, tmp_path):
    X, results = pairs_table(200, 2)[0], []
    for count in (1, 2):
        with threads(count):
            model = fit_pairs(preset=preset, hidden_sizes=[8], epochs=6, batch_size=150)
        results.append(model.predict_proba(X))
    np.testing.assert_array_equal(*results)
    model.save(tmp_path / "model")
    members, _, width = fastcls.load(tmp_path / "model")["weights"]["hidden.0.weight"].shape
    assert (members, width) == (2, 8)
    assert model.history_["step"][-1] <= 120


def test_an_unknown_preset_is_refused():
    with pytest.raises(ValueError, match="preset is 'good'"):
        fit_pairs(preset="good")


def test_the_average_trails_the_weights_by_its_horizon():
    builder = NetworkBuilder(1, np.random.default_rng(0))
    builder.linear("layer", "x", 2, 2)
    network = builder.network()
    optimizer = AveragingOptimizer([], network, horizon=40)
    for step in range(1, 801):
        network.weights["layer.weight"][:] = step
        optimizer.step()
    np.testing.assert_allclose(optimizer.averaged.weights["layer.weight"], 800 - 32, rtol=1e-5)
