"""From a model's files to an `Encoder`."""

import json
import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from fastcls.data.messages import InputError, printable, quoted
from fastcls.data.tokens import Tokenizer, import_tokenizers
from fastcls.predictor.encoder import Encoder, shareable_name
from fastcls.predictor.network import Network
from fastcls.pretrained.architecture import Config, Transformer
from fastcls.pretrained.checkpoint import Checkpoint
from fastcls.pretrained.files import Folder, open_model
from fastcls.pretrained.sentence_modules import SentenceModules

_WORDPIECE_CLASSES = [
    f"{family}Tokenizer{end}" for family in ("Bert", "DistilBert") for end in ("", "Fast")
]
# For each setting in tokenizer_config.json, the one of a BertNormalizer that it overrides.
_NORMALIZER_KEYS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def load_encoder(
    name: str | os.PathLike[str], *, prefix: str | None = None, max_length: int | None = None
) -> Encoder:
    """Read a BERT, DistilBERT, RoBERTa or XLM-R encoder. No code or pickle in it is ever run.

    Args:
        name: A folder, or else a model on the Hugging Face Hub.
        prefix: Text to put before each window, such as "query: " for E5. By default it is the
            model's default prompt, if it has one.
        max_length: The most tokens in a window. By default it is the model's own limit.

    Raises:
        OSError: The model, or one of its files, cannot be found or downloaded.
        ValueError: It has another architecture, or its files do not fit together.
    """
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"encoder is {quoted(name)}, but must be a model's name or a folder")
    if not isinstance(prefix, str | None):
        raise TypeError(f"prefix is {quoted(prefix)}, but must be a string")
    if not isinstance(max_length, Integral | None):
        raise TypeError(f"max_length is {quoted(max_length)}, but must be a whole number")
    start = f"cannot load the encoder '{printable(os.fspath(name))}'"
    try:
        return _load(open_model(name), shareable_name(name), prefix, max_length)
    except OSError as error:
        raise type(error)(f"{start}: {printable(str(error))}") from error.__cause__
    except ValueError as error:
        raise InputError(f"{start}: {printable(str(error))}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{start}: its JSON files are not as expected ({error!r})") from error


def as_encoder(
    encoder: str | os.PathLike[str] | Encoder, prefix: str | None, max_length: int | None
) -> Encoder:
    """Return an `Encoder` as it is, and load any other."""
    if not isinstance(encoder, Encoder):
        return load_encoder(encoder, prefix=prefix, max_length=max_length)
    if prefix is not None or max_length is not None:
        raise ValueError("an Encoder keeps its prefix and max_length; give them to load_encoder")
    return encoder


def _load(files: Folder, name: str, prefix: str | None, max_length: int | None) -> Encoder:
    # The weights come last, so that a model is refused before they are downloaded.
    config, modules = Config.read(files.json("config.json")), SentenceModules.read(files)
    tokenizer = _read_tokenizer(files, config, modules, prefix, max_length)
    transformer = Transformer(config, Checkpoint(files), modules.pooling)
    modules.add_projections(files, transformer, config.width)
    network = Network(transformer.layers, transformer.weights)
    return Encoder(tokenizer, network, modules.normalize, name)


def _read_tokenizer(
    files: Folder,
    config: Config,
    modules: SentenceModules,
    prefix: str | None,
    max_length: int | None,
) -> Tokenizer:
    settings = files.json("tokenizer_config.json", {})
    positions = config.positions - config.first_position
    if max_length is None:
        own_limit = modules.max_length or settings.get("model_max_length")
        max_length = min(positions, own_limit or positions)
    elif max_length > positions:
        raise ValueError(f"max_length is {max_length}, but it has only {positions} positions")
    prefix = modules.prompt if prefix is None else prefix
    if prefix and not modules.pools_prompt:
        raise ValueError("it leaves a prefix out of its pooling, which fastcls does not do")
    definition = _tokenizer_definition(files, config, settings)
    tokenizer = Tokenizer(definition, int(max_length), prefix, modules.lowercase)
    if tokenizer.size > config.vocabulary:
        raise ValueError(
            f"its tokenizer has {tokenizer.size:,} tokens, but its config.json has "
            f"{config.vocabulary:,}"
        )
    return tokenizer


def _tokenizer_definition(files: Folder, config: Config, settings: Mapping[str, Any]) -> bytes:
    """Return `tokenizer.json` as transformers would use it. Older BERTs have only `vocab.txt`."""
    is_old = config.family in ("bert", "distilbert") and not files.find("tokenizer.json")
    if is_old and (vocabulary := files.find("vocab.txt")):
        if (kind := settings.get("tokenizer_class", "BertTokenizer")) not in _WORDPIECE_CLASSES:
            raise ValueError(f"it has no file 'tokenizer.json', and needs a {quoted(kind)}")
        lines = vocabulary.read_text("utf-8").removesuffix("\n").split("\n")
        ids = {token: i for i, token in enumerate(lines)}
        tokenizer = import_tokenizers().BertWordPieceTokenizer(ids)
        added = files.json("added_tokens.json", {})
        tokenizer.add_tokens(sorted(added, key=added.get))  # They are numbered in this order.
        definition = json.loads(tokenizer.to_str())
    else:
        definition = files.json("tokenizer.json")
    normalizer = definition.get("normalizer") or {}
    if normalizer.get("type") == "BertNormalizer":
        normalizer |= {
            own: settings[key] for key, own in _NORMALIZER_KEYS.items() if key in settings
        }
    return json.dumps(definition, ensure_ascii=False, separators=(",", ":")).encode()
