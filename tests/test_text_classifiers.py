"""What is particular to `TextClassifier` and `SequenceClassifier`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastcls import SequenceClassifier, TextClassifier
from fastcls.data import vocabulary

TEXTS = ["很好吃", "太难吃了", "Very TASTY", "quite awful", None, "बहुत अच्छा"] * 5
LABELS = [1, 0, 1, 0, 0, 1] * 5


@pytest.mark.parametrize("model", [TextClassifier, SequenceClassifier])
def test_any_column_of_strings_in_any_script(model):
    model = model(random_state=0).fit(TEXTS, LABELS)
    assert model.predict(TEXTS).tolist() == LABELS
    assert model.predict("很好吃").tolist() == [1]
    for same in (
        pd.Series(TEXTS),
        pd.Series(TEXTS, dtype="category"),
        pd.DataFrame({"text": TEXTS}),
        pl.Series(TEXTS),
        pa.chunked_array([TEXTS]),
        pa.array(TEXTS),
        np.array(TEXTS),
        np.array(TEXTS)[:, None],
        iter(TEXTS),
    ):
        np.testing.assert_array_equal(model.predict_proba(same), model.predict_proba(TEXTS))
    with pytest.raises(TypeError, match=r"X\[1\] is 2.5"):
        model.predict(["a", 2.5])
    with pytest.raises(ValueError, match="2 columns"):
        model.predict(pd.DataFrame({"a": ["x"], "b": ["y"]}))
    with pytest.raises(ValueError, match="empty"):
        model.fit(["", None], [0, 1])


def test_ngrams_that_are_found_again_for_each_batch_give_the_same_model(monkeypatch):
    expected = TextClassifier(random_state=0).fit(TEXTS, LABELS).predict_proba(TEXTS)
    monkeypatch.setattr(vocabulary, "_MOST_CACHED_ENTRIES", 0)
    model = TextClassifier(random_state=0).fit(TEXTS, LABELS)
    np.testing.assert_array_equal(model.predict_proba(TEXTS), expected)


def test_partial_fit_learns_new_words():
    model = TextClassifier(random_state=0).partial_fit(["good", "bad"] * 9, [1, 0] * 9)
    model.partial_fit(["γεια", "όχι"] * 9, [1, 0] * 9)
    assert model.predict(["good", "bad", "ΓΕΙΑ", "όχι"]).tolist() == [1, 0, 1, 0]


def test_a_vocabulary_that_grew_in_many_parts_survives_a_file_and_a_pickle(tmp_path):
    model, words = TextClassifier(random_state=0), [chr(0x4E00 + i) * 3 for i in range(60)]
    for i in range(0, 60, 2):
        model.partial_fit(words[i : i + 2] * 9, [1, 0] * 9)
        model = pickle.loads(pickle.dumps(model)) if i == 30 else model
    assert model.predict(words).tolist() == [1, 0] * 30
    model.save(tmp_path / "model")
    loaded = TextClassifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(words), model.predict_proba(words))


def test_hundreds_of_classes():
    labels = np.arange(2000) % 200
    texts = [f"about topic{label} and item {i % 7}" for i, label in enumerate(labels)]
    assert TextClassifier(random_state=0).fit(texts, labels).score(texts, labels) > 0.99


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_the_order_of_tokens_is_learned(cell):
    rng = np.random.default_rng(0)
    sequences = [rng.permutation(rng.integers(2, 7)) for _ in range(800)]
    y = [list(tokens).index(0) < list(tokens).index(1) for tokens in sequences]
    model = SequenceClassifier(cell=cell, hidden_size=16, num_layers=2, random_state=0)
    assert model.fit(sequences[:600], y[:600]).score(sequences[600:], y[600:]) > 0.97
    odd = [[], [0, 99, 1], list(range(5000)), [1, 0]]
    alone = [model.predict_proba([tokens])[0] for tokens in odd]
    np.testing.assert_allclose(model.predict_proba(odd), alone, atol=1e-5)


def test_a_sequence_past_the_limit_is_read_at_both_ends():
    model = SequenceClassifier(max_length=5, epochs=1).fit(["abcdef", "fedcba"], [0, 1])
    np.testing.assert_array_equal(model.predict_proba("abcfffffde"), model.predict_proba("abcde"))


def test_a_string_is_refused_by_a_model_of_words():
    model = SequenceClassifier(epochs=1).fit([["the", "cat"], ["a", "dog"]], [0, 1])
    with pytest.raises(TypeError, match="list of lists of tokens"):
        model.predict(["the", "cat"])


def test_measurements_are_no_tokens():
    with pytest.raises(ValueError, match="symbols, not measurements"):
        SequenceClassifier().fit([[0.5, 1.5], [2.5]], [0, 1])


def test_trec(data):
    train, test = (pd.read_csv(data / f"trec_{part}.csv.gz") for part in ("train", "test"))
    model = TextClassifier(random_state=0).fit(train.drop(columns="label"), train["label"])
    assert model.score(test.drop(columns="label"), test["label"]) > 0.89
