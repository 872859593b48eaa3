"""An estimator, with what it takes to read another file as its training file was read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastcls.cli.columns import GAP_WORDS, Column, Converter, Type
from fastcls.cli.header import open_table
from fastcls.cli.messages import InputError, quoted
from fastcls.cli.options import FileOptions, Kind
from fastcls.cli.spelling import fold
from fastcls.cli.table import Table
from fastcls.estimators.base import load_learner
from fastcls.estimators.sequence import SequenceLearner
from fastcls.estimators.tabular import TabularLearner
from fastcls.estimators.text import TextLearner

_METADATA_KEY = "command_line"
LEARNERS: dict[str, Any] = {
    Kind.TABLE: TabularLearner,
    Kind.TEXT: TextLearner,
    Kind.SEQUENCE: SequenceLearner,
    Kind.TOKENS: SequenceLearner,
}
_TYPES: dict[str, Type] = {
    "numerical": "number",
    "date": "date",
    "categorical": "category",
    "ordinal": "category",
    "text": "text",
}


@dataclass
class Schema:
    """The training file. This is stored in models, so a new field needs a default."""

    kind: str
    rows: int
    header: bool
    names: list[str]  # all of its columns, in order
    target: str
    features: list[str]
    lenient: list[str]
    missing: list[str]
    keep_spellings: bool
    notations: dict[str, str]
    units: dict[str, str]

    def __post_init__(self) -> None:
        lists = self.names, self.features, self.lenient, self.missing
        texts = chain([self.target], *lists, self.notations.values(), self.units.values())
        whole = self.names and self.features and isinstance(self.rows, int)
        if not (whole and self.kind in list(Kind) and all(isinstance(t, str) for t in texts)):
            raise TypeError("not a schema")


@dataclass
class Model:
    """What `fastcls train` writes."""

    estimator: Any
    schema: Schema

    def __post_init__(self) -> None:
        is_table = self.schema.kind == Kind.TABLE
        columns = self.estimator.encoder_.columns_ if is_table else []
        texts = (text for own in columns for text in (own.name, *own.levels) if text is not None)
        if type(self.estimator) is not LEARNERS[self.schema.kind] or set(map(type, texts)) - {str}:
            raise TypeError("not a model that train fitted")

    @classmethod
    def load(cls, path: Path) -> "Model":
        """Read a model file."""
        estimator = load_learner(path, list(LEARNERS.values()))
        try:
            return cls(estimator, Schema(**estimator.metadata_[_METADATA_KEY]))
        except KeyError:
            raise InputError(
                f"{path} was saved from Python, and so does not say how to read a file; "
                "open it with fastcls.estimators.load"
            ) from None
        except (TypeError, AttributeError):
            raise InputError(f"{path} was edited, or needs a later version of fastcls") from None

    def save(self, path: Path) -> None:
        """Write the model file, or leave `path` as it was."""
        self.estimator.save(path, metadata={_METADATA_KEY: asdict(self.schema)})

    @property
    def classes(self) -> list[str]:
        """The classes, in the order of the probabilities."""
        return list(map(str, self.estimator.classes_))

    def columns(self) -> list[Column]:
        """Return the columns that a prediction needs."""
        if self.schema.kind != Kind.TABLE:
            type_: Type = "text" if self.schema.kind == Kind.TEXT else "sequence"
            return [Column(self.schema.features[0], type_)]
        return [
            Column(
                column.name,
                _TYPES[column.kind],
                notation=self.schema.notations.get(column.name),
                unit=self.schema.units.get(column.name, ""),
                lenient=column.name in self.schema.lenient,
                levels=[level for level in column.levels if level is not None],
            )
            for column in self.estimator.encoder_.columns_
            if column.kind in _TYPES
        ]

    @contextmanager
    def open(
        self, path: str, options: FileOptions, names: Sequence[str]
    ) -> Iterator[tuple[Table, Converter, list[int]]]:
        """Open a file that must have the columns `names`, and give their positions too."""
        schema = self.schema
        if options.header is None:
            options = replace(options, header=schema.header)
        layouts = [schema.names, [name for name in schema.names if name != schema.target]]
        labels = {"", *GAP_WORDS, *map(fold, [*self.classes, *schema.missing, *options.missing])}

        def is_row(cells: list[str]) -> bool:
            """The line `Hello, world` is one text, unless `world` can be its label."""
            if not len(cells) == len(schema.names) == 2 or schema.target in names:
                return True
            return fold(cells[schema.names.index(schema.target)]) in labels

        with open_table(path, options, names, layouts, is_row) as table:
            positions: dict[int, str] = {}
            for name in names:
                if (other := positions.setdefault(table.columns.find(name), name)) != name:
                    raise InputError(
                        f"{table.name} has one column for both {quoted(other)} and {quoted(name)}"
                    )
            yield table, Converter(table, schema.missing, schema.keep_spellings), list(positions)

    def probabilities(self, frame: pd.DataFrame) -> NDArray[np.floating]:
        """Return each row's probability of each class."""
        return self.estimator.predict_proba(estimator_input(frame, self.schema.kind))


def estimator_input(frame: pd.DataFrame, kind: str) -> Any:
    """Return converted columns in the form that the estimator of this `kind` takes."""
    if kind == Kind.TABLE:
        return frame
    texts = frame.iloc[:, 0].tolist()
    return [text.split() for text in texts] if kind == Kind.TOKENS else texts
