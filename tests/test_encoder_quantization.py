"""Quantized encoders stay close to their float32 embeddings, outlier channels or not."""

import io

import numpy as np
import pytest
import torch
from tiny_encoders import FAMILIES, TEXTS, download_or_skip, make_model

from fastcls import Predictor, TabularClassifier, TextClassifier, autocast, serialization
from fastcls.estimators import load
from fastcls.predictor.layers import PREDICTION
from fastcls.pretrained import TextEncoder, load_encoder


def cosines(encoder, quantized):
    """The mean embedding is taken off, since all texts share much of it."""
    a, b = encoder.embed(TEXTS), quantized.embed(TEXTS)
    a, b = a - a.mean(0), b - a.mean(0)
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_keeps_its_embeddings_whatever_the_batch(family, tmp_path):
    make_model(tmp_path, family)
    quantized = (encoder := load_encoder(tmp_path)).quantized()
    assert "dense" not in {layer.type for layer in quantized.network.layers}
    assert cosines(encoder, quantized).min() > 0.995
    norms = [layer for layer in quantized.network.graph.nodes if layer.type == "layer_norm"]
    assert len(norms) == 1  # That of the embeddings. The others have joined their products.
    np.testing.assert_array_equal(quantized.embed(TEXTS[3:4]), quantized.embed(TEXTS)[3:4])
    assert quantized.quantized() is quantized
    with pytest.raises(ValueError, match="quantized encoder cannot be trained"):
        TextEncoder(quantized)


def test_autocast_does_not_change_how_an_encoder_is_quantized(tmp_path):
    make_model(tmp_path, width=96)
    encoder = load_encoder(tmp_path)
    with autocast("cpu"):
        quantized = encoder.quantized()
    np.testing.assert_array_equal(quantized.embed(TEXTS), encoder.quantized().embed(TEXTS))


def test_an_outlier_channel_does_not_take_up_the_range(tmp_path):
    model = make_model(tmp_path)
    with torch.no_grad():
        model.embeddings.LayerNorm.weight[5] *= 100
        model.embeddings.LayerNorm.bias[7] += 100
        attention = model.encoder.layer[0].attention
        for linear in (attention.self.query, attention.self.key, attention.self.value):
            linear.weight[:, [5, 7]] /= 100
    model.save_pretrained(tmp_path)
    encoder, first = load_encoder(tmp_path), {}
    for own in (encoder, encoder.quantized()):
        values = {"tokens": own.tokenizer(TEXTS), **own.network.operands}
        own.network.graph.run(values, PREDICTION)
        first[own] = values[next(n.name for n in encoder.network.layers if n.type == "dense")]
    exact, rounded = first.values()
    assert (rounded - exact).std() < 0.03 * exact.std()


@pytest.mark.whole_model
@pytest.mark.parametrize("kind", [TextClassifier, TabularClassifier])
def test_a_classifier_is_saved_with_its_encoder_quantized(kind, tmp_path):
    make_model(tmp_path)
    X, y = [f"{text} {i}" for i in range(10) for text in TEXTS], np.arange(60) % 3
    model = kind(encoder=str(tmp_path), random_state=0)
    if kind is TabularClassifier:
        X = [{"note": text, "size": len(text)} for text in X]
        model.set_params(text=["note"], preset="fast")
    model.fit(X, y).save(path := tmp_path / "model", quantize=True)
    assert "int8_linear" in {own["type"] for own in serialization.load(path)["encoder"]["layers"]}
    for opened in (Predictor.load(path), load(path)):
        np.testing.assert_allclose(opened.predict_proba(X), model.predict_proba(X), atol=0.03)
    with pytest.raises(ValueError, match="quantized model cannot be trained"):
        load(path).partial_fit(X, y)


@pytest.mark.whole_model
def test_minilm_keeps_its_embeddings_in_a_much_smaller_file():
    encoder = download_or_skip("sentence-transformers/all-MiniLM-L6-v2")
    quantized = encoder.quantized()
    assert cosines(encoder, quantized).min() > 0.99
    serialization.write(quantized.state(), file := io.BytesIO(), compress=True)
    assert sum(weight.nbytes for weight in encoder.network.weights.values()) > 3.3 * file.tell()
