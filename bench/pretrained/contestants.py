"""The data sets, and the classifiers whose accuracy and time to fit are compared."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit

import fastcls
from bench.estimators.datasets import Split, _texts

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
AVERAGED = ("trec", "sst2", "banking77")


class DataSet(NamedTuple):
    """`per_class` keeps only so many training texts of each class, drawn anew for each seed."""

    source: str
    encoder: str = ENGLISH
    per_class: int | None = None
    seeds: int = 1

    def split(self, seed: int) -> Split:
        whole = _texts(self.source)
        if self.per_class is None:
            return whole
        order = np.random.default_rng(seed).permutation(len(whole.y_train))
        labels = whole.y_train[order]
        rows = np.concatenate([order[labels == c][: self.per_class] for c in np.unique(labels)])
        return whole._replace(x_train=[whole.x_train[i] for i in rows], y_train=whole.y_train[rows])


DATA_SETS = {
    **{name: DataSet(name) for name in AVERAGED},
    "banking77_10": DataSet("banking77", per_class=10, seeds=3),
    "waimai_zh": DataSet("waimai_zh", MULTILINGUAL),
}


class FastText:
    """fastText with word bigrams and 25 epochs, since its default of 5 suits larger sets."""

    def __init__(self, encoder: str, seed: int) -> None:
        import fasttext

        self._train = partial(fasttext.train_supervised, seed=seed, thread=1, verbose=0)

    @staticmethod
    def _words(text: str) -> str:
        """Put spaces around punctuation and Chinese characters, where fastText splits."""
        spaced = (c if c.isascii() and c.isalnum() else f" {c} " for c in text.lower())
        return " ".join("".join(spaced).split())

    def fit(self, texts: list[str], labels: Any) -> Self:
        self._classes, codes = np.unique(labels, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(texts))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            lines = (f"__label__{codes[i]} {self._words(texts[i])}\n" for i in order)
            path.write_text("".join(lines), encoding="utf-8")
            self._model = self._train(str(path), epoch=25, lr=0.5, wordNgrams=2)
        return self

    def predict(self, texts: list[str]) -> Any:
        names = self._model.predict(list(map(self._words, texts)))[0]
        return self._classes[[int(own[0].removeprefix("__label__")) for own in names]]


class EmbeddingRegression:
    """transformers' mean-pooled unit embeddings, in batches sorted by length, and scikit-learn."""

    def __init__(self, encoder: str, seed: int) -> None:
        import torch
        from transformers import AutoModel, AutoTokenizer

        torch.set_num_threads(1)
        self._tokenizer = AutoTokenizer.from_pretrained(encoder)
        self._network = AutoModel.from_pretrained(encoder)
        held_out = StratifiedShuffleSplit(1, test_size=0.1, random_state=seed)
        strengths = {"C": [1, 10, 100]}
        self._search = GridSearchCV(LogisticRegression(max_iter=300), strengths, cv=held_out)

    def _embed(self, texts: list[str]) -> Any:
        import torch

        ids = self._tokenizer(texts, truncation=True)["input_ids"]
        order, parts = np.argsort(list(map(len, ids))), []
        for rows in np.array_split(order, len(texts) // 32):
            batch = self._tokenizer.pad({"input_ids": [ids[i] for i in rows]}, return_tensors="pt")
            with torch.inference_mode():
                states = self._network(**batch).last_hidden_state
            total = (states * batch["attention_mask"][..., None]).sum(1)
            parts.append(torch.nn.functional.normalize(total).numpy())
        return np.concatenate(parts)[order.argsort()]

    def fit(self, texts: list[str], labels: Any) -> Self:
        self._search.fit(self._embed(texts), labels)
        return self

    def predict(self, texts: list[str]) -> Any:
        return self._search.predict(self._embed(texts))


def _fastcls(encoder: str | None, seed: int, fine_tune: bool = False) -> Any:
    return fastcls.TextClassifier(
        encoder=encoder, fine_tune=fine_tune, random_state=seed, progress=False
    )


# By the name on the command line: the title, and what makes a model from an encoder and a seed.
CONTESTANTS: dict[str, tuple[str, Callable[[str, int], Any]]] = {
    "fasttext": ("fastText", FastText),
    "ngrams": ("fastcls, n-grams", lambda _, seed: _fastcls(None, seed)),
    "regression": ("MiniLM in transformers, logistic regression", EmbeddingRegression),
    "frozen": ("fastcls, frozen", _fastcls),
    "tuned": ("fastcls, fine-tuned", partial(_fastcls, fine_tune=True)),
}
