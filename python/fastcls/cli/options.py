"""What the flags say. This module is light, so that `--help` can import it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from fastcls.data.options import CellOptions
from fastcls.io.options import FileOptions


class Kind(StrEnum):
    """What a model reads: columns, one text, or one sequence of characters or of words."""

    TABLE = "table"
    TEXT = "text"
    SEQUENCE = "sequence"
    TOKENS = "tokens"


class Data(NamedTuple):
    """The file that a command reads, and how it and its cells are written."""

    path: str
    file: FileOptions
    cells: CellOptions


class ColumnFlags(NamedTuple):
    """The values of the flags that name columns, as the user typed them."""

    target: Sequence[str] = ()
    text: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    ordinal: Sequence[str] = ()


class RuleFlags(NamedTuple):
    """The flags of a decision rule. With `no_rule` they replace a model's, and else change it."""

    threshold: str | None = None
    cost: Sequence[str] = ()
    min_confidence: float | None = None
    coverage: float | None = None
    no_rule: bool = False


class ClassWeight(StrEnum):
    BALANCED = "balanced"


class TrainingFlags(NamedTuple):
    """How `train` fits its model. `group`, `time` and `weight` name columns."""

    kind: Kind | None
    seed: int | None
    validation: str | None
    group: str | None
    time: str | None
    weight: str | None
    class_weight: ClassWeight | None
    preset: str | None
    metric: str | None
    encoder: str | None
    fine_tune: bool
    quantize: bool
    set: Sequence[str]
    rule: RuleFlags
