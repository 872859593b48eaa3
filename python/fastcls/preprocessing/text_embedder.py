"""`TextEmbedder`: a pretrained encoder as a scikit-learn transformer."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastcls.data.texts import read_texts
from fastcls.ops.op import Array
from fastcls.ops.precision import full_precision
from fastcls.predictor.encoder import Encoder
from fastcls.pretrained.loading import as_encoder


class TextEmbedder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns one column of texts into the float32 embeddings of a pretrained encoder.

    `fit` loads the encoder, and learns nothing from the texts. A missing text counts as an empty
    one. A fitted embedder holds the weights, so its pickle needs no network.

    Args:
        encoder: A model on the Hugging Face Hub, a folder, or an `Encoder`.
        prefix: Text to put before each window, such as "query: " for E5.
        max_length: The most tokens in a window. By default it is the model's own limit.

    Attributes:
        encoder_: The `Encoder`.
    """

    def __init__(
        self,
        encoder: str | os.PathLike[str] | Encoder,
        *,
        prefix: str | None = None,
        max_length: int | None = None,
    ) -> None:
        self.encoder = encoder
        self.prefix = prefix
        self.max_length = max_length

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the encoder. X is a list or a column of texts, or a table of one column."""
        schema = read_texts(X, None).schema
        self.encoder_ = as_encoder(self.encoder, self.prefix, self.max_length)
        self._schema = schema
        return self

    @full_precision
    def transform(self, X: Any) -> Array:
        """Return an embedding for each text, (N, `encoder_.width`)."""
        return self._fitted().embed(read_texts(X, None, self._schema).values)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return "textembedder0", "textembedder1" and so on for the columns of the output."""
        return np.array([f"textembedder{i}" for i in range(self._fitted().width)], object)

    def _fitted(self) -> Encoder:
        if "encoder_" not in self.__dict__:  # Asking scikit-learn would slow one text down.
            check_is_fitted(self)
        return self.encoder_
