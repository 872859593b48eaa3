"""Walks a model's steps and layers, and writes the graph. What ONNX cannot express is refused."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

import fastcls
from fastcls.data.labels import class_names
from fastcls.data.messages import listed, option
from fastcls.data.reading import Reading, warn_user
from fastcls.files import atomic_write
from fastcls.predictor.checks import blank_row
from fastcls.predictor.features import named_codes
from fastcls.predictor.graph import Node
from fastcls.predictor.int8_layers import INT8_LAYERS
from fastcls.predictor.layers import PREDICTION
from fastcls.predictor.model import Model
from fastcls.predictor.onnx import tokens
from fastcls.predictor.onnx.builder import Builder, in_chunks
from fastcls.predictor.onnx.columns import TableInputs, input_names
from fastcls.predictor.onnx.layers import LAYERS
from fastcls.predictor.onnx.steps import STEPS

if TYPE_CHECKING:
    from fastcls.predictor.encoder import Encoder

OUTPUT = "probabilities"
_TABLE_CHUNK, _SEQUENCE_CHUNK, _TEXT_CHUNK = 1024, 128, 16  # rows

_QUANTIZED = (
    "it is quantized, and ONNX's int8 operators round differently; export the float32 model that "
    "it was made from, which onnxruntime.quantization can then shrink"
)
EXPORTS = STEPS | LAYERS
REFUSALS = dict.fromkeys((*INT8_LAYERS, "dequantize"), _QUANTIZED)


def export(model: Model, path: str | os.PathLike[str], label_names: list[str] | None) -> None:
    """Write `model` as an ONNX file, or raise ValueError and leave `path` as it is."""
    if reason := _refusal(model):
        raise ValueError(f"cannot export this model to ONNX: {reason}")
    is_table = model.kind == "TabularClassifier"
    g, probabilities, metadata = _of_table(model) if is_table else _of_tokens(model)
    decision = model.decision
    graph = g.finish(OUTPUT, probabilities, ["rows", len(decision.classes)])
    graph.graph.name = model.kind
    graph.producer_name, graph.producer_version = "fastcls", fastcls.__version__
    metadata["classes"] = json.dumps(label_names or _plain_labels(decision.classes))
    metadata["multilabel"] = json.dumps(decision.multilabel)
    if rule := decision.numbers():
        metadata["rule"] = json.dumps(rule)
        warn_user(
            f"the ONNX graph gives probabilities only, so whatever runs it must apply the decision "
            f"rule ({', '.join(rule)}); its numbers are in the file's metadata, under 'rule'"
        )
    onnx.helper.set_model_props(graph, metadata)
    with atomic_write(path) as file:
        file.write(graph.SerializeToString())


def _refusal(model: Model) -> str | None:
    """Say why the model cannot be exported whole, and what to do, if it cannot."""
    no_operator = "which no ONNX operator can compute"
    if model.kind == "TextClassifier" and "rows" in model.network.features:
        return (
            f"it reads hashed n-grams, {no_operator}; train a pretrained encoder alone (encoder, "
            "with word_ngrams=None and char_ngrams=None) or a SequenceClassifier, or serve this "
            "model with fastcls.Predictor"
        )
    if model.kind == "TabularClassifier" and model.encoding.texts:
        names = [column.name for column in model.encoding.texts]
        return (
            f"it reads {listed(names)} as text, by hashed n-grams, {no_operator}; train with "
            f"{option('drop', names[0])} or {option('categorical', names[0])}, or serve this model "
            "with fastcls.Predictor"
        )
    encoder_layers = model.encoder.network.layers if model.encoder else []
    nodes = *model.steps.nodes, *model.network.layers, *encoder_layers
    return next((REFUSALS[node.type] for node in nodes if node.type in REFUSALS), None)


def _plain_labels(classes: Any) -> list[Any]:
    """Return labels as they are if JSON has their type, and otherwise as text."""
    labels = classes.tolist()
    is_plain = classes.dtype.kind not in "mM" and set(map(type, labels)) <= {str, int, float, bool}
    return labels if is_plain else class_names(classes)


def _of_table(model: Model) -> tuple[Builder, str, dict[str, str]]:
    names = input_names(model.encoding.schema.columns, OUTPUT)
    g = Builder(names.values())
    inputs = TableInputs(g, model.encoding, names)
    body, classes = partial(_probabilities, g, model), len(model.decision.classes)
    probabilities = in_chunks(g, inputs.codes, _TABLE_CHUNK, body, classes)
    return g, inputs.blank_refused_rows(probabilities), {"inputs": json.dumps(inputs.descriptions)}


def _of_tokens(model: Model) -> tuple[Builder, str, dict[str, str]]:
    g, encoder = Builder(tokens.INPUTS), model.encoder

    def body(batch: dict[str, str]) -> str:
        rows = tokens.unpadded(g, batch)
        if encoder:
            return _probabilities(g, model, {"rows": rows, "encoder": partial(_encode, g, encoder)})
        rows = tokens.sequences(g, rows, model.encoding.max_length)
        return _probabilities(g, model, {"rows": rows})

    if encoder:
        chunk, metadata = _TEXT_CHUNK, tokens.tokenizer_metadata(encoder.tokenizer)
    else:
        chunk, metadata = _SEQUENCE_CHUNK, tokens.sequence_metadata(model.encoding)
    metadata["missing"] = json.dumps(list(model.encoding.schema.options.missing))
    return g, in_chunks(g, tokens.add_inputs(g), chunk, body, len(model.decision.classes)), metadata


def _probabilities(g: Builder, model: Model, codes: Mapping[str, Any]) -> str:
    network, decision = model.network, model.decision
    examples = named_codes(model.encoding.encode(blank_row(model), Reading()))
    examples["encoder"] = model.encoder
    model.steps.run(examples)
    examples |= {name: examples[name][:] for name in network.features} | network.weights
    network.graph.run(examples, PREDICTION)
    nodes = [*model.steps.nodes, *network.layers]
    logits = _walk(g, nodes, {**codes, **network.weights}, examples)
    calibrated = g.Mul(logits, 1 / float(decision.temperature))
    return g.Sigmoid(calibrated) if decision.multilabel else g.Softmax(calibrated, axis=1)


def _encode(g: Builder, encoder: "Encoder", texts: tokens.Padded) -> str:
    """Return the texts' embeddings, times positive factors that the step "embed" takes out."""
    network = encoder.network
    examples = {"tokens": encoder.tokenizer([""]), **network.weights}
    network.graph.run(examples, PREDICTION)

    def of_windows(windows: tokens.Padded) -> str:
        return _walk(g, network.layers, {"tokens": windows, **network.weights}, examples)

    return tokens.sum_over_windows(g, texts, encoder.tokenizer, of_windows)


def _walk(
    g: Builder, nodes: Sequence[Node], values: dict[str, Any], examples: Mapping[str, Any]
) -> str:
    """Add the nodes and return the last value. The `examples` of each value show its width."""
    for type_, name, inputs, options in nodes:
        for each in inputs:
            if isinstance(values[each], str) and isinstance(examples[each], np.ndarray):
                g.widths[values[each]] = examples[each].shape[-1]
        function: Callable[..., Any] = EXPORTS[type_]
        values[name] = function(g, *(values[each] for each in inputs), **options)
        if type_ == "reorder":  # It works in place, so later nodes find its input changed.
            values[inputs[0]] = values[name]
    return values[nodes[-1].name]
