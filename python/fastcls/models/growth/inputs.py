"""How a model of texts or of sequences grows, and what is asked of every kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sized
from typing import Any

from fastcls.data.reading import Reading
from fastcls.data.sequences import UNKNOWN, SequenceEncoding, Sequences
from fastcls.data.texts import OneColumn
from fastcls.data.vocabulary import TextRows
from fastcls.data.waiting import Waiting
from fastcls.models.growth.editor import Editor
from fastcls.predictor.model import Model


class Growth(ABC):
    """Follows one stream of rows for one model."""

    def read(self, model: Model, X: Any, reading: Reading) -> Sized:
        """Return the rows of X, in the form that `encode` takes."""
        return model.encoding.read(X, reading)

    @abstractmethod
    def encode(self, model: Model, data: Any, reading: Reading, edit: Callable[[], Editor]) -> Any:
        """Make room for what is new in `data`, and return its codes.

        Layers and weights are changed through `edit()`, and only once `data` has proved readable.
        """

    def state(self) -> dict[str, Any]:
        """Return as plain data what has been seen, but is not in the model yet."""
        return {}

    def restore(self, model: Model, state: Mapping[str, Any]) -> None:  # noqa: B027
        """Undo `state`."""


class TextGrowth(Growth):
    """Adds each part's new n-grams, with weights of zero.

    Nearly every part has some, so the vocabulary grows in place. No predictor has it at that time.
    """

    def encode(
        self, model: Model, data: OneColumn, reading: Reading, edit: Callable[[], Editor]
    ) -> TextRows:
        vocabulary = model.encoding.vocabulary
        keys, weights = vocabulary.new_in(data.values)
        if len(keys):
            editor = edit()
            for table in editor.tables_of("rows"):
                editor.lengthen(table, len(vocabulary) + len(keys))
            vocabulary.add(keys, weights)
        return model.encoding.encode(data, reading)


class SequenceGrowth(Growth):
    """Adds new tokens. Each starts with the embedding that it had as an unknown one."""

    def __init__(self) -> None:
        self._waiting = Waiting()

    def state(self) -> dict[str, Any]:
        return self._waiting.state()

    def restore(self, model: Model, state: Mapping[str, Any]) -> None:
        self._waiting = Waiting.from_state(state)

    def encode(
        self, model: Model, data: OneColumn, reading: Reading, edit: Callable[[], Editor]
    ) -> Sequences:
        encoding: SequenceEncoding = model.encoding
        codes = encoding.encode(data, reading)
        if UNKNOWN not in codes.ids:
            return codes
        counts = encoding.unknown_in(data)
        self._waiting.add(zip(counts, counts, counts.values(), strict=True))
        if not (tokens := self._waiting.take(len(encoding.tokens))):
            return codes
        model.encoding, editor = encoding.with_tokens(tokens), edit()
        for table in editor.tables_of("rows"):
            editor.lengthen(table, model.encoding.size)[:] = editor.weights[table][UNKNOWN]
        return model.encoding.encode(data, reading)
