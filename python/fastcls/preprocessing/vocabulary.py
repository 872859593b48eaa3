"""The vocabulary of format 1 files, which do not name their tokenizer."""

from fastcls.data import vocabulary
from fastcls.ops.op import Array


class Vocabulary(vocabulary.Vocabulary):
    """A vocabulary whose tokenizer is version 1."""

    def __init__(
        self, keys: Array | None = None, weights: Array | None = None, tokenizer: int = 1
    ) -> None:
        super().__init__(keys, weights, tokenizer)

    @classmethod
    def restored(cls, keys: Array, weights: Array) -> "Vocabulary":
        return cls.from_state({"tokenizer": 1, "keys": keys, "weights": weights})
