"""The arguments of the three classifiers, which document them."""

import math
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from fastcls.data.messages import option
from fastcls.data.ngram_options import MAX_FEATURES, NgramOptions
from fastcls.data.options import CellOptions, ColumnKinds
from fastcls.predictor.encoder import Encoder, shareable_name
from fastcls.predictor.rule import Rule
from fastcls.training.progress import Setting
from fastcls.training.scores import SCORES

_COUNTS = (
    *("epochs", "batch_size", "members"),
    *("embedding_size", "hidden_size", "num_layers", "max_length"),
)
_CHOICES = {
    "preset": ("default", "fast", "best"),
    "holdout": ("random", "last"),
    "metric": ("log_loss", *SCORES),
}


@dataclass(kw_only=True, repr=False, eq=False)
class Settings:
    """What all classifiers take. `kind` is the classifier's name, and its mark in a file."""

    kind: ClassVar[str]

    missing: Sequence[Any] = ()
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    class_weight: Any = None
    holdout: str = "random"
    metric: str = "log_loss"
    threshold: float | str | Sequence[float] | None = None
    costs: Any = None
    min_confidence: float | None = None
    coverage: float | None = None
    random_state: Any = None
    progress: Setting = None


@dataclass(kw_only=True, repr=False, eq=False)
class EncoderSettings(Settings):
    """What the classifiers that can read texts with a pretrained encoder take."""

    encoder: str | os.PathLike[str] | Encoder | None = None
    fine_tune: bool = False


@dataclass(kw_only=True, repr=False, eq=False)
class TabularSettings(EncoderSettings):
    kind = "TabularClassifier"

    numerical: Sequence[Hashable] = ()
    categorical: Sequence[Hashable] = ()
    ordinal: Mapping[Hashable, Sequence[Any]] | None = None
    text: Sequence[Hashable] = ()
    drop: Sequence[Hashable] = ()
    decimal: str | None = None
    dates: str | None = None
    first_year: int | None = None
    spellings: str | None = None
    preset: str = "default"
    hidden_sizes: Sequence[int] | None = None
    members: int | None = None
    dropout: float | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class TextSettings(EncoderSettings):
    kind = "TextClassifier"

    word_ngrams: tuple[int, int] | None = (1, 2)
    char_ngrams: tuple[int, int] | None = (2, 5)
    max_features: int | None = MAX_FEATURES


@dataclass(kw_only=True, repr=False, eq=False)
class SequenceSettings(Settings):
    kind = "SequenceClassifier"

    cell: str = "gru"
    embedding_size: int = 32
    hidden_size: int = 96
    num_layers: int = 1
    dropout: float = 0.3
    max_length: int | None = 10_000


def check_settings(settings: Settings) -> None:
    """Raise ValueError for a setting that is out of range."""
    for name, allowed in _CHOICES.items():
        if (value := getattr(settings, name, allowed[0])) not in allowed:
            raise ValueError(f"{name} is {value!r}, but must be one of {list(allowed)}")
    for name in _COUNTS:
        value = getattr(settings, name, None)
        if value is not None and not (isinstance(value, Integral) and int(value) > 0):
            raise ValueError(f"{name} is {value!r}, but must be a positive integer")
    rate, dropout = settings.learning_rate, getattr(settings, "dropout", None)
    if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
        raise ValueError(f"learning_rate is {rate!r}, but must be positive")
    if dropout is not None and not (isinstance(dropout, Real) and 0 <= float(dropout) < 1):
        raise ValueError(f"dropout is {dropout!r}, but must be at least 0 and below 1")
    if not isinstance(seed := settings.random_state, Integral | np.random.RandomState | None):
        raise ValueError(f"random_state is {seed!r}, but must be an integer or a RandomState")
    Rule.of(settings)
    if isinstance(settings, TextSettings):
        has_ngrams = ngram_options(settings).per_character > 0
        if not has_ngrams and settings.encoder is None:
            raise ValueError(
                "word_ngrams and char_ngrams are both None, so without an encoder a text has no "
                "features"
            )
    if isinstance(settings, EncoderSettings):
        _check_encoder(settings)


def _check_encoder(settings: EncoderSettings) -> None:
    encoder, fine_tune = settings.encoder, settings.fine_tune
    if not isinstance(encoder, str | os.PathLike | Encoder | None) or encoder == "":
        raise ValueError(
            f"encoder is {encoder!r:.60}, but must be a model's name on the Hugging Face Hub, "
            "a folder, or what load_encoder returned"
        )
    if not isinstance(fine_tune, bool | np.bool_):
        raise ValueError(f"fine_tune is {fine_tune!r}, but must be True or False")
    if fine_tune and encoder is None:
        raise ValueError(f"there is no encoder to fine-tune; name one with {option('encoder')}")
    if fine_tune and isinstance(settings, TabularSettings):
        raise ValueError(
            "a model of a table keeps its encoder frozen, because each member of its ensemble "
            "would have to fine-tune a copy; only a model of one column of texts is fine-tuned"
        )


def cell_options(settings: Settings) -> CellOptions:
    names = ("decimal", "dates", "first_year", "missing", "spellings")
    return CellOptions(**{n: getattr(settings, n) for n in names if hasattr(settings, n)})


def ngram_options(settings: TextSettings) -> NgramOptions:
    names = ("word_ngrams", "char_ngrams", "max_features")
    return NgramOptions.checked({name: getattr(settings, name) for name in names})


def column_kinds(settings: TabularSettings) -> ColumnKinds:
    names = ("numerical", "categorical", "ordinal", "text", "drop")
    return ColumnKinds(**{name: getattr(settings, name) for name in names})


def settings_state(settings: Settings) -> dict[str, Any]:
    """Return the settings as data, with no function, `RandomState` or absolute path among them."""
    state = {field.name: _plain(getattr(settings, field.name)) for field in fields(settings)}
    state |= Rule.of(settings)._asdict()
    if not isinstance(settings.random_state, Integral):
        state["random_state"] = None
    if callable(settings.progress):
        state["progress"] = None
    if encoder := getattr(settings, "encoder", None):
        state["encoder"] = encoder.name if isinstance(encoder, Encoder) else shareable_name(encoder)
    return state


def _plain(value: Any) -> Any:
    """Return a setting with lists in place of other collections, such as a pandas index."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, str):
        return str(value)  # which is the value of a StrEnum
    if isinstance(value, bytes) or not hasattr(value, "__len__"):
        return value.item() if isinstance(value, np.number | np.bool_) else value
    return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
