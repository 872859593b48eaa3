"""What the classifiers of texts reach on few, repeated, long and multi-label texts."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import metrics

from fastcls import SequenceClassifier, TextClassifier
from fastcls.ops.sparse import SparseRows

WORDS = np.array(["".join(w) for w in np.random.default_rng(0).choice([*"abcdefghijk"], (3000, 6))])


def topical(labels, own, others, seed):
    """Texts with `own` of the eight words of their class, and `others` from all classes."""
    rng, labels = np.random.default_rng(seed), np.asarray(labels)
    topics = np.random.default_rng(0).integers(len(WORDS), size=(labels.max() + 1, 8))
    chosen = rng.permuted(topics[labels], axis=1)[:, :own]
    words = np.hstack([chosen, rng.integers(len(WORDS), size=(len(labels), others))])
    return [" ".join(row) for row in WORDS[rng.permuted(words, axis=1)]]


def noisy(rows, seed):
    """Texts of two classes, of which a fifth have the wrong label."""
    topics = np.arange(rows) % 2
    return topical(topics, 1, 6, seed), topics ^ (np.random.default_rng(seed).random(rows) < 0.2)


def test_mirror_descent_lengthens_the_steps_of_large_weights():
    rng = np.random.default_rng(0)
    dense = (rng.normal(size=(5, 9)) * (rng.random((5, 9)) < 0.6)).astype(np.float32)
    table, grad = (2 * rng.normal(size=(n, 83)).astype(np.float32) for n in (9, 5))
    expected, matrix = table.astype(float), csr_array(dense)
    for row, own in zip(dense, grad, strict=True):
        expected -= 0.1 * np.outer(row, own) * (1 + 3 * np.minimum(abs(expected), 2))
    spans = np.column_stack([matrix.indptr[:-1], matrix.indptr[1:]])
    SparseRows(matrix.indices, matrix.data, spans).descend(table, grad, 0.1, 3)
    np.testing.assert_allclose(table, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_forty_texts_are_no_worse_than_guessing(seed):
    texts, labels = noisy(1000, 99)
    model = TextClassifier(random_state=seed).fit(*noisy(40, seed))
    assert metrics.log_loss(labels, model.predict_proba(texts)) < np.log(2) + 0.03


@pytest.mark.parametrize(
    ("kind", "rows", "copies"),
    [
        (TextClassifier, 300, 5),
        (TextClassifier, 600, 30),
        (partial(SequenceClassifier, hidden_size=8, epochs=3), 60, 5),
    ],
)
def test_copies_of_texts_change_nothing(kind, rows, copies):
    (texts, labels), (new, _) = noisy(rows, 0), noisy(50, 1)
    once, copied = (kind(random_state=0).fit(texts * n, np.tile(labels, n)) for n in (1, copies))
    np.testing.assert_allclose(copied.predict_proba(new), once.predict_proba(new), atol=1e-4)
    assert copied.validation_ == pytest.approx(once.validation_, abs=1e-4)


def test_names_that_recur_among_single_ones_are_separate_rows():
    names = [*WORDS[:300], *WORDS[300:320].repeat(10)]
    model = TextClassifier(random_state=0).fit(names, np.arange(500) >= 300)
    assert model.validation_["rows"] == 500


def test_balanced_finds_a_rare_class():
    rare, even = np.arange(3000) < 90, np.arange(2000) % 2
    topics = rare ^ (np.random.default_rng(0).random(3000) < 0.1)
    model = TextClassifier(class_weight="balanced", random_state=0)
    model.fit(topical(topics.astype(int), 3, 3, 0), rare)
    assert model.score(topical(even, 3, 3, 1), even.astype(bool)) > 0.85


def test_a_telling_word_is_found_in_a_long_text():
    labels = np.arange(1200) % 6
    model = TextClassifier(random_state=0).fit(topical(labels, 1, 30, 0), labels)
    assert model.score(topical(labels, 1, 30, 1), labels) > 0.78  # LinearSVC has 0.68.


def test_many_classes_of_four_texts():
    labels = np.arange(1200) % 300
    model = TextClassifier(random_state=0).fit(topical(labels, 4, 2, 0), labels)
    assert model.score(topical(labels, 4, 2, 1), labels) > 0.97


def test_a_hundred_labels_of_joined_texts():
    def joined(seed):
        rng = np.random.default_rng(seed)
        topics, counts = rng.integers(100, size=(1000, 3)), rng.integers(1, 4, 1000)
        parts = np.reshape(topical(topics.ravel(), 3, 2, seed), (-1, 3))
        labels = [np.isin(range(100), own[:n]) for own, n in zip(topics, counts, strict=True)]
        return [" ".join(own[:n]) for own, n in zip(parts, counts, strict=True)], np.array(labels)

    model, (texts, labels) = TextClassifier(random_state=0).fit(*joined(0)), joined(1)
    assert metrics.average_precision_score(labels, model.predict_proba(texts)) > 0.98
    assert metrics.f1_score(labels, model.predict(texts), average="macro") > 0.9
