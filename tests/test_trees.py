"""The kernels of gradient-boosted trees against plain NumPy, and trees as members of a model."""

import io

import numpy as np
import pandas as pd
import pytest
from harness import ISAS, instruction_set
from hypothesis import given, settings
from hypothesis import strategies as st

import fastcls
from fastcls import _core
from fastcls.models import tabular
from fastcls.models.binning import bin_table

FIRST_LEAF = 128
EXACT = {"rate": 0.5, "l2": 2.0, "sample": 1e20, "coarsening": 0, "noise": 0}


def passes(x, numbers, column, threshold):
    return x[..., column] >= threshold if column < numbers else x[..., column] == threshold


def reference_prediction(x, numbers, features, thresholds, children, leaves):
    """(rows, members, outputs), by following each row down each tree."""
    out = np.zeros((len(x), len(leaves), leaves.shape[-1]))
    for row, member, tree in np.ndindex(len(x), *leaves.shape[:2]):
        node = 0
        while node < FIRST_LEAF:
            at = member, tree, node
            node = children[at][int(passes(x[row], numbers, features[at], thresholds[at]))]
        out[row, member] += leaves[member, tree, node - FIRST_LEAF]
    return out


def reference_step(x, numbers, targets, softmax, weights, logits, splits):
    """What one tree adds to the logits (rows, outputs), by trying every split of every leaf."""
    powers = np.exp(logits)
    p = powers / (powers.sum(1, keepdims=True) if softmax else 1 + powers)
    g, h = weights[:, None] * (p - targets), weights[:, None] * p * (1 - p)

    def score(rows):
        return (g[rows].sum(0) ** 2).sum() / (h[rows].sum() + EXACT["l2"])

    leaves = [np.ones(len(x), bool)]
    for _ in range(splits):
        sides = [
            (i, leaf & passes(x, numbers, j, value), leaf & ~passes(x, numbers, j, value))
            for i, leaf in enumerate(leaves)
            for j in range(x.shape[1])
            for value in set(x[:, j]) - {0}
        ]
        i, *halves = max(sides, key=lambda s: score(s[1]) + score(s[2]) - score(leaves[s[0]]))
        leaves[i : i + 1] = halves
    steps = [-g[leaf].sum(0) / (h[leaf].sum(0) + EXACT["l2"]) for leaf in leaves]
    return EXACT["rate"] * np.array(leaves).T @ np.clip(steps, -4, 4)


def problem(rows, columns, outputs, softmax, members, seed, most_bin=6):
    rng = np.random.default_rng(seed)
    x = rng.integers(most_bin + 1, size=(rows, columns), dtype=np.uint8)
    scores = np.sin(x) @ rng.normal(size=(columns, outputs)) + rng.normal(size=(rows, outputs))
    targets = scores == scores.max(1, keepdims=True) if softmax else scores > 0
    weights = rng.random((members, rows)) * (rng.random((members, rows)) < 0.8)
    return x, targets, weights, rng.normal(size=(members, outputs, rows)).astype(np.float32) / 3


@pytest.mark.parametrize(
    ("count", "outputs", "softmax"),
    [(301, 1, False), (301, 3, True), (301, 2, False), (17_001, 3, True)],  # in several blocks
)
def test_boosting_matches_a_search_of_every_split(isa, count, outputs, softmax):
    x, targets, weights, before = problem(count, 4, outputs, softmax, 2, 0)
    rows = x.T, 2, targets.T, softmax, weights, before
    after, *_ = _core.boost_trees(*rows, trees=3, splits=5, columns=4, seed=0, **EXACT)
    for member in range(2):
        logits = before[member].T.astype(float)
        for _ in range(3):
            logits += reference_step(x, 2, targets, softmax, weights[member], logits, 5)
        np.testing.assert_allclose(after[member].T, logits, atol=1e-5)


@settings(max_examples=60)
@given(
    isa=st.sampled_from(ISAS),
    rows=st.sampled_from([1, 2, 9, 65, 200]),
    columns=st.integers(1, 19),
    outputs=st.sampled_from([1, 2, 3, 4, 17]),
    softmax=st.booleans(),
    members=st.integers(1, 3),
    splits=st.sampled_from([1, 2, 15, 127]),
    coarsening=st.integers(0, 3),
    seed=st.integers(0, 1000),
)
def test_grown_trees_predict_what_boosting_added(
    isa, rows, columns, outputs, softmax, members, splits, coarsening, seed
):
    x, targets, weights, before = problem(rows, columns, outputs, softmax, members, seed, 255)
    numbers = seed % (columns + 1)
    x[:, numbers:] %= 32
    options = 3, splits, 0.3, 0.1, rows / 2, 1 + seed % columns, coarsening, 0.5, seed
    with instruction_set(isa):
        after, *trees = _core.boost_trees(
            x.T, numbers, targets.T, softmax, weights, before, *options
        )
        batch = _core.predict_trees(x, numbers, *trees, False)
        singly = [_core.predict_trees(row[None], numbers, *trees, False) for row in x]
    expected = reference_prediction(x, numbers, *trees)
    np.testing.assert_allclose((after - before).transpose(2, 0, 1), expected, atol=1e-5)
    np.testing.assert_allclose(batch.reshape(expected.shape), expected, atol=1e-5)
    np.testing.assert_array_equal(np.vstack(singly), batch)


def test_trees_ignore_the_threads_and_the_labels_of_rows_without_weight():
    x, targets, weights, before = problem(5000, 6, 5, True, 3, 0)
    weights[:, ::3] = 0
    results, threads = [], fastcls.get_num_threads()
    for count in (1, 3):
        fastcls.set_num_threads(count)
        options = 20, 15, 0.1, 1, 1000, 4, 3, 0.5, 7
        results.append(_core.boost_trees(x.T, 3, targets.T, True, weights, before, *options))
        targets[::3] = np.roll(targets[::3], 1, 1)
    fastcls.set_num_threads(threads)
    for first, second in zip(*results, strict=True):
        np.testing.assert_array_equal(first, second)


def test_a_bin_starts_at_its_threshold(isa):
    rng = np.random.default_rng(0)
    largest = np.finfo(np.float32).max
    few = rng.choice([-largest, -999, 1, np.nextafter(np.float32(1), np.float32(2)), largest], 999)
    numbers = np.column_stack([rng.lognormal(0, 5, 999), np.ones(999), few]).astype(np.float32)
    ids = np.column_stack([rng.integers(3, size=999), 3 + rng.zipf(1.5, 999) % 50]).astype("i4")
    bins, count, sources, thresholds = bin_table(numbers, ids, np.array([1, 0]), 7)
    assert (count, sources.tolist()) == (2, [0, 2, 4, 3])
    for own, x, edges in zip(bins, numbers.T[[0, 2]], thresholds, strict=False):
        np.testing.assert_array_equal(own[:, None] >= np.arange(1, 256), x[:, None] >= edges[1:])
    assert np.diff(np.unique(bins[1])).min() >= 8
    assert len(np.unique(bins[1])) == 5
    kept = bins[2] > 0
    np.testing.assert_array_equal(thresholds[2, bins[2, kept]], ids[kept, 1])
    assert np.bincount(bins[2])[1:].tolist() == sorted(np.bincount(ids[:, 1]))[:-8:-1]


def rule_table(rows, seed):
    """Labels by exact rules, on a number with a code for "unknown" and on a category."""
    rng = np.random.default_rng(seed)
    x = rng.normal(1.5, 1, (rows, 6))
    x[rng.random(rows) < 0.2, 2] = -999
    frame = pd.DataFrame(x, columns=list("abcdef")).assign(kind=rng.choice(list("pqrstu"), rows))
    rules = (frame.a > 2) & (frame.b > 1.7), (frame.c > 1) & (frame.kind == "q")
    return frame, np.column_stack(rules).astype(int)


TARGETS = {
    "binary": lambda rules: rules.max(1),
    "classes": lambda rules: rules @ [1, 2],
    "labels": lambda rules: rules,
}


def trees_of(model):
    saved = io.BytesIO()
    model.save(saved)
    state = fastcls.load(io.BytesIO(saved.getvalue()))
    return state, next(layer for layer in state["layers"] if layer["type"] == "trees")


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.whole_model
def test_a_model_learns_exact_rules_by_its_trees(kind, monkeypatch):
    (x, rules), (x_test, rules_test) = rule_table(500, 0), rule_table(10_000, 1)
    model = fastcls.TabularClassifier(random_state=0).fit(x, TARGETS[kind](rules))
    monkeypatch.setattr(tabular, "tree_group", lambda *arguments: None)
    without = fastcls.TabularClassifier(random_state=0).fit(x, TARGETS[kind](rules))
    errors = [np.mean(m.predict(x_test) != TARGETS[kind](rules_test)) for m in (model, without)]
    assert errors[0] < 0.8 * errors[1]
    one = model.predict_proba(x_test.iloc[0].to_dict())
    np.testing.assert_allclose(one, model.predict_proba(x_test)[:1], atol=1e-6)

    leaves = trees_of(model)[0]["weights"]["trees.leaves"]
    model.partial_fit(x, TARGETS[kind](rules))
    np.testing.assert_array_equal(trees_of(model)[0]["weights"]["trees.leaves"], leaves)


@pytest.mark.whole_model
def test_trees_take_given_validation_rows_and_a_hold_out_in_order():
    (x, rules), (x_val, rules_val) = rule_table(1000, 0), rule_table(500, 1)
    given = fastcls.TabularClassifier(random_state=0)
    given.fit(x, rules[:, 0], X_val=x_val, y_val=rules_val[:, 0])
    last = fastcls.TabularClassifier(holdout="last", random_state=0).fit(x, rules[:, 0])
    for model in (given, last):
        assert trees_of(model)[1]["options"]["binary"]
        assert model.score(x_val, rules_val[:, 0]) > 0.99


@pytest.fixture(scope="module")
def fitted():
    x, rules = rule_table(600, 0)
    return fastcls.TabularClassifier(random_state=0).fit(x, rules[:, 0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("children", 0),
        ("children", 127),
        ("children", 255),
        ("features", 7),
        ("thresholds", np.nan),
    ],
)
@pytest.mark.whole_model
def test_loading_refuses_spoiled_trees(fitted, name, value, tmp_path):
    state, layer = trees_of(fitted)
    layer["options"][name] = spoiled = layer["options"][name].copy()
    spoiled[-1, -1, -1] = value
    fastcls.save(state, tmp_path / "model")
    with pytest.raises(ValueError, match="trees"):
        fastcls.TabularClassifier.load(tmp_path / "model")
