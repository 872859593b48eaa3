"""The n-gram tokenizer, the vocabulary and its kernels, against plain references."""

import hashlib
import math
import os
import pickle
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.svm import LinearSVC

from fastcls import _core
from fastcls.data import vocabulary as vocabulary_module
from fastcls.data.ngram_options import NgramOptions
from fastcls.data.vocabulary import TextRows, Vocabulary
from fastcls.ops import ngrams


@pytest.fixture(params=_core.available_isas())
def isa(request):
    chosen = _core.isa()
    _core.select_isa(request.param)
    yield
    _core.select_isa(chosen)


def fitted(texts, tokenizer):
    vocabulary = Vocabulary(tokenizer=tokenizer)
    vocabulary.add(*vocabulary.new_in(texts))
    return vocabulary


def count(texts, least=1, most=1 << 30, tokenizer=2):
    empty = _core.NgramIndex(np.empty(0, np.int64), np.empty(0, np.float32), tokenizer)
    return empty.count_new(ngrams.folded(texts, tokenizer), least, most)


def assert_same_rows(first, second):
    for own, other in zip(first.compressed(), second.compressed(), strict=True):
        np.testing.assert_array_equal(own, other)


def random_text(rng, alphabet, length):
    return "".join([alphabet[i] for i in rng.integers(len(alphabet), size=length).tolist()])


DEFAULTS = NgramOptions()


def runs_of(items, lengths):
    sizes = range(lengths[0], lengths[1] + 1) if lengths else ()
    return [items[i : i + n] for n in sizes for i in range(len(items) - n + 1)]


def ngrams_of(text, options=DEFAULTS):
    tokens = re.findall(r"[a-zé0-9가나]+|\S", text.lower())
    line = " ".join(["", *text.lower().split(), ""]) if tokens else ""
    words = runs_of(tuple(tokens), options.word_ngrams)
    if options.word_ngrams and options.word_ngrams[0] == 1:
        words += re.findall("[가나]", text)
    return Counter(words), Counter(run for run in runs_of(line, options.char_ngrams) if run != " ")


def assert_plain_tf_idf(texts, options=DEFAULTS):
    counted = [ngrams_of(text, options) for text in texts]
    frequency = Counter(ngram for groups in counted for group in groups for ngram in group)
    place = {ngram: i for i, (ngram, _) in enumerate(frequency.most_common())}
    vocabulary = Vocabulary.of(texts, options)
    expected = np.zeros((len(texts), len(place)))
    for row, groups in zip(expected, counted, strict=True):
        for group in groups:
            values = [
                (1 + math.log(uses)) * (1 + math.log((1 + len(texts)) / (1 + frequency[ngram])))
                for ngram, uses in group.items()
            ]
            row[[place[ngram] for ngram in group]] = np.divide(values, np.linalg.norm(values))

    assert len(vocabulary) == len(place)
    found = csr_array(vocabulary.encode(texts).compressed(), expected.shape, float).toarray()
    np.testing.assert_allclose(np.sort(found), np.sort(expected), atol=1e-6)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-5)


@given(st.lists(st.text("abAé1 \n.好吃가나😀", max_size=30), min_size=1, max_size=6))
def test_rows_are_those_of_a_plain_tf_idf(texts):
    assert_plain_tf_idf(texts)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("alphabet", ["abA .", "ab", "a" + " " * 400, "abé 好가나", "a 😀"])
def test_the_blocks_of_a_long_text_leave_no_seams(alphabet):
    rng = np.random.default_rng(0)
    assert_plain_tf_idf([random_text(rng, alphabet, n) for n in (*range(508, 518), 1024, 5000)])


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("words", [None, (1, 1), (2, 3), (1, 8), (8, 8)])
@pytest.mark.parametrize("characters", [None, (1, 1), (2, 2), (3, 6), (1, 8)])
def test_ngrams_of_other_lengths(words, characters):
    rng = np.random.default_rng(0)
    texts = [random_text(rng, "ab 好", n) for n in (0, 1, 2, 7, 511, 512, 513, 1030)]
    options = NgramOptions(words, characters or (None if words else (8, 8)))
    assert_plain_tf_idf([*texts, "好吃" * 300, "xyz"], options)


def test_among_few_texts_a_new_text_is_scaled_as_a_held_out_one():
    vocabulary = Vocabulary.of(["good film", "good book", "bad"], NgramOptions(char_ngrams=None))
    values, _, bounds = vocabulary.encode(["good film", "good play"]).compressed()
    assert bounds.tolist() == [0, 3, 4]
    assert values[3] == pytest.approx(values[0])


def test_pivoted_rows_grow_with_the_fourth_root_of_their_entries():
    texts = ["a", " ".join("bcdefghijklmnopq"), " ".join("1234567")]
    vocabulary = Vocabulary.of(texts, NgramOptions((1, 1), None)).pivoted(texts)
    rows = csr_array(vocabulary.encode(texts).compressed()).toarray()
    expected = (np.array([1, 16, 7]) / 8) ** 0.25
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), expected, rtol=1e-6)


@given(st.lists(st.text(st.characters() | st.sampled_from("가. "), max_size=20), max_size=5))
def test_any_characters_fit_in_the_room_for_their_ngrams(texts):
    rows = Vocabulary.of(texts).encode(texts)
    assert (rows.spans[1:, 0] >= rows.spans[:-1, 1]).all()
    assert rows.spans.max(initial=0) <= len(rows.ids)


def golden_texts():
    """Characters of most scripts, short texts that share n-grams, and long ones."""
    points = [
        *range(0x3400),
        *range(0x9F00, 0xAD00),
        *range(0xD700, 0xE010),
        *range(0xF900, 0x20100),
    ]
    old = unicodedata.ucd_3_2_0  # Later Pythons give newer characters a case or a decomposition.
    characters = [chr(c) for c in points if old.category(chr(c)) != "Cn" or 0x1F300 <= c < 0x1F650]
    texts = ["a".join(characters[i : i + 90]) for i in range(0, len(characters), 90)]
    alphabet = "abcAB  \n.\u00e9e\u0301\u00ad\u2019\u0130\u0131가나好\U0001f600"
    noise = hashlib.shake_128(b"texts").digest(200_000)
    mixed = "".join(alphabet[byte % len(alphabet)] for byte in noise)
    return [*texts, "", " ", *(mixed[i * i : i * i + i] for i in range(40)), mixed[:513], mixed]


# Version 1's digests are those of fastcls 0.1.0. No released version's may ever change.
DIGESTS = {1: "caa779ae1b4837c7", 2: "a17c77428aeed918"}


def digest_of(keys, tokenizer, texts):
    """Hash the keys, the rows' ids in order, and values that need no logarithm.

    The last bit of a logarithm depends on the machine.
    """
    vocabulary = Vocabulary(keys, np.arange(len(keys), dtype=np.float32) % 7 + 1, tokenizer)
    _, ids, bounds = vocabulary.encode(texts).compressed()
    values, _, _ = vocabulary.encode(["abc A.\u00e9", "가나好 \u0130\u2019b"]).compressed()
    return hashlib.sha256(b"".join(map(bytes, (keys, ids, bounds, values)))).hexdigest()[:16]


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("tokenizer", DIGESTS)
def test_a_version_of_the_tokenizer_never_changes(tokenizer):
    texts = golden_texts()
    assert digest_of(fitted(texts, tokenizer).keys, tokenizer, texts) == DIGESTS[tokenizer]


@given(st.lists(st.text(st.characters(max_codepoint=127), max_size=40), max_size=5))
def test_the_versions_agree_on_ascii(texts):
    old, new = fitted(texts, 1), fitted(texts, 2)
    np.testing.assert_array_equal(old.keys, new.keys)
    assert_same_rows(old.encode(texts), new.encode(texts))


def are_alike(first, second, tokenizer):
    return np.array_equal(*(count([text], tokenizer=tokenizer)[0] for text in (first, second)))


@pytest.mark.parametrize("tokenizer", [1, 2])
def test_case_width_and_composition_do_not_matter(tokenizer):
    assert are_alike("café 1 strasse", " CAFE\u0301\u00a0\uff11  Straße", tokenizer)


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        ("hyphenation", "hy\u00adphen\u00adation"),
        ("good word", "\ufeffgo\u200bod \u200e wo\u2060r\u200dd\u200f"),
        ("café", "cafe\u200c\u0301"),
        ("\u2764", "\u2764\ufe0f"),
        ('don\'t say "no"', "don\u2019t say \u201cno\u201d"),
        ("\"so\" 'it'", "\u201eso\u201c \u201ait\u2018"),
        ("a-b-c-d -1", "a\u2011b\u2013c\ufe58d \u22121"),
        ("two lines", "two\u2028lines"),
        ("istanbul iyi", "\u0130STANBUL \u0130Y\u0130"),
        ("\u0131l\u0131k", "ILIK"),
        ("πολύ καλό ταΐζω", "ΠΟΛΥ ΚΑΛΟ ΤΑΪΖΩ"),
    ],
)
def test_version_2_sees_through_spelling(plain, other):
    assert are_alike(plain, other, 2)
    assert not are_alike(plain, other, 1)


@given(st.text(max_size=12), st.text("\u00ad\u200b\u200c\u200d\u200f\u202b\u2060\ufeff"), st.text())
def test_invisible_characters_change_nothing(before, invisible, after):
    assert are_alike(before + after, before + invisible + after, 2)


@pytest.mark.parametrize("tokenizer", [1, 2])
def test_a_long_text_is_normalised_in_pieces_as_it_is_whole(tokenizer, monkeypatch):
    alphabet = "e<가好\u0301\u0323\u0338\u1100\u1161\u11a8\u3099\u304b\u00ad\u03a3"
    texts = [random_text(np.random.default_rng(0), alphabet, 5000)]
    whole = ngrams.folded(texts, tokenizer)
    monkeypatch.setattr(ngrams, "_PIECE", 1)
    assert ngrams.folded(texts, tokenizer) == whole


@pytest.mark.parametrize(
    "first",
    [0xAC00, 0x1100, 0x1200, 0x13A0, 0x1401, 0xA500, 0xA984, 0x1A20, 0x17000],
    ids=["Hangul", "jamo", "Ethiopic", "Cherokee", "Cree", "Vai", "Javanese", "Lanna", "Tangut"],
)
def test_a_syllable_inside_a_word_is_a_feature(first):
    words = ["".join(chr(first + i) for i in word) for word in ([1, 0, 2], [3, 0, 4])]
    assert [len(count(words, 2, tokenizer=tokenizer)[0]) for tokenizer in (1, 2)] == [0, 1]


def test_a_class_that_hangs_on_one_syllable_inside_words_is_learned():
    rng, others = np.random.default_rng(0), [chr(0xAC01 + i) for i in range(1500)]
    labels, texts = np.arange(1500) % 2, []
    for label in labels:
        words = [random_text(rng, others, 3) for _ in range(4)]
        words[0] = words[0][0] + ("가" if label else words[0][1]) + words[0][2]
        texts.append(" ".join(rng.permutation(words)))
    values, ids, bounds = Vocabulary.of(texts[:1000]).encode(texts).compressed()
    X = csr_array((values, ids, bounds.astype(np.int32)))
    assert LinearSVC().fit(X[:1000], labels[:1000]).score(X[1000:], labels[1000:]) > 0.9


def test_counting_outgrows_its_first_table_and_keeps_shared_ngrams():
    rng = np.random.default_rng(0)
    texts = ["".join(map(chr, rng.integers(0x4E00, 0x9000, 50))) for _ in range(100)]
    texts += [texts[0], texts[0]]
    keys, counts = count(texts, 3)
    shared = Counter(ngram for text in texts for group in ngrams_of(text) for ngram in group)
    assert set(count(texts[:1])[0]) <= set(keys)
    assert counts.tolist() == [n for _, n in shared.most_common() if n >= 3]


def test_counting_in_several_passes_is_exact():
    rng = np.random.default_rng(0)
    texts = ["".join(map(chr, rng.integers(0x4E00, 0x5200, 5000))) for _ in range(150)]
    uses = np.concatenate([count([text])[0] for text in texts])
    keys, first, counts = np.unique(uses, return_index=True, return_counts=True)
    assert len(keys) > 1 << 21  # what one pass can hold
    expected = np.lexsort((first, -counts))[:500_000]
    assert counts[expected[-1]] == 1
    np.testing.assert_array_equal(count(texts, 1, 500_000), (keys[expected], counts[expected]))


def test_a_nearly_full_vocabulary_takes_the_most_frequent_new_ngrams(monkeypatch):
    vocabulary, texts = Vocabulary.of(["old"]), ["old rare", "old new", "new old"]
    keys, _ = vocabulary.new_in(texts)
    assert not set(keys) & set(vocabulary.keys)
    monkeypatch.setattr(vocabulary_module, "_MOST_NGRAMS", len(vocabulary) + 5)
    np.testing.assert_array_equal(vocabulary.new_in(texts)[0], keys[:5])
    assert set(keys[:5]) <= set(count(["new"])[0])


@pytest.mark.parametrize("tokenizer", [1, 2])
def test_the_tokenizer_is_saved(tokenizer):
    texts = ["don\u2019t", "가나"]
    vocabulary = fitted(texts, tokenizer)
    for copy in Vocabulary.from_state(vocabulary.state()), pickle.loads(pickle.dumps(vocabulary)):
        assert copy.tokenizer == tokenizer
        assert_same_rows(copy.encode(texts), vocabulary.encode(texts))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tokenizer": 3}, "tokenizer is 3"),
        ({"tokenizer": "2"}, "tokenizer is '2'"),
        ({"char_ngrams": (1, 99)}, "char_ngrams is"),
        ({"pivot": 1e-40}, "scaling"),
        ({"unknown_weight": math.nan}, "scaling"),
        ({"keys": [1]}, "keys or weights"),
        ({"weights": np.array([np.nan])}, "keys or weights"),
        ({"weights": np.ones(1)}, "weights"),
        ({"keys": np.arange(1, 5000), "weights": np.ones(4999)}, "not hashes"),
    ],
)
def test_a_damaged_state_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Vocabulary.from_state(Vocabulary.of(["some text"]).state() | change)


@pytest.mark.parametrize("codes", [None, np.array([2, -1, 0, 2])])
def test_text_rows_are_the_encoded_texts(codes, monkeypatch):
    texts = ["one", "two words", "three", ""]
    vocabulary = Vocabulary.of(texts)
    rows = TextRows(vocabulary, texts, codes)
    expected = vocabulary.encode(texts if codes is None else [texts[code] for code in codes])
    assert len(rows) == 4
    for chosen in slice(None), slice(1, 3), slice(0), np.array([3, 0, 0]):
        assert_same_rows(rows[chosen], expected[chosen])
    assert_same_rows(rows.cached(), expected)
    monkeypatch.setattr(vocabulary_module, "_MOST_CACHED_ENTRIES", 0)
    assert rows.cached() is rows


def test_a_chunk_is_small_where_long_texts_stand_together():
    long = random_text(np.random.default_rng(0), "abcdefghijklmnopqrstuvwxyz ", 50_000)
    vocabulary, short = Vocabulary.of([long]), ["short"] * 100_000
    entries = np.ptp(vocabulary.encode([long]).spans)
    assert TextRows(vocabulary, [*short, long]).chunk == 4096
    assert 3 << 20 < TextRows(vocabulary, short + [long] * 500).chunk * entries <= 6 << 20


def test_threads_encode_at_once_while_the_vocabulary_grows():
    rng = np.random.default_rng(0)
    texts = [random_text(rng, "abcdé가 ", n) for n in rng.integers(3000, size=60)]
    vocabulary = Vocabulary.of(texts)
    expected = vocabulary.encode(texts)

    def encode(start):  # The longer slices release the GIL, and the shorter ones do not.
        assert_same_rows(vocabulary.encode(texts[start:]), expected[start:])

    words = [chr(0x4E00 + i) * 3 for i in range(40)]  # These share no n-gram with the texts.
    with ThreadPoolExecutor(8) as pool:
        results = [pool.submit(encode, start) for start in list(range(60)) * 2]
        for word, result in zip(words, results[::3], strict=True):
            vocabulary.add(*vocabulary.new_in([word]))
            result.result()
        for result in results:
            result.result()
    assert_same_rows(
        vocabulary.encode(words), Vocabulary.from_state(vocabulary.state()).encode(words)
    )


MEASURE = """
import re, sys
import numpy as np
from fastcls.data.vocabulary import TextRows, Vocabulary

def megabytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e3

alphabet, count, job = sys.argv[1].encode("latin-1"), int(sys.argv[2]), sys.argv[3]
table = (alphabet * 256)[:256]
rng = np.random.default_rng(0)
texts = [rng.bytes(9_000_000 // count).translate(table).decode("latin-1") for _ in range(count)]
rows = TextRows(Vocabulary.of([texts[0][:20_000]]), texts)
before = megabytes("VmRSS")
if job == "fit":
    Vocabulary.of(texts).encode(texts[:1])
else:
    chunk = rows.chunk
    for start in range(0, count, chunk):
        rows[start : start + chunk]
print(megabytes("VmHWM") - before)
"""
LETTERS = "abcdefghijklmnopqrstuvwxyz    "


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of resident memory in /proc")
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to freed memory")
@pytest.mark.parametrize(
    ("alphabet", "texts", "job", "megabytes"),
    [
        (LETTERS, 1, "encode", 18),
        (LETTERS + "É", 1, "encode", 36),
        (LETTERS, 900, "encode", 54),
        (LETTERS, 1, "fit", 300),  # Its 10 million n-grams fill the vocabulary.
    ],
)
def test_9_megabytes_of_text_take_little_memory(alphabet, texts, job, megabytes):
    command = [sys.executable, "-c", MEASURE, alphabet, str(texts), job]
    assert float(subprocess.run(command, capture_output=True, check=True).stdout) < megabytes
