"""Tiny random encoders of each family, which transformers writes to a folder and can run."""

import json

import huggingface_hub
import pytest
import tokenizers
import torch
import transformers
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers

from fastcls.pretrained import load_encoder

FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta"]
TEXTS = [
    "A fine film, and a moving one.",
    "dull",
    "",
    "What is the capital of Perú?",
    "  The plot  is thin,\nbut the cast is good!",
    "很好吃 🙂",
]
WIDTH, POSITIONS = 24, 64


def make_tokenizer(family):
    """Return the kind of tokenizer that the family uses, trained on `TEXTS`."""
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    options = {"vocab_size": 90, "special_tokens": specials, "show_progress": False}
    if family == "roberta":
        tokenizer, trainer = tokenizers.Tokenizer(models.BPE()), trainers.BpeTrainer(**options)
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    elif family == "xlm-roberta":
        tokenizer = tokenizers.Tokenizer(models.Unigram())
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **options)
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        tokenizer = tokenizers.Tokenizer(models.WordPiece(unk_token="<unk>"))
        trainer = trainers.WordPieceTrainer(**options)
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def make_model(folder, family="bert", kind=transformers.AutoModel, width=WIDTH, **settings):
    """Write a model and its tokenizer to `folder`, and return the model."""
    tokenizer = make_tokenizer(family)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=128,
        hidden_size=width,
        num_hidden_layers=2,
        num_attention_heads=3,
        max_position_embeddings=POSITIONS + 2 * family.endswith("roberta"),
        pad_token_id=1,
        **{"hidden_dim" if family == "distilbert" else "intermediate_size": 40},
        **settings,
    )
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    with torch.no_grad():  # Fresh biases and norms are all alike, which would hide a mix-up.
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def add_modules(folder, *kinds, pooling="mean_tokens", **pooling_config):
    """Make it a sentence-transformers model, with these modules after its Pooling."""
    modules = [
        {"path": f"{i}_{kind}" if i else "", "type": f"sentence_transformers.models.{kind}"}
        for i, kind in enumerate(["Transformer", "Pooling", *kinds])
    ]
    write_json(folder / "modules.json", modules)
    config = {f"pooling_mode_{pooling}": True} if pooling else {}
    write_json(folder / "1_Pooling/config.json", config | pooling_config)


def padded(folder, texts):
    """Return the ids and the attention mask that the tokenizers library gives."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(pad_id=1)
    encodings = tokenizer.encode_batch(texts)
    return (
        torch.tensor([getattr(e, name) for e in encodings]) for name in ("ids", "attention_mask")
    )


def pooled(model, ids, mask, pooling="mean"):
    """Return transformers' embeddings."""
    states = model.base_model(input_ids=ids, attention_mask=mask).last_hidden_state
    if pooling == "cls":
        return states[:, 0]
    if pooling == "max":
        return states.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def download_or_skip(name, **options):
    """Skip the test if the model is out of reach, but not for any fault in reading it."""
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    try:
        return load_encoder(name, **options)
    except ConnectionError as error:
        pytest.skip(str(error))
