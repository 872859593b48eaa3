"""Pretrained encoders compute what transformers does: on arrays, on the tape, and in windows."""

import copy
import io
import multiprocessing
import pickle
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
from harness import threads
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tiny_encoders import FAMILIES, POSITIONS, TEXTS, WIDTH, add_modules, make_model, padded, pooled

import fastcls
from fastcls import nn
from fastcls.data import tokens as tokens_module
from fastcls.predictor.encoder import Encoder
from fastcls.preprocessing import TextEmbedder
from fastcls.pretrained import TextEncoder, load_encoder

WORDS = " ".join(TEXTS).split()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    make_model(folder)
    add_modules(folder, "Normalize")
    return folder


@pytest.fixture(scope="module")
def encoder(folder):
    return load_encoder(folder)


def random_texts(count, most_words):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(WORDS, rng.integers(most_words))) for _ in range(count)]


@pytest.mark.parametrize(
    ("family", "pooling"),
    [*((family, "mean") for family in FAMILIES), ("bert", "cls"), ("roberta", "max")],
)
def test_embeddings_and_gradients_match_transformers(tmp_path, family, pooling):
    model = make_model(tmp_path, family)
    add_modules(tmp_path, "Normalize", pooling=None, pooling_mode=pooling)
    expected = torch.nn.functional.normalize(pooled(model, *padded(tmp_path, TEXTS), pooling))
    module = TextEncoder(tmp_path)
    found = module(TEXTS)
    for embeddings in (found.detach().numpy(), load_encoder(tmp_path).embed(TEXTS)):
        assert_allclose(embeddings, expected.detach(), atol=2e-6)

    direction = torch.randn(expected.shape)
    (expected * direction).sum().backward()
    (found * direction.numpy()).sum().backward()
    # Loading transformers' gradients as if they were weights gives them our names and layouts.
    for parameter in model.parameters():
        parameter.data = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
    model.save_pretrained(tmp_path)
    gradients = load_encoder(tmp_path).network.weights
    assert gradients.keys() == module.state_dict().keys()
    for name, parameter in module.named_parameters():
        assert_allclose(parameter.grad.numpy(), gradients[name], 1e-4, 1e-5, err_msg=name)


@pytest.mark.parametrize("activation", ["gelu_new", "gelu_fast", "relu", "silu"])
def test_other_activations(tmp_path, activation):
    model = make_model(tmp_path, hidden_act=activation)
    expected = pooled(model, *padded(tmp_path, TEXTS)).detach()
    assert_allclose(load_encoder(tmp_path).embed(TEXTS), expected, atol=1e-5)
    assert_allclose(TextEncoder(tmp_path)(TEXTS).detach().numpy(), expected, atol=1e-5)


def test_a_text_gets_the_same_bits_in_any_batch(encoder, isa):
    texts = random_texts(300, 60)
    together = encoder.embed(texts)
    assert_array_equal(together[:40], [encoder.embed([text])[0] for text in texts[:40]])
    assert_array_equal(together, encoder.embed(texts[::-1])[::-1])
    assert_array_equal(together, encoder.embed(encoder.tokenizer(texts)))
    for module in (TextEncoder(encoder), TextEncoder(encoder).requires_grad_(False)):
        assert_allclose(together, module(texts).detach().numpy(), atol=2e-6)


def test_the_same_bits_at_any_thread_count(encoder):
    texts = [*random_texts(200, 30), "dull plot " * 3000, "dull"]
    with threads(1):
        expected = encoder.embed(texts)
    for count in (2, 5):
        with threads(count):
            assert_array_equal(encoder.embed(texts), expected)
            assert_array_equal(encoder.embed(encoder.tokenizer(texts)), expected)


def test_an_interrupt_leaves_no_thread_running(encoder):
    def interrupt(done):
        raise KeyboardInterrupt

    before = threading.active_count()
    with threads(3), pytest.raises(KeyboardInterrupt) as raised:
        encoder.embed(random_texts(900, 30), interrupt)
    assert raised.traceback and threading.active_count() == before


def test_equal_texts_are_encoded_once(encoder, monkeypatch):
    seen, done, tokenize = [], [], encoder.tokenizer
    monkeypatch.setattr(encoder, "tokenizer", lambda texts: seen.extend(texts) or tokenize(texts))
    found = encoder.embed(TEXTS * 50, done.append)
    assert (seen, sum(done)) == (TEXTS, len(found))
    assert_array_equal(found, np.tile(encoder.embed(TEXTS), (50, 1)))


def test_one_string_and_other_values(encoder):
    assert_array_equal(encoder.embed("dull"), encoder.embed(["dull"]))
    assert_array_equal(encoder.embed(encoder.tokenizer("dull")), encoder.embed(iter(["dull"])))
    for call in (encoder.embed, encoder.tokenizer):
        with pytest.raises(TypeError, match=r"texts\[1\] is None, but must be a string"):
            call(["dull", None])
        for table in ({"text": TEXTS}, pd.DataFrame({"text": TEXTS})):
            with pytest.raises(TypeError, match="pass one of its columns"):
                call(table)
    with pytest.raises(TypeError, match="a slice or a list of rows"):
        encoder.tokenizer(TEXTS)[0]


def test_no_texts(encoder):
    assert encoder.embed([]).shape == encoder.embed(encoder.tokenizer([])).shape == (0, WIDTH)
    assert TextEncoder(encoder)([]).shape == (0, WIDTH)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_windows_hold_every_token_and_each_has_the_prefix(tmp_path, monkeypatch, family):
    model = make_model(tmp_path, family)
    library = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    encoder = load_encoder(tmp_path, prefix="film, ", max_length=20)
    opening = library.encode("film,").ids[:-1]
    monkeypatch.setattr(tokens_module, "_PIECE", 50)
    text = " ".join(TEXTS * 5)
    tokens = encoder.tokenizer([text])
    windows = [window.tolist() for window in np.split(tokens.ids, tokens.starts[1:])]
    assert 20 >= tokens.lengths.max() <= tokens.lengths.min() + 1
    assert all(window[: len(opening)] == opening and window[-1] == 2 for window in windows)
    body = [token for window in windows for token in window[len(opening) : -1]]
    assert [*opening, *body, 2] == library.encode("film, " + text).ids
    rows = [torch.tensor([window]) for window in windows]
    expected = torch.cat([pooled(model, ids, torch.ones_like(ids)) for ids in rows]).mean(0)
    assert_allclose(encoder.embed(["dull", text])[1], expected.detach(), atol=1e-5)


@settings(max_examples=40)
@given(st.lists(st.text(st.characters(exclude_categories=()), max_size=150), max_size=5), st.data())
def test_any_texts_and_any_choice_of_them(encoder, texts, data):
    texts += ["\ud83d", "a\0b", "\udc00\ud800 dull"]
    rows = np.array(data.draw(st.lists(st.integers(0, len(texts) - 1))), int)
    chosen, expected = encoder.tokenizer(texts)[rows], encoder.tokenizer(texts[i] for i in rows)
    for name in ("ids", "lengths", "counts", "text_lengths"):
        assert_array_equal(getattr(chosen, name), getattr(expected, name))
    assert_allclose(np.linalg.norm(encoder.embed(texts), axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    "texts", [["dull plot " * 30_000], ["好" * 100_000], random_texts(5000, 9)]
)
def test_memory_is_bounded(encoder, texts):
    tracemalloc.start()
    with threads(2):
        encoder.embed(texts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6


def test_state_is_data(encoder):
    fastcls.save(encoder.state(), file := io.BytesIO())
    state = fastcls.load(io.BytesIO(file.getvalue()))
    for restored in (Encoder.from_state(state), pickle.loads(pickle.dumps(encoder))):
        assert_array_equal(restored.embed(TEXTS), encoder.embed(TEXTS))
    for name in ("embeddings.words.weight", "embeddings.positions.weight"):
        weights = state["weights"] | {name: state["weights"][name][:9]}
        with pytest.raises(ValueError, match=name):
            Encoder.from_state(state | {"weights": weights})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_embedding_after_a_fork(encoder, capfd):
    texts = random_texts(300, 20)
    expected = encoder.embed(texts)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(encoder.embed, [texts]).get(60), expected)
    assert not capfd.readouterr().err


def test_module_takes_padded_ids(folder):
    module, (ids, mask) = TextEncoder(folder), padded(folder, TEXTS)
    expected = module(TEXTS)
    for convert in (lambda x: x, torch.Tensor.numpy, torch.Tensor.tolist, fastcls.as_tensor):
        assert fastcls.equal(module(convert(ids), convert(mask)), expected)
    assert fastcls.equal(module(module.tokenizer(TEXTS)), expected)
    assert fastcls.equal(module(tuple(TEXTS)), expected)
    for arguments, message in [
        ((np.zeros((1, POSITIONS + 1), int),), r"input\[0\] has 65 tokens, but must have 1 to 64"),
        ((ids, mask * 0), r"input\[0\] has 0 tokens"),
        ((ids, mask[1:]), "attention_mask has shape"),
        ((ids.float(),), "must be integers"),
        ((TEXTS, mask), "only with token ids"),
    ]:
        with pytest.raises(ValueError, match=message):
            module(*arguments)
    with pytest.raises(IndexError, match="128 rows"):
        module([[0, 128]])


def test_module_has_dropout_only_in_training(encoder):
    module = TextEncoder(encoder)
    expected = module(TEXTS)
    assert not module.training
    assert not fastcls.equal(module.train()(TEXTS), module(TEXTS))
    assert fastcls.equal(module.eval()(TEXTS), expected)
    assert fastcls.equal(TextEncoder(encoder, dropout=0).train()(TEXTS), expected)


def test_module_trains_inside_a_model(encoder):
    before = encoder.embed(TEXTS)
    model = nn.Sequential(module := TextEncoder(encoder), nn.Linear(WIDTH, 2))
    module.embeddings.requires_grad_(False)
    module.blocks[:1].requires_grad_(False)
    texts, labels = [*TEXTS, "dull " * 100], fastcls.tensor([0, 1, 0, 1, 0, 1, 1])
    optimizer = fastcls.optim.Adam(model.parameters(), 0.03)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(texts), labels).backward()
        optimizer.step()
    assert fastcls.equal(model(texts).argmax(1), labels)
    trained = module.to_encoder()
    for name, array in encoder.network.weights.items():
        assert np.array_equal(array, trained.network.weights[name]) != name.startswith("blocks.1")
    assert_array_equal(encoder.embed(TEXTS), before)
    expected = module(texts)
    assert_allclose(trained.embed(texts), expected.detach().numpy(), atol=2e-6)
    (loaded := TextEncoder(encoder)).load_state_dict(module.state_dict())
    for other in (loaded, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert fastcls.equal(other(texts), expected)
        assert not set(other.parameters()) & set(module.parameters())
    assert module.double()(texts).dtype == fastcls.float64


def test_embedder_reads_any_column(folder, encoder):
    with pytest.raises(NotFittedError):
        TextEmbedder(folder).transform(TEXTS)
    embedder, expected = clone(TextEmbedder(folder)).fit(TEXTS), encoder.embed(TEXTS)
    gaps = [text or None for text in TEXTS]
    for X in (TEXTS, gaps, np.array(TEXTS)[:, None], pd.Series(gaps), pd.DataFrame({"a": gaps})):
        assert_array_equal(embedder.transform(X), expected)
        assert_array_equal(pickle.loads(pickle.dumps(embedder)).fit_transform(X), expected)
    assert_array_equal(embedder.transform(["NA", " dull "]), encoder.embed(["NA", " dull "]))
    with pytest.raises(TypeError, match=r"X\[1\] is 3"):
        embedder.transform(["a", 3])
    with pytest.raises(ValueError, match="give them to load_encoder"):
        TextEmbedder(encoder, prefix="a").fit(TEXTS)


@pytest.mark.parametrize("columns", ["review", ["review"]])
def test_embedder_in_a_pipeline(encoder, columns):
    frame, labels = pd.DataFrame({"review": TEXTS, "stars": range(6)}), [0, 1, 0, 1, 0, 1]
    features = make_column_transformer((TextEmbedder(encoder), columns), remainder="passthrough")
    pipeline = make_pipeline(features.set_output(transform="pandas"), LogisticRegression(C=1e4))
    assert pipeline.fit(frame, labels).score(frame, labels) == 1
    names = [*(f"textembedder__textembedder{i}" for i in range(WIDTH)), "remainder__stars"]
    assert list(features.transform(frame).columns) == names
