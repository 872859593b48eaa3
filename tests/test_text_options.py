"""`TextClassifier`'s options for its n-grams."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from fastcls import TextClassifier

ORDERS = ["a b a c a", "a c a b a"] * 10  # These have the same words and pairs of words.
LABELS = [0, 1] * 10


def vocabulary_of(model):
    return model._fitted().model.encoding.vocabulary


@pytest.mark.parametrize(
    ("words", "characters", "differ"),
    [((1, 2), None, False), ((3, 3), None, True), (None, (1, 4), False), (None, (5, 8), True)],
)
def test_the_lengths_decide_what_can_be_told_apart(words, characters, differ):
    model = TextClassifier(word_ngrams=words, char_ngrams=characters, random_state=0)
    logits = model.fit(ORDERS, LABELS).decision_function(ORDERS[:2])
    assert (abs(logits[0] - logits[1]) > 1e-3) == differ


@pytest.mark.parametrize("labels", [LABELS, np.eye(2, dtype=int)[LABELS]])
def test_options_survive_files_pickles_and_partial_fit(labels, tmp_path):
    options = {"word_ngrams": (3, 3), "char_ngrams": None, "max_features": 7}
    model = clone(TextClassifier(**options, random_state=0)).fit(ORDERS, labels)
    model.save(tmp_path / "model")
    texts = [*ORDERS[:2], "a b a and more words"]
    for copy in TextClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.get_params() == model.get_params()
        np.testing.assert_array_equal(copy.predict_proba(texts), model.predict_proba(texts))
        assert len(vocabulary_of(copy)) == 4
        copy.set_params(word_ngrams=(1, 1), max_features=100)  # These wait for the next `fit`.
        copy.partial_fit(["x y z"] * 20, labels)
        assert len(vocabulary_of(copy)) == 5
        copy.partial_fit(["one two three four five six seven"] * 20, labels)
        assert len(vocabulary_of(copy)) == 7


def test_max_features_keeps_the_most_frequent_ngrams():
    texts = [f"{word} rare{i}" for i, word in enumerate(["good", "bad"] * 10)]
    model = TextClassifier(char_ngrams=None, max_features=2, random_state=0).fit(texts, LABELS)
    assert len(vocabulary_of(model)) == 2
    assert model.predict(["good", "bad"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"word_ngrams": bad}, "word_ngrams is .*must be None or a pair")
            for bad in (2, (2, 1), (0, 1), (1, 9), (1, 2.0), (1, 2, 3), "12")
        ),
        ({"char_ngrams": (0, 0)}, r"char_ngrams is \(0, 0\)"),
        ({"word_ngrams": None, "char_ngrams": None}, "both None"),
        ({"max_features": 0}, "max_features is 0"),
        ({"max_features": 0.5}, "max_features is 0.5"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        TextClassifier(**options).fit(ORDERS, LABELS)
