"""The encoders and schemas of format 1, rewritten as today's. Both sides are plain data."""

from collections.abc import Mapping
from typing import Any

from fastcls.data.column import Column
from fastcls.data.options import CellOptions, Spellings
from fastcls.data.schema import AS_GIVEN, FORMAT_1_COMMANDS, Schema


def table_state(
    encoder_state: Mapping[str, Any], command_line: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Return the `TableEncoding.state()` for an encoder of format 1.

    `command_line` is what `fastcls train` stored in the metadata, or None for a model from Python.
    """
    columns = [Column(**fields) for fields in encoder_state["columns"]]
    lenient = set(command_line["lenient"]) if command_line else set()
    for column in columns:
        if column.kind == "date":
            column.zone = "UTC"
        if command_line and column.kind in ("numerical", "date"):
            column.lenient = column.name in lenient
            column.notation = command_line["notations"].get(column.name)
            column.unit = command_line["units"].get(column.name, "")
    return {
        "schema": _schema_state(columns, encoder_state["named"], command_line),
        "scaling": encoder_state["scaling"],
        "has_gaps": encoder_state["has_gaps"],
        "vocabularies": [
            {"tokenizer": 1, "keys": keys, "weights": weights}
            for keys, weights in encoder_state["vocabularies"]
        ],
        "sparse_scales": [],
    }


def one_column_state(kind: str, command_line: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the `Schema.state()` for a text or sequence model of format 1."""
    name = command_line["features"][0] if command_line else 0
    return _schema_state([Column(name, kind)], bool(command_line), command_line)


def _schema_state(
    columns: list[Column], named: bool, command_line: Mapping[str, Any] | None
) -> dict[str, Any]:
    if not command_line:
        return Schema(columns, named, CellOptions(spellings=Spellings.KEEP), AS_GIVEN).state()
    spellings = Spellings.KEEP if command_line["keep_spellings"] else None
    options = CellOptions(missing=command_line["missing"], spellings=spellings)
    return Schema(columns, named, options, FORMAT_1_COMMANDS).state()
