"""Reading an encoder's files: their forms, and what is said of those that are refused."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file
from tiny_encoders import (
    FAMILIES,
    POSITIONS,
    TEXTS,
    WIDTH,
    add_modules,
    make_model,
    padded,
    pooled,
    write_json,
)

from fastcls import Predictor
from fastcls.pretrained import TextEncoder, load_encoder

COMMIT = "1" * 40


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    make_model(folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def embed(folder, **options):
    return load_encoder(folder, **options).embed(TEXTS)


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_shards_of_a_model_with_a_head(tmp_path, family, dtype):
    model = make_model(tmp_path, family, transformers.AutoModelForMaskedLM).to(dtype)
    (tmp_path / "model.safetensors").unlink()
    model.save_pretrained(tmp_path, max_shard_size=8000)
    assert len(list(tmp_path.glob("model-*.safetensors"))) > 2
    expected = pooled(model.float(), *padded(tmp_path, TEXTS)).detach()
    assert_allclose(embed(tmp_path), expected, atol=1e-5)
    assert load_encoder(tmp_path).tokenizer.max_length == POSITIONS


def test_old_names_of_layer_norms(original, folder):
    weights = load_file(folder / "model.safetensors").items()
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in weights
    }
    save_file(renamed, folder / "model.safetensors")
    assert_array_equal(embed(folder), embed(original))


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("only_vocabulary", [True, False])
def test_bert_tokenizer_settings(folder, lowercase, only_vocabulary):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "A", "fine", "peru", "Perú", "##l"]
    ids = {word: i for i, word in enumerate(words)}
    transformers.BertTokenizer(ids).save_pretrained(folder)
    edit_json(folder / "tokenizer_config.json", do_lower_case=lowercase)
    if only_vocabulary:
        (folder / "tokenizer.json").unlink()
        (folder / "vocab.txt").write_text("\n".join(words) + "\n")
    expected = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS).input_ids
    assert load_encoder(folder).tokenizer(TEXTS).ids.tolist() == [
        i for row in expected for i in row
    ]


def test_tokens_that_were_added_to_a_vocabulary_file(folder):
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n")
    write_json(folder / "added_tokens.json", {"covid": 7, "[E1]": 6})
    text = "a [E1] COVID [SEP] film"
    expected = transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids
    assert load_encoder(folder).tokenizer([text]).ids.tolist() == expected == [2, 5, 6, 7, 3, 1, 3]


def test_settings_that_are_left_open_have_the_defaults_of_transformers(original, folder):
    config = json.loads((folder / "config.json").read_text())
    del config["hidden_act"]
    write_json(folder / "config.json", config)
    write_json(folder / "tokenizer_config.json", {"model_max_length": None})
    assert_array_equal(embed(folder), embed(original))


def test_length_limit_lowercasing_and_prompt(tmp_path):
    make_model(tmp_path, "roberta")
    write_json(tmp_path / "tokenizer_config.json", {"model_max_length": 50})
    plain = load_encoder(tmp_path, max_length=30)
    assert load_encoder(tmp_path).tokenizer.max_length == 50
    add_modules(tmp_path)
    write_json(
        tmp_path / "sentence_bert_config.json", {"max_seq_length": 30, "do_lower_case": True}
    )
    prompts = {"prompts": {"query": "cast: ", "other": "plot: "}, "default_prompt_name": "query"}
    write_json(tmp_path / "config_sentence_transformers.json", prompts)
    assert load_encoder(tmp_path).tokenizer.max_length == 30
    for prefix, used in [(None, "cast: "), ("", ""), ("film ", "film ")]:
        found = load_encoder(tmp_path, prefix=prefix).embed(["A FINE film"])
        assert_array_equal(found, plain.embed([used + "a fine film"]))


@pytest.mark.parametrize(("activation", "bias"), [("Tanh", True), ("Identity", False)])
@pytest.mark.parametrize("width", [3, 20])
def test_dense_module(original, folder, activation, bias, width):
    add_modules(folder, "Dense")
    config = {"out_features": width, "bias": bias, "activation_function": f"torch.nn.{activation}"}
    write_json(folder / "2_Dense/config.json", config)
    linear = torch.nn.Linear(WIDTH, width, bias)
    weights = {f"linear.{name}": value.numpy() for name, value in linear.state_dict().items()}
    save_file(weights, folder / "2_Dense/model.safetensors")
    expected = getattr(torch.nn, activation)()(linear(torch.from_numpy(embed(original))))
    assert_allclose(embed(folder), expected.detach(), atol=1e-5)
    module = TextEncoder(folder)
    module(TEXTS).sum().backward()
    expected.sum().backward()
    assert_allclose(module.projections[0].weight.grad.numpy(), linear.weight.grad, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "architecture is 'mpnet', but fastcls reads 'bert', 'distil"),
        ({"model_type": "\x1b[2J"}, r"architecture is '\\x1b\[2J'"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "code in the repository"),
        ({"position_embedding_type": "relative_key"}, "positions are 'relative_key'"),
        ({"is_decoder": True}, "it is a decoder"),
        ({"hidden_act": "quick_gelu"}, "activation is 'quick_gelu'"),
        ({"hidden_size": None}, "has None for hidden_size"),
        ({"hidden_dropout_prob": 1.5}, "has 1.5 for hidden_dropout_prob"),
        ({"num_attention_heads": 5}, "5 heads, which do not divide 24"),
        ({"hidden_size": 3 * 10**12}, r"do not fit.* has shape \(128, 24\), not \(128, 3000"),
        ({"num_hidden_layers": 10**9}, "do not fit.*'encoder.layer.2.attention.self.query.weight'"),
        ({"num_hidden_layers": 1}, "do not fit.*more layers than 1"),
        ({"vocab_size": 9}, "its tokenizer has .* tokens, but its config.json has 9"),
    ],
)
def test_a_config_is_refused(folder, changes, message):
    edit_json(folder / "config.json", **changes)
    with pytest.raises(ValueError, match=f"cannot load the encoder '.*model': .*{message}"):
        load_encoder(folder)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_or_missing_file_is_named(folder, name):
    whole = (folder / name).read_bytes()
    for contents in (whole[:-9], b"", b"version https://git-lfs.github.com/spec/v1", b"[1]"):
        (folder / name).write_bytes(contents)
        with pytest.raises(ValueError, match=f"'{name}' is"):
            load_encoder(folder)
    (folder / name).unlink()
    with pytest.raises(FileNotFoundError, match=f"it has no file '{name}'"):
        load_encoder(folder)


def test_weights_are_refused(folder):
    path, name = folder / "model.safetensors", "embeddings.LayerNorm.bias"
    weights = load_file(path)
    for array, message in [(np.full(WIDTH, np.nan), "holds NaN"), (np.ones(WIDTH, "i1"), "is I8")]:
        save_file(weights | {name: array}, path)
        with pytest.raises(ValueError, match=f"'{name}' {message}"):
            load_encoder(folder)
    path.rename(folder / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"only in 'pytorch_model\.bin', a pickle"):
        load_encoder(folder)
    write_json(folder / "model.safetensors.index.json", {"weight_map": {name: "../other"}})
    with pytest.raises(ValueError, match="lies outside it"):
        load_encoder(folder)


@pytest.mark.parametrize(
    ("kinds", "pooling", "message"),
    [
        (["LayerNorm"], {}, "its modules are 'Transformer', 'Pooling', 'LayerNorm'"),
        (["Normalize", "Dense"], {}, "its modules are"),
        ([], {"pooling": "lasttoken"}, "it pools by 'lasttoken'"),
        ([], {"pooling_mode_max_tokens": True}, "it pools by 'mean_tokens', 'max_tokens'"),
        ([], {"include_prompt": False}, "leaves a prefix out of its pooling"),
    ],
)
def test_no_module_is_ignored(folder, kinds, pooling, message):
    add_modules(folder, *kinds, **pooling)
    with pytest.raises(ValueError, match=message):
        load_encoder(folder, prefix="a")


def test_arguments_are_refused(folder):
    for name, options, error, message in [
        (folder / "absent", {}, FileNotFoundError, "there is no such folder$"),
        ("./absent", {}, FileNotFoundError, "there is no such folder$"),
        (folder / "config.json", {}, NotADirectoryError, "give the folder"),
        (None, {}, TypeError, "must be a model's name or a folder"),
        (folder, {"prefix": 1}, TypeError, "prefix is 1"),
        (folder, {"max_length": 9.5}, TypeError, "max_length is 9.5"),
        (folder, {"max_length": 65}, ValueError, "only 64 positions"),
        (folder, {"max_length": 2}, ValueError, "the special tokens and the prefix take 2"),
    ]:
        with pytest.raises(error, match=message):
            load_encoder(name, **options)


def test_without_the_extra(folder, monkeypatch):
    for package, name in [("tokenizers", folder), ("huggingface_hub", "owner/tiny")]:
        monkeypatch.setitem(sys.modules, package, None)
        with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[pretrained\]"'):
            load_encoder(name)


def test_an_unsupported_tokenizers_is_named(folder, monkeypatch):
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    message = r'tokenizers 1\.0\.1 is not supported; run: pip install "tokenizers<1"'
    with pytest.raises(ImportError, match=message):
        load_encoder(folder)
    with pytest.raises(ImportError, match=message):
        Predictor.load(Path(__file__).parent / "saved/encoders/frozen.fastcls")


def test_no_other_framework_is_imported(original):
    program = (
        "import sys, fastcls; fastcls.pretrained.TextEncoder(sys.argv[1])(['a']); "
        "print({'torch', 'transformers', 'sklearn', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, original]).strip() == b"set()"


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """A server that has `folder` as the model "owner/tiny". It gives the files that it has sent."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            repository, _, rest = self.path.partition("/resolve/")
            self.file = folder / rest.partition("/")[2]
            missing = None if self.file.is_file() else "EntryNotFound"
            errors = dict.fromkeys(["/owner/tiny", "/mirror/tiny"], missing)
            error = (errors | {"/owner/gated": "GatedRepo"}).get(repository, "RepoNotFound")
            self.body = b"" if error else self.file.read_bytes()
            self.send_response(404 if error else 200)
            self.send_header("X-Error-Code", error if error and "mirror" not in repository else "")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{abs(hash(self.body))}"')
            self.send_header("Content-Length", len(self.body))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body)
            sent.extend([self.file.name] * bool(self.body))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        endpoint, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", os.fspath(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        connect = socket.create_connection

        def connect_to_this_server(address, *arguments, **options):
            assert address == server.server_address
            return connect(address, *arguments, **options)

        monkeypatch.setattr(socket, "create_connection", connect_to_this_server)
        huggingface_hub.close_session()  # It may hold a connection from another test.
        yield sent
        server.shutdown()


def test_hub_sends_only_what_is_needed_and_only_once(hub, folder, monkeypatch):
    for name in ("pytorch_model.bin", "vocab.txt", "modeling.py"):
        (folder / name).write_text("unused")
    assert_array_equal(embed("owner/tiny"), embed(folder))
    assert_array_equal(embed("owner/tiny"), embed(folder))
    assert hub == ["config.json", "tokenizer.json", "model.safetensors"]
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert_array_equal(embed("owner/tiny"), embed(folder))
    with pytest.raises(ConnectionError, match=r"not in the cache.* cannot be reached"):
        load_encoder("owner/other")


def test_a_mirror_that_gives_no_error_codes(hub, folder):
    assert_array_equal(embed("mirror/tiny"), embed(folder))
    with pytest.raises(OSError, match=r"no such folder.* answered with status 404"):
        load_encoder("mirror/tyni")


def test_hub_refusals(hub, folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    for name, error, message in [
        ("owner/tyni", FileNotFoundError, "no such folder, and no such model"),
        ("my models", FileNotFoundError, "no such folder, and no such model"),
        ("", FileNotFoundError, "no such folder, and no such model"),
        ("owner/gated", PermissionError, "it is gated"),
        ("owner/tiny", ValueError, "a pickle"),
    ]:
        with pytest.raises(error, match=f"cannot load the encoder '{name}': .*{message}"):
            load_encoder(name)
    assert "pytorch_model.bin" not in hub
