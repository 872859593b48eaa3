"""Quantized models of every kind: what they predict, and their files."""

import io
import pickle
import random
import zlib
from pathlib import Path

import numpy as np
import pytest
import test_format2
import test_migrations
from spoiling import places, save_with, spoiled

import fastcls
from fastcls import Predictor, serialization
from fastcls.data.vocabulary import Vocabulary
from fastcls.estimators import load
from fastcls.predictor.int8_layers import INT8_LAYERS
from fastcls.serialization.compression import deflate, inflate

FOLDER = Path(__file__).parent / "saved" / "quantized"
NAMES = sorted(path.stem for path in FOLDER.glob("*.fastcls"))
FLOAT_FILES = [(test_format2, name) for name in test_format2.EXPECTED]
FLOAT_FILES += [(test_migrations, name) for name in test_migrations.FILES]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def saved_bytes(predictor, **options):
    predictor.save(file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize(("tests", "name"), FLOAT_FILES, ids=lambda v: getattr(v, "__name__", v))
def test_a_model_of_either_format_predicts_nearly_the_same(tests, name):
    predictor, rows = Predictor.load(tests.FOLDER / f"{name}.fastcls"), tests.rows_of(name)
    before = predictor.predict_proba(rows)
    data = saved_bytes(predictor, quantize=True)
    after = Predictor.load(io.BytesIO(data)).predict_proba(rows)
    np.testing.assert_allclose(after, before, rtol=0, atol=0.02)
    np.testing.assert_array_equal(predictor.quantized().predict_proba(rows), after)
    np.testing.assert_array_equal(predictor.predict_proba(rows), before)


@pytest.mark.whole_model
def test_members_that_share_an_input_or_have_their_own_keep_their_predictions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 12))
    model = fastcls.TabularClassifier(hidden_sizes=[64, 64], members=3, preset="fast")
    predictor = model.set_params(random_state=0).fit(X, X[:, 0] * X[:, 1] > 0).predictor()
    quantized = predictor.quantized()
    weights = quantized.__getstate__()["weights"]
    assert [len(weights[f"hidden.{i}.weight.int8"]) for i in range(2)] == [1, 3]
    np.testing.assert_allclose(quantized.predict_proba(X), model.predict_proba(X), atol=0.03)
    assert len(saved_bytes(quantized)) < len(saved_bytes(predictor)) / 3


def test_the_files_have_each_kind_of_layer():
    types = {own["type"] for n in NAMES for own in fastcls.load(FOLDER / f"{n}.fastcls")["layers"]}
    assert types >= {*INT8_LAYERS, "dequantize"}


@pytest.mark.parametrize("name", NAMES)
def test_a_file_predicts_as_before_however_it_is_opened(name, isa):
    predictor, estimator = (open_(FOLDER / f"{name}.fastcls") for open_ in (Predictor.load, load))
    rows, expected = predictor.metadata_["rows"], predictor.metadata_["probabilities"]
    for model in (predictor, estimator, *pickle.loads(pickle.dumps((predictor, estimator)))):
        # The float layers' last bits depend on the processor, and can tip a later rounding.
        np.testing.assert_allclose(model.predict_proba(rows), expected, rtol=0, atol=2e-3)


@pytest.mark.parametrize("name", NAMES)
def test_quantizing_again_changes_nothing(name):
    predictor = Predictor.load(FOLDER / f"{name}.fastcls")
    assert saved_bytes(predictor, quantize=True) == saved_bytes(predictor)


def test_training_the_original_leaves_a_quantized_predictor_as_it_is():
    texts, labels = [f"word{i % 20} tea{i % 7}" for i in range(100)], np.arange(100) % 20 % 3
    model = fastcls.TextClassifier(random_state=0).fit(texts, labels)
    quantized = model.predictor().quantized()
    before = quantized.predict_proba(texts)
    model.partial_fit([f"new{i} word1" for i in range(100)], 2 - labels)
    np.testing.assert_array_equal(quantized.predict_proba(texts), before)


@pytest.mark.parametrize("name", NAMES)
def test_further_training_is_refused_and_the_model_stays_whole(name):
    model = load(FOLDER / f"{name}.fastcls")
    before = model.predict_proba(rows := model.metadata_["rows"])
    with pytest.raises(ValueError, match="a quantized model cannot be trained further"):
        model.partial_fit(rows, model.predict(rows))
    np.testing.assert_array_equal(model.predict_proba(rows), before)


@pytest.mark.parametrize("name", NAMES)
def test_a_spoiled_file_predicts_or_raises_value_error(name, tmp_path):
    whole, rng, file = fastcls.load(FOLDER / f"{name}.fastcls"), random.Random(0), tmp_path / "m"
    paths = [path for path in places(whole) if {"layers", "weights", "vocabulary"} & set(path)]
    paths += [path for path in paths if path[-2:-1] == ("weights",)] * 5
    refused = 0

    def spoil(value):
        is_int8 = getattr(value, "dtype", None) == np.int8
        if is_int8 and rng.random() < 0.5:
            return rng.choice([value[:-1], value[..., :-1], value[None], value * 0 + 127])
        return spoiled(value.astype("i4") if is_int8 else value, rng)

    for path in rng.choices(paths, k=150):
        save_with(whole, path, spoil, file)
        try:
            model = Predictor.load(file)
        except ValueError:
            refused += 1
        else:
            assert np.isfinite(model.predict_proba(model.metadata_["rows"])).all(), path
    assert 0 < refused < 150


def test_short_keys_find_the_same_ngrams():
    texts = [f"text {i} of {i * i}" for i in range(300)]
    full = Vocabulary.of(texts)
    short = pickle.loads(pickle.dumps(full.shortened()))
    assert short.key_bits == 32
    for a, b in zip(*(v.encode([*texts, "new"]).compressed() for v in (full, short)), strict=True):
        np.testing.assert_array_equal(a, b)


def test_keys_stay_long_enough_to_differ():
    keys = np.array([5 << 40, (5 << 40) + (1 << 20)])
    assert Vocabulary(keys, np.ones(2)).shortened().key_bits == 44


def test_compression_loses_nothing_and_leaves_noise_alone():
    rng = np.random.default_rng(0)
    data = {
        "counts": rng.poisson(2, (50, 40)).astype("f4").T,
        "keys": np.arange(300_000) << 21,
        "zeros": np.zeros(100_000, "i1"),
        "noise": rng.integers(256, size=2_000_000, dtype="u1"),
        "text": b"some words " * 500,
    }
    assert deflate(data["noise"]) is None
    serialization.write(data, file := io.BytesIO(), compress=True)
    assert file.tell() < 2_300_000
    file.seek(0)
    for name, value in fastcls.load(file).items():
        np.testing.assert_array_equal(value, data[name], strict=True)


@pytest.mark.parametrize(
    ("stream", "shape"),
    [
        (zlib.compress(bytes(10**7)), [10**7]),
        (zlib.compress(bytes(100)), [99]),
        (zlib.compress(bytes(100)), [101]),
        (zlib.compress(bytes(100)), [-10, -10]),
        (zlib.compress(bytes(100))[:-2], [100]),
        (b"not a stream", [100]),
    ],
    ids=["far larger", "longer", "shorter", "negative", "cut", "foreign"],
)
def test_a_damaged_stream_is_refused(stream, shape):
    with pytest.raises(ValueError, match="damaged"):
        inflate(np.frombuffer(stream, "u1"), shape, "|u1")
