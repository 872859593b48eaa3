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


@pytest.mark.parametrize("given", [False, True], ids=["folds", "X_val"])
@pytest.mark.parametrize("multilabel", [False, True])
def test_max_features_keeps_the_telling_ngrams_and_not_the_frequent(multilabel, given):
    texts = [f"it was a {word} film {i}" for i, word in enumerate(["good", "bad"] * 50)]
    labels = np.eye(2, dtype=int)[LABELS * 5] if multilabel else np.array(LABELS * 5)
    model = TextClassifier(word_ngrams=(1, 1), char_ngrams=None, max_features=2, random_state=0)
    model.fit(texts, labels, **{"X_val": texts, "y_val": labels} if given else {})
    assert len(vocabulary_of(model)) == 2
    np.testing.assert_array_equal(model.predict(["good", "bad"]), labels[:2])
    model.partial_fit(["other words"] * 20, labels[:20])
    assert len(vocabulary_of(model)) == 2


def test_held_out_texts_have_no_say_in_the_choice_of_ngrams():
    rng = np.random.default_rng(0)
    texts = [" ".join(map(str, row)) for row in rng.integers(3000, size=(1000, 12))]
    model = TextClassifier(char_ngrams=None, max_features=300, random_state=0)
    model.fit(texts, rng.integers(2, size=len(texts)))
    assert model.validation_["accuracy"] < 0.58  # With a say, they seem 83% right on this noise.


def test_a_stream_keeps_its_most_frequent_ngrams():
    texts = [f"{word} rare{i}" for i, word in enumerate(["good", "bad"] * 10)]
    model = TextClassifier(char_ngrams=None, max_features=2, random_state=0)
    assert len(vocabulary_of(model.partial_fit(texts, LABELS))) == 2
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
