"""A saved model, with the names by which the commands show its labels and columns."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np

from fastcls.data.labels import class_names
from fastcls.data.reading import Reading
from fastcls.data.schema import Schema
from fastcls.data.table import Table
from fastcls.data.values import text_of
from fastcls.ops.op import Array
from fastcls.predictor import Predictor
from fastcls.predictor.explanation import Explanation
from fastcls.predictor.model import Model

REASONS = 3  # for each row that is explained


class SavedModel:
    """Any classifier, whether the commands or Python saved it.

    Attributes:
        classes: The labels. Those of a target of several columns are the columns' names.
        names: The labels as text.
    """

    def __init__(self, model: Model) -> None:
        self.kind, self.encoding, self.decision = model.kind, model.encoding, model.decision
        self.model = model
        self.record, self.source = model.record, model.record.source
        self.schema: Schema = model.encoding.schema
        self.is_table = model.kind == "TabularClassifier"
        self.multilabel, self.classes = model.decision.multilabel, model.decision.classes
        self._predictor = Predictor(model)
        if label_names := self._predictor.label_names_:
            self.classes = np.array(label_names, object)
        self.names = class_names(self.classes)

    @classmethod
    def load(cls, path: Path) -> "SavedModel":
        return cls(Model.load(path))

    @property
    def title(self) -> str:
        """The kind of model, with any encoder that it has."""
        if (encoder := self.model.encoder) is None:
            return self.kind
        how = "fine-tuned" if self.record.settings.get("fine_tune") else "frozen"
        return f"{self.kind} with the {how} encoder {encoder.name}"

    @property
    def knows_columns(self) -> bool:
        """Whether a file's columns can be found by name, or by the training file's layout."""
        return self.schema.named or set(self.schema.names) <= set(self.source.names or ())

    def column_name(self, name: Hashable) -> str:
        """Return what the user calls a column of the schema."""
        return column_name(name, self.source.first_index)

    def logits(self, table: Table, reading: Reading) -> Array:
        """Return the calibrated logits of some rows."""
        return self._predictor._calibrated_logits(self.encoding.encode(table, reading))

    def reasons(
        self, table: Table, reading: Reading, label: int | None = None
    ) -> tuple[Explanation, list[list[tuple[str, float]]]]:
        """Explain some rows, and name each one's columns or words that contribute most."""
        explanation = self._predictor._explaining()(table, label, reading)
        name = self.column_name if self.is_table else text_of
        tops = explanation.top(REASONS)
        return explanation, [[(name(key), value) for key, value in top] for top in tops]


def column_name(name: Hashable, first_index: int | None) -> str:
    """Return a column's name as text. That of a libsvm feature is its index in the file."""
    return str(name + first_index if first_index and isinstance(name, int) else name)
