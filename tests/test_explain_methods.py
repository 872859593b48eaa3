"""The methods behind explanations, beside exact Shapley values."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from harness import ISAS, instruction_set

from fastcls import _core
from fastcls.data.ngram_options import NgramOptions
from fastcls.data.vocabulary import Vocabulary
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.explain.deletion import Deletion
from fastcls.predictor.explain.words import Joiner, Words


def coalitions(players):
    return np.array(list(itertools.product([False, True], repeat=players)))


def shapley(worths, players):
    """By the definition. `worths` has a row for each of `coalitions(players)`."""
    every = coalitions(players)
    chances = np.array([1 / players / math.comb(players - 1, size) for size in range(players)])
    worths = np.asarray(worths, float)
    return np.array([chances[every[~has].sum(1)] @ (worths[has] - worths[~has]) for has in every.T])


# Trees


def random_trees(rng, shape, columns, outputs):
    """Each split takes the place of a random leaf, so columns recur along a path."""
    children = np.empty((*shape, 2), np.uint8)
    for tree in children.reshape(-1, shape[2], 2):
        ends = [(0, 0), (0, 1)]
        for split in range(1, shape[2]):
            tree[ends.pop(rng.integers(len(ends)))] = split
            ends += [(split, 0), (split, 1)]
        for leaf, end in enumerate(ends):
            tree[end] = 128 + leaf
    leaves = rng.normal(size=(*shape[:2], shape[2] + 1, outputs)).astype(np.float32)
    features = rng.integers(columns, size=shape).astype(np.uint16)
    return features, rng.integers(3, size=shape).astype(np.float32), children, leaves


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("splits", "outputs"), [(1, 1), (9, 3), (127, 1)])
def test_trees_get_exact_shapley_values(isa, splits, outputs):
    rng, columns = np.random.default_rng(splits), 6
    trees = random_trees(rng, (1, 5, splits), columns - 1, outputs)
    x, references = (rng.integers(3, size=(n, columns)).astype(np.float32) for n in (19, 2))
    directions = rng.normal(size=(len(x), outputs)).astype(np.float32)
    with instruction_set(isa):
        found = _core.tree_shapley(x, references, 3, *trees, directions)
        alone = _core.tree_shapley(x[7:8], references, 3, *trees, directions[7:8])
    expected = np.zeros(x.shape)
    for row, tree in np.ndindex(len(x), 5):
        mixes = np.where(coalitions(columns), x[row], references[tree % 2])
        logits = _core.predict_trees(mixes, 3, *(own[:, [tree]] for own in trees), False)
        expected[row] += shapley(logits @ directions[row], columns)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.array_equal(alone[0], found[7])
    assert not found[:, -1].any()


# N-grams


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("count", [1, 7, 400])  # The last is longer than the reader's blocks.
def test_an_ngram_is_shared_among_its_uses_and_their_words(isa, count):
    rng = np.random.default_rng(count)
    words = rng.choice(["a", "ab", "Straße", "ﬁn", "банк", "abab"], count).tolist()
    text = "".join(rng.choice([" ", "  ", "\n"]) + word for word in words)
    vocabulary = Vocabulary.of([text], NgramOptions((1, 3), (1, 5)))
    rows = vocabulary.encode([text])
    # If each n-gram's amount is 1, a use that touches k words gives each 1 / (uses * k).
    plain = [word.casefold() for word in words]
    uses = [
        (tuple(plain[i : i + n]), range(i, i + n)) for n in (1, 2, 3) for i in range(count - n + 1)
    ]
    line = " " + " ".join(plain) + " "
    owners = [line.count(" ", 0, i) - 1 for i in range(len(line))]
    for n in range(1, 6):
        for i in range(len(line) - n + 1):
            if touched := {owners[j] for j in range(i, i + n) if line[j] != " "}:
                uses.append((line[i : i + n], touched))
    counts, expected = Counter(ngram for ngram, _ in uses), np.zeros(count)
    for ngram, touched in uses:
        expected[list(touched)] += 1 / counts[ngram] / len(touched)
    with instruction_set(isa):
        ones = SparseRows(rows.ids, np.ones_like(rows.values), rows.spans)
        found = Words.of([text]).spread(vocabulary, ones)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_words_are_spelled_as_in_the_text():
    words = Words.of(["It's  FINE, (really)!", "", " 很好吃🙂 हिन्दी"])
    assert words.lists() == [
        ["It's", "FINE", ",", "(", "really", ")", "!"],
        [],
        ["很", "好", "吃", "🙂", "हिन्दी"],
    ]
    places, lengths = np.array([*range(7), 1, 4, 7, 8]), np.array([7, 2, 0, 2])
    assert Joiner(words)(places, lengths) == ["It's  FINE, (really)!", "FINE really", "", "很好"]


# Deleting tokens


def by_deletion(worth, count, margin=0):
    """Explain a game of sets of places. Also return its cost, in readings of the whole text."""
    read = []

    def logits(places, lengths):
        read.append(len(places))
        return np.array([[worth(own)] for own in np.split(places, lengths.cumsum()[:-1])], float)

    total = np.array([worth(np.arange(count)) - worth(np.arange(0))], float)
    deletion = Deletion(logits, np.array([0, count]), np.ones((1, 1)), margin)
    return deletion.contributions(total), sum(read) / count


@pytest.mark.parametrize("count", range(1, 6))
def test_few_tokens_get_exact_shapley_values(count):
    worths = np.random.default_rng(count).normal(size=2**count)
    found, _ = by_deletion(lambda places: worths[(2 ** (count - 1 - places)).sum()], count)
    np.testing.assert_allclose(found, shapley(worths, count), atol=1e-12)


@pytest.mark.parametrize("count", range(6, 13))
def test_tokens_that_act_in_pairs_get_exact_shapley_values(count):
    pairs = np.random.default_rng(count).normal(size=(count, count))
    found, _ = by_deletion(lambda places: pairs[np.ix_(places, places)].sum(), count)
    np.testing.assert_allclose(found, (pairs.sum(0) + pairs.sum(1)) / 2, atol=1e-12)


@pytest.mark.parametrize("count", [13, 25, 100, 101, 700, 3000])
@pytest.mark.parametrize("margin", [0, 2])
def test_tokens_that_add_up_are_exact_at_any_length_and_a_bounded_cost(count, margin):
    rng = np.random.default_rng(count)
    own = rng.normal(size=count) * (rng.random(count) < 0.5)
    found, cost = by_deletion(lambda places: 3 + own[places].sum(), count, margin)
    np.testing.assert_allclose(found, own, atol=1e-9)
    assert cost <= 40


@pytest.mark.parametrize("count", [30, 200, 1000])
def test_a_pattern_is_found_wherever_the_spans_are_cut(count):
    for start in range(10, 22):
        pattern = set(range(start, start + 3))
        found, _ = by_deletion(lambda places: pattern <= set(places.tolist()), count, 2)  # noqa: B023
        assert set(found.argsort()[-3:].tolist()) == pattern


@pytest.mark.parametrize("count", [30, 1000])
def test_a_strong_token_stands_out_of_an_average(count):
    own = np.random.default_rng(0).normal(size=count)
    own[count // 3] = 4 * count**0.5
    found, _ = by_deletion(lambda places: own[places].sum() / (len(places) + 2), count)
    assert found[count // 3] > 3 * abs(np.delete(found, count // 3)).max()
