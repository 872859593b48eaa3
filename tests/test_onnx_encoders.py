"""A classifier that reads texts with a pretrained encoder alone, and its export to ONNX."""

import numpy as np
import pandas as pd
import pytest
from onnx_running import open_session, padded, run, token_ids
from tiny_encoders import TEXTS, add_modules, make_model, write_json

from fastcls import Predictor, TextClassifier
from fastcls.cli import main
from fastcls.pretrained import load_encoder

pytestmark = pytest.mark.whole_model
X, Y = ["a fine film", "the dull plot", "what is the capital"] * 8, np.arange(24) % 3
NEW = [*TEXTS, None, *(" ".join(TEXTS) * 3)[::-1].split("a"), *("dull " * n for n in range(40))]


def alone(encoder, **options):
    return TextClassifier(
        encoder=encoder, word_ngrams=None, char_ngrams=None, random_state=0, **options
    )


def assert_exports(model, folder):
    model.export_onnx(folder / "model.onnx")
    session = open_session(folder / "model.onnx")
    for texts, left in ((NEW, False), (NEW, True), ([""], False)):
        actual = run(session, padded(token_ids(session, texts), left))
        np.testing.assert_allclose(actual, model.predict_proba(texts), rtol=0, atol=1e-4)
    assert run(session, padded([])).shape == (0, len(model.classes_))


@pytest.mark.parametrize(
    ("family", "pooling", "activation", "prefix"),
    [
        ("bert", "mean_tokens", "gelu_new", ""),
        ("distilbert", "cls_token", "gelu", "a fine: "),
        ("roberta", "max_tokens", "silu", "the plo"),
        ("xlm-roberta", "mean_tokens", "relu", "What "),
    ],
)
def test_each_family_with_long_texts(family, pooling, activation, prefix, tmp_path):
    make_model(tmp_path, family, hidden_act=activation)
    add_modules(tmp_path, "Normalize", pooling=pooling)
    write_json(tmp_path / "sentence_bert_config.json", {"do_lower_case": family == "roberta"})
    encoder = load_encoder(tmp_path, prefix=prefix, max_length=17)
    assert_exports(alone(encoder, epochs=20).fit(X, Y), tmp_path)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_an_encoder_alone_learns_saves_and_grows(fine_tune, tmp_path):
    make_model(tmp_path)
    model = alone(tmp_path, fine_tune=fine_tune, epochs=30, learning_rate=0.003).fit(X, Y)
    assert model.score(X, Y) == 1
    model.partial_fit([*X, "new"], [*Y, 3]).save(tmp_path / "model")
    assert_exports(loaded := Predictor.load(tmp_path / "model"), tmp_path)
    with pytest.raises(ValueError, match="quantized"):
        loaded.quantized().export_onnx(tmp_path / "model.onnx")


def test_a_stream_of_several_labels(tmp_path):
    make_model(tmp_path)
    model, labels = alone(tmp_path), np.stack([Y == 0, Y < 2], 1)
    for _ in range(30):
        model.partial_fit(X, labels)
    assert model.score(X, labels) == 1
    assert_exports(model, tmp_path)


def test_the_commands(tmp_path):
    make_model(tmp_path)
    pd.DataFrame({"text": X, "y": Y}).to_csv(rows := tmp_path / "rows.csv", index=False)
    flags = ["--encoder", str(tmp_path), "--set", "word_ngrams=None", "--set", "char_ngrams=None"]
    model = str(tmp_path / "model.fastcls")
    assert main(["train", str(rows), "-t", "y", "--kind", "text", "-o", model, *flags]) == 0
    assert main(["info", model]) == main(["export", model]) == 0
    session = open_session(tmp_path / "model.onnx")
    assert run(session, padded(token_ids(session, X))).argmax(1).tolist() == Y.tolist()
